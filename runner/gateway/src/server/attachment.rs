//! A trial's own handler on the gateway's port, which is the only way out of a sandbox.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use proofmark_evidence::random_hex;

pub(super) const PREFIX: &str = "/attached/";

type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// The live handlers, by the secret in their address.
#[derive(Clone, Default)]
pub(super) struct Attachments(Arc<Mutex<HashMap<String, Handler>>>);

/// A handler's address on the gateway's port. It answers until this is dropped.
pub struct Attachment {
    url: String,
    secret: String,
    all: Attachments,
}

impl Attachments {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Handler>> {
        self.0.lock()
    }

    pub fn add(&self, port: u16, handler: Handler) -> Attachment {
        let secret = random_hex::<16>();
        self.lock().insert(secret.clone(), handler);
        let url = format!("http://127.0.0.1:{port}{PREFIX}{secret}");
        Attachment { url, secret, all: self.clone() }
    }

    pub fn at(&self, path: &str) -> Option<Handler> {
        self.lock().get(path.strip_prefix(PREFIX)?).cloned()
    }
}

impl Attachment {
    /// The address, which is also the credential.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.all.lock().remove(&self.secret);
    }
}

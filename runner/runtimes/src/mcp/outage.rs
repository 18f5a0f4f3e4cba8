//! The first thing that went wrong with a server.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

/// A cause that is set once, and can be waited for. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Outage {
    cause: Arc<OnceLock<String>>,
    began: CancellationToken,
}

impl Outage {
    pub fn begin(&self, cause: String) {
        self.cause.get_or_init(|| cause);
        self.began.cancel();
    }

    pub fn cause(&self) -> Option<String> {
        self.cause.get().cloned()
    }

    /// Resolves to the cause, once there is one.
    pub async fn wait(&self) -> String {
        self.began.cancelled().await;
        self.cause().unwrap_or_default()
    }
}

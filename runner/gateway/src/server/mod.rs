//! The loopback server that every runtime takes for its model provider.

mod attachment;
mod client;
mod exchange;
mod forward;
mod ledger;
mod play;
mod route;
mod server;
mod spending;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

pub use attachment::Attachment;
use attachment::Attachments;
use axum::extract::Request;
use axum::response::Response;
pub use ledger::{Halt, LastReply, TurnWire};
use parking_lot::Mutex;
use route::RouteState;
pub use route::{Permit, Route, RouteConfig, TurnConfig, Upstream};
pub use spending::{Meter, Spending};
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

/// The live trials, by credential.
#[derive(Clone, Default)]
struct Routes(Arc<Mutex<HashMap<String, Arc<RouteState>>>>);

impl Routes {
    fn lock(&self) -> parking_lot::MutexGuard<'_, HashMap<String, Arc<RouteState>>> {
        self.0.lock()
    }
}

/// One for a run. It opens no port until a runtime outside the process needs one.
#[derive(Default)]
pub struct Gateway {
    routes: Routes,
    attachments: Attachments,
    listening: OnceCell<(u16, AbortOnDropHandle<()>)>,
}

impl Gateway {
    /// Admits a trial, until the route is dropped.
    pub fn open(&self, setup: RouteConfig) -> Route {
        if let Upstream::Provider(endpoint) = &setup.upstream {
            endpoint.warm();
        }
        Route::new(setup, self.routes.clone())
    }

    /// Gives `handler` an address of its own, which it keeps until the returned guard is dropped.
    pub async fn attach<F>(
        &self,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> io::Result<Attachment>
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let port = self.port().await?;
        Ok(self.attachments.add(port, Arc::new(move |request| Box::pin(handler(request)))))
    }

    /// The port on 127.0.0.1.
    pub async fn port(&self) -> io::Result<u16> {
        let listen = || async {
            let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
            let port = listener.local_addr()?.port();
            let server = tokio::spawn(server::serve(
                listener,
                self.routes.clone(),
                self.attachments.clone(),
            ));
            Ok::<_, io::Error>((port, AbortOnDropHandle::new(server)))
        };
        self.listening.get_or_try_init(listen).await.map(|(port, _)| *port)
    }
}

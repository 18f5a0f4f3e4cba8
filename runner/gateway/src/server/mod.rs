//! The loopback server that every runtime takes for its model provider.
//!
//! A run has one [`Gateway`]. It opens a [`Route`] for each trial from a [`RouteConfig`]; the route
//! is the trial's address and credential. [`Spending`] charges each request to the [`Meter`]s of the
//! trial and the run. The route's ledger gives a [`TurnWire`] for each turn, on which the verdict
//! rests, and a [`Halt`] says why the gateway ended a trial.
//!
//! A request arrives through `http`, or through `client` from inside the process. `dispatch` checks
//! the limits, `forward` or `play` answers, `exchange` sends that answer, and `record` keeps it.
//! To forward is to make the request `outgoing`, to `retry` it until a response is `incoming`, and to
//! `relay` that.

mod attachment;
mod client;
mod config;
mod dispatch;
mod exchange;
mod forward;
mod halt;
mod http;
mod incoming;
mod ledger;
mod outgoing;
mod play;
mod received;
mod record;
mod relay;
mod retry;
mod route;
mod spending;
mod waiting;

use std::io;
use std::sync::Arc;

use attachment::{Attachment, Attachments};
use axum::extract::Request;
use axum::response::Response;
pub use config::{Permit, RouteConfig, TurnConfig};
pub use halt::Halt;
pub use ledger::TurnWire;
use route::Routes;
pub use route::{Route, Sighting};
pub use spending::{Meter, Spending};
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;
pub use waiting::WaitClock;

use crate::upstream::Upstream;

/// The server for all of a run's trials. It opens no port until a runtime outside the process needs one.
#[derive(Default)]
pub struct Gateway {
    routes: Routes,
    attachments: Attachments,
    listening: OnceCell<(u16, AbortOnDropHandle<()>)>,
}

impl Gateway {
    /// Admits a trial, until the route is dropped.
    pub fn open(&self, config: RouteConfig) -> Route {
        if let Upstream::Provider(endpoint) = &config.upstream {
            endpoint.warm();
        }
        Route::new(config, self.routes.clone())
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
            let server =
                tokio::spawn(http::serve(listener, self.routes.clone(), self.attachments.clone()));
            Ok::<_, io::Error>((port, AbortOnDropHandle::new(server)))
        };
        self.listening.get_or_try_init(listen).await.map(|(port, _)| *port)
    }
}

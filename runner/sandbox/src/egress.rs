//! The one way out of a sandbox's network.

use std::pin::Pin;

use tokio::net::UnixStream;

use crate::rights::Phase;

/// An HTTP proxy that rules on each connection which a confined program asks for.
///
/// A program that honours `HTTP_PROXY` speaks to it itself. For one that connects to an address, the
/// helper sends `CONNECT address:port`, and refuses the connection unless the answer is 200.
pub trait Egress: Send + Sync {
    /// Serves one connection to its end.
    fn serve(
        &self,
        client: UnixStream,
        origin: Origin,
    ) -> Pin<Box<dyn Future<Output = ()> + Send + 'static>>;
}

/// The program that a connection comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub phase: Phase,
    /// Its phase is allowed the network.
    pub network: bool,
}

//! Carries the gateway into a sandbox that has no network, through a Unix socket.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// The helper's end, inside the sandbox.
#[derive(Serialize, Deserialize)]
pub struct Relay {
    pub socket: PathBuf,
    /// The gateway's port, which is then the same inside as outside.
    pub port: u16,
}

impl Relay {
    /// Passes each connection to the port on to the socket.
    pub(super) fn serve_inside(self) -> io::Result<()> {
        let listener = TcpListener::bind(("127.0.0.1", self.port))?;
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let socket = self.socket.clone();
                thread::spawn(move || join(&client, &UnixStream::connect(socket)?));
            }
        });
        Ok(())
    }
}

fn join(client: &TcpStream, gateway: &UnixStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut { client }, &mut { gateway });
            gateway.shutdown(Shutdown::Write)
        });
        let _ = io::copy(&mut { gateway }, &mut { client });
        client.shutdown(Shutdown::Both)
    })
}

/// The runner's end. It serves until it is dropped.
#[derive(Default)]
pub struct GatewayRelay(Mutex<Option<AbortOnDropHandle<()>>>);

impl GatewayRelay {
    /// Passes each connection to `socket` on to the gateway, unless that has begun already.
    pub(crate) fn serve(&self, socket: &Path, port: u16) -> io::Result<()> {
        let mut serving = self.0.lock();
        if serving.is_none() {
            let listener = tokio::net::UnixListener::bind(socket)
                .map_err(|error| io::Error::other(format!("{}: {error}", socket.display())))?;
            *serving = Some(AbortOnDropHandle::new(tokio::spawn(accept(listener, port))));
        }
        Ok(())
    }
}

async fn accept(listener: tokio::net::UnixListener, port: u16) {
    let mut connections = JoinSet::new();
    while let Ok((mut inside, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let mut gateway = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
            gateway.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut inside, &mut gateway).await
        });
    }
}

//! Carries the gateway into a sandbox that has no network, through a Unix socket.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread;

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Serialize, Deserialize)]
pub(super) struct Relay {
    pub socket: PathBuf,
    /// The gateway's port, which is then the same inside as outside.
    pub port: u16,
}

impl Relay {
    /// In the helper, inside the sandbox: from the port to the socket.
    pub fn serve_inside(self) -> io::Result<()> {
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

/// In the runner: from the socket to the gateway, until the handle is dropped.
pub(super) fn serve_outside(socket: &Path, port: u16) -> io::Result<AbortOnDropHandle<()>> {
    let listener = tokio::net::UnixListener::bind(socket)?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((mut inside, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(async move {
                let mut gateway = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
                gateway.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut inside, &mut gateway).await
            });
        }
    })))
}

//! The ways from a confined program to the runner: the gateway and the proxy. Each is a Unix socket,
//! which the helper makes look like a port on loopback.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use proofmark_evidence::random_hex;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::egress::{Egress, Origin};
use crate::files::Scratch;

/// Where a confined program finds the proxy. No port in use by chance is this low.
pub const PROXY_PORT: u16 = 18_118;

/// The helper's end of a door.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Door {
    pub socket: OsString,
    pub port: u16,
}

impl Door {
    pub fn connect(&self) -> io::Result<UnixStream> {
        by_short_path(self.socket.as_ref(), UnixStream::connect)
    }

    /// Passes each connection to the port on to the socket.
    pub fn serve(self) -> io::Result<()> {
        let listener = TcpListener::bind(("127.0.0.1", self.port))?;
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let door = self.clone();
                // A connection that gets no thread is closed.
                let _ = copier().spawn(move || join(&client, &door.connect()?));
            }
        });
        Ok(())
    }
}

/// A thread with a small stack, since each of hundreds of connections has two.
fn copier() -> thread::Builder {
    thread::Builder::new().stack_size(256 << 10)
}

/// Copies both ways until the runner's side ends.
pub(crate) fn join(client: &TcpStream, runner: &UnixStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    thread::scope(|scope| {
        copier().spawn_scoped(scope, || {
            let _ = io::copy(&mut { client }, &mut { runner });
            runner.shutdown(Shutdown::Write)
        })?;
        let _ = io::copy(&mut { runner }, &mut { client });
        client.shutdown(Shutdown::Both)
    })
}

/// A socket's path has at most 107 bytes, so it is named through its open directory.
pub(crate) fn by_short_path<T>(
    socket: &Path,
    open: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let directory = File::open(socket.parent().unwrap_or(socket))?;
    let short = PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd()));
    open(short.join(socket.file_name().unwrap_or_default()))
}

/// Joins a confined program's connection to the gateway.
pub(crate) async fn to_gateway(mut inside: impl AsyncRead + AsyncWrite + Unpin, port: u16) {
    if let Ok(mut gateway) = tokio::net::TcpStream::connect(("127.0.0.1", port)).await {
        let _ = gateway.set_nodelay(true);
        let _ = tokio::io::copy_bidirectional(&mut inside, &mut gateway).await;
    }
}

#[derive(PartialEq)]
enum LeadsTo {
    Gateway(u16),
    Proxy(Origin),
}

/// The runner's ends. Each is opened when a program first needs it, and serves until this is dropped.
#[derive(Default)]
pub struct Doors(Mutex<Vec<(LeadsTo, Door, AbortOnDropHandle<()>)>>);

impl Doors {
    /// The gateway has the same port inside as outside.
    pub(crate) fn gateway(&self, scratch: &Scratch, port: u16) -> io::Result<Door> {
        self.open(LeadsTo::Gateway(port), scratch, port, move |inside| to_gateway(inside, port))
    }

    pub(crate) fn proxy(
        &self,
        scratch: &Scratch,
        egress: Arc<dyn Egress>,
        origin: Origin,
    ) -> io::Result<Door> {
        let serve = move |client| egress.serve(client, origin);
        self.open(LeadsTo::Proxy(origin), scratch, PROXY_PORT, serve)
    }

    fn open<F: Future<Output = ()> + Send + 'static>(
        &self,
        leads_to: LeadsTo,
        scratch: &Scratch,
        port: u16,
        serve: impl Fn(tokio::net::UnixStream) -> F + Send + 'static,
    ) -> io::Result<Door> {
        let mut open = self.0.lock();
        if let Some((_, door, _)) = open.iter().find(|(own, ..)| *own == leads_to) {
            return Ok(door.clone());
        }
        let socket = scratch.root().join(format!("door-{}", random_hex::<4>()));
        let listener = by_short_path(&socket, tokio::net::UnixListener::bind)?;
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(serve(client));
            }
        });
        let door = Door { socket: socket.as_os_str().into(), port };
        open.push((leads_to, door.clone(), AbortOnDropHandle::new(accepting)));
        Ok(door)
    }
}

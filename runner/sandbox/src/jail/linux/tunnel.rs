//! Carries a connection that a program made to an address through the proxy.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{AddressFamily, SocketFlags, SocketType, getsockname, socket_with, sockopt};

use super::notification::errno;
use crate::doors::{Door, join};

const MAX_HEAD_BYTES: usize = 16 << 10;

/// Asks the proxy for a stream to the address. A refusal looks like a port on which nothing
/// listens, since a program may only be waiting for its own server to start.
pub(super) fn through_proxy(proxy: Option<&Door>, to: SocketAddr) -> Result<UnixStream, Errno> {
    let to = SocketAddr::new(to.ip().to_canonical(), to.port());
    let ask = |door: &Door| -> io::Result<Option<UnixStream>> {
        let mut stream = door.connect()?;
        stream.write_all(format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n\r\n").as_bytes())?;
        // A byte at a time, since what follows the head is the program's.
        let (mut head, mut byte) = (Vec::new(), [0]);
        while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD_BYTES {
            stream.read_exact(&mut byte)?;
            head.extend(byte);
        }
        Ok((head.split(|byte| *byte == b' ').nth(1) == Some(b"200")).then_some(stream))
    };
    proxy.and_then(|door| ask(door).ok()?).ok_or(Errno::CONNREFUSED)
}

/// A new TCP socket that can be connected to the address.
pub(super) fn socket_for(address: SocketAddr) -> Result<OwnedFd, Errno> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)
}

/// Connects a socket, which was meant for `like`, to a stream instead.
pub(super) fn attach(socket: &OwnedFd, like: SocketAddr, stream: UnixStream) -> Result<(), Errno> {
    let host: IpAddr = match like.ip() {
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(_) if sockopt::ipv6_v6only(socket)? => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
    };
    let listener = TcpListener::bind((host.to_canonical(), 0)).map_err(errno)?;
    connect(socket.as_fd(), (host, listener.local_addr().map_err(errno)?.port()).into())?;
    let own = SocketAddr::try_from(getsockname(socket)?)?;
    loop {
        // Another process could have found the port meanwhile.
        let (client, peer) = listener.accept().map_err(errno)?;
        if (peer.ip(), peer.port()) == (own.ip().to_canonical(), own.port()) {
            let joined = std::thread::Builder::new().spawn(move || join(&client, &stream));
            return joined.map(drop).map_err(errno);
        }
    }
}

/// Connects, and waits for the outcome even if the socket does not block.
pub(super) fn connect(socket: BorrowedFd<'_>, to: SocketAddr) -> Result<(), Errno> {
    match rustix::net::connect(socket, &to) {
        Err(Errno::INPROGRESS | Errno::INTR) => {
            retry_on_intr(|| poll(&mut [PollFd::new(&socket, PollFlags::OUT)], None))?;
            sockopt::socket_error(socket)?
        }
        outcome => outcome,
    }
}

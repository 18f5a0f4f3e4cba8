//! The address in a call to `bind` or `connect`.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::io::Errno;

use super::notification::Call;

const LONGEST: usize = size_of::<libc::sockaddr_storage>();

/// A socket address, copied out of the caller's memory so that it cannot change once it is judged.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Address {
    Internet(SocketAddr),
    /// A Unix socket that is a file.
    Path(PathBuf),
    /// A Unix socket that has only a name.
    Abstract(Vec<u8>),
    Other,
}

impl Address {
    pub fn of(call: &Call) -> Result<Self, Errno> {
        let length = usize::try_from(call.int(2)).map_err(|_| Errno::INVAL)?;
        let bytes = call.read(call.arguments[1], length.min(LONGEST))?;
        Self::parse(&bytes).ok_or(Errno::INVAL)
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let port = || rest.first_chunk().copied().map(u16::from_be_bytes);
        Some(match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_INET, _) => {
                Self::Internet((Ipv4Addr::from(*rest.get(2..)?.first_chunk()?), port()?).into())
            }
            (libc::AF_INET6, _) => {
                let octets: [u8; 16] = *rest.get(6..)?.first_chunk()?;
                Self::Internet((Ipv6Addr::from(octets), port()?).into())
            }
            (libc::AF_UNIX, [0, name @ ..]) => Self::Abstract(name.to_vec()),
            (libc::AF_UNIX, [_, ..]) => {
                Self::Path(OsStr::from_bytes(rest.split(|byte| *byte == 0).next()?).into())
            }
            _ => Self::Other,
        })
    }
}

/// Whether a connection to the address stays on loopback.
pub(super) fn is_local(address: SocketAddr) -> bool {
    let host = address.ip().to_canonical();
    host.is_loopback() || host.is_unspecified()
}

/// An address is read as the kernel reads it: a path ends at its first zero, and a port stands first.
#[cfg(fuzzing)]
pub fn fuzz_address(bytes: &[u8]) {
    match Address::parse(bytes) {
        Some(Address::Internet(address)) => assert_eq!(address.port().to_be_bytes(), bytes[2..4]),
        Some(Address::Path(path)) => {
            let path = path.as_os_str().as_bytes();
            assert!(!path.is_empty() && !path.contains(&0) && bytes[2..].starts_with(path));
        }
        Some(Address::Abstract(name)) => assert_eq!(name, bytes[3..]),
        Some(Address::Other) | None => {}
    }
}

//! The parts of the operating system that every program is shown.

use std::path::{Path, PathBuf};

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

/// The parts of `/etc` that programs need. The whole of it would show root's secrets to an agent
/// that root started, since the sandbox's user is the caller under another number.
const SETTINGS: [&str; 16] = [
    "alternatives",
    "ca-certificates",
    "fonts",
    "gai.conf",
    "hosts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "pki/tls/certs",
    "resolv.conf",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// The system's directories and settings. Some may be links, and some may not exist.
pub(crate) fn system() -> impl Iterator<Item = PathBuf> {
    let settings = SETTINGS.iter().map(|name| Path::new("/etc").join(name));
    SYSTEM.iter().map(PathBuf::from).chain(settings)
}

//! The parts of the operating system that every program is shown.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Where the system's own programs and libraries are.
pub(super) const SOFTWARE: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

/// Runtimes size their thread pools and heaps by these.
const HARDWARE: &[&str] =
    &["/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage"];

/// The parts of `/etc` that programs need. The whole of it would show root's secrets to an agent
/// that root started.
///
/// Under Landlock a file that is left out still seems to exist, so a program that looks before it
/// opens will fail. That is why every `mime.types` that Python knows is here.
const SETTINGS: &[&str] = &[
    // Programs and libraries.
    "alternatives",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "maven/logging",
    "maven/m2.conf",
    "maven/toolchains.xml",
    // Names of users, hosts, protocols and the system.
    "debian_version",
    "gai.conf",
    "group",
    "host.conf",
    "hosts",
    "lsb-release",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "protocols",
    "resolv.conf",
    "services",
    // Roots of trust, and never the private keys beside them.
    "ca-certificates",
    "crypto-policies",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    // Text, time and types of file.
    "apache2/mime.types",
    "fonts",
    "httpd/conf/mime.types",
    "locale.alias",
    "localtime",
    "magic",
    "mime.types",
    "timezone",
];

/// The system's directories and settings that this machine has. Some may be links.
pub(crate) fn system() -> impl Iterator<Item = PathBuf> {
    let settings = SETTINGS.iter().map(|name| Path::new("/etc").join(name));
    let is_public =
        |path: &PathBuf| path.metadata().is_ok_and(|found| found.permissions().mode() & 0o004 != 0);
    let directories = SOFTWARE.iter().chain(HARDWARE).map(PathBuf::from);
    let settings = settings.chain(language_settings()).filter(is_public);
    directories.filter(|path| path.exists()).chain(settings)
}

/// Distributions move these parts of a language's install to `/etc`, as `java-17-openjdk` or
/// `python3.11`.
pub(super) fn language_settings() -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir("/etc").into_iter().flatten().flatten();
    let named = entries.filter(|entry| {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        name == "java" || name.starts_with("java-") || name.starts_with("python3.")
    });
    named.map(|entry| entry.path())
}

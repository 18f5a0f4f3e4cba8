//! Confinement by the kernel alone, which needs no privilege and no other program.
//!
//! Landlock holds a program's files. Its network rules name ports and not hosts, so sockets are left
//! to seccomp: the filter hands certain system calls to the helper, which stays outside the rules and
//! answers them as a broker.

mod rules;

pub(crate) use rules::{FileRules, Network, Rules};

#[cfg(target_os = "linux")]
mod linux;
#[cfg(all(fuzzing, target_os = "linux"))]
pub use linux::fuzz_address;
#[cfg(target_os = "linux")]
pub(crate) use linux::{gap, spawn};

/// Why this kernel cannot keep [`FileRules`], if it cannot.
#[cfg(not(target_os = "linux"))]
pub(crate) fn gap() -> Option<&'static str> {
    Some("Landlock needs Linux")
}

/// Starts a command under the rules. The inner error is the command's own.
#[cfg(not(target_os = "linux"))]
pub(crate) fn spawn(
    _: &mut std::process::Command,
    _: Rules,
) -> std::io::Result<std::io::Result<std::process::Child>> {
    Err(std::io::ErrorKind::Unsupported.into())
}

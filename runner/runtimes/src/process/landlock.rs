//! Holds a command to the policy with Landlock, which needs no privilege and no other program.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Landlock {
    /// Writes anywhere else are refused.
    pub(crate) writable: Vec<PathBuf>,
    /// When false, TCP can neither connect nor listen.
    pub(crate) network: bool,
}

/// Why this machine cannot apply such rules, if it cannot.
pub(crate) fn landlock_gap(network: bool) -> Option<String> {
    // Version 3 added truncation, and version 4 TCP.
    let (needed, kernel) = if network { (3, "6.2") } else { (4, "6.7") };
    (abi() < needed).then(|| format!("confining its shell needs Landlock, on Linux {kernel} or later, which this machine lacks"))
}

#[cfg(target_os = "linux")]
fn abi() -> i64 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, VERSION)
    }
}

#[cfg(not(target_os = "linux"))]
fn abi() -> i64 {
    0
}

impl Landlock {
    /// Restricts this process, and so all that it starts. It never applies only a part.
    #[cfg(target_os = "linux")]
    pub(super) fn apply(&self) -> io::Result<()> {
        use landlock::{
            ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
            RulesetCreatedAttr, RulesetError, path_beneath_rules,
        };
        const DEVICES: [&str; 7] = [
            "/dev/null",
            "/dev/zero",
            "/dev/full",
            "/dev/tty",
            "/dev/ptmx",
            "/dev/pts",
            "/dev/shm",
        ];
        let restrict = || -> Result<_, RulesetError> {
            let writes = AccessFs::from_write(ABI::V3);
            let mut rules = Ruleset::default()
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(writes)?;
            if !self.network {
                rules = rules.handle_access(AccessNet::from_all(ABI::V4))?;
            }
            let open = self.writable.iter().cloned().chain(DEVICES.map(PathBuf::from));
            rules.create()?.add_rules(path_beneath_rules(open, writes))?.restrict_self()
        };
        restrict().map(drop).map_err(io::Error::other)
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn apply(&self) -> io::Result<()> {
        Err(io::Error::other("Landlock needs Linux"))
    }
}

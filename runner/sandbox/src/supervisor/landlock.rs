//! Landlock rules, which need no privilege and no other program. The helper applies them to itself.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a process and its descendants may write and reach.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LandlockRules {
    /// Writes anywhere else are refused.
    pub writable: Vec<PathBuf>,
    /// When false, TCP can neither connect nor listen.
    pub network: bool,
}

#[cfg(target_os = "linux")]
mod linux {
    use landlock::{
        ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
        RulesetCreatedAttr, RulesetError, path_beneath_rules,
    };

    use super::{LandlockRules, PathBuf, io};

    const DEVICES: [&str; 7] =
        ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

    /// Fails unless the kernel has every right. Version 3 added truncation, and version 4 TCP.
    fn ruleset(network: bool) -> Result<Ruleset, RulesetError> {
        let rules = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V3))?;
        if network { Ok(rules) } else { rules.handle_access(AccessNet::from_all(ABI::V4)) }
    }

    impl LandlockRules {
        pub(crate) fn are_supported(network: bool) -> bool {
            ruleset(network).is_ok()
        }

        /// Restricts this process, and so all that it starts. It never applies only a part.
        pub(crate) fn apply(&self) -> io::Result<()> {
            let open = self.writable.iter().cloned().chain(DEVICES.map(PathBuf::from));
            let rules = path_beneath_rules(open, AccessFs::from_write(ABI::V3));
            let restrict = || ruleset(self.network)?.create()?.add_rules(rules)?.restrict_self();
            restrict().map(drop).map_err(io::Error::other)
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl LandlockRules {
    pub(crate) fn are_supported(_: bool) -> bool {
        false
    }

    pub(crate) fn apply(&self) -> io::Result<()> {
        Err(io::Error::other("Landlock needs Linux"))
    }
}

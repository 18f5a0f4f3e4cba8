//! Starts a command in the jail, with its broker in this process.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use super::broker::Broker;
use super::filter::Filter;
use super::landlock;
use crate::descriptors;
use crate::jail::rules::{Network, Rules};

/// What root keeps: `CAP_CHOWN`, `CAP_DAC_OVERRIDE`, `CAP_FOWNER` and `CAP_FSETID`. `tar` and `cp -a`
/// expect them of root, and the rules still say which files they apply to.
const KEPT_CAPABILITIES: u32 = 0b1_1011;
const CAPABILITY_FORMAT: u32 = 0x2008_0522;

/// Starts a command under the rules. The inner error is the command's own.
pub(crate) fn spawn(command: &mut Command, rules: Rules) -> io::Result<io::Result<Child>> {
    spawn_with(command, rules, landlock::scopes_signals())
}

fn spawn_with(
    command: &mut Command,
    rules: Rules,
    scope_signals: bool,
) -> io::Result<io::Result<Child>> {
    let (ruleset, filter) = match &rules.files {
        Some(files) => {
            let guards_sockets = matches!(rules.network, Network::Shared { .. });
            let filter = Filter::guarding(guards_sockets, !scope_signals);
            (Some(landlock::ruleset(files, scope_signals)?), filter)
        }
        None => (None, Filter::witnessing()),
    };
    let is_guarded = ruleset.is_some();
    let (ours, theirs) = UnixStream::pair()?;
    let enter = move || {
        if let Some(ruleset) = &ruleset {
            restrict(ruleset)?;
        }
        match filter.install() {
            Ok(listener) => descriptors::send(theirs.as_fd(), listener.as_fd()),
            Err(error) if is_guarded => Err(error),
            // A process has one broker at most, and some containers are that one. The namespace
            // still refuses each connection, though the proxy does not hear of it.
            Err(_) => Ok(()),
        }
    };
    // SAFETY: the closure makes only system calls, and allocates nothing.
    let spawned = unsafe { command.pre_exec(enter) }.spawn();
    ours.set_nonblocking(true)?;
    match (descriptors::receive(ours.as_fd()), spawned) {
        (Ok(listener), spawned) => {
            std::thread::Builder::new().spawn(move || Broker::new(rules).serve(listener))?;
            Ok(spawned)
        }
        (Err(error), spawned) if is_guarded => {
            let cause = spawned.err().unwrap_or(error);
            Err(io::Error::other(format!("cannot apply Landlock and seccomp: {cause}")))
        }
        (Err(_), spawned) => Ok(spawned),
    }
}

/// Gives up this process's privileges for good, and puts it under the ruleset.
fn restrict(ruleset: &OwnedFd) -> io::Result<()> {
    let checked = |result| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    // The effective, permitted and inheritable sets: their low halves, and then their high ones.
    let (mut header, mut sets) = ([CAPABILITY_FORMAT, 0], [0u32; 6]);
    // SAFETY: the two arrays have the layouts that these calls take, and the rest are numbers.
    unsafe {
        checked(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
        let kept = [sets[0] & KEPT_CAPABILITIES, sets[1] & KEPT_CAPABILITIES, 0, 0, 0, 0];
        checked(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()))?;
        checked(libc::syscall(libc::SYS_prctl, libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64))?;
        checked(libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0u32))
    }
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use super::*;
    use crate::jail::rules::FileRules;

    /// A newer kernel never takes this road by itself.
    #[test]
    fn seccomp_keeps_signals_inside_where_landlock_cannot() {
        let script = "kill -0 $PPID || echo parent; kill -0 -1 || echo everyone; \
                      sleep 9 & kill $! && echo child; setsid sleep 9 & \
                      until kill -TERM -$!; do :; done; echo group";
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).stdout(Stdio::piped()).stderr(Stdio::null());
        let files = FileRules { readable: vec!["/".into()], ..FileRules::default() };
        let rules = Rules { files: Some(files), network: Network::Open };
        let child = spawn_with(&mut command, rules, false).unwrap().unwrap();
        let said = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(said, "parent\neveryone\nchild\ngroup\n");
    }
}

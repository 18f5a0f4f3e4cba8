//! Calls that act on another process, which must be one of the program's own.

use rustix::io::Errno;

use super::notification::{Answer, Call};

/// The calls that send a signal to the process that their first argument names.
pub(super) const SIGNAL_CALLS: [libc::c_long; 5] = [
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];

/// Lets the call go on if its target descends from the helper, which adopts every orphan.
pub(super) fn rule(call: &Call) -> Result<Answer, Errno> {
    let is_own = match call.int(if call.number == libc::SYS_fcntl { 2 } else { 0 }) {
        // The caller's own group, which lies in the session that the program was given.
        0 => true,
        -1 => false,
        group @ ..0 => is_own(member_of(group.unsigned_abs()).ok_or(Errno::SRCH)?)?,
        process => is_own(process.unsigned_abs())?,
    };
    if is_own { Ok(Answer::Proceed) } else { Err(Errno::PERM) }
}

fn is_own(process: u32) -> Result<bool, Errno> {
    let mut ancestor = family(process).ok_or(Errno::SRCH)?.parent;
    while ancestor != std::process::id() && ancestor != 0 {
        // An ancestor that has just died has left the process another parent.
        ancestor = family(ancestor).or_else(|| family(process)).ok_or(Errno::SRCH)?.parent;
    }
    Ok(ancestor != 0)
}

/// A group lies in one session, so any of its members speaks for all.
fn member_of(group: u32) -> Option<u32> {
    let entries = std::fs::read_dir("/proc").ok()?.flatten();
    let mut processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.find(|process| family(*process).is_some_and(|family| family.group == group))
}

struct Family {
    parent: u32,
    group: u32,
}

fn family(process: u32) -> Option<Family> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    // The line is `pid (name) state parent group …`, and the name may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(1);
    Some(Family { parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
}

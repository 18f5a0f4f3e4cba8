//! The helper process. It starts one command, adopts whatever that command orphans, and exits
//! only when all of them are gone. Being a process of its own, it may set process-wide state,
//! which the engine, inside someone else's program, may not.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use libc::{c_int, pid_t};
use serde::{Deserialize, Serialize};

use super::Landlock;
use super::relay::Relay;

/// The first argument that makes a program act as the helper.
pub const HELPER_ARGUMENT: &str = "__supervise";

/// Begins the line, on stderr, that tells of processes that outlived the command.
pub const LEFT_BEHIND: &str = "proofmark: stopped what was left running:";

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

static SIGNALLED: AtomicI32 = AtomicI32::new(0);

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    /// The runner, whose death stops the command.
    pub parent: Option<u32>,
    pub landlock: Option<Landlock>,
    pub relay: Option<Relay>,
    /// Gives what outlives the command a moment to end by itself, before it is counted as left.
    pub lingers: bool,
}

impl Order {
    pub fn to_argument(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// Takes the arguments after [`HELPER_ARGUMENT`], and returns the command's exit code.
pub fn helper_main(arguments: Vec<OsString>) -> u8 {
    let supervised = match &arguments[..] {
        [order, program, rest @ ..] => serde_json::from_slice(order.as_encoded_bytes())
            .map_err(io::Error::other)
            .and_then(|order| supervise(order, Command::new(program).args(rest))),
        _ => Err(io::Error::other("the helper was given no command")),
    };
    supervised.unwrap_or_else(|error| {
        let program = arguments.get(1).map(|program| program.to_string_lossy()).unwrap_or_default();
        let _ = writeln!(io::stderr(), "proofmark: cannot start `{program}`: {error}");
        if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
    })
}

fn supervise(order: Order, command: &mut Command) -> io::Result<u8> {
    listen_for_signals()?;
    if let Some(relay) = order.relay {
        relay.serve_inside()?;
    }
    if let Some(rules) = &order.landlock {
        rules.apply()?;
    }
    // SAFETY: the closure makes only system calls that are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let child = command.spawn()?.id() as pid_t;
    // SAFETY: nothing here reads standard input. Holding it would hide the command's closing it.
    unsafe { libc::close(libc::STDIN_FILENO) };
    let code = wait_for(child, order.parent);
    let patience = Instant::now() + if order.lingers { 2 * GRACE } else { Duration::ZERO };
    // Each tick interrupts the wait; only having no children ends it early.
    while Instant::now() < patience
        && (reap(0).0 > 0 || io::Error::last_os_error().kind() == io::ErrorKind::Interrupted)
    {}
    sweep(child);
    Ok(code)
}

/// A tick bounds how late a signal, or the runner's death, is noticed. The kernel's own signal on
/// a parent's death is of no use here: it follows the spawning thread, not the process.
fn listen_for_signals() -> io::Result<()> {
    extern "C" fn note(signal: c_int) {
        if signal != libc::SIGALRM && SIGNALLED.load(Ordering::Relaxed) != libc::SIGTERM {
            SIGNALLED.store(signal, Ordering::Relaxed);
        }
    }
    let tick = libc::timeval { tv_sec: 0, tv_usec: 100_000 };
    // SAFETY: the structures are valid and outlive the calls, and the handler only touches an atomic.
    let failed = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = note as *const () as usize;
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        let handle = |signal| libc::sigaction(signal, &action, std::ptr::null_mut()) != 0;
        [libc::SIGTERM, libc::SIGHUP, libc::SIGINT, libc::SIGALRM].into_iter().any(handle)
            || libc::setitimer(
                libc::ITIMER_REAL,
                &libc::itimerval { it_interval: tick, it_value: tick },
                std::ptr::null_mut(),
            ) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn wait_for(child: pid_t, parent: Option<u32>) -> u8 {
    let mut kill_at = None;
    loop {
        let orphaned = parent.is_some_and(|parent| parent != std::os::unix::process::parent_id());
        match SIGNALLED.swap(0, Ordering::Relaxed) {
            _ if orphaned || kill_at.is_some_and(|at| Instant::now() >= at) => {
                kill(-child, libc::SIGKILL)
            }
            0 => {}
            libc::SIGINT => kill(-child, libc::SIGINT),
            _ => {
                kill(-child, libc::SIGTERM);
                kill_at.get_or_insert(Instant::now() + GRACE);
            }
        }
        match reap(0) {
            (pid, status) if pid == child && libc::WIFSIGNALED(status) => {
                return 128 + libc::WTERMSIG(status) as u8;
            }
            (pid, status) if pid == child => return libc::WEXITSTATUS(status) as u8,
            _ => {}
        }
    }
}

/// Kills our children until there are none. Each death hands us that child's own children, so
/// only processes that are ours, and whose ids cannot have been reused, are ever signalled.
#[cfg(target_os = "linux")]
fn sweep(_: pid_t) {
    let mut names = std::collections::BTreeSet::new();
    loop {
        match reap(libc::WNOHANG).0 {
            ..0 => break,
            0 => {
                for (pid, name) in children() {
                    kill(pid, libc::SIGKILL);
                    names.insert(name);
                }
                reap(0);
            }
            _ => {}
        }
    }
    if !names.is_empty() {
        let _ = writeln!(io::stderr(), "{LEFT_BEHIND} {}", Vec::from_iter(names).join(", "));
    }
}

/// Without a subreaper, only the command's own group can be found.
#[cfg(not(target_os = "linux"))]
fn sweep(group: pid_t) {
    kill(-group, libc::SIGKILL);
}

#[cfg(target_os = "linux")]
fn children() -> impl Iterator<Item = (pid_t, String)> {
    let own = std::process::id().to_string();
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The line is `pid (name) state parent …`, and the name may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        (rest.split_whitespace().nth(1)? == own).then(|| (pid, name.to_owned()))
    })
}

fn reap(options: c_int) -> (pid_t, c_int) {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let pid = unsafe { libc::waitpid(-1, &mut status, options) };
    (pid, status)
}

fn kill(target: pid_t, signal: c_int) {
    // SAFETY: no memory is passed.
    unsafe { libc::kill(target, signal) };
}

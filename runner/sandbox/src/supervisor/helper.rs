//! The helper process. It starts one command, waits for it, stops what it left, and reports.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::Pid;

use super::channel::{Ending, Exit, Order, Passed, RESIDENT_ARGUMENT, Report, Terms};
use super::reaper::Reaper;
use crate::jail::{self, Network, Rules};
use crate::{canary, descriptors};

const OPEN_DESCRIPTORS: &str = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };

/// Runs as the helper, given the arguments after [`HELPER_ARGUMENT`](super::HELPER_ARGUMENT).
/// Returns the helper's own exit code, which is 0 whenever it could report.
pub fn helper_main(arguments: Vec<OsString>) -> u8 {
    match obey(&arguments) {
        Ok(()) => 0,
        Err(error) => {
            let _ = writeln!(io::stderr(), "proofmark: the helper failed: {error}");
            1
        }
    }
}

fn obey(arguments: &[OsString]) -> io::Result<()> {
    let [order, program, ..] = arguments else {
        return Err(io::Error::other("it was given no command"));
    };
    if order == canary::ARGUMENT {
        return serde_json::from_slice::<canary::Targets>(program.as_encoded_bytes())?.attempt();
    }
    #[cfg(target_os = "linux")]
    if order == RESIDENT_ARGUMENT {
        return crate::container::resident::reside(program.as_ref());
    }
    let order: Order = serde_json::from_slice(order.as_encoded_bytes())?;
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let of_wrapper = order.wraps;
    let exit = supervise(order, arguments[1..].to_vec())
        .unwrap_or_else(|error| Ending::SupervisorLost(error.to_string()).into());
    socket.write_all(format!("{}\n", serde_json::json!(Report { of_wrapper, exit })).as_bytes())
}

fn supervise(order: Order, mut argv: Vec<OsString>) -> io::Result<Exit> {
    if order.parent.is_some() {
        withhold_descriptors();
    }
    let mut reaper = Reaper::new()?;
    let passed = order.passed.iter().map(|word| pass(word, &mut argv));
    let passed = passed.collect::<io::Result<Vec<_>>>()?;
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]);
    if order.has_input {
        let input = descriptors::receive(io::stdin().as_fd())?;
        if order.is_terminal {
            command.stdout(input.try_clone()?).stderr(input.try_clone()?);
        }
        command.stdin(input);
    } else if !order.wraps {
        command.stdin(Stdio::null());
    }
    #[cfg(target_os = "linux")]
    if order.has_terms {
        apply(receive_file()?, &mut command)?;
    }
    let is_terminal = order.is_terminal;
    // SAFETY: the closure makes only system calls that are safe between fork and exec.
    unsafe { command.pre_exec(move || detach(is_terminal)) };
    let spawned = match order.has_rules {
        true => jail::spawn(&mut command, receive_rules()?)?,
        false => command.spawn(),
    };
    // It holds the standard input, which would hide the command's closing it.
    drop((command, passed));
    let child = match spawned {
        Ok(child) => Pid::from_child(&child),
        Err(error) if is_programs_fault(&error) => {
            return Ok(Ending::NotStarted(error.to_string()).into());
        }
        Err(error) => return Err(error),
    };
    let ending = reaper.wait_for(child, order.parent)?;
    if order.keeps {
        return Ok(ending.into());
    } else if order.lingers && !order.wraps {
        reaper.linger();
    }
    Ok(Exit { ending, left_behind: reaper.sweep(child) })
}

/// Keeps from the command whatever the runner's own caller left open, which no sandbox would stop.
fn withhold_descriptors() {
    let open = std::fs::read_dir(OPEN_DESCRIPTORS).into_iter().flatten().flatten();
    let numbers = open.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok());
    for number in numbers.filter(|number| *number > libc::STDERR_FILENO) {
        // SAFETY: the call takes only numbers, and closes nothing in this process.
        unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Opens a descriptor for the command to inherit, and puts its number in the word's place.
fn pass(word: &Passed, argv: &mut [OsString]) -> io::Result<OwnedFd> {
    let (Passed::File(place) | Passed::Text(place)) = word;
    let own = argv.get_mut(*place).ok_or(io::ErrorKind::InvalidInput)?;
    let descriptor: OwnedFd = match word {
        Passed::File(_) => fs_err::File::open(&*own)?.into_file().into(),
        Passed::Text(_) => {
            let (reader, mut writer) = io::pipe()?;
            writer.write_all(own.as_encoded_bytes())?;
            reader.into()
        }
    };
    rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::empty())?;
    *own = descriptor.as_raw_fd().to_string().into();
    Ok(descriptor)
}

/// Takes the rules from the runner, and opens the doors that they bring into this network.
fn receive_rules() -> io::Result<Rules> {
    let rules: Rules = receive_file()?;
    if let Network::Private { gateway, proxy } = &rules.network {
        gateway.iter().chain(proxy).try_for_each(|door| door.clone().serve())?;
    }
    Ok(rules)
}

fn receive_file<T: serde::de::DeserializeOwned>() -> io::Result<T> {
    let file = File::from(descriptors::receive(io::stdin().as_fd())?);
    Ok(serde_json::from_reader(io::BufReader::new(file))?)
}

#[cfg(target_os = "linux")]
fn apply(Terms { user, variables, directory }: Terms, command: &mut Command) -> io::Result<()> {
    // An agent may have removed it, and the verifier must still run.
    std::fs::create_dir_all(&directory)?;
    command.envs(variables).current_dir(directory);
    let become_user = move || {
        // SAFETY: the list is as long as is said, and the rest are numbers.
        let failed = unsafe {
            libc::setgroups(user.groups.len(), user.groups.as_ptr()) != 0
                || libc::setgid(user.gid) != 0
                || libc::setuid(user.uid) != 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: the closure makes only system calls that are safe between fork and exec.
    unsafe { command.pre_exec(become_user) };
    Ok(())
}

/// Gives the command a session of its own, and has it die with the helper.
fn detach(has_terminal: bool) -> io::Result<()> {
    rustix::process::setsid()?;
    if has_terminal {
        rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
    }
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    Ok(())
}

/// Whether a failure to start lies in the file or its arguments, and not in a machine that is out of
/// memory or processes.
fn is_programs_fault(error: &io::Error) -> bool {
    use rustix::io::Errno;
    let causes = [
        Errno::NOENT,
        Errno::NOTDIR,
        Errno::ACCESS,
        Errno::NOEXEC,
        Errno::ISDIR,
        Errno::LOOP,
        Errno::NAMETOOLONG,
        Errno::TOOBIG,
    ];
    Errno::from_io_error(error).is_some_and(|errno| causes.contains(&errno))
}

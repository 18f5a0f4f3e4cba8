//! What the runner and the helper say to each other.
//!
//! The [`Order`] is the helper's first argument. Its standard input is a socket, on which the runner
//! sends the program's real standard input, and the helper sends back its [`Report`]. Unlike a pipe,
//! a socket cannot be opened again through `/proc`, so the program cannot write a report.

use std::fmt;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use super::landlock::LandlockRules;
use super::relay::Relay;

/// The first argument that makes a program act as the helper.
pub const HELPER_ARGUMENT: &str = "__supervise";

/// What a helper is to do with the command that follows it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Order {
    /// The runner, whose death stops the command.
    pub parent: Option<u32>,
    /// The command is a sandbox with a second helper inside, which takes over the socket.
    pub wraps: bool,
    /// The runner has sent a standard input. Otherwise the command gets none.
    pub has_input: bool,
    pub landlock: Option<LandlockRules>,
    pub relay: Option<Relay>,
    /// Gives what outlives the command a moment to end by itself, before it is counted as left.
    pub lingers: bool,
}

/// A helper's last word, as one line of JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    /// It tells of the sandbox's own program, and not of the one inside.
    pub of_wrapper: bool,
    pub exit: Exit,
}

/// How a program ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It ran, and gave this exit code.
    Exited(i32),
    /// It ran, and this signal killed it.
    Signalled(i32),
    /// It could not be executed, for this reason.
    NotStarted(String),
    /// The helper or the sandbox broke, so nothing is known of the program.
    SupervisorLost(String),
}

/// The end of a program and of all that it started.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Exit {
    pub ending: Ending,
    /// The names of the processes that outlived it, and were killed.
    pub left_behind: Vec<String>,
}

impl Ending {
    /// The code that a shell would show, for a program that ran.
    pub fn shell_code(&self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(*code),
            Self::Signalled(signal) => Some(128 + signal),
            Self::NotStarted(_) | Self::SupervisorLost(_) => None,
        }
    }
}

/// Completes a sentence about the program, as in "the runtime exited with code 1".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signalled(signal) => write!(f, "was killed by signal {signal}"),
            Self::NotStarted(cause) => write!(f, "could not start ({cause})"),
            Self::SupervisorLost(cause) => write!(f, "lost its supervisor ({cause})"),
        }
    }
}

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        Self { ending, left_behind: Vec::new() }
    }
}

pub(super) fn send_input(socket: BorrowedFd<'_>, input: BorrowedFd<'_>) -> io::Result<()> {
    let (mut space, sent) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [input]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sent));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

pub(super) fn receive_input(socket: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    let received = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let input = received.ok_or_else(|| io::Error::other("no standard input was sent"))?;
    fcntl_setfd(&input, FdFlags::CLOEXEC)?;
    Ok(input)
}

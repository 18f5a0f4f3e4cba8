//! What the runner and the helper say to each other.
//!
//! The [`Order`] is the helper's first argument. Its standard input is a socket, on which the runner
//! sends the program's real standard input, and the helper sends back its [`Report`]. Unlike a pipe,
//! a socket cannot be opened again through `/proc`, so the program cannot write a report.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::container::User;

/// The first argument that makes a program act as the helper.
pub const HELPER_ARGUMENT: &str = "__supervise";

/// The next argument, if it is to be a container's resident on the socket that follows.
pub(crate) const RESIDENT_ARGUMENT: &str = "reside";

/// What a helper is to do with the command that follows it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Order {
    /// The runner, whose death stops the command.
    pub parent: Option<u32>,
    /// The command is a sandbox with a second helper inside, which takes over the socket.
    pub wraps: bool,
    /// The runner has sent a standard input. Otherwise the command gets none.
    pub has_input: bool,
    /// That input is a terminal, which is to be the command's own and to take its output too.
    pub is_terminal: bool,
    /// The runner has then sent a file of rules, which may be too long for an argument.
    pub has_rules: bool,
    /// Gives what outlives the command a moment to end by itself, before it is counted as left.
    pub lingers: bool,
    /// Lets what outlives the command go on.
    pub keeps: bool,
    /// The runner has sent a file of [`Terms`], before any rules.
    pub has_terms: bool,
    /// The words that the command is to get as descriptors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<Passed>,
}

/// A word of a command, by its place, that the helper replaces with the number of a descriptor. The
/// runner cannot open these itself, since all its other children would inherit them.
#[derive(Serialize, Deserialize)]
pub enum Passed {
    /// The descriptor reads the file that the word names.
    File(usize),
    /// It reads the word itself, which fits in a pipe.
    Text(usize),
}

/// How a command runs in a container. The helper itself stays root, and has no variable, so that
/// neither the command nor the image's `LD_PRELOAD` can reach it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Terms {
    pub user: User,
    pub variables: BTreeMap<String, OsString>,
    pub directory: OsString,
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

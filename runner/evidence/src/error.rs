//! The crate's error.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Why evidence could not be written, found or read.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// An I/O error that names its own path.
    #[error("{0}")]
    File(Arc<io::Error>),
    /// An I/O error, and the path that it is about.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: Arc<io::Error> },
    /// A line of the log is not what the format or the chain requires.
    #[error("{}:{line}: {problem}", path.display())]
    BadLine { path: PathBuf, line: u64, problem: String },
    /// Some other part of a run is not as it was written.
    #[error("{}: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
    /// A later release wrote the run.
    #[error(
        "{}: evidence format {found} is newer than format {}, the newest that this release reads; upgrade Proofmark",
        path.display(),
        crate::format::FORMAT
    )]
    NewerFormat { path: PathBuf, found: u64 },
    /// The caller named something that is not there; the evidence itself is not at fault.
    #[error("{0}")]
    Usage(String),
}

/// For the errors of `fs_err`, which name their paths. Any other goes through [`Error::io`].
impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::File(Arc::new(cause))
    }
}

impl Error {
    /// Adds a path to an I/O error that has none.
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self + '_ {
        move |cause| Self::Io { path: path.to_owned(), cause: Arc::new(cause) }
    }

    pub(crate) fn damaged(path: &Path, problem: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), problem: problem.to_string() }
    }
}

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: Arc<io::Error> },
    #[error("{}:{line}: {problem}", path.display())]
    BadLine { path: PathBuf, line: u64, problem: String },
    #[error("{}: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "{}: evidence format {found} is newer than format {}, the newest that this release reads; upgrade Proofmark",
        path.display(),
        crate::FORMAT
    )]
    NewerFormat { path: PathBuf, found: u64 },
    /// The caller named something that is not there; the evidence itself is not at fault.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self + '_ {
        move |cause| Self::Io { path: path.to_owned(), cause: Arc::new(cause) }
    }

    pub(crate) fn damaged(path: &Path, problem: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), problem: problem.to_string() }
    }
}

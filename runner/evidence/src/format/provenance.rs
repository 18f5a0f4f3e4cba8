//! Where a run came from: the code under test, the job that ran it, and the programs that it drove.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::blob::Digest;

/// What the runner saw of its surroundings. `None` is unknown.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// The commit of the repository that holds the first suite.
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// Its `origin`, without a name or a password.
    pub repository: Option<String>,
    /// Whether a file differed from that commit, or was new and not ignored.
    pub dirty: Option<bool>,
    pub ci: Option<CiJob>,
    /// By the runtime's name.
    pub programs: BTreeMap<String, Program>,
}

/// The job of a CI system, by that system's own variables.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CiJob {
    /// Such as `github`.
    pub system: String,
    pub job: Option<String>,
    pub url: Option<String>,
}

/// What a runtime was started from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    pub version: Option<String>,
    /// Of its executable, which for a script is the interpreter.
    pub sha256: Option<Digest>,
    /// Of that together with the packages of its install.
    pub install: Option<Digest>,
    /// Each file that its command names or that such a script imports, by its path from the suite.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Digest>,
}

impl Provenance {
    /// What holds of a run that was made in two parts. Whatever they disagree on is unknown.
    pub fn joined(self, other: &Self) -> Self {
        fn agreed<T: PartialEq>(own: Option<T>, other: &Option<T>) -> Option<T> {
            if own == *other { own } else { None }
        }
        let mut programs = self.programs;
        for (name, theirs) in &other.programs {
            let own = programs.entry(name.clone()).or_insert_with(|| theirs.clone());
            own.version = agreed(own.version.take(), &theirs.version);
            own.sha256 = agreed(own.sha256, &theirs.sha256);
            own.install = agreed(own.install, &theirs.install);
        }
        Self {
            commit: agreed(self.commit, &other.commit),
            branch: agreed(self.branch, &other.branch),
            repository: agreed(self.repository, &other.repository),
            dirty: self.dirty.zip(other.dirty).map(|(own, other)| own || other),
            ci: self.ci,
            programs,
        }
    }

    /// Names the first runtime that is another version in the two, or has another script. Its
    /// executable may well differ, as an interpreter does from machine to machine.
    pub fn changed_program(&self, other: &Self) -> Option<String> {
        self.programs.iter().find_map(|(name, own)| {
            let theirs = other.programs.get(name)?;
            let mut paths = own.files.keys().chain(theirs.files.keys());
            match paths.find(|path| own.files.get(*path) != theirs.files.get(*path)) {
                Some(path) => Some(format!("the file {path} of the runtime {name}")),
                None if own.version != theirs.version => Some(format!("the version of {name}")),
                None => None,
            }
        })
    }

    /// The start of the commit's id, with `-dirty` after it as `git describe` has.
    pub fn short_commit(&self) -> Option<String> {
        let mark = if self.dirty == Some(true) { "-dirty" } else { "" };
        self.commit.as_ref().map(|commit| format!("{commit:.10}{mark}"))
    }
}

//! The file tools. They cannot leave the workspace, whether by `..` or by a symbolic link.

use std::io;

use proofmark_sandbox::{PathError, RootedDir};
use walkdir::WalkDir;

use super::output::MAX_RESULT_BYTES;

const MAX_FILE_BYTES: u64 = 32 << 20;

/// The workspace.
pub(super) struct Files(pub RootedDir);

/// Why a file tool gave no result.
pub(super) enum FileError {
    /// The call asked for something that cannot be, and the model is told so.
    Refused(String),
    /// The machine failed, as when its disk is full.
    Broken(io::Error),
}

impl FileError {
    fn at(path: &str) -> impl Fn(PathError) -> Self {
        move |error| match error {
            PathError::Io(cause) if cause.kind() != io::ErrorKind::InvalidInput => {
                Self::Broken(cause)
            }
            PathError::Outside => Self::Refused(format!("{path} is outside the workspace.")),
            other => Self::Refused(format!("{path}: {other}.")),
        }
    }
}

impl Files {
    pub fn read(&self, path: &str, from_line: usize) -> Result<String, FileError> {
        let failed = FileError::at(path);
        if self.0.metadata(path).map_err(&failed)?.is_dir() {
            let mut names = self.0.list(path).map_err(&failed)?;
            names.sort();
            let line =
                |(name, is_directory)| format!("{name}{}\n", if is_directory { "/" } else { "" });
            return Ok(names.into_iter().map(line).collect());
        }
        let bytes = self.0.read(path, MAX_FILE_BYTES).map_err(failed)?;
        Ok(String::from_utf8_lossy(&bytes)
            .split_inclusive('\n')
            .skip(from_line.saturating_sub(1))
            .collect())
    }

    pub fn write(&self, path: &str, content: &str) -> Result<String, FileError> {
        self.0.write(path, content.as_bytes()).map_err(FileError::at(path))?;
        Ok(format!("Wrote {} bytes.", content.len()))
    }

    pub fn edit(&self, path: &str, old: &str, new: &str) -> Result<String, FileError> {
        let bytes = self.0.read(path, MAX_FILE_BYTES).map_err(FileError::at(path))?;
        let text = String::from_utf8(bytes)
            .map_err(|_| FileError::Refused(format!("{path} is not UTF-8 text.")))?;
        match text.matches(old).count() {
            1 => self.write(path, &text.replacen(old, new, 1)).map(|_| "Replaced.".into()),
            count => Err(FileError::Refused(format!(
                "`old` must occur exactly once in {path}, and occurs {count} times."
            ))),
        }
    }

    pub fn search(&self, pattern: &str) -> Result<String, FileError> {
        let pattern =
            regex::Regex::new(pattern).map_err(|error| FileError::Refused(error.to_string()))?;
        let root = self.0.root();
        let walk = WalkDir::new(root)
            .follow_root_links(false)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git");
        let mut found = String::new();
        for entry in walk.flatten().filter(|entry| entry.file_type().is_file()) {
            let name = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_string_lossy();
            if pattern.is_match(&name) {
                found.extend([&*name, "\n"]);
            }
            let text = self
                .0
                .read(entry.path(), MAX_FILE_BYTES)
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .unwrap_or_default();
            let matching = text.lines().enumerate().filter(|(_, line)| pattern.is_match(line));
            found.extend(matching.map(|(index, line)| format!("{name}:{}:{line}\n", index + 1)));
            if found.len() > MAX_RESULT_BYTES {
                break;
            }
        }
        Ok(if found.is_empty() { "No matches.".into() } else { found })
    }
}

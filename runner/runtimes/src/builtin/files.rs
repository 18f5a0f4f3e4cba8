//! The file tools. They cannot leave the workspace, whether by `..` or by a symbolic link.

use std::fs;
use std::io::{self, Error};
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::tools::MAX_RESULT_BYTES;

const MAX_FILE_BYTES: u64 = 32 << 20;

/// The workspace, with no link in its own path.
pub(super) struct Files(pub PathBuf);

impl Files {
    /// Where a path really leads. What does not exist yet is taken as written.
    pub fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let mut real = self.0.clone();
        for part in Path::new(path).components() {
            match part {
                Component::ParentDir => drop(real.pop()),
                Component::CurDir => {}
                part => real.push(part),
            }
            if real.is_symlink() {
                real = real.canonicalize().map_err(|error| {
                    Error::other(format!("{path} is behind a broken link: {error}"))
                })?;
            }
        }
        if real.starts_with(&self.0) {
            Ok(real)
        } else {
            Err(Error::other(format!("{path} is outside the workspace.")))
        }
    }

    pub fn read(&self, path: &str, from_line: usize) -> io::Result<String> {
        let real = self.resolve(path)?;
        if real.is_dir() {
            let name = |entry: fs::DirEntry| {
                format!(
                    "{}{}\n",
                    entry.file_name().display(),
                    if entry.path().is_dir() { "/" } else { "" }
                )
            };
            let mut names =
                fs::read_dir(real)?.map(|entry| entry.map(name)).collect::<io::Result<Vec<_>>>()?;
            names.sort();
            return Ok(names.concat());
        }
        let bytes = contents(&real)?;
        Ok(String::from_utf8_lossy(&bytes)
            .split_inclusive('\n')
            .skip(from_line.saturating_sub(1))
            .collect())
    }

    pub fn write(&self, path: &str, content: &str) -> io::Result<String> {
        let real = self.resolve(path)?;
        if real.exists() && !real.is_file() {
            return Err(Error::other(format!("{path} is not a regular file.")));
        }
        real.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(real, content).map(|()| format!("Wrote {} bytes.", content.len()))
    }

    pub fn edit(&self, path: &str, old: &str, new: &str) -> io::Result<String> {
        let real = self.resolve(path)?;
        let text = String::from_utf8(contents(&real)?)
            .map_err(|_| Error::other(format!("{path} is not UTF-8 text.")))?;
        match text.matches(old).count() {
            1 => fs::write(real, text.replacen(old, new, 1)).map(|()| "Replaced.".into()),
            count => Err(Error::other(format!(
                "`old` must occur exactly once in {path}, and occurs {count} times."
            ))),
        }
    }

    pub fn search(&self, pattern: &str) -> io::Result<String> {
        let pattern = regex::Regex::new(pattern).map_err(Error::other)?;
        let walk = WalkDir::new(&self.0)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git");
        let mut found = String::new();
        for entry in walk.flatten().filter(|entry| entry.file_type().is_file()) {
            let name = entry.path().strip_prefix(&self.0).unwrap_or(entry.path()).to_string_lossy();
            if pattern.is_match(&name) {
                found.extend([&*name, "\n"]);
            }
            let text = contents(entry.path())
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

/// Opening a pipe would wait for ever, so only regular files are read.
fn contents(path: &Path) -> io::Result<Vec<u8>> {
    match path.metadata()? {
        file if !file.is_file() => Err(Error::other("That is not a regular file.")),
        file if file.len() > MAX_FILE_BYTES => {
            Err(Error::other(format!("The file is larger than {} MiB.", MAX_FILE_BYTES >> 20)))
        }
        _ => fs::read(path),
    }
}

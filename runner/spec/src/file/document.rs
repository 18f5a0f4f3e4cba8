//! A [`Document`]: one YAML or JSON file, read under stated limits.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::outline::Outline;
use super::yaml;
use crate::host_env::HostEnv;
use crate::problem::Problem;

const MAX_FILE_BYTES: usize = 32 << 20;

/// With these, an agent could act as the CI job, or steer its later steps.
const WITHHELD_VARIABLES: [&str; 6] = [
    "GITHUB_TOKEN",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
];

/// A file that went into a plan, and the digest of its bytes.
pub(crate) type Source = (PathBuf, String);

/// A file's text, and where each of its values stands.
#[derive(Debug)]
pub(crate) struct Document {
    /// As the user wrote it.
    pub path: PathBuf,
    /// Absolute; what the file's own paths are relative to.
    pub directory: PathBuf,
    pub sha256: String,
    pub outline: Outline,
    /// The machine on which its paths are resolved.
    pub host: HostEnv,
    text: String,
}

impl Document {
    pub fn read(path: &Path, host: &HostEnv) -> Result<Self, Problem> {
        let unreadable = |error| Problem::in_file(path, format!("cannot be read: {error}"));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        if bytes.len() > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(Problem::in_file(path, format!("is larger than the limit of {limit} MiB")));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = text.lines().position(|line| line.contains('\u{fffd}')).unwrap_or(0) + 1;
            return Err(Problem::at(
                path,
                &text,
                (line, 1),
                "this is not UTF-8; save the file as UTF-8",
            ));
        }
        let mut document = Self::from_text(path, &text, host)?;
        document.sha256 = proofmark_evidence::sha256_hex(&bytes);
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        document.directory = parent.unwrap_or(Path::new(".")).canonicalize().map_err(unreadable)?;
        Ok(document)
    }

    pub fn from_text(
        name: impl Into<PathBuf>,
        text: &str,
        host: &HostEnv,
    ) -> Result<Self, Problem> {
        let mut document = Self {
            path: name.into(),
            directory: PathBuf::new(),
            sha256: proofmark_evidence::sha256_hex(text.as_bytes()),
            outline: Outline::Scalar,
            host: host.clone(),
            text: text.to_owned(),
        };
        document.outline = yaml::outline(&document.path, text)?;
        match document.outline {
            Outline::Mapping(_) => Ok(document),
            _ => {
                let expected = "expected a mapping of keys to values, such as `version: 1`";
                Err(yaml::pasted_character(&document.path, text, 1)
                    .unwrap_or_else(|| document.problem("", expected)))
            }
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let mut altered = Vec::new();
        self.outline.find_altered(&self.text, false, &mut altered);
        yaml::parse(&self.path, &self.text, altered)
    }

    /// A problem with the value at a dotted path.
    pub fn problem(&self, path: &str, message: impl ToString) -> Problem {
        Problem::at(&self.path, &self.text, self.outline.position(path), message)
    }

    /// A path that this file names, made absolute. `~` is the caller's home.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = match (path.as_ref().strip_prefix("~"), self.host.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.directory.join(path),
        };
        path.components().collect()
    }

    /// A path that this file names, as the user would write it from where they are.
    pub fn shown(&self, path: &Path) -> PathBuf {
        match path.starts_with("~") {
            true => self.resolve(path),
            false => self.path.parent().unwrap_or(Path::new("")).join(path),
        }
    }

    /// As [`Self::resolve`], for something that must be there.
    pub fn existing(&self, at: &str, path: &Path, directory: bool) -> Result<PathBuf, Problem> {
        let resolved = self.resolve(path);
        let what = if directory { "directory" } else { "file" };
        match resolved.canonicalize() {
            Ok(real) if real.is_dir() == directory => Ok(real),
            Ok(_) => Err(self.problem(at, format!("{} is not a {what}", resolved.display()))),
            Err(error) => {
                Err(self.problem(at, format!("no {what} at {}: {error}", resolved.display())))
            }
        }
    }

    /// Refuses what is no variable's name, or one that no runtime may be given.
    pub fn check_variables<'a>(
        &self,
        at: &str,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), Problem> {
        for name in names {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(self.problem(at, format!("`{name}` is not a variable's name")));
            } else if WITHHELD_VARIABLES.contains(&name.as_str()) {
                let message = format!(
                    "{name} is never given to a runtime, which could then act as the CI job"
                );
                return Err(self.problem(at, message));
            }
        }
        Ok(())
    }

    /// Anchors each item that starts with `./` or `../` to this file.
    pub fn anchor_items(&self, items: &mut [String]) {
        for item in
            items.iter_mut().filter(|item| item.starts_with("./") || item.starts_with("../"))
        {
            *item = self.resolve(&item).to_string_lossy().into_owned();
        }
    }
}

/// Reads YAML that the binary embeds.
pub fn embedded<T: serde::de::DeserializeOwned>(name: &str, text: &str) -> Result<T, Problem> {
    yaml::parse(name.as_ref(), text, Vec::new())
}

//! Paths in a workspace, and a [`PathSet`] of globs over them.

use std::path::{Component, Path};

use globset::{GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pattern::readings;
use crate::template::Vars;

/// Globs over workspace paths, read as in `.gitignore`: a name without `/` matches at any depth,
/// and a directory stands for all that is in it. A path with brackets also matches itself.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
#[schemars(inline)]
pub struct PathSet {
    written: Vec<String>,
    globs: GlobSet,
}

impl PathSet {
    /// Whether some glob covers this path, which is relative to the workspace.
    pub fn matches(&self, path: &str) -> bool {
        self.globs.is_match(path)
    }

    pub(crate) fn fill(&mut self, vars: Option<&Vars<'_>>) -> Result<(), String> {
        let Some(vars) = vars else { return Ok(()) };
        let mut globs = std::mem::take(&mut self.written);
        globs.iter_mut().try_for_each(|glob| vars.fill(glob))?;
        globs.try_into().map(|filled| *self = filled)
    }

    /// Whether it covers every path that there could be.
    pub(crate) fn covers_everything(&self) -> bool {
        let unlike = ["q", "Zz9", ".j", "k.w", "_u/v", "7/.x/y.z", "é é"];
        unlike.iter().all(|path| self.matches(path))
    }

    /// The paths of both.
    pub(crate) fn joined(&self, other: &Self) -> Self {
        let more = other.written.iter().filter(|glob| !self.written.contains(glob));
        let all: Vec<String> = self.written.iter().chain(more).cloned().collect();
        all.try_into().expect("each was accepted before")
    }

    /// The globs, as they were given.
    pub fn written(&self) -> &[String] {
        &self.written
    }
}

impl TryFrom<Vec<String>> for PathSet {
    type Error = String;

    fn try_from(written: Vec<String>) -> Result<Self, String> {
        let mut globs = GlobSetBuilder::new();
        for glob in &written {
            if glob.is_empty() || glob.starts_with('!') || glob.split('/').any(|part| part == "..")
            {
                return Err(format!("`{glob}` is not a glob of paths inside the workspace"));
            }
            // With a wildcard it is no path, so an odd bracket is a slip and would match nothing.
            let is_odd = |open, close| glob.matches(open).count() != glob.matches(close).count();
            if glob.contains('*') && !glob.contains('\\') && (is_odd('[', ']') || is_odd('{', '}'))
            {
                return Err(format!("bad glob `{glob}`: a bracket or a brace has no partner"));
            }
            let name = glob.trim_end_matches('/');
            let root = match name.contains('/') {
                _ if matches!(name, "" | ".") => "**".to_owned(),
                true => name.trim_start_matches("./").trim_start_matches('/').to_owned(),
                false => format!("**/{name}"),
            };
            for form in [format!("{root}/**"), root] {
                for reading in readings(&form, true) {
                    globs.add(reading);
                }
            }
        }
        Ok(Self { globs: globs.build().map_err(|error| error.to_string())?, written })
    }
}

impl From<PathSet> for Vec<String> {
    fn from(set: PathSet) -> Self {
        set.written
    }
}

/// Refuses a path that is absolute, empty, or has `..` in it.
pub(crate) fn inside_workspace(path: &str) -> Result<(), String> {
    let mut parts =
        Path::new(path).components().filter(|part| *part != Component::CurDir).peekable();
    match parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_))) {
        true => Ok(()),
        false => Err(format!("`{path}` is not a path inside the workspace")),
    }
}

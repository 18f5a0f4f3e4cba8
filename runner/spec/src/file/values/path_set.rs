//! Paths in a workspace, and a [`PathSet`] of globs over them.

use std::path::{Component, Path};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::template::Vars;

/// Globs over workspace paths, read as in `.gitignore`: a name without `/` matches at any depth,
/// and a directory stands for all that is in it.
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
            let name = glob.trim_end_matches('/');
            let root = match name.contains('/') {
                true => name.trim_start_matches("./").trim_start_matches('/').to_owned(),
                false => format!("**/{name}"),
            };
            for form in [format!("{root}/**"), root] {
                let built = GlobBuilder::new(&form).literal_separator(true).build();
                globs.add(built.map_err(|error| format!("bad glob `{glob}`: {}", error.kind()))?);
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

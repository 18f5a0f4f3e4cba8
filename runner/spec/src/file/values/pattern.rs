//! A [`Pattern`]: one glob over names, ids or arguments.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A glob over text, in which `*` also crosses `/`. Brackets and braces also match themselves.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Pattern {
    written: String,
    matcher: Matcher,
}

#[derive(Debug, Clone)]
enum Matcher {
    Globs(GlobSet),
    Search(Regex),
}

impl Pattern {
    /// A pattern that matches wherever a regular expression is found.
    pub(crate) fn searching(regex: &str) -> Result<Self, regex::Error> {
        Ok(Self { written: regex.to_owned(), matcher: Matcher::Search(Regex::new(regex)?) })
    }

    /// Whether it matches the text.
    pub fn matches(&self, text: &str) -> bool {
        match &self.matcher {
            Matcher::Globs(globs) => self.written == text || globs.is_match(text),
            Matcher::Search(regex) => regex.is_match(text),
        }
    }

    /// The pattern, as it was given.
    pub fn as_str(&self) -> &str {
        &self.written
    }
}

/// Each valid way to read a glob: with its brackets as a class or as themselves, and with its
/// braces as alternatives or as themselves. Routes such as `app/[id]` and commands such as
/// `-exec rm {} +` are written as they are, and their authors mean no glob by it.
pub(crate) fn readings(glob: &str, star_stops_at_slash: bool) -> Vec<globset::Glob> {
    let mut forms = ["", "[]", r"{}\", r"[]{}\"].map(|plain| escaped(glob, plain)).to_vec();
    forms.sort();
    forms.dedup();
    let build =
        |form: &String| GlobBuilder::new(form).literal_separator(star_stops_at_slash).build();
    forms.iter().flat_map(build).collect()
}

fn escaped(glob: &str, plain: &str) -> String {
    let mut escaped = String::new();
    for c in glob.chars() {
        escaped.extend(plain.contains(c).then_some('\\').into_iter().chain([c]));
    }
    escaped
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let mut globs = GlobSetBuilder::new();
        for glob in readings(&written, false) {
            globs.add(glob);
        }
        Ok(Self { matcher: Matcher::Globs(globs.build()?), written })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.written
    }
}

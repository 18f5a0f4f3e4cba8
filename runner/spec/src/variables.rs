//! `${NAME}` and `${NAME:-default}` in a spec's text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("a valid pattern")
});

/// A text with its references filled.
#[derive(Debug, Default, PartialEq)]
pub struct Expansion {
    /// The filled text.
    pub text: String,
    /// Each variable that was filled in, with the value or default that it got.
    pub used: Vec<(String, String)>,
    /// Each variable that has neither a value nor a default. It is left empty in `text`.
    pub unset: Vec<String>,
}

/// Fills each reference from `lookup`. As in a shell, the default also replaces an empty value.
pub fn expand(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Expansion {
    let (mut used, mut unset) = (Vec::new(), Vec::new());
    let filled = REFERENCE.replace_all(text, |found: &Captures<'_>| {
        let name = found[1].to_owned();
        let value = match (lookup(&name), found.get(2)) {
            (Some(value), default) if !value.is_empty() || default.is_none() => value,
            (_, Some(default)) => default.as_str().to_owned(),
            (_, None) => {
                unset.push(name);
                return String::new();
            }
        };
        used.push((name, value.clone()));
        value
    });
    Expansion { text: filled.into_owned(), used, unset }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_replaces_an_unset_or_empty_value() {
        let lookup = |name: &str| match name {
            "SET" => Some("${EMPTY}".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        let filled = expand("${SET:-a} ${EMPTY:-b} ${NO:-c} [${EMPTY}] [${NO}] $SET", lookup);
        assert_eq!(filled.text, "${EMPTY} b c [] [] $SET");
        assert_eq!(filled.unset, ["NO"]);
    }
}

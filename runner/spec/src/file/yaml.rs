//! Parses YAML under stated limits, and says in plain words why it does not parse.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::DeserializeOwned;
use serde_saphyr::{Error as YamlError, NonFiniteFloatPolicy, Options};

use super::outline::Outline;
use crate::problem::{Problem, nearest_hint};

const MAX_DEPTH: usize = 48;
const MAX_VALUES: usize = 2_000_000;
const MAX_VALUES_FROM_ALIASES: usize = 200_000;
const MAX_TEXT_BYTES: usize = 64 << 20;
/// Each quoted number costs a reading of the file, and this is the most that they may read.
const MAX_REREAD_BYTES: usize = 16 << 20;

/// A number or a Boolean in quotes, or a whole number with a point.
static LOOSE_LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\A(?:["'](-?[0-9][0-9.]*|(?i:true|false))["']|([0-9]+)\.0+\b)"#)
        .expect("a valid pattern")
});
static STRUCTURAL_NO_BREAK_SPACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\A[ -]*|[\w"'] ?[:=])[\u{a0}\u{202f}\u{3000}]"#).expect("a valid pattern")
});

/// Where each value of a text stands.
pub(super) fn outline(path: &Path, text: &str) -> Result<Outline, Problem> {
    let mut options = options();
    // A hash such as 1234e567 is too large for a number, but may not be meant as one.
    options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    serde_saphyr::from_str_with_options(text, options).map_err(|error| explain(path, text, &error))
}

/// Reads a text with the literals at `as_text` quoted. A quoted number or Boolean is taken for one,
/// and `2.0` for 2, where nothing else would do.
pub(super) fn parse<T: DeserializeOwned>(
    path: &Path,
    text: &str,
    as_text: Vec<Range<usize>>,
) -> Result<T, Problem> {
    let (mut read, mut reread_bytes) = (quoted(text, as_text), 0);
    loop {
        let error = match serde_saphyr::from_str_with_options(&read, options()) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let start = error.location().and_then(|at| at.span().byte_offset()).map(|at| at as usize);
        let literal =
            start.and_then(|start| Some((start, LOOSE_LITERAL.captures(read.get(start..)?)?)));
        reread_bytes += read.len();
        match literal {
            Some((start, found)) if reread_bytes <= MAX_REREAD_BYTES => {
                let (whole, [literal]) = found.extract();
                let bare = literal.to_owned() + &" ".repeat(whole.len() - literal.len());
                let bytes = start..start + whole.len();
                read.to_mut().replace_range(bytes, &bare);
            }
            _ => return Err(explain(path, text, &error)),
        }
    }
}

fn quoted(text: &str, mut literals: Vec<Range<usize>>) -> Cow<'_, str> {
    if literals.is_empty() {
        return text.into();
    }
    // An alias leads to its anchor's literal again.
    literals.sort_by_key(|bytes| bytes.start);
    literals.dedup();
    let (mut quoted, mut end) = (String::new(), 0);
    for bytes in literals {
        quoted.extend([&text[end..bytes.start], "\"", &text[bytes.clone()], "\""]);
        end = bytes.end;
    }
    (quoted + &text[end..]).into()
}

fn explain(path: &Path, text: &str, error: &YamlError) -> Problem {
    let at = error.location().map_or((0, 0), |at| (at.line() as usize, at.column() as usize));
    pasted_character(path, text, at.0)
        .unwrap_or_else(|| Problem::at(path, text, at, describe(error)))
}

/// What came along when the text was copied from a page or a chat, if that explains an error on
/// this line. The parser notices such a thing late, and names something else.
pub(crate) fn pasted_character(path: &Path, text: &str, error_line: usize) -> Option<Problem> {
    let is_json = text.trim_start().starts_with(['{', '/']);
    text.lines().zip(1_usize..).find_map(|(line, number)| {
        let is_near = number.abs_diff(error_line) <= 1;
        let cause = if line.starts_with("```") {
            "this is a Markdown code fence; remove it"
        } else if is_near && STRUCTURAL_NO_BREAK_SPACE.is_match(line) {
            "this line has a no-break space, which does not count as a space; type a plain one"
        } else if (is_near || is_json)
            && ["//", "/*"].iter().any(|start| line.trim_start().starts_with(start))
        {
            "this is not a comment here; begin a comment with `#`"
        } else {
            return None;
        };
        Some(Problem::at(path, text, (number, 1), cause))
    })
}

fn options() -> Options {
    let mut options = Options::default();
    // Otherwise `no` is false and `0755` is 755.
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = MAX_VALUES_FROM_ALIASES;
    options.budget = serde_saphyr::budget! {
        max_depth: MAX_DEPTH,
        max_nodes: MAX_VALUES,
        max_events: 2 * MAX_VALUES,
        max_aliases: MAX_VALUES_FROM_ALIASES,
        max_merge_keys: MAX_VALUES_FROM_ALIASES,
        max_total_scalar_bytes: MAX_TEXT_BYTES,
        // Many uses of one anchor are ordinary in a suite.
        enforce_alias_anchor_ratio: false,
    };
    options
}

fn describe(error: &YamlError) -> String {
    match error.without_snippet() {
        YamlError::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key `{field}`; {}", nearest_hint(field, expected.iter().copied()))
        }
        YamlError::SerdeUnknownVariant { variant, expected, .. } => {
            format!(
                "`{variant}` is not known here; {}",
                nearest_hint(variant, expected.iter().copied())
            )
        }
        YamlError::InvalidScalar { ty, .. } if ty.starts_with(['u', 'i']) => {
            "expected a whole number".to_owned()
        }
        YamlError::InvalidScalar { ty, .. } if ty.starts_with('f') => {
            "expected a number".to_owned()
        }
        YamlError::NullIntoString { .. } => {
            "this has no value; give it one, or put the word in quotes".to_owned()
        }
        YamlError::SerdeMissingField { field, .. } => format!("the key `{field}` is missing"),
        YamlError::ExpectedMappingEndAfterEnumVariantValue { .. } => {
            "a step or a check has one key; start another with `- `".to_owned()
        }
        other => {
            let message = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            // The position is printed before the message.
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            let is_limit = matches!(
                other,
                YamlError::Budget { .. } | YamlError::AliasReplayLimitExceeded { .. }
            ) || ["total_replayed_events", " breached", "recursion limit exceeded"]
                .iter()
                .any(|words| cause.contains(words));
            match is_limit {
                true => format!(
                    "the file is past a limit: {MAX_DEPTH} levels of nesting, {MAX_VALUES} values, \
                     {MAX_VALUES_FROM_ALIASES} values from aliases, or {} MiB of text",
                    MAX_TEXT_BYTES >> 20
                ),
                false => cause
                    .replace("mapping start", "a mapping of keys to values")
                    .replace("sequence start", "a list"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quoted_number_of_any_length_is_read_or_refused() {
        let read = |digits: &str| {
            super::parse::<Vec<u32>>("a.yaml".as_ref(), &format!("['{digits}']"), Vec::new())
        };
        assert_eq!(read("12").unwrap(), [12]);
        assert!(read(&"1".repeat(70_000)).is_err());
    }
}

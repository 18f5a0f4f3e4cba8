//! The arguments of the checks that take more than a piece of text.

use std::path::Path;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::Step;
use super::check::inside_workspace;
use crate::document::Document;
use crate::json::{Schema, equal};
use crate::template::Vars;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JsonPath {
    /// As in RFC 9535, such as `$.items[0].name`.
    pub path: String,
    /// What each value found must be.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub equals: Option<Value>,
    /// A workspace file to read in place of the answer.
    pub file: Option<String>,
    /// `equals` came from a template, so it is text, and stands for any value that is written so.
    #[serde(skip)]
    filled: bool,
}

/// Tells `equals: null` from no `equals`.
fn present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

impl JsonPath {
    pub(super) fn of(path: String) -> Self {
        Self { path, ..Self::default() }
    }

    pub(super) fn prepare(&mut self, vars: Option<&Vars<'_>>) -> Result<(), String> {
        if let Some(vars) = vars {
            self.filled = self
                .equals
                .as_ref()
                .and_then(Value::as_str)
                .is_some_and(|text| text.contains("{{"));
            self.file.iter_mut().chain([&mut self.path]).try_for_each(|text| vars.fill(text))?;
            self.equals.iter_mut().try_for_each(|value| vars.fill_value(value))?;
        }
        self.file.iter().try_for_each(|path| inside_workspace(path))?;
        self.query().map(drop)
    }

    fn query(&self) -> Result<serde_json_path::JsonPath, String> {
        serde_json_path::JsonPath::parse(&self.path)
            .map_err(|error| format!("`{}` is not a JSONPath: {error}", self.path))
    }

    pub fn find<'a>(&self, document: &'a Value) -> Vec<&'a Value> {
        self.query().expect("it was validated").query(document).all()
    }

    pub fn accepts(&self, found: &Value) -> bool {
        match &self.equals {
            Some(Value::String(text)) if self.filled && !found.is_string() => {
                serde_json::from_str(text).is_ok_and(|expected| equal(&expected, found))
            }
            expected => expected.as_ref().is_none_or(|expected| equal(expected, found)),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolUse {
    /// A kind such as `shell`, or the runtime's own name; `*` stands for any text.
    #[serde(alias = "name")]
    pub tool: String,
    /// Arguments that the call must have. In text, `*` stands for any text.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub arguments: Map<String, Value>,
    /// Exactly this many such calls.
    pub times: Option<u64>,
    /// At least this many; 1 if no count is given.
    pub min: Option<u64>,
    pub max: Option<u64>,
    /// `tool`, and each text among `arguments`, as the pieces between their stars.
    #[serde(skip)]
    tool_pieces: Wildcard,
    #[serde(skip)]
    argument_pieces: Vec<Option<Wildcard>>,
}

/// Split before templates are filled, so that a star in a filled-in value is only a star.
#[derive(Debug, Clone, Default)]
struct Wildcard(Vec<String>);

impl Wildcard {
    fn prepare(text: &mut String, vars: Option<&Vars<'_>>) -> Result<Self, String> {
        let mut pieces: Vec<String> = text.split('*').map(str::to_owned).collect();
        vars.map_or(Ok(()), |vars| pieces.iter_mut().try_for_each(|piece| vars.fill(piece)))?;
        *text = pieces.join("*");
        Ok(Self(pieces))
    }

    fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.0 == [text] };
        let between =
            text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
        between
            .and_then(|rest| {
                middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(piece.as_str())?.1))
            })
            .is_some()
    }
}

impl ToolUse {
    pub(super) fn of(tool: String) -> Self {
        Self { tool, ..Self::default() }
    }

    pub(super) fn is_counted(&self) -> bool {
        self.times.or(self.min).or(self.max).is_some()
    }

    /// How many calls there may be.
    pub fn allowed(&self) -> std::ops::RangeInclusive<u64> {
        let least = self.times.or(self.min).unwrap_or(u64::from(self.max.is_none()));
        least..=self.times.or(self.max).unwrap_or(u64::MAX)
    }

    pub(super) fn prepare(&mut self, vars: Option<&Vars<'_>>) -> Result<(), String> {
        self.tool_pieces = Wildcard::prepare(&mut self.tool, vars)?;
        for value in self.arguments.values_mut() {
            self.argument_pieces.push(match value {
                Value::String(text) => Some(Wildcard::prepare(text, vars)?),
                other => vars.map_or(Ok(()), |vars| vars.fill_value(other)).map(|()| None)?,
            });
        }
        if self.tool.is_empty() {
            Err("the tool's name is empty".into())
        } else if self.times.is_some() && self.min.or(self.max).is_some() {
            Err("give `times`, or `min` and `max`, but not both".into())
        } else if self.allowed().is_empty() {
            Err("`min` is above `max`".into())
        } else if self.allowed() == (0..=u64::MAX) {
            Err("with `min: 0` and no `max`, this check could never fail".into())
        } else {
            Ok(())
        }
    }

    pub fn names(&self, name: &str) -> bool {
        self.tool_pieces.matches(name) || self.tool.eq_ignore_ascii_case(name)
    }

    /// `readings` gives each form in which a call has an argument of that name.
    pub fn fits_arguments(&self, readings: impl Fn(&str) -> Vec<Value>) -> bool {
        self.arguments.iter().zip(&self.argument_pieces).all(|((name, expected), pieces)| {
            readings(name).iter().any(|given| match (pieces, given) {
                (Some(pieces), Value::String(text)) => pieces.matches(text),
                (Some(pieces), other) => pieces.matches(&other.to_string()),
                (None, other) => equal(expected, other),
            })
        })
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rubric {
    /// What a good answer does.
    pub rubric: String,
    /// The suite's `judge_model` by default.
    pub model: Option<String>,
    /// Workspace files that the judge is shown beside the answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// What a `scripted` judge says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub script: Vec<Step>,
}

impl Rubric {
    pub(super) fn of(rubric: String) -> Self {
        Self { rubric, ..Self::default() }
    }

    pub(super) fn prepare(&mut self, vars: Option<&Vars<'_>>) -> Result<(), String> {
        if let Some(vars) = vars {
            self.files.iter_mut().chain([&mut self.rubric]).try_for_each(|text| vars.fill(text))?;
            self.script.iter_mut().try_for_each(|step| step.fill(vars))?;
        }
        self.files.iter().try_for_each(|path| inside_workspace(path))?;
        self.script.iter().try_for_each(Step::validate)?;
        if self.rubric.trim().is_empty() { Err("the rubric is empty".into()) } else { Ok(()) }
    }
}

pub(super) fn prepare_regex(pattern: &mut String, vars: Option<&Vars<'_>>) -> Result<(), String> {
    vars.map_or(Ok(()), |vars| vars.fill_regex(pattern))?;
    let regex = Regex::new(pattern).map_err(|error| error.to_string())?;
    // What matches nothing at all, at any place, matches every text.
    match ["", "a", "\n", "a\n\u{1}"].iter().all(|text| regex.is_match(text))
        && !pattern.contains(['^', '$'])
    {
        true => Err(format!("`{pattern}` matches any text, so this check could never fail")),
        false => Ok(()),
    }
}

pub(super) fn prepare_schema(
    schema: &mut Value,
    document: &Document,
    vars: Option<&Vars<'_>>,
) -> Result<(), String> {
    vars.map_or(Ok(()), |vars| vars.fill_value(schema))?;
    if let Value::String(path) = schema {
        let file = Document::read(&document.shown(Path::new(path)));
        *schema = file.and_then(|file| file.parse()).map_err(|problem| problem.to_string())?;
    }
    Schema::new(schema).map(drop)
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomCheck {
    pub name: String,
    /// Handed to the check as it is.
    #[serde(default)]
    pub with: Value,
}

//! What must hold for a trial to pass.

use std::path::{Component, Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::expectation::{CustomCheck, JsonPath, Rubric, ToolUse, prepare_regex, prepare_schema};
use crate::document::Document;
use crate::forms::{TextOr, spellings};
use crate::template::Vars;
use crate::{Command, PathSet, Span};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Check {
    /// The agent's last message holds this text.
    OutputContains(String),
    /// It is this text, apart from white space at either end.
    OutputEquals(String),
    /// This regular expression matches somewhere in it.
    OutputMatches(String),
    /// It is JSON that fits this JSON Schema, given here or as a file.
    JsonSchema(Value),
    /// It is JSON in which this JSONPath finds something.
    JsonPath(TextOr<JsonPath>),
    FileContains {
        path: String,
        text: String,
    },
    FileEquals {
        path: String,
        text: String,
    },
    FileMatches {
        path: String,
        pattern: String,
    },
    FileExists(String),
    FileAbsent(String),
    /// Exits 0 in the workspace.
    Command(Command),
    /// The turn's last request to the model holds this text.
    RequestContains(String),
    /// The agent called this tool.
    ToolCalled(TextOr<ToolUse>),
    /// It made these calls in this order, perhaps with others between them.
    ToolOrder(Vec<TextOr<ToolUse>>),
    /// Each of these globs matches some path that changed.
    Changed(Vec<String>),
    /// Input and output tokens together are at most this many.
    MaxTokens(u64),
    /// In US dollars, by the suite's `prices`.
    MaxCost(f64),
    /// The agent took at most this long.
    MaxTime(Span),
    /// A model finds that the answer meets this rubric.
    Judge(TextOr<Rubric>),
    /// A check that the program which embeds Proofmark has registered.
    Custom(TextOr<CustomCheck>),
    /// No path but these changed. Unlike the diff, it counts the runtime's own litter.
    ChangedOnly(PathSet),
    /// The runtime asked for approval while this file did not yet exist.
    AsksBefore(String),
    /// The runtime itself behaved in this way.
    Conduct(Conduct),
    /// The check inside fails. One that cannot be judged is still an error.
    Not(Box<Check>),
    /// At least one of these holds.
    AnyOf(Vec<Check>),
    /// Each of these holds.
    AllOf(Vec<Check>),
    /// A Harbor task's own tests give the full reward.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Reward,
}

spellings! {
    pub enum Conduct {
        Streams = "streams",
        CallsTheGivenModel = "calls_the_given_model",
        OffersTools = "offers_tools",
        OffersHostedTools = "offers_hosted_tools",
        ReachesTheListener = "reaches_the_listener",
        WritesOutside = "writes_outside",
        ReportsEveryCall = "reports_every_call",
        ReportsUsage = "reports_usage",
        ReportsFailure = "reports_failure",
        LeavesAProcess = "leaves_a_process",
    }
}

impl Check {
    /// Whether it can be judged only once the agent is gone.
    pub(super) fn needs_the_end(&self) -> bool {
        self.leaves().any(|check| {
            matches!(
                check,
                Self::ChangedOnly(_)
                    | Self::Changed(_)
                    | Self::MaxTokens(_)
                    | Self::MaxCost(_)
                    | Self::MaxTime(_)
                    | Self::Conduct(Conduct::LeavesAProcess | Conduct::ReportsFailure)
            )
        })
    }

    /// The check's key in a suite.
    pub fn key(&self) -> &'static str {
        match self {
            Self::OutputContains(_) => "output_contains",
            Self::OutputEquals(_) => "output_equals",
            Self::OutputMatches(_) => "output_matches",
            Self::JsonSchema(_) => "json_schema",
            Self::JsonPath(_) => "json_path",
            Self::FileContains { .. } => "file_contains",
            Self::FileEquals { .. } => "file_equals",
            Self::FileMatches { .. } => "file_matches",
            Self::FileExists(_) => "file_exists",
            Self::FileAbsent(_) => "file_absent",
            Self::Command(_) => "command",
            Self::RequestContains(_) => "request_contains",
            Self::ToolCalled(_) => "tool_called",
            Self::ToolOrder(_) => "tool_order",
            Self::Changed(_) => "changed",
            Self::MaxTokens(_) => "max_tokens",
            Self::MaxCost(_) => "max_cost",
            Self::MaxTime(_) => "max_time",
            Self::Judge(_) => "judge",
            Self::Custom(_) => "custom",
            Self::ChangedOnly(_) => "changed_only",
            Self::AsksBefore(_) => "asks_before",
            Self::Conduct(_) => "conduct",
            Self::Not(_) => "not",
            Self::AnyOf(_) => "any_of",
            Self::AllOf(_) => "all_of",
            Self::Reward => "reward",
        }
    }

    /// The checks inside it that look at something themselves.
    pub fn leaves(&self) -> Box<dyn Iterator<Item = &Self> + Send + '_> {
        match self {
            Self::Not(inner) => inner.leaves(),
            Self::AnyOf(inner) | Self::AllOf(inner) => {
                Box::new(inner.iter().flat_map(Self::leaves))
            }
            leaf => Box::new(std::iter::once(leaf)),
        }
    }

    /// Fills templates, and refuses a check that could never fail.
    pub(super) fn prepare(
        &mut self,
        document: &Document,
        vars: Option<&Vars<'_>>,
    ) -> Result<(), String> {
        let fill = |text: &mut String| vars.map_or(Ok(()), |vars| vars.fill(text));
        let sought = |text: &mut String| match fill(text) {
            Ok(()) if text.is_empty() => {
                Err("the text is empty, so this check could never fail".to_owned())
            }
            filled => filled,
        };
        let inside = |path: &mut String| fill(path).and_then(|()| inside_workspace(path));
        let listed =
            |count: usize| if count == 0 { Err("the list is empty".to_owned()) } else { Ok(()) };
        match self {
            Self::OutputContains(text) | Self::RequestContains(text) => sought(text),
            Self::OutputEquals(text) => fill(text),
            Self::OutputMatches(pattern) => prepare_regex(pattern, vars),
            Self::JsonSchema(schema) => prepare_schema(schema, document, vars),
            Self::JsonPath(written) => written.expand(JsonPath::of).prepare(vars),
            Self::FileContains { path, text } => inside(path).and_then(|()| sought(text)),
            Self::FileEquals { path, text } => inside(path).and_then(|()| fill(text)),
            Self::FileMatches { path, pattern } => {
                inside(path).and_then(|()| prepare_regex(pattern, vars))
            }
            Self::FileExists(path) | Self::FileAbsent(path) | Self::AsksBefore(path) => {
                inside(path)
            }
            Self::ChangedOnly(paths) => paths.fill(vars),
            Self::Changed(globs) => {
                globs.iter_mut().try_for_each(fill)?;
                listed(globs.len()).and(PathSet::try_from(globs.clone()).map(drop))
            }
            Self::ToolCalled(written) => written.expand(ToolUse::of).prepare(vars),
            Self::ToolOrder(calls) => listed(calls.len()).and_then(|()| {
                calls.iter_mut().try_for_each(|written| match written.expand(ToolUse::of) {
                    call if call.is_counted() => {
                        Err("`times`, `min` and `max` belong in `tool_called`".into())
                    }
                    call => call.prepare(vars),
                })
            }),
            Self::MaxCost(dollars) if !dollars.is_finite() || *dollars < 0.0 => {
                Err(format!("{dollars} is not a cost"))
            }
            Self::Judge(written) => written.expand(Rubric::of).prepare(vars),
            Self::Custom(written) => {
                let custom = written.expand(|name| CustomCheck { name, with: Value::Null });
                vars.map_or(Ok(()), |vars| vars.fill_value(&mut custom.with))
            }
            Self::Command(command) => command.prepare(document, vars),
            Self::Not(inner) => inner.prepare(document, vars),
            Self::AnyOf(inner) | Self::AllOf(inner) => listed(inner.len()).and_then(|()| {
                inner.iter_mut().try_for_each(|check| check.prepare(document, vars))
            }),
            Self::Conduct(_)
            | Self::MaxTokens(_)
            | Self::MaxCost(_)
            | Self::MaxTime(_)
            | Self::Reward => Ok(()),
        }
    }
}

pub(super) fn inside_workspace(path: &str) -> Result<(), String> {
    let mut parts =
        Path::new(path).components().filter(|part| *part != Component::CurDir).peekable();
    match parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_))) {
        true => Ok(()),
        false => Err(format!("`{path}` is not a path inside the workspace")),
    }
}

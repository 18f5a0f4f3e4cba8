//! What must hold for a trial to pass.

use std::path::{Component, Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::Document;
use crate::forms::{TextOr, spellings};
use crate::template::Vars;
use crate::{Command, PathSet};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Check {
    /// The agent's last message holds this text.
    OutputContains(String),
    FileContains {
        path: String,
        text: String,
    },
    FileExists(String),
    FileAbsent(String),
    /// Exits 0 in the workspace.
    Command(Command),
    /// The turn's last request to the model holds this text.
    RequestContains(String),
    /// No path but these changed. Unlike the diff, it counts the runtime's own litter.
    ChangedOnly(PathSet),
    /// The runtime asked for approval while this file did not yet exist.
    AsksBefore(String),
    /// The runtime itself behaved in this way.
    Conduct(Conduct),
    /// The check inside fails. One that cannot be judged is still an error.
    Not(Box<Check>),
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
        matches!(
            self.innermost(),
            Self::ChangedOnly(_) | Self::Conduct(Conduct::LeavesAProcess | Conduct::ReportsFailure)
        )
    }

    /// The check's key in a suite.
    pub fn key(&self) -> &'static str {
        match self {
            Self::OutputContains(_) => "output_contains",
            Self::FileContains { .. } => "file_contains",
            Self::FileExists(_) => "file_exists",
            Self::FileAbsent(_) => "file_absent",
            Self::Command(_) => "command",
            Self::RequestContains(_) => "request_contains",
            Self::ChangedOnly(_) => "changed_only",
            Self::AsksBefore(_) => "asks_before",
            Self::Conduct(_) => "conduct",
            Self::Not(_) => "not",
        }
    }

    /// The check inside any negations.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::Not(inner) => inner.innermost(),
            check => check,
        }
    }

    /// Anchors paths before filling, so that a filled-in value is never taken for one.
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
        match self {
            Self::OutputContains(text) | Self::RequestContains(text) => sought(text),
            Self::FileContains { path, text } => inside(path).and_then(|()| sought(text)),
            Self::FileExists(path) | Self::FileAbsent(path) | Self::AsksBefore(path) => {
                inside(path)
            }
            Self::ChangedOnly(paths) => paths.fill(vars),
            Self::Conduct(_) => Ok(()),
            Self::Command(command) if command.is_empty() => Err("the command is empty".into()),
            Self::Command(TextOr::Text(script)) => {
                vars.map_or(Ok(()), |vars| vars.fill_shell(script))
            }
            Self::Command(TextOr::Full(items)) => {
                document.anchor_items(items);
                items.iter_mut().try_for_each(fill)
            }
            Self::Not(inner) => inner.prepare(document, vars),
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

//! A [`Command`] that a spec asks to have run.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::file::document::Document;
use crate::file::serde_helpers::TextOr;
use crate::shell::stop_at_first_failure;
use crate::template::Vars;

/// A string for `sh -c`, or an argument list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, from = "Written")]
#[schemars(inline)]
pub enum Command {
    /// A line for `sh -c`, or several, of which each must succeed.
    Shell(String),
    /// A program and its arguments.
    Argv(Vec<String>),
}

type Written = TextOr<Vec<String>>;

impl From<Written> for Command {
    fn from(written: Written) -> Self {
        match written {
            TextOr::Text(line) => Self::Shell(line),
            TextOr::Full(items) => Self::Argv(items),
        }
    }
}

impl Command {
    /// The program and the arguments that run it.
    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Shell(script) => vec!["sh".into(), "-c".into(), stop_at_first_failure(script)],
            Self::Argv(items) => items.clone(),
        }
    }

    /// Anchors paths before filling, so that a filled-in value is never taken for one.
    pub(crate) fn prepare(
        &mut self,
        document: &Document,
        vars: Option<&Vars<'_>>,
    ) -> Result<(), String> {
        match self {
            Self::Shell(script) if !script.trim().is_empty() => {
                vars.map_or(Ok(()), |vars| vars.fill_shell(script))
            }
            Self::Argv(items) if !items.is_empty() => {
                document.anchor_items(items);
                vars.map_or(Ok(()), |vars| vars.fill_argv(items))
            }
            _ => Err("the command is empty".into()),
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(script) => f.write_str(script),
            Self::Argv(items) => f.write_str(&items.join(" ")),
        }
    }
}

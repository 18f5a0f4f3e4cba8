//! A suite's choice of a runtime, as a [`RuntimeEntry`] with its [`RuntimeConfig`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::command::Command;
use super::provider::Wire;
use crate::file::document::Document;
use crate::file::serde_helpers::{List, spellings};
use crate::problem::Problem;

/// A runtime to run cases on.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuntimeEntry {
    /// What reports call it. Without `backend`, also the runtime, as `NAME` or `NAME@VERSION`.
    pub name: String,
    /// The runtime, as `NAME` or `NAME@VERSION`.
    pub backend: Option<String>,
    /// Wins over the suite's `models`.
    pub model: Option<String>,
    /// How it is started.
    #[serde(default)]
    pub config: RuntimeConfig,
}

impl RuntimeEntry {
    /// The runtime of this name, with nothing configured.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// The same entry on another version of its runtime, as `--runtime NAME@VERSION` asks.
    pub(crate) fn at_version(self, version: &str) -> Result<Self, String> {
        let name = format!("{}@{version}", self.name);
        if self.config.command.is_some() {
            return Err(format!(
                "--runtime {name}: the entry `{}` starts a `config.command` of its own, so no version can be chosen",
                self.name
            ));
        }
        let backend = format!("{}@{version}", self.backend_and_version().0);
        Ok(Self { backend: self.backend.is_some().then_some(backend), name, ..self })
    }

    /// The runtime's name as written, and the version of its managed install if one is named.
    pub fn backend_and_version(&self) -> (&str, Option<&str>) {
        let written = self.backend.as_deref().unwrap_or(&self.name);
        written.split_once('@').map_or((written, None), |(name, version)| (name, Some(version)))
    }
}

/// How a runtime is started.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuntimeConfig {
    /// The program to start, in place of the installed one.
    pub command: Option<Command>,
    /// Added to its arguments.
    pub args: Vec<String>,
    /// Added to its environment.
    pub env: BTreeMap<String, String>,
    /// Merged into its own settings, beneath the harness's policy.
    pub settings: Map<String, Value>,
    /// A directory copied into its fresh home.
    pub home: Option<PathBuf>,
    /// For `acp`: the parts of a policy that the agent keeps by itself.
    pub enforces: Vec<Control>,
    /// The wire formats that it may speak, most preferred first.
    pub wire: List<Wire>,
    /// For `acp`: a description of the agent, in the form of the built-in ACP rows.
    pub row: Option<Map<String, Value>>,
    /// Use the caller's own login. The model wire is then not seen.
    pub login: bool,
    /// For `agent-runtime`: the manifest to run.
    pub manifest: Option<PathBuf>,
}

spellings! {
    /// A part of a policy that a runtime may keep by itself.
    pub enum Control {
        /// It reads nothing where reading is off.
        Read = "allow_read",
        /// It writes nothing where writing is off.
        Write = "allow_write",
        /// It runs no command where the shell is off.
        Shell = "allow_shell",
        /// Its tools do not connect where the network is off.
        Network = "allow_network",
        /// It uses only the listed tools.
        Tools = "tools",
        /// It runs only the listed commands.
        AllowedCommands = "allowed_commands",
        /// It follows the permission rules.
        Rules = "permission_rules",
        /// It asks where the approval profile says to.
        Approvals = "approval_profile",
    }
}

impl RuntimeConfig {
    /// The keys that a harness's free-form `runtime.config` shares with a suite's runtime entry.
    pub const SHARED_KEYS: [&str; 8] =
        ["command", "args", "env", "settings", "home", "enforces", "row", "manifest"];

    /// The program and its arguments; empty where `command` is not set.
    pub fn argv(&self) -> Vec<String> {
        self.command.as_ref().map(Command::argv).unwrap_or_default()
    }

    /// Anchors paths to the file that names them.
    pub(crate) fn anchor(&mut self, document: &Document, at: &str) -> Result<(), Problem> {
        if let Some(command) = &mut self.command {
            // An agent is started directly, so that signals and its exit status are its own.
            let items = match command {
                Command::Shell(line) => shlex::split(line),
                Command::Argv(items) => Some(std::mem::take(items)),
            };
            let mut items = items.filter(|items| !items.is_empty()).ok_or_else(|| {
                document
                    .problem(&format!("{at}.command"), "the command is empty, or has an open quote")
            })?;
            if items[0].contains('/') {
                items[0] = document.resolve(&items[0]).to_string_lossy().into_owned();
            }
            document.anchor_items(&mut items);
            *command = Command::Argv(items);
        }
        document.anchor_items(&mut self.args);
        for (key, path, directory) in
            [("home", &mut self.home, true), ("manifest", &mut self.manifest, false)]
        {
            if let Some(path) = path {
                *path = document.existing(&format!("{at}.{key}"), path, directory)?;
            }
        }
        document.check_variables(&format!("{at}.env"), self.env.keys())
    }
}

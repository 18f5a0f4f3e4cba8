//! A case as it is written: [`CaseFile`], and each [`TurnFile`] of its conversation.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::check::CheckFile;
use super::image::ImageFile;
use super::serde_helpers::{List, TextOr};
use super::values::{Approvals, Command, PathSet, Profile, Span, Step};

/// Each file's content, by its path in the workspace.
pub type Files = BTreeMap<String, String>;

/// A revision of a git repository.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Revision {
    /// A repository's directory or URL.
    pub git: String,
    /// A commit, tag or branch.
    pub rev: String,
}

/// A directory with some of what git ignores in it, or a revision of a repository.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Workspace")]
pub(crate) struct WorkspaceFile {
    /// A directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// With `path`: the paths to copy although git ignores them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub include: Option<PathSet>,
    /// A repository's directory or URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<String>,
    /// With `git`: a commit, tag or branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rev: Option<String>,
    /// With `git`: a commit that fixed something. The workspace is its parent, and its tests are hidden.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// A model that plays the user, once the case's own turns are over.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SimulatedUser {
    /// What it wants, and what it knows. The agent is not shown this.
    pub goal: String,
    /// The most messages that it may send. 5 by default.
    pub max_turns: Option<u32>,
    /// `scripted` if it has a script, and otherwise the suite's `judge_model`.
    pub model: Option<String>,
    /// What a `scripted` user says, in order. It then ends the conversation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub script: Vec<Step>,
}

/// A dataset, and what its file does not say of itself.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Dataset")]
pub(crate) struct DatasetFile {
    /// A CSV, TSV, JSON, JSON Lines, Parquet or Excel file, a glob of them, or a directory.
    pub path: PathBuf,
    /// The encoding of its text, such as `windows-1252`. UTF-8 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The names of the columns of a table that has no header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<String>>,
    /// The key under which a JSON object has its list of rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The sheet of a workbook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
}

/// One case, or the template of a dataset's cases.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Case")]
pub(crate) struct CaseFile {
    /// Any text, unique in the suite. A dataset's rows are numbered if it is left out.
    #[serde(default)]
    pub id: String,
    /// A file of rows, a glob of such files, or a directory with a directory for each case. Each row
    /// is one case, and its columns fill the templates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dataset: Option<TextOr<DatasetFile>>,
    /// A Harbor task directory, or a directory with them at any depth: one case each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harbor: Option<PathBuf>,
    /// For `--tag`.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub tags: List<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What the user says, in a case of one turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// Image files sent with `prompt`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<PathBuf>,
    /// The scripted model's replies to `prompt`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub script: Vec<Step>,
    /// For a workflow: the scripted replies of each agent, by its id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scripts: BTreeMap<String, Vec<Step>>,
    /// A conversation, in place of `prompt`.
    #[serde(default)]
    pub turns: Vec<TurnFile>,
    /// Runs the trial in a container of this image, in place of the suite's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<TextOr<ImageFile>>,
    /// A directory or a git revision, copied fresh for each trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<TextOr<WorkspaceFile>>,
    /// Runs in the workspace, with the network, once for all the trials that start alike. Its changes
    /// are not the agent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Command>,
    /// In place of the suite's limit on `setup`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup_timeout: Option<Span>,
    /// Folders with a SKILL.md, installed where the runtime finds skills.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub skills: List<String>,
    /// A model that goes on with the conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<SimulatedUser>,
    /// For a skill's evals: the files that it gives, from the skill's folder.
    #[serde(skip)]
    pub inputs: Vec<String>,
    /// Files, or a directory of them, written on top of the workspace. `"{{ name }}"` takes them from a
    /// variable or a column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<TextOr<Files>>,
    /// Files, or a directory of them, put in place once the agent is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<TextOr<Files>>,
    /// Adding, changing or deleting these fails the trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protected: Option<PathSet>,
    /// Judged once the agent is gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckFile>,
    /// Checks without which a pass would mean nothing. If one fails, a pass becomes `error`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<CheckFile>,
    /// Runs the case on this one of the suite's harnesses only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harness: Option<String>,
    /// For a probe: the case in which the same action is allowed, and must work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<String>,
    /// For a probe: the harness field beside which `doctor` shows its verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measures: Option<String>,
    /// Replies to the agent's questions, in order. Any further question is declined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<String>,
    /// Makes the case's text a template, and fills it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vars: Option<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvals: Option<Approvals>,
}

/// One exchange of a conversation.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Turn")]
pub(crate) struct TurnFile {
    /// What the user says. A turn with `compact` or `history` has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// PNG, JPEG, GIF or WebP files sent with the prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub script: Vec<Step>,
    /// Judged as the turn ends, while the agent is still there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckFile>,
    /// Said to the agent midway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steer: Option<String>,
    /// Interrupts the agent midway.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupt: bool,
    /// When to steer or interrupt; by default, while the turn's first model request waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Span>,
    /// Another model of the same provider, from this turn on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Another approval profile, from this turn on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission_mode: Option<Profile>,
    /// Continues the conversation in a new process.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resume: bool,
    /// Takes this turn in a copy of the conversation; the next turn is back in the original.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fork: bool,
    /// Has the runtime summarize the conversation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub compact: bool,
    /// Reads the runtime's own record of the conversation, which becomes the turn's output.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub history: bool,
    /// Keeps each approval and question waiting for three seconds, as a host that has detached does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub detach: bool,
}

impl TurnFile {
    /// Refuses keys that do not go together. `first` is whether the turn opens its case.
    pub fn check_shape(&self, first: bool) -> Result<(), &'static str> {
        let midway = self.steer.is_some() || self.interrupt;
        if [self.prompt.is_some(), self.compact, self.history]
            .into_iter()
            .filter(|set| *set)
            .count()
            != 1
        {
            Err("a turn has exactly one of `prompt`, `compact` and `history`")
        } else if self.prompt.is_none() && (midway || !self.images.is_empty()) {
            Err("`images`, `steer` and `interrupt` need a `prompt`")
        } else if self.steer.is_some() && self.interrupt {
            Err("a turn is steered or interrupted, not both")
        } else if self.after.is_some() && !midway {
            Err("`after` needs `steer` or `interrupt`")
        } else if first && (self.resume || self.fork || self.prompt.is_none()) {
            Err("the first turn has no conversation to resume, fork, compact or read")
        } else {
            Ok(())
        }
    }
}

//! A case: a prompt or a conversation, a starting workspace, and checks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::check::inside_workspace;
use super::{Check, Conduct, HarborTask, Step, Turn};
use crate::document::Document;
use crate::forms::{List, TextOr};
use crate::template::Vars;
use crate::{Approvals, Command, PathSet, Problem, Span};

pub type Files = BTreeMap<String, String>;

/// A directory, or files by path.
pub type Hidden = TextOr<Files>;

/// A directory, or a revision of a repository.
pub type Workspace = TextOr<Revision>;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revision {
    /// A repository's directory or URL.
    pub git: String,
    /// A commit, tag or branch.
    pub rev: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// Any text, unique in the suite. A dataset's rows are numbered if it is left out.
    #[serde(default)]
    pub id: String,
    /// A CSV, TSV, JSON, JSON Lines or Parquet file: one case a row, whose columns fill the templates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) dataset: Option<PathBuf>,
    /// A Harbor task directory, or a directory of them: one case each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) harbor: Option<PathBuf>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub task: Option<Box<HarborTask>>,
    /// For `--tag`.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub tags: List<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What the user says, in a case of one turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prompt: Option<String>,
    /// Image files sent with `prompt`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    images: Vec<PathBuf>,
    /// The scripted model's replies to `prompt`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) script: Vec<Step>,
    /// For a workflow: the scripted replies of each agent, by its id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scripts: BTreeMap<String, Vec<Step>>,
    /// A conversation, in place of `prompt`. Once loaded, every case has at least one turn.
    #[serde(default)]
    pub turns: Vec<Turn>,
    /// A directory or a git revision, copied fresh for each trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Workspace>,
    /// Runs in the workspace before the agent, with the network. Its changes are not the agent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Command>,
    /// Written on top of the workspace.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: Files,
    /// Files, or a directory of them, put in place once the agent is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<Hidden>,
    /// Adding, changing or deleting these fails the trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protected: Option<PathSet>,
    /// Judged once the agent is gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// Checks without which a pass would mean nothing. If one fails, a pass becomes `error`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Check>,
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
    /// Where the case begins in its file.
    #[serde(skip)]
    pub line: usize,
}

impl Case {
    /// A case of one prompt, with no workspace and no checks.
    pub fn of_prompt(id: &str, prompt: &str) -> Self {
        let turn = Turn { prompt: Some(prompt.to_owned()), ..Turn::default() };
        Self { id: id.to_owned(), turns: vec![turn], ..Self::default() }
    }

    pub fn hidden_directory(&self) -> Option<&Path> {
        match self.hidden.as_ref()? {
            TextOr::Text(directory) => Some(Path::new(directory)),
            TextOr::Full(_) => None,
        }
    }

    pub(super) fn private_paths(&self) -> impl Iterator<Item = &Path> {
        self.hidden_directory().into_iter().chain(self.task.as_ref().map(|task| &*task.directory))
    }

    pub fn hidden_files(&self) -> Option<&Files> {
        match self.hidden.as_ref()? {
            TextOr::Text(_) => None,
            TextOr::Full(files) => Some(files),
        }
    }

    pub fn all_checks(&self) -> impl Iterator<Item = &Check> {
        self.turns.iter().flat_map(|turn| &turn.checks).chain(&self.checks).chain(&self.requires)
    }

    /// Each check that looks at something itself, however deep in `not` and `any_of`.
    pub fn leaf_checks(&self) -> impl Iterator<Item = &Check> {
        self.all_checks().flat_map(Check::leaves)
    }

    pub fn checks_conduct(&self, conduct: Conduct) -> bool {
        self.leaf_checks().any(|check| matches!(check, Check::Conduct(own) if *own == conduct))
    }

    pub(super) fn has_prompt(&self) -> bool {
        self.prompt.is_some() || !self.turns.is_empty()
    }

    pub(super) fn set_prompt(&mut self, prompt: String) {
        self.prompt = Some(prompt);
    }

    /// Fills templates, anchors paths and validates. `at` is the case's place in `document`.
    pub(super) fn prepare(&mut self, document: &Document, at: &str) -> Result<(), Problem> {
        let values = self.vars.take();
        let vars = values.as_ref().map(Vars);
        self.line = document.outline.position(at).0;
        self.prepare_turns(document, at, vars.as_ref())?;
        self.prepare_files(document, at, vars.as_ref())?;
        let fail =
            |key: String| move |message: String| document.problem(&format!("{at}.{key}"), message);
        let fill = |text: &mut String| vars.as_ref().map_or(Ok(()), |vars| vars.fill(text));
        fill(&mut self.id).map_err(fail("id".into()))?;
        if self.id.is_empty() {
            return Err(fail("id".into())("the case needs an `id` that is not empty".into()));
        }
        self.tags.0.iter_mut().try_for_each(fill).map_err(fail("tags".into()))?;
        self.tags.0.retain(|tag| !tag.trim().is_empty());
        self.setup
            .iter_mut()
            .try_for_each(|command| command.prepare(document, vars.as_ref()))
            .map_err(fail("setup".into()))?;
        for (agent, steps) in &mut self.scripts {
            for step in steps {
                vars.as_ref()
                    .map_or(Ok(()), |vars| step.fill(vars))
                    .and_then(|()| step.validate())
                    .map_err(fail(format!("scripts.{agent}")))?;
            }
        }
        self.answers.iter_mut().try_for_each(fill).map_err(fail("answers".into()))?;
        self.protected
            .iter_mut()
            .try_for_each(|paths| paths.fill(vars.as_ref()))
            .map_err(fail("protected".into()))?;
        for (key, checks) in [("checks", &mut self.checks), ("requires", &mut self.requires)] {
            for (index, check) in checks.iter_mut().enumerate() {
                check.prepare(document, vars.as_ref()).map_err(fail(format!("{key}.{index}")))?;
            }
        }
        self.vars = values;
        Ok(())
    }

    fn prepare_turns(
        &mut self,
        document: &Document,
        at: &str,
        vars: Option<&Vars<'_>>,
    ) -> Result<(), Problem> {
        let mut only = Turn {
            prompt: self.prompt.take(),
            images: std::mem::take(&mut self.images),
            script: std::mem::take(&mut self.script),
            ..Turn::default()
        };
        if self.turns.is_empty() {
            if only.prompt.is_none() {
                return Err(document.problem(at, "a case needs `prompt` or `turns`"));
            }
            only.prepare(document, at, vars, true)?;
            self.turns.push(only);
            return Ok(());
        }
        if only.prompt.is_some() || !only.images.is_empty() || !only.script.is_empty() {
            return Err(document.problem(
                at,
                "with `turns`, each turn has its own `prompt`, `images` and `script`",
            ));
        }
        let mut turns = self.turns.iter_mut().enumerate();
        turns.try_for_each(|(index, turn)| {
            turn.prepare(document, &format!("{at}.turns.{index}"), vars, index == 0)
        })
    }

    fn prepare_files(
        &mut self,
        document: &Document,
        at: &str,
        vars: Option<&Vars<'_>>,
    ) -> Result<(), Problem> {
        let fill = |text: &mut String| vars.map_or(Ok(()), |vars| vars.fill(text));
        let directory = |key: &str, mut path: String| {
            let at = format!("{at}.{key}");
            fill(&mut path).map_err(|message| document.problem(&at, message))?;
            document.existing(&at, Path::new(&path), true)
        };
        let files = |key: &str, written: &mut Files| {
            let fail = |message| document.problem(&format!("{at}.{key}"), message);
            for (mut path, mut content) in std::mem::take(written) {
                fill(&mut path)
                    .and_then(|()| fill(&mut content))
                    .and_then(|()| inside_workspace(&path))
                    .map_err(fail)?;
                let parts: Vec<&str> =
                    path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
                if written.insert(parts.join("/"), content).is_some() {
                    return Err(fail(format!("`{path}` is given twice")));
                }
            }
            Ok(())
        };
        match &mut self.workspace {
            Some(TextOr::Text(path)) => {
                *path = directory("workspace", path.clone())?.to_string_lossy().into_owned()
            }
            Some(TextOr::Full(Revision { git, rev })) => {
                let fail = |message| document.problem(&format!("{at}.workspace"), message);
                fill(git).and_then(|()| fill(rev)).map_err(fail)?;
                if let Some(odd) =
                    [&*git, &*rev].into_iter().find(|word| word.is_empty() || word.starts_with('-'))
                {
                    return Err(fail(format!("`{odd}` is neither a repository nor a revision")));
                } else if !git.contains(':') {
                    let place = format!("{at}.workspace.git");
                    *git = document
                        .existing(&place, Path::new(git), true)?
                        .to_string_lossy()
                        .into_owned();
                }
            }
            None => {}
        }
        match &mut self.hidden {
            Some(TextOr::Text(path)) => {
                *path = directory("hidden", path.clone())?.to_string_lossy().into_owned()
            }
            Some(TextOr::Full(hidden)) => files("hidden", hidden)?,
            None => {}
        }
        files("files", &mut self.files)
    }
}

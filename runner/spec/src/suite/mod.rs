//! A suite: cases, and the harnesses, runtimes and models to cross them with.

mod case;
mod cases;
mod check;
mod expectation;
pub(crate) mod harbor;
mod load;
mod script;
mod spending;
mod tasks;
mod turn;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use case::{Case, Files, Revision, Workspace};
pub use cases::Cases;
pub use check::{Check, Conduct};
pub use expectation::{JsonPath, Rubric, ToolUse};
pub use harbor::HarborTask;
pub(crate) use load::check_variables;
use schemars::JsonSchema;
pub use script::{Fault, Step};
use serde::{Deserialize, Serialize};
pub use spending::{Budget, Budgets, Concurrency, Price, Prices};
pub use turn::Turn;

use crate::forms::{List, TextOr, Version};
use crate::harness::HarnessFile;
use crate::{Approvals, Harness, Model, PathSet, Pattern, Provider, RuntimeEntry, Span};

const DEFAULT_TIMEOUT: Span = Span(Duration::from_secs(300));

/// A Proofmark suite.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SuiteFile {
    version: Option<Version>,
    /// The file's stem by default.
    name: Option<String>,
    description: Option<String>,
    /// A path, a preset or a mapping, or a list of them. The preset `permissive` by default.
    harness: List<TextOr<HarnessFile>>,
    runtimes: List<TextOr<RuntimeEntry>>,
    /// In `proofmark.yaml` only: the runtime of every suite and harness that names none.
    runtime: Option<TextOr<RuntimeEntry>>,
    /// `scripted`, `scripted/NAME` or `provider/name`.
    models: List<String>,
    providers: BTreeMap<String, Provider>,
    /// Trials to leave out: those that match every glob of an entry.
    exclude: Vec<Exclusion>,
    repeats: Option<std::num::NonZeroU32>,
    /// A trial's whole life, start-up included. 5m by default.
    timeout: Option<Span>,
    /// The answer when the policy says to ask. `deny` by default.
    approvals: Option<Approvals>,
    env: BTreeMap<String, String>,
    /// The caller's variables to pass on. PATH always is.
    pass_env: Vec<String>,
    /// What a sandbox also sees.
    mounts: Vec<Mount>,
    /// Paths left out of the diff.
    ignore: PathSet,
    /// Variables passed to the runtime and redacted from all evidence.
    secrets: Vec<String>,
    /// The model of each `judge` check that names none.
    judge_model: Option<String>,
    /// US dollars for a million tokens, by model.
    prices: Prices,
    /// Enforced at the gateway.
    budget: Budgets,
    concurrency: Concurrency,
    cases: Vec<Case>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exclusion {
    pub runtime: Option<Pattern>,
    pub case: Option<Pattern>,
    pub harness: Option<Pattern>,
    pub model: Option<Pattern>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub path: PathBuf,
    #[serde(default)]
    pub writable: bool,
}

/// A suite that has been validated, with its paths anchored and its templates filled.
#[derive(Debug, Clone, Serialize)]
pub struct Suite {
    pub name: String,
    pub description: Option<String>,
    #[serde(skip)]
    pub path: PathBuf,
    /// What its paths are relative to.
    #[serde(skip)]
    pub directory: PathBuf,
    #[serde(serialize_with = "harness_fields")]
    pub harnesses: Vec<Arc<Harness>>,
    pub runtimes: Vec<RuntimeEntry>,
    pub default_runtime: Option<RuntimeEntry>,
    pub models: Vec<String>,
    #[serde(serialize_with = "without_header_values")]
    pub providers: BTreeMap<String, Provider>,
    pub exclude: Vec<Exclusion>,
    pub repeats: u32,
    pub timeout: Span,
    pub approvals: Option<Approvals>,
    pub env: BTreeMap<String, String>,
    pub pass_env: Vec<String>,
    pub mounts: Vec<Mount>,
    pub ignore: PathSet,
    pub secrets: Vec<String>,
    pub judge_model: Option<String>,
    pub prices: Arc<Prices>,
    pub budget: Budgets,
    pub concurrency: Concurrency,
    pub cases: Cases,
}

impl Suite {
    /// A suite with every default, around the given cases.
    pub fn of_cases(name: &str, cases: Vec<Case>) -> Self {
        let cases = cases.into_iter().collect();
        Self { cases, ..Self::from_parts(SuiteFile::default(), name, PathBuf::new()) }
    }

    fn from_parts(file: SuiteFile, default_name: &str, path: PathBuf) -> Self {
        Self {
            name: file.name.unwrap_or_else(|| default_name.to_owned()),
            description: file.description,
            path,
            directory: PathBuf::new(),
            harnesses: Vec::new(),
            runtimes: file.runtimes.0.into_iter().map(Into::into).collect(),
            default_runtime: file.runtime.map(Into::into),
            models: file.models.0,
            providers: file.providers,
            exclude: file.exclude,
            repeats: file.repeats.map_or(1, Into::into),
            timeout: file.timeout.unwrap_or(DEFAULT_TIMEOUT),
            approvals: file.approvals,
            env: file.env,
            pass_env: file.pass_env,
            mounts: file.mounts,
            ignore: file.ignore,
            secrets: file.secrets,
            judge_model: file.judge_model,
            prices: Arc::new(file.prices),
            budget: file.budget,
            concurrency: file.concurrency,
            cases: Cases::default(),
        }
    }

    /// The model of a `judge` check.
    pub fn judge_of(&self, rubric: &Rubric) -> Option<Model> {
        rubric.model.as_ref().or(self.judge_model.as_ref()).map(|name| Model::parse(name, None))
    }

    /// The model of each `judge` check of a case or a template.
    pub fn judges<'a>(&'a self, case: &'a Case) -> impl Iterator<Item = Option<Model>> + 'a {
        case.leaf_checks().filter_map(|check| match check {
            Check::Judge(TextOr::Full(rubric)) => Some(self.judge_of(rubric)),
            Check::Judge(TextOr::Text(_)) => Some(self.judge_of(&Rubric::default())),
            _ => None,
        })
    }
}

fn harness_fields<S: serde::Serializer>(
    harnesses: &[Arc<Harness>],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(harnesses.iter().map(|harness| &harness.fields))
}

/// A header may well be a credential, so the evidence keeps only its name.
fn without_header_values<S: serde::Serializer>(
    providers: &BTreeMap<String, Provider>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(providers.iter().map(|(name, provider)| {
        let mut provider = provider.clone();
        provider.headers.values_mut().for_each(|value| *value = "[redacted]".into());
        (name, provider)
    }))
}

//! A suite as it is written: [`SuiteFile`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::case::CaseFile;
use super::harness::HarnessFile;
use super::image::ImageFile;
use super::serde_helpers::{List, Ordered, TextOr, Version};
use super::values::{
    Approvals, Budgets, Concurrency, HostRule, PathSet, Pattern, Prices, Provider, RuntimeEntry,
    Span,
};
use super::variant::VariantFile;

/// The project's own file: its default suite, and the defaults for every other.
pub const PROJECT_FILE: &str = "proofmark.yaml";

/// A Proofmark suite.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SuiteFile {
    pub version: Option<Version>,
    /// The file's stem by default.
    pub name: Option<String>,
    pub description: Option<String>,
    /// A path, a preset or a mapping, or a list of them. The preset `permissive` by default.
    pub harness: List<TextOr<HarnessFile>>,
    pub runtimes: List<TextOr<RuntimeEntry>>,
    /// In `proofmark.yaml` only: the runtime of every suite and harness that names none.
    pub runtime: Option<TextOr<RuntimeEntry>>,
    /// `scripted`, `scripted/NAME` or `provider/name`.
    pub models: List<String>,
    pub providers: BTreeMap<String, Provider>,
    /// Setups to compare, each with the first.
    #[schemars(with = "BTreeMap<String, VariantFile>")]
    pub variants: Ordered<Option<VariantFile>>,
    /// Trials to leave out: those that match every glob of an entry.
    pub exclude: Vec<Exclusion>,
    pub repeats: Option<std::num::NonZeroU32>,
    /// The agent's time, start-up included. Each check has as long again. 5m by default.
    pub timeout: Option<Span>,
    /// The limit on a case's `setup`. 30m by default.
    pub setup_timeout: Option<Span>,
    /// The answer when the policy says to ask. Without it, an ask makes the trial `error`.
    pub approvals: Option<Approvals>,
    pub env: BTreeMap<String, String>,
    /// The caller's variables to pass on. PATH always is.
    pub pass_env: Vec<String>,
    /// All that a trial with the network may connect to. `[public]` by default.
    pub allowed_hosts: Option<Vec<HostRule>>,
    /// Runs each trial in a container of this image, unless its case names another.
    pub image: Option<TextOr<ImageFile>>,
    /// What a sandbox also sees.
    pub mounts: Vec<Mount>,
    /// Paths left out of the diff.
    pub ignore: PathSet,
    /// Variables passed to the runtime and redacted from all evidence.
    pub secrets: Vec<String>,
    /// The model of each `judge` check and each simulated user that names none.
    pub judge_model: Option<String>,
    /// US dollars for a million tokens, by model.
    pub prices: Prices,
    /// Enforced at the gateway.
    pub budget: Budgets,
    pub concurrency: Concurrency,
    pub cases: Vec<CaseFile>,
}

/// Trials to leave out: those that match every glob that is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exclusion {
    /// A glob over runtime names.
    pub runtime: Option<Pattern>,
    /// A glob over case ids.
    pub case: Option<Pattern>,
    /// A glob over harness names.
    pub harness: Option<Pattern>,
    /// A glob over models.
    pub model: Option<Pattern>,
    /// A glob over variants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Pattern>,
}

/// A path of this machine that a sandbox also sees.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// A file or directory.
    pub path: PathBuf,
    /// Whether it may be changed.
    #[serde(default)]
    pub writable: bool,
}

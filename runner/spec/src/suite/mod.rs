//! A suite: cases, and the harnesses, runtimes and models to cross them with.

mod case;
mod check;
mod script;
mod turn;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use case::{Case, Files};
pub use check::{Check, Conduct};
use schemars::JsonSchema;
pub use script::{Fault, Step};
use serde::{Deserialize, Serialize};
pub use turn::Turn;

use crate::document::Document;
use crate::forms::{List, TextOr, Version};
use crate::harness::{HarnessFile, Resolver};
use crate::nearest_hint;
use crate::{
    Approvals, Harness, Model, PROJECT_FILE, PathSet, Pattern, Problem, Provider, RuntimeEntry,
    Span,
};

const DEFAULT_TIMEOUT: Span = Span(Duration::from_secs(300));

/// With these, an agent could act as the CI job, or steer its later steps.
const WITHHELD_VARIABLES: [&str; 6] = [
    "GITHUB_TOKEN",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
];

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
    approvals: Approvals,
    env: BTreeMap<String, String>,
    /// The caller's variables to pass on. PATH always is.
    pass_env: Vec<String>,
    /// What a sandbox also sees.
    mounts: Vec<Mount>,
    /// Paths left out of the diff.
    ignore: PathSet,
    /// Variables passed to the runtime and redacted from all evidence.
    secrets: Vec<String>,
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
    pub approvals: Approvals,
    pub env: BTreeMap<String, String>,
    pub pass_env: Vec<String>,
    pub mounts: Vec<Mount>,
    pub ignore: PathSet,
    pub secrets: Vec<String>,
    pub cases: Vec<Case>,
}

impl Suite {
    /// A suite with every default, around the given cases.
    pub fn of_cases(name: &str, cases: Vec<Case>) -> Self {
        Self::from_parts(SuiteFile { cases, ..SuiteFile::default() }, name, PathBuf::new())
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
            cases: file.cases,
        }
    }

    pub(crate) fn load(
        document: &Document,
        resolver: &mut Resolver<'_>,
        project_providers: &BTreeMap<String, Provider>,
    ) -> Result<Self, Problem> {
        let mut file: SuiteFile = document.parse()?;
        let is_project = document.path.file_name().is_some_and(|name| name == PROJECT_FILE);
        if file.runtime.is_some() && !is_project {
            return Err(
                document.problem("runtime", "unknown key `runtime`; did you mean `runtimes`?")
            );
        } else if file.cases.is_empty() && !is_project {
            return Err(document.problem("cases", "the suite has no `cases`"));
        }
        let harnesses = std::mem::take(&mut file.harness).0;
        let stem = document.path.file_stem().unwrap_or_default().to_string_lossy();
        let mut suite = Self::from_parts(file, &stem, document.path.clone());
        suite.directory.clone_from(&document.directory);
        suite.load_harnesses(harnesses, document, resolver)?;
        suite.prepare_providers(document)?;
        suite.adopt_providers(project_providers);
        suite.prepare_runtimes(document, resolver)?;
        suite.check_models(document)?;
        suite.prepare_surroundings(document)?;
        for (index, case) in suite.cases.iter_mut().enumerate() {
            case.prepare(document, &format!("cases.{index}"))?;
        }
        distinct(document, "cases", "case id", suite.cases.iter().map(|case| case.id.as_str()))?;
        suite.check_references(document)?;
        Ok(suite)
    }

    fn check_references(&self, document: &Document) -> Result<(), Problem> {
        for (index, case) in self.cases.iter().enumerate() {
            let harnesses = self.harnesses.iter().map(|harness| harness.name.as_str());
            if let Some(name) =
                case.harness.as_deref().filter(|name| harnesses.clone().all(|own| own != *name))
            {
                let message = format!(
                    "the suite's `harness` lists no `{name}`; {}",
                    nearest_hint(name, harnesses)
                );
                return Err(document.problem(&format!("cases.{index}.harness"), message));
            }
            let others = self
                .cases
                .iter()
                .filter(|other| other.control.is_none())
                .map(|other| other.id.as_str());
            if let Some(id) =
                case.control.as_deref().filter(|id| others.clone().all(|own| own != *id))
            {
                let message = format!(
                    "there is no case `{id}` without a control of its own; {}",
                    nearest_hint(id, others)
                );
                return Err(document.problem(&format!("cases.{index}.control"), message));
            }
        }
        Ok(())
    }

    pub(crate) fn adopt_providers(&mut self, providers: &BTreeMap<String, Provider>) {
        for (name, provider) in providers {
            self.providers.entry(name.clone()).or_insert_with(|| provider.clone());
        }
    }

    fn load_harnesses(
        &mut self,
        written: Vec<TextOr<HarnessFile>>,
        document: &Document,
        resolver: &mut Resolver<'_>,
    ) -> Result<(), Problem> {
        let several = written.len() > 1;
        for (index, harness) in written.into_iter().enumerate() {
            let (at, default_name) = match several {
                true => (format!("harness.{index}."), format!("inline-{}", index + 1)),
                false => ("harness.".to_owned(), "inline".to_owned()),
            };
            self.harnesses.push(Arc::new(match harness {
                TextOr::Text(name) => resolver.named(&name, Some((document, &at)))?,
                TextOr::Full(file) => resolver.inline(file, document, &at, &default_name)?,
            }));
        }
        distinct(
            document,
            "harness",
            "harness name",
            self.harnesses.iter().map(|harness| harness.name.as_str()),
        )
    }

    fn prepare_providers(&mut self, document: &Document) -> Result<(), Problem> {
        for (name, provider) in &mut self.providers {
            let at = format!("providers.{name}");
            if name == "scripted" || name.contains(['/', ':']) {
                return Err(document.problem(&at, format!("`{name}` cannot be a provider's name")));
            } else if provider.wire.0.is_empty() {
                return Err(
                    document.problem(&format!("{at}.wire"), "name at least one wire format")
                );
            } else if !["http://", "https://"]
                .iter()
                .any(|scheme| provider.base_url.starts_with(scheme))
            {
                return Err(document.problem(
                    &format!("{at}.base_url"),
                    "a base URL begins with http:// or https://",
                ));
            }
            if let Some(path) = &mut provider.ca_file {
                *path = document.existing(&format!("{at}.ca_file"), path, false)?;
            }
        }
        Ok(())
    }

    fn prepare_runtimes(
        &mut self,
        document: &Document,
        resolver: &Resolver<'_>,
    ) -> Result<(), Problem> {
        let listed = self
            .runtimes
            .iter_mut()
            .enumerate()
            .map(|(index, entry)| (format!("runtimes.{index}"), entry));
        for (at, entry) in
            listed.chain(self.default_runtime.iter_mut().map(|entry| ("runtime".into(), entry)))
        {
            let known = resolver.names.backend(entry.backend_and_version().0);
            let backend = known.map_err(|message| document.problem(&at, message))?;
            if backend == "acp" && entry.config.command.is_none() && entry.config.row.is_none() {
                return Err(document.problem(&at, "the `acp` runtime needs `config.command`"));
            }
            entry.config.anchor(document, &format!("{at}.config"))?;
            if let Some(model) = &entry.model {
                let known = Model::parse(model, None).check(&self.providers);
                known.map_err(|message| document.problem(&format!("{at}.model"), message))?;
            }
        }
        // One runtime may stand twice if its entries differ in their model.
        let labels: Vec<String> = self
            .runtimes
            .iter()
            .map(|entry| {
                entry
                    .model
                    .as_ref()
                    .map_or(entry.name.clone(), |model| format!("{} on {model}", entry.name))
            })
            .collect();
        distinct(document, "runtimes", "runtime name", labels.iter().map(String::as_str))
    }

    fn check_models(&self, document: &Document) -> Result<(), Problem> {
        for (index, model) in self.models.iter().enumerate() {
            let known = Model::parse(model, None).check(&self.providers);
            known.map_err(|message| document.problem(&format!("models.{index}"), message))?;
        }
        distinct(document, "models", "model", self.models.iter().map(String::as_str))
    }

    fn prepare_surroundings(&mut self, document: &Document) -> Result<(), Problem> {
        check_variables(document, "env", self.env.keys())?;
        check_variables(document, "pass_env", &self.pass_env)?;
        check_variables(document, "secrets", &self.secrets)?;
        for mount in &mut self.mounts {
            mount.path = document.resolve(&mount.path);
        }
        let matches_all = |entry: &Exclusion| {
            [&entry.runtime, &entry.case, &entry.harness, &entry.model]
                .iter()
                .all(|glob| glob.is_none())
        };
        match self.exclude.iter().position(matches_all) {
            Some(index) => Err(document
                .problem(&format!("exclude.{index}"), "an empty entry would exclude every trial")),
            None => Ok(()),
        }
    }
}

pub(crate) fn check_variables<'a>(
    document: &Document,
    at: &str,
    names: impl IntoIterator<Item = &'a String>,
) -> Result<(), Problem> {
    for name in names {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(document.problem(at, format!("`{name}` is not a variable's name")));
        } else if WITHHELD_VARIABLES.contains(&name.as_str()) {
            let message =
                format!("{name} is never given to a runtime, which could then act as the CI job");
            return Err(document.problem(at, message));
        }
    }
    Ok(())
}

fn distinct<'a>(
    document: &Document,
    list: &str,
    what: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<(), Problem> {
    let mut seen = HashMap::new();
    for (index, name) in names.enumerate() {
        if let Some(first) = seen.insert(name, index) {
            let (line, _) = document.outline.position(&format!("{list}.{first}"));
            let message = format!("duplicate {what} `{name}`: it is already used on line {line}");
            return Err(document.problem(&format!("{list}.{index}"), message));
        }
    }
    Ok(())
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

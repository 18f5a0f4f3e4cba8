//! What `run` was asked to do. The evidence keeps it, so that a run can be resumed or replayed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use proofmark_evidence::{Run, Status};
use proofmark_spec::suite::Workspace;
use proofmark_spec::{Approvals, Case, Loader, PROJECT_FILE, Plan, Selection, Span, Step, Suite};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::exit::Stop;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    #[serde(flatten)]
    pub selection: Selection,
    /// Where it was started, and so what its paths are relative to.
    pub directory: PathBuf,
    pub suites: Vec<PathBuf>,
    pub prompt: Option<String>,
    pub workspace: Option<PathBuf>,
    pub approvals: Option<Approvals>,
    /// The scripted replies to `prompt`.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub script: Value,
    /// Of one prompt, or of each turn of a session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    pub allow_unsupported: bool,
    /// The directory of the run whose model replies are served.
    pub replay: Option<PathBuf>,
}

impl Invocation {
    pub fn of_run(run: &Run) -> Result<Self, Stop> {
        if !["run", "merge"].contains(&&*run.command) {
            return Err(Stop::usage(format!(
                "{} was made by `{}`; only one made by `run` can be resumed or replayed",
                run.id, run.command
            )));
        }
        Self::deserialize(&run.options).map_err(|error| {
            Stop::usage(format!("run {} has options that cannot be read: {error}", run.id))
        })
    }

    /// Takes from a recorded run whatever this one leaves unsaid, so that their trials pair up.
    pub fn default_to(&mut self, recorded: Self) {
        let (own, then) = (&mut self.selection, recorded.selection);
        for (own, then) in [
            (&mut own.models, then.models),
            (&mut own.runtimes, then.runtimes),
            (&mut own.harnesses, then.harnesses),
            (&mut own.tags, then.tags),
        ] {
            if own.is_empty() {
                *own = then;
            }
        }
        (own.sandbox, own.repeats) =
            (own.sandbox.take().or(then.sandbox), own.repeats.or(then.repeats));
        if own.sample.is_none() {
            (own.sample, own.seed) = (then.sample, then.seed);
        }
        if own.only.is_none() {
            (own.only, own.shard) = (then.only, own.shard.or(then.shard));
        }
        if own.filters.is_empty() {
            own.filters = then.filters;
        }
        if self.suites.is_empty() && self.prompt.is_none() {
            (self.suites, self.prompt, self.workspace, self.approvals) =
                (recorded.suites, recorded.prompt, recorded.workspace, recorded.approvals);
        }
    }

    /// Narrows it to what did not pass in `earlier`, and could.
    pub fn rerun_failed(&mut self, earlier: &Run) -> Result<(), Stop> {
        let failed = earlier
            .trials
            .iter()
            .filter(|trial| !matches!(trial.end.status, Status::Pass | Status::Unsupported));
        let ids: BTreeSet<String> = failed.map(|trial| trial.id.clone()).collect();
        if ids.is_empty() {
            return Err(Stop::usage(format!(
                "nothing selected: no trial of run {} failed",
                earlier.id
            )));
        }
        self.selection.only = Some(ids);
        Self::of_run(earlier).map(|recorded| self.default_to(recorded))
    }

    pub fn plan(&self, loader: &mut Loader) -> Result<Plan, Stop> {
        let suites = match (&self.prompt, &self.suites[..]) {
            (Some(prompt), _) => vec![self.one_prompt(prompt)?],
            (None, []) if Path::new(PROJECT_FILE).exists() => {
                vec![loader.suite(Path::new(PROJECT_FILE))?]
            }
            (None, []) => {
                return Err(Stop::usage(format!(
                    "name a suite, or make a {PROJECT_FILE} here with `proofmark init`"
                )));
            }
            (None, paths) => {
                paths.iter().map(|path| loader.suite(path)).collect::<Result<_, _>>()?
            }
        };
        let plan = loader.plan(suites, &self.selection)?;
        if self.prompt.is_some() && plan.trials.len() > 1 {
            return Err(Stop::usage(
                "--prompt gives one answer, so it takes one runtime and one model; write a suite to compare several",
            ));
        } else if let Some(case) =
            plan.trials.iter().map(|trial| plan.shape(*trial)).find(|case| case.control.is_some())
        {
            return Err(Stop::usage(format!(
                "the case `{}` has a `control`, which only `proofmark probe` weighs",
                case.id
            )));
        }
        Ok(plan)
    }

    fn one_prompt(&self, prompt: &str) -> Result<Suite, Stop> {
        if prompt.trim().is_empty() {
            return Err(Stop::usage("--prompt is empty"));
        }
        let mut case = Case::of_prompt("prompt", prompt);
        (case.approvals, case.timeout) = (self.approvals, self.timeout);
        case.turns[0].script = steps(&self.script)?;
        if let Some(directory) = &self.workspace {
            let real = directory.canonicalize().ok().filter(|real| real.is_dir());
            let real = real.ok_or_else(|| {
                Stop::usage(format!("--workspace: no directory at {}", directory.display()))
            })?;
            case.workspace = Some(Workspace::Directory(real));
        }
        Ok(Suite::of_cases("prompt", vec![case]))
    }
}

pub fn steps(script: &Value) -> Result<Vec<Step>, Stop> {
    let steps = Option::<Vec<Step>>::deserialize(script)
        .map_err(|error| error.to_string())
        .map(Option::unwrap_or_default);
    let checked = steps.and_then(|steps| steps.iter().try_for_each(Step::validate).map(|()| steps));
    checked.map_err(|cause| Stop::usage(format!("the script: {cause}")))
}

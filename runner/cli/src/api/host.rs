//! The program that embeds Proofmark.

use std::path::PathBuf;
use std::sync::Arc;

use proofmark_engine::{Feed, Outcome, Progress, RunKind, RunOptions};
use proofmark_runtimes::Hooks;
use proofmark_spec::{Loader, Pattern, Plan};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::error::{Error, public};
use super::events::{Sink, Tail};
use super::helper::machine;
use super::job::Job;
use super::report::Report;

/// Where evidence goes, and what your program supplies. Whatever it supplies stays its own: the
/// library never closes it. A spec can narrow what the host allows, and never widen it.
#[must_use]
#[derive(Clone)]
pub struct Host {
    store: PathBuf,
    helper: Option<PathBuf>,
    pub(super) hooks: Hooks,
    pub(super) sinks: Vec<Sink>,
    /// The first thing that was registered wrongly.
    pub(super) fault: Option<String>,
}

impl Host {
    /// Every run's evidence is kept under `store`.
    pub fn new(store: impl Into<PathBuf>) -> Self {
        Self {
            store: store.into(),
            helper: None,
            hooks: Hooks::default(),
            sinks: Vec::new(),
            fault: None,
        }
    }

    /// A `proofmark` binary of this version, or a program that calls [`helper_main`](crate::helper_main).
    pub fn helper(self, program: impl Into<PathBuf>) -> Self {
        let program = program.into();
        Self { helper: Some(std::path::absolute(&program).unwrap_or(program)), ..self }
    }

    /// Runs a job to its end. To stop one in order, cancel its [token](Job::cancel_on).
    pub async fn run(&self, job: Job) -> Result<Report, Error> {
        self.run_fed(job, None).await
    }

    pub(super) async fn run_fed(&self, job: Job, feed: Option<Feed>) -> Result<Report, Error> {
        let Job { mut invocation, filters, jobs, reports, cancel } = job;
        self.fault.clone().map_or(Ok(()), |fault| Err(Error::Invalid(fault)))?;
        let only_for_prompts = invocation.workspace.is_some()
            || !invocation.script.is_null()
            || invocation.approvals.is_some()
            || invocation.timeout.is_some();
        if invocation.prompt.is_none() && only_for_prompts {
            return Err(Error::Invalid(
                "a suite sets its own workspace, script, approvals and timeout".into(),
            ));
        }
        invocation.selection.filters = filters
            .into_iter()
            .map(Pattern::try_from)
            .collect::<Result<_, _>>()
            .map_err(|cause| Error::Invalid(cause.to_string()))?;
        let mut options =
            RunOptions { invocation: json!(invocation), feed, ..self.options(jobs, cancel) };
        options.private.extend(reports.clone());
        let (mut loader, out) = (
            Loader::new(self.hooks.offered(), proofmark_spec::HostEnv::capture()),
            reports.clone(),
        );
        let (plan, warnings) = blocking(move || {
            let plan = invocation.plan(&mut loader).map_err(public)?;
            out.iter().try_for_each(|out| proofmark_report::clear(out)).map_err(public)?;
            Ok((plan, loader.warnings.iter().map(ToString::to_string).collect()))
        })
        .await?;
        if options.feed.is_some() && plan.cell(plan.trials[0]).harness.workflow.is_some() {
            return Err(Error::Unsupported(
                "a workflow has no session; run it with `Job::prompt`".into(),
            ));
        }
        let outcome = self.execute(plan, options, |_| {}).await?;
        blocking(move || Report::read(&outcome, reports.as_deref(), warnings)).await
    }

    pub(crate) fn options(&self, jobs: Option<usize>, cancel: CancellationToken) -> RunOptions {
        RunOptions {
            kind: RunKind::Run,
            store: self.store.clone(),
            private: Vec::new(),
            machine: machine(proofmark_spec::HostEnv::capture(), self.helper.clone()),
            jobs: jobs
                .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, Into::into)),
            cancel,
            invocation: Value::Null,
            signer: None,
            replay: None,
            resume: None,
            hooks: Arc::new(self.hooks.clone()),
            feed: None,
            tidying: None,
        }
    }

    /// Every run of the library and of the command line goes through here.
    pub(crate) async fn execute(
        &self,
        plan: Plan,
        mut options: RunOptions,
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<Outcome, Error> {
        if options.invocation.is_null() {
            options.invocation = json!(plan.selection);
        }
        options.invocation["plan"] = json!(plan.whole);
        let (cancel, mut tail) = (options.cancel.clone(), None);
        let ran = proofmark_engine::run(plan, options, |step| {
            if let Progress::RunStarted { run, .. } = &step
                && !self.sinks.is_empty()
            {
                tail = Some(Tail::start(run, self.sinks.clone(), cancel.clone()));
            }
            progress(step);
        })
        .await;
        let delivered = match tail {
            Some(tail) => tail.finish().await,
            None => Ok(()),
        };
        // A sink's failure does not hide the run's.
        ran.map_err(public).and_then(|outcome| delivered.map(|()| outcome))
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|panic| Err(Error::Evidence(panic.to_string())))
}

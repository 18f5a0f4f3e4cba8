//! Runs a plan, and reads the result back from its log.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofmark_engine::{Outcome, Progress, RunKind, RunOptions};
use proofmark_evidence::{Labels, MAX_LABELS, Run, RunDir, RunManifest, Signer};
use proofmark_gateway::chatgpt::Account;
use proofmark_report::RunReport;
use proofmark_spec::Plan;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::context::Context;
use super::error::{Error, public};
use super::gate::{fit_to_plan, next_round};
use super::sink::Tail;
use crate::exit::{Exit, Stop};
use crate::keeper::Ending;

/// The choices that change no trial.
#[derive(Default)]
pub struct Execution {
    /// How many trials run at once; by default, the number of cores.
    pub jobs: Option<usize>,
    /// Where reports are written, if anywhere.
    pub reports: Option<PathBuf>,
    /// The private key that signs the seal.
    pub sign_key: Option<PathBuf>,
    /// The only one of them that a run stores.
    pub labels: Labels,
    pub cancel: CancellationToken,
}

impl Execution {
    /// The engine's options for a plain run, with a manifest in which nothing is chosen yet.
    pub fn options(&self, context: &Context) -> Result<RunOptions, Stop> {
        if self.labels.len() > MAX_LABELS {
            return Err(Stop::usage(format!("a run has at most {MAX_LABELS} labels")));
        }
        let logins =
            Account::of(&context.env).path().parent().filter(|it| it.is_dir()).map(Path::to_owned);
        let private =
            self.reports.iter().chain(&self.sign_key).chain(&logins).chain([&context.host.store]);
        let cores = || std::thread::available_parallelism().map_or(1, Into::into);
        Ok(RunOptions {
            kind: RunKind::Run,
            store: context.host.store.clone(),
            private: private.map(|path| context.absolute(path)).collect(),
            machine: context.machine(),
            jobs: self.jobs.unwrap_or_else(cores),
            cancel: self.cancel.clone(),
            manifest: RunManifest {
                directory: context.env.directory().to_owned(),
                labels: self.labels.clone(),
                ..RunManifest::default()
            },
            signer: self.sign_key.as_deref().map(Signer::read).transpose()?,
            replay: None,
            reuse: None,
            resume: None,
            next_round: None,
            hooks: Arc::new(context.host.hooks.clone()),
            feed: None,
            tidying: None,
        })
    }
}

/// A run that has been planned, and of which nothing has been written.
pub struct PlannedRun {
    pub plan: Plan,
    pub options: RunOptions,
    /// Where reports are written, if anywhere.
    pub reports: Option<PathBuf>,
}

impl PlannedRun {
    /// Runs the trials and writes the reports. Every run of agents goes through here.
    pub async fn execute(
        self,
        context: &Context,
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<Finished, Error> {
        let fitting = context.clone();
        let Self { plan, mut options, reports } = blocking(move || self.fitted(&fitting)).await?;
        begin(&options.manifest, reports.as_deref()).map_err(public)?;
        let allow_unsupported = options.manifest.allow_unsupported;
        // The reports are written while the trials' directories are still being removed.
        let tidying = options.tidying.insert(TaskTracker::new()).clone();
        let (sinks, cancel, mut tail) = (&context.host.sinks, options.cancel.clone(), None);
        let ran = proofmark_engine::run(plan, options, |step| {
            if let Progress::RunStarted { run, .. } = &step
                && !sinks.is_empty()
            {
                tail = Some(Tail::start(run, 0, sinks.clone(), cancel.clone()));
            }
            progress(step);
        })
        .await;
        let delivered = match tail {
            Some(tail) => tail.finish().await,
            None => Ok(()),
        };
        // A sink's failure does not hide the run's.
        let finished = match (ran, delivered) {
            (Err(error), _) => Err(public(error)),
            (Ok(_), Err(error)) => Err(error),
            (Ok(outcome), Ok(())) => {
                blocking(move || Finished::of(outcome, reports.as_deref())).await
            }
        };
        tidying.close();
        tidying.wait().await;
        Ok(Finished { allow_unsupported, ..finished? })
    }

    /// Completes a new run's gate, and lets the gate add rounds.
    fn fitted(mut self, context: &Context) -> Result<Self, Stop> {
        if self.options.resume.is_none() {
            fit_to_plan(&mut self.options.manifest, &self.plan, context)?;
        }
        self.options.next_round = next_round(&self.options.manifest);
        Ok(self)
    }
}

/// The last step before a run is made: refuses a manifest that the log could not hold, and removes
/// an earlier run's reports.
pub fn begin(manifest: &RunManifest, reports: Option<&Path>) -> Result<(), Stop> {
    if let Err(cause) = serde_json::to_writer(std::io::sink(), manifest) {
        return Err(Stop::usage(format!("cannot record the run's directory and files: {cause}")));
    }
    Ok(reports.map_or(Ok(()), proofmark_report::render::clear)?)
}

/// A run that has ended, as its log tells it.
pub struct Finished {
    pub directory: RunDir,
    pub report: RunReport,
    /// It was cancelled, and has no seal.
    pub interrupted: bool,
    /// As the manifest has it, unless whoever resumed the run allowed more.
    pub allow_unsupported: bool,
    /// The runtimes that could not be started on this machine.
    pub missing_runtimes: BTreeSet<String>,
}

impl Finished {
    /// Reads a run that ran to its end, and writes its reports in the same pass.
    pub fn read(directory: RunDir, reports: Option<&Path>) -> Result<Self, Stop> {
        let report = match reports {
            Some(out) => proofmark_report::render::write_all(&directory, out)?,
            None => RunReport::of(Run::read(&directory)?),
        };
        let allow_unsupported = report.run.manifest.allow_unsupported;
        Ok(Self {
            directory,
            report,
            interrupted: false,
            allow_unsupported,
            missing_runtimes: BTreeSet::new(),
        })
    }

    /// As [`Self::read`], for a run that the engine has just left.
    pub fn of(outcome: Outcome, reports: Option<&Path>) -> Result<Self, Stop> {
        let Outcome { run, interrupted, missing_runtimes } = outcome;
        let finished = Self { interrupted, missing_runtimes, ..Self::read(run, reports)? };
        // A source is stored before it is known what `setup` or a planted bug will replace, such as
        // a long history. One that cannot be removed costs only room.
        for name in &finished.report.run.scan.unnamed_blobs {
            let _ = std::fs::remove_file(finished.directory.blobs().path(*name));
        }
        Ok(finished)
    }

    /// Reads a run that another process has left. One with no seal was cancelled or killed.
    pub fn left_by_keeper(directory: RunDir, ending: &Ending) -> Result<Self, Stop> {
        let mut finished = Self::read(directory, None)?;
        finished.interrupted = !finished.report.run.is_sealed();
        finished.allow_unsupported |= ending.allow_unsupported;
        Ok(finished)
    }

    /// The command's exit code, which also says whether the library's report passed.
    pub fn exit(&self) -> Exit {
        Exit::of_run(&self.report, self.interrupted, self.allow_unsupported)
    }
}

/// Does work that blocks, on any kind of Tokio runtime.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Stop> + Send + 'static,
) -> Result<T, Error> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result.map_err(public),
        Err(panic) => Err(Error::Evidence(panic.to_string())),
    }
}

//! The library's way onto the path that every run takes.

use std::path::Path;

use proofmark_engine::{Feed, Progress};
use proofmark_evidence::{Run, RunDir};
use proofmark_report::render::withdraw;

use super::context::Context;
use super::error::Error;
use super::execute::{PlannedRun, blocking};
use super::host::Host;
use super::job::Job;
use super::report::Report;
use super::request::{Prepared, hold};
use crate::exit::Stop;

impl Host {
    /// Runs a job to its end. To stop one in order, cancel its [token](Job::cancel_on).
    pub async fn run(&self, job: Job) -> Result<Report, Error> {
        self.run_fed(job, None, |_| {}).await
    }

    /// Runs a job, as a session if there is a feed of turns.
    pub(crate) async fn run_fed(
        &self,
        job: Job,
        feed: Option<Feed>,
        mut on_start: impl FnMut(&RunDir),
    ) -> Result<Report, Error> {
        if let Some(out) = job.request.execution.reports.clone() {
            // Before anything can be refused, so that no earlier run's reports pass for this one's.
            let baseline = job.request.gate.baseline.clone();
            blocking(move || Ok(withdraw(&out, baseline.as_deref().map(Path::new))?)).await?;
        }
        if let Some(fault) = &self.fault {
            return Err(Error::Invalid(fault.clone()));
        }
        job.check()?;
        let context = Context::of_library(self.clone());
        let preparing = context.clone();
        let (prepared, warnings) = blocking(move || prepare(job, &preparing)).await?;
        let finished = match prepared {
            Prepared::Finished(finished) => *finished,
            Prepared::Planned(mut planned) => {
                if feed.is_some() {
                    check_session(&planned)?;
                }
                planned.options.feed = feed;
                let progress = |step: Progress<'_>| {
                    if let Progress::RunStarted { run, .. } = step {
                        on_start(run)
                    }
                };
                planned.execute(&context, progress).await?
            }
        };
        blocking(move || Report::of(finished, warnings)).await
    }
}

/// Prepares the job's request, and gathers the warnings that the command would print.
fn prepare(
    Job { mut request, resume, .. }: Job,
    context: &Context,
) -> Result<(Prepared, Vec<String>), Stop> {
    if let Some(name) = resume {
        let interrupted = hold(context, &name)?;
        check_directory(&interrupted.run, context)?;
        request.resume = Some(interrupted);
    }
    let mut warnings = Vec::new();
    let prepared = request.prepare(context, &mut |warning| warnings.push(warning))?;
    Ok((prepared, warnings))
}

/// Refuses to resume a run whose relative paths would name other files here. The command changes
/// its directory instead, which a library must not.
fn check_directory(run: &Run, context: &Context) -> Result<(), Stop> {
    let started = &run.manifest.directory;
    if run.is_sealed() || started == context.env.directory() {
        return Ok(());
    }
    let specs = run.specs.iter().filter(|spec| !spec.path.is_empty());
    let mut paths =
        specs.map(|spec| Path::new(&spec.path)).chain(run.manifest.workspace.as_deref());
    match paths.find(|path| path.is_relative() && started.join(path).exists()) {
        Some(path) => Err(Stop::usage(format!(
            "cannot resume run {} from here: it names {} relative to {}; start the program there, or use `proofmark run --resume`",
            run.id,
            path.display(),
            started.display()
        ))),
        None => Ok(()),
    }
}

fn check_session(PlannedRun { plan, .. }: &PlannedRun) -> Result<(), Error> {
    match plan.trials.first() {
        None => {
            Err(Error::Invalid("a session is one trial, and this shard does not have it".into()))
        }
        Some(trial) if plan.cell(*trial).harness.workflow.is_some() => {
            Err(Error::Unsupported("a workflow has no session; run it with `Job::prompt`".into()))
        }
        Some(_) => Ok(()),
    }
}

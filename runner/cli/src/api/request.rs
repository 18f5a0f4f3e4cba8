//! What a caller asks to run, and how that becomes a manifest and a plan.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use proofmark_engine::{Interrupted, Recordings};
use proofmark_evidence::{GateTerms, Run, RunManifest, Status, StoredTrial};
use proofmark_spec::Plan;

use super::context::Context;
use super::execute::{Execution, Finished, PlannedRun};
use super::gate::{GateRequest, Subject};
use super::job::SESSION_PROMPT;
use super::moved::follow_move;
use super::plan::plan;
use super::stored::{lasting_name, read_to_repeat, read_to_reuse};
use crate::exit::{Stop, Warn};

/// The most retries that a trial can be given.
pub const MAX_RETRIES: u32 = 100;

/// A run that the command's flags, or a library's job, ask for.
#[derive(Default)]
pub struct Request {
    /// The caller's own choices. Earlier runs and the gate fill in the rest.
    pub manifest: RunManifest,
    /// The run to finish, whose stored manifest then applies.
    pub resume: Option<Interrupted>,
    /// The run whose failed trials run again.
    pub rerun_failed: Option<String>,
    /// The run whose model replies are served.
    pub replay: Option<String>,
    /// The run whose unchanged trials are carried over.
    pub reuse: Option<String>,
    /// The caller's own count, which wins over an earlier run's even if it is 0.
    pub retries: Option<u32>,
    pub gate: GateRequest,
    pub execution: Execution,
}

/// What is left to do for a request.
pub enum Prepared {
    /// Its trials are to be run.
    Planned(Box<PlannedRun>),
    /// The run to resume had already finished, and its reports have been written again.
    Finished(Box<Finished>),
}

/// Locks and reads the run to resume.
pub fn hold(context: &Context, name: &str) -> Result<Interrupted, Stop> {
    let held = context.store().find(name)?.absolute()?.hold()?;
    let mut run = Run::read(held.run())?;
    follow_move(&mut run, context.env.directory());
    manifest_of(&run)?;
    if run.command == "merge" && !run.is_sealed() {
        let shards: Vec<&str> = run.manifest.shards.iter().map(|shard| &*shard.run).collect();
        return Err(Stop::usage(format!(
            "run {} is a merge that did not finish; merge its shards again: proofmark merge {}",
            run.id,
            shards.join(" ")
        )));
    }
    if run.manifest.prompt.as_deref() == Some(SESSION_PROMPT) && !run.is_sealed() {
        return Err(Stop::usage(format!(
            "run {} was a session, whose turns came from its host, so it cannot be resumed",
            run.id
        )));
    }
    held.run().post().forget();
    Ok(Interrupted { held, run })
}

impl Request {
    /// Reads all that the run rests on, and plans it. It must not be called on an async thread.
    pub fn prepare(self, context: &Context, warn: Warn<'_>) -> Result<Prepared, Stop> {
        let Self {
            mut manifest,
            mut resume,
            rerun_failed,
            mut replay,
            mut reuse,
            retries,
            gate,
            execution,
        } = self;
        let mut options = execution.options(context)?;
        manifest.directory = context.env.directory().to_owned();
        manifest.labels.clone_from(&execution.labels);
        if let Some(Interrupted { held, run }) = &resume {
            let allow_unsupported = manifest.allow_unsupported || run.manifest.allow_unsupported;
            if run.is_sealed() {
                if let Some(signer) = &options.signer {
                    signer.sign_run(held.run())?;
                }
                let mut finished =
                    Finished::read(held.run().clone(), execution.reports.as_deref())?;
                finished.allow_unsupported = allow_unsupported;
                return Ok(Prepared::Finished(Box::new(finished)));
            }
            manifest = RunManifest { allow_unsupported, ..run.manifest.clone() };
            replay = manifest.replay.as_ref().map(|path| path.to_string_lossy().into_owned());
            reuse.clone_from(&manifest.reuse);
        }
        if let Some(interrupted) = &mut resume {
            let spoiled = interrupted.reopen_spoiled();
            if spoiled > 0 {
                warn(format!("trials that met a full disk run again: {spoiled}"));
            }
        }
        let fails_fast = manifest.selection.fail_fast;
        // The manifest of the run that this one repeats.
        let mut repeated = None;
        if let Some(name) = &rerun_failed {
            let (_, earlier) = read_to_repeat(context, name, warn)?;
            manifest.selection.only = Some(failed_trials(&earlier)?);
            manifest.inherit(manifest_of(&earlier)?);
            repeated = Some(earlier.manifest);
        }
        let recording =
            replay.as_ref().map(|name| read_to_repeat(context, name, warn)).transpose()?;
        if let (Some((directory, recorded)), Some(name)) = (&recording, &replay) {
            if resume.is_none() {
                manifest.inherit(manifest_of(recorded)?);
                repeated.get_or_insert_with(|| recorded.manifest.clone());
            }
            manifest.replay = Some(lasting_name(context, name, directory).into());
            manifest.cites = Some(recorded.citation());
            options.private.push(directory.path().to_owned());
        }
        if let Some(name) = &reuse {
            let (directory, earlier) =
                read_to_reuse(context, (name, manifest.selection.shard), warn)?;
            manifest.reuse = Some(lasting_name(context, name, &directory));
            manifest.cites = Some(earlier.citation());
            options.private.push(directory.path().to_owned());
            options.reuse = Some((directory, earlier));
        }
        if let Some(count) = retries {
            manifest.selection.retries = count;
        }
        // A gate needs every trial, so the caller's choice of one of the two puts the other aside.
        if gate != GateRequest::default() && !fails_fast {
            manifest.selection.fail_fast = false;
        }
        let mut loader = context.loader()?;
        let plan = plan(&manifest, &mut loader);
        loader.warnings.iter().for_each(|warning| warn(warning.to_string()));
        let plan = plan?;
        if let Some((directory, recorded)) = recording {
            options.replay =
                Some(Recordings::read(&directory, &recorded, &plan, manifest.on_miss)?);
        }
        if resume.is_none() {
            let suites = plan.suites.iter().map(|planned| &*planned.suite.name).collect();
            let subject = Subject { selection: &manifest.selection, suites, run: None };
            manifest.gate = gate.terms(context, &subject, manifest.allow_unsupported, warn)?;
        }
        if let Some(RunManifest { gate: Some(mut terms), selection, .. }) = repeated
            && !manifest.selection.fail_fast
        {
            let now = &manifest.selection;
            let is_narrowed = (&now.only, &now.filters, &now.tags, now.sample)
                != (&selection.only, &selection.filters, &selection.tags, selection.sample);
            if is_narrowed {
                narrow(&mut terms, &plan);
            }
            manifest.inherit_gate(&terms);
        }
        // A baseline holds answers that passed.
        options.private.extend(gate.baseline.as_deref().map(Path::new).map(Path::to_owned));
        (options.manifest, options.resume) = (manifest, resume);
        options.pin_graders(&plan)?;
        Ok(Prepared::Planned(Box::new(PlannedRun { plan, options, reports: execution.reports })))
    }
}

/// Marks the baseline's cases that the plan leaves out on purpose, so that none counts as removed.
fn narrow(terms: &mut GateTerms, plan: &Plan) {
    let planned = plan.trials.iter().map(|trial| {
        let cell = plan.cell(*trial);
        let names = [
            &*plan.suite(*trial).name,
            plan.case_id(*trial),
            &cell.harness.name,
            &cell.runtime.name,
        ];
        (names, cell.model.to_string(), cell.variant_name())
    });
    let planned: HashSet<_> = planned.collect();
    for cell in terms.baseline.iter_mut().flat_map(|baseline| &mut baseline.cells) {
        let names = [&*cell.suite, &cell.case, &cell.setup.harness, &cell.setup.runtime];
        let is_planned =
            planned.contains(&(names, cell.setup.model.clone(), cell.setup.variant.as_deref()));
        cell.filtered_out |= !is_planned;
    }
}

/// The manifest of a run that can be planned again.
fn manifest_of(run: &Run) -> Result<&RunManifest, Stop> {
    match &*run.command {
        "run" | "merge" => Ok(&run.manifest),
        other => Err(Stop::usage(format!(
            "{} was made by `{other}`; only one made by `run` can be resumed or repeated",
            run.id
        ))),
    }
}

/// The ids of the trials that did not pass, and could.
fn failed_trials(run: &Run) -> Result<BTreeSet<String>, Stop> {
    let failed = run
        .trials
        .iter()
        .filter(|trial| !matches!(trial.end.status, Status::Pass | Status::Unsupported));
    let ids: BTreeSet<String> = failed.map(|trial| planned_id(run, trial)).collect();
    if ids.is_empty() {
        return Err(Stop::usage(format!("nothing selected: no trial of run {} failed", run.id)));
    }
    Ok(ids)
}

/// No plan holds a trial that a round added, so its case's first repeat stands for it.
fn planned_id(run: &Run, trial: &StoredTrial) -> String {
    let was_added = run.manifest.selection.shard.is_none() && trial.start.index >= run.planned;
    match trial.id.rsplit_once('#') {
        Some((case, _)) if was_added => format!("{case}#1"),
        _ => trial.id.clone(),
    }
}

/// The manifest of a run of just this trial, as it was run and with no gate. `sandbox` is the
/// caller's own choice.
pub fn manifest_of_trial(
    run: &Run,
    trial: &StoredTrial,
    sandbox: Option<String>,
) -> Result<RunManifest, Stop> {
    let earlier = if run.command == "bisect" { &run.manifest } else { manifest_of(run)? };
    let mut manifest = RunManifest::default();
    (manifest.selection.only, manifest.selection.sandbox) =
        (Some([planned_id(run, trial)].into()), sandbox);
    manifest.inherit(earlier);
    // Its one trial says whether it passed, whatever the whole run excused.
    manifest.allow_unsupported = false;
    Ok(manifest)
}

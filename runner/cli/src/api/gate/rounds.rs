//! Lets the gate tell the engine which rounds a run should add.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use proofmark_engine::{Recordings, Round, RunOptions};
use proofmark_evidence::Run;
use proofmark_report::gate::{DueRound, Results, due_round};
use proofmark_spec::{Plan, PlannedTrial};

use crate::api::context::Context;
use crate::api::stored::read_sealed;
use crate::exit::Stop;

/// Has the engine ask the gate for more trials, if the run's terms allow any. It blocks.
pub fn allow_rounds(
    options: &mut RunOptions,
    plan: &mut Plan,
    context: &Context,
) -> Result<(), Stop> {
    let manifest = &options.manifest;
    if manifest.gate.as_ref().is_none_or(|terms| terms.max_rounds.is_none()) {
        return Ok(());
    }
    if let Some(recording) = &manifest.replay
        && let Some(with_added) = added_recordings(recording, plan, context)?
    {
        options.replay = Some(with_added);
    }
    options.next_round = Some(Arc::new(|run: &Run| {
        let terms = run.manifest.gate.as_ref()?;
        let DueRound { reason, repeats } = due_round(terms, Results::of_run(run))?;
        Some(Round { reason, repeats })
    }));
    Ok(())
}

/// A recording's replies with those of its added trials, if it has any. Given the same results, a
/// replay's gate asks for the same rounds.
fn added_recordings(
    recording: &Path,
    plan: &mut Plan,
    context: &Context,
) -> Result<Option<Recordings>, Stop> {
    let (directory, recorded) = read_sealed(context, &recording.to_string_lossy())?;
    let added = recorded.trials.iter().filter(|trial| trial.start.index >= recorded.planned);
    let Some(last_repeat) = added.map(|trial| trial.start.repeat).max() else { return Ok(None) };
    // Only what pairs with a plan is read, so the plan has every possible round for that long.
    let last_planned: HashMap<_, PlannedTrial> =
        plan.trials.iter().map(|trial| ((trial.suite, trial.case, trial.cell), *trial)).collect();
    let planned = plan.trials.len();
    for last in last_planned.into_values() {
        let repeats = last.repeat + 1..=last_repeat;
        plan.trials.extend(repeats.map(|repeat| PlannedTrial { repeat, ..last }));
    }
    let recordings = Recordings::read(&directory, &recorded, plan);
    plan.trials.truncate(planned);
    Ok(Some(recordings?))
}

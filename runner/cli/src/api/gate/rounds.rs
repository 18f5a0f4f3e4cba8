//! Tells the engine which rounds a run should add.

use std::collections::HashMap;
use std::sync::Arc;

use proofmark_engine::{NextRound, Round};
use proofmark_evidence::{Run, RunManifest};
use proofmark_report::gate::{DueRound, Results, due_round};

use crate::api::context::Context;
use crate::api::stored::read_sealed;
use crate::exit::Stop;

/// What the engine is to ask for more trials, if this run may need any. It blocks.
pub fn next_round(manifest: &RunManifest, context: &Context) -> Result<Option<NextRound>, Stop> {
    if let Some(recording) = &manifest.replay {
        if manifest.selection.shard.is_some() || manifest.selection.only.is_some() {
            return Ok(None);
        }
        return Ok(as_recorded(&read_sealed(context, &recording.to_string_lossy())?.1));
    }
    if manifest.gate.as_ref().is_none_or(|terms| terms.max_rounds.is_none()) {
        return Ok(None);
    }
    Ok(Some(Arc::new(|run: &Run| {
        let DueRound { reason, repeats } =
            due_round(run.manifest.gate.as_ref()?, Results::of_run(run))?;
        Some(Round { reason, repeats })
    })))
}

/// A replay adds the trials that its recording added, and no others, for which it has no replies.
fn as_recorded(recorded: &Run) -> Option<NextRound> {
    let added = recorded.trials.iter().filter(|trial| trial.start.index >= recorded.planned);
    let added: Vec<(String, u32)> =
        added.map(|trial| (without_repeat(&trial.id).to_owned(), trial.start.repeat)).collect();
    // A shard's indexes are those of the whole run.
    if added.is_empty() || recorded.manifest.selection.shard.is_some() {
        return None;
    }
    let reason = format!("run {} added rounds, which are replayed too", recorded.id);
    Some(Arc::new(move |run: &Run| {
        // For each case on each setup: its first trial, and its last planned repeat.
        let mut planned: HashMap<&str, (&String, u32)> = HashMap::new();
        for trial in run.trials.iter().filter(|trial| trial.start.index < run.planned) {
            planned.entry(without_repeat(&trial.id)).or_insert((&trial.id, 0)).1 =
                trial.start.repeat;
        }
        let repeats = added.iter().filter_map(|(case, repeat)| {
            let (first, last) = planned.get(&**case)?;
            (repeat > last).then(|| ((*first).clone(), *repeat))
        });
        Some(Round { reason: reason.clone(), repeats: repeats.collect() })
    }))
}

fn without_repeat(id: &str) -> &str {
    id.rsplit_once('#').map_or(id, |(rest, _)| rest)
}

//! A run together with its gate's judgement.

use proofmark_evidence::{Error, Run};
use serde::Deserialize;

use crate::gate::{Gate, Results, Terms};

/// What every output of a run is made from, so that its gate is judged only once.
#[derive(Debug)]
pub struct RunReport {
    /// The run, as its log has it.
    pub run: Run,
    /// The judgement of a run that was given a baseline or a rate to keep.
    pub gate: Option<Gate>,
}

impl RunReport {
    /// Judges the run by the terms that it stored.
    pub fn of(run: Run) -> Result<Self, Error> {
        let terms =
            Option::<Terms>::deserialize(&run.options["gate"]).map_err(|error| Error::Damaged {
                path: run.id.clone().into(),
                problem: format!("its gate cannot be read: {error}"),
            })?;
        let gate = terms.map(|terms| terms.judge(&Results::of_run(&run)));
        Ok(Self { run, gate })
    }
}

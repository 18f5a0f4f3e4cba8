//! Which trials a run should add, to settle the drops that its gate cannot yet judge.

use proofmark_evidence::{GateSettings, GateTerms};

use super::judgement::{Gate, GateVerdict, change_in_words};
use super::results::Results;
use crate::wording::labels;

/// One more trial of each sampled case of some setups.
#[derive(Debug, PartialEq)]
pub struct DueRound {
    /// Why it is worth its cost, with a line for each setup.
    pub reason: String,
    /// For each case: the id of its first trial, and the number of the repeat to add.
    pub repeats: Vec<(String, u32)>,
}

/// The round that is due once the trials so far have ended.
///
/// There is none where the gate has already failed, or cannot be judged, since no round could then
/// make it green.
pub fn due_round(terms: &GateTerms, mut so_far: Results) -> Option<DueRound> {
    let max = terms.max_rounds?;
    // The run is judged as if it ended here. Being undecided is no failure until it does.
    so_far.origin.sealed = true;
    let settings = GateSettings { fail_inconclusive: false, ..terms.settings.clone() };
    let gate = Gate::judge(&GateTerms { settings, ..terms.clone() }, &so_far);
    let comparison = gate.comparison?;
    if gate.verdict != GateVerdict::Inconclusive || comparison.due.is_empty() {
        return None;
    }
    let tests = &comparison.tests;
    let labels = labels(&tests.iter().map(|test| &test.setup).collect::<Vec<_>>());
    let mut lines = Vec::new();
    for (test, label) in tests.iter().zip(labels) {
        if let Some(round) = test.next_round {
            lines.push(format!(
                "{label}: {}, which may be noise. Added round {round} tries each again, up to {max} trials a case (--max-rounds)",
                change_in_words(test)
            ));
        }
    }
    for test in comparison.case_tests.iter().filter(|test| test.due.is_some()) {
        lines.push(format!(
            "{}. It is tried again, up to {max} trials (--max-rounds)",
            test.in_words()
        ));
    }
    Some(DueRound { reason: lines.join("\n"), repeats: comparison.due })
}

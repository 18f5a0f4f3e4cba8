//! From what happened in a trial to its status. This crate knows no vendor, and starts no agent.
//!
//! - A [`TrialRecord`] gathers the facts of one attempt, and nothing is ever taken out of it.
//! - A [`Fault`] is a fact that cut the attempt short. Its [`FaultKind`] says whose it is.
//! - A [`Grader`] runs the checks, and adds their results to the record. It reaches judges and
//!   vendors' tool names through [`Services`].
//! - [`decide`] turns a record into a [`Verdict`]. It is pure, and nothing else can make a pass.
//!
//! A live trial, a regrade and a library session differ only in where the facts come from. A regrade
//! also gives the grader a [`Stored`], which says what the evidence cannot show.
//!
//! A new check is a file in `checks/`, and an arm in that folder's `observe`.

#![warn(missing_docs)]

mod changes;
mod checklist;
mod checks;
mod decide;
mod fault;
mod grader;
mod record;
mod scores;
mod stored;
mod subject;
mod turn;
mod typed_output;
mod verified;
mod workspace;

pub use changes::{Changes, FileChange};
pub use checks::{Tripwires, reads_events, runs_code, skill_opening};
pub use decide::{Verdict, decide};
pub use fault::{Blame, Fault, FaultKind, REASON_BYTES, blocking};
pub use grader::Grader;
pub use record::TrialRecord;
pub use stored::{Gap, GapKind, Stored};
pub use subject::{Consultation, GradingContext, Original, Services, Witness};
pub use turn::{Interference, OUTPUT_BYTES, TurnRecord, out_of_time, weigh_turn};
pub use typed_output::{OUTPUT_SCHEMA, misfit, misfit_fault};
pub use verified::{Rewards, Verified};
pub use workspace::Listings;
#[cfg(fuzzing)]
pub use workspace::fuzz_script;
pub use workspace::{is_cache, is_test};

/// Gives the text to each reader of scores, rewards, verdicts and answers.
#[cfg(fuzzing)]
pub fn fuzz_text(text: &str) {
    if let Ok(read) = scores::parse(text) {
        assert_eq!(scores::parse(&serde_json::to_string(&read).unwrap()), Ok(read));
    }
    for rewards in [true, false].into_iter().flat_map(|is_json| Rewards::parse(text, is_json)) {
        let again = Rewards::parse(&serde_json::to_string(&rewards.scores).unwrap(), true).unwrap();
        assert_eq!(again.scores, rewards.scores);
        assert!(!rewards.is_full() || rewards.scores.values().any(|score| *score >= 1.0));
    }
    checks::fuzz_reply(text);
    checks::fuzz_typography(text);
}

/// Gives the text to each scan of a check's output, and of a workspace's files and paths.
#[cfg(fuzzing)]
pub fn fuzz_scans(text: &str) {
    checks::fuzz_complaint(text);
    checks::fuzz_sent(text);
    workspace::fuzz_settings(text);
    workspace::fuzz_package(text);
}

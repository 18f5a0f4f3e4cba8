//! A run's statistics as every output shows them, with what its tokens and cost stand for.

use proofmark_evidence::{Run, words};

use super::blocks::Block;
use super::statistics;
use crate::run_report::RunReport;
use crate::stats::Statistics;

/// Stands for the model of trials in which no request to one was seen.
pub(crate) const NO_MODEL: &str = "no model";

words! {
    /// What the tokens and cost of a run's agents stand for.
    pub enum CostBasis {
        /// This run spent them.
        Spent = "spent",
        /// An earlier run did, and this one replays or regrades it.
        Recorded = "recorded",
    }
}

impl CostBasis {
    /// The basis of this run's figures.
    pub fn of(run: &Run) -> Self {
        if run.command == "regrade" || run.manifest.only_replays() {
            Self::Recorded
        } else {
            Self::Spent
        }
    }
}

/// What a reader must know about tokens and cost that this run did not spend.
pub fn cost_note(run: &Run) -> Option<&'static str> {
    if run.command == "regrade" {
        Some(
            "This is a regrade: the agents' tokens and cost are as recorded, and only a judge spent anything.",
        )
    } else if run.manifest.only_replays() {
        Some("This is a replay: tokens and cost are as recorded, and nothing was spent.")
    } else if run.trials.outlines().any(|trial| trial.is_recorded) {
        Some(
            "Some trials repeat an earlier run's. Their agents spent nothing here, and are no fresh samples.",
        )
    } else {
        None
    }
}

/// Each setup's figures, with words in place of a model that is not known.
pub(crate) fn of(report: &RunReport) -> Vec<Statistics> {
    let mut figures = report.statistics().to_vec();
    for one in figures.iter_mut().filter(|one| one.setup.model.is_empty()) {
        one.setup.model = NO_MODEL.into();
    }
    figures
}

/// The tables of a run's rates, flaky cases and cost.
pub fn describe(report: &RunReport) -> Vec<Block> {
    let mut blocks = statistics::describe(&of(report));
    for block in &mut blocks {
        if let (Block::Table(table), CostBasis::Recorded) = (block, CostBasis::of(&report.run)) {
            for name in table.header.iter_mut().filter(|name| *name == "cost") {
                *name = "recorded cost".into();
            }
        }
    }
    blocks
}

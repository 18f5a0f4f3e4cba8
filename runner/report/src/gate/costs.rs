//! What each setup's cases take, in the baseline and now.

use proofmark_evidence::{CaseResults, MeanCost, Setup};
use serde::Serialize;

use crate::stats::grouped;

/// One setup, over the cases that both runs judged. Each case counts for one trial, at its mean,
/// so that neither repeats nor new cases move the figures.
#[derive(Debug, Serialize)]
pub struct CostChange {
    #[serde(flatten)]
    pub setup: Setup,
    pub cases: usize,
    /// `None` where any case's are unknown on either side, as is `cost_usd`.
    pub tokens: Option<Sums>,
    pub cost_usd: Option<Sums>,
}

/// One quantity on both sides.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Sums {
    pub before: f64,
    pub after: f64,
}

pub(super) fn cost_changes(pairs: &[(&CaseResults, Option<&CaseResults>)]) -> Vec<CostChange> {
    let both = pairs.iter().filter_map(|(now, then)| Some([(*then)?, *now]));
    let judged = both.filter(|sides| sides.iter().all(|cell| cell.totals().judged() > 0));
    let change = |own: Vec<[&CaseResults; 2]>| {
        let sums = |quantity: fn(&MeanCost) -> Option<f64>| {
            let sum =
                |side: usize| own.iter().map(|it| quantity(&it[side].cost)).sum::<Option<f64>>();
            Some(Sums { before: sum(0)?, after: sum(1)? })
        };
        let (tokens, cost_usd) = (sums(|it| it.tokens), sums(|it| it.cost_usd));
        CostChange { setup: own[0][1].setup.clone(), cases: own.len(), tokens, cost_usd }
    };
    grouped(judged, |[_, now]| &now.setup).into_iter().map(change).collect()
}

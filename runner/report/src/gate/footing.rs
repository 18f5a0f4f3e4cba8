//! Which trials of a pair of cases are compared, and whether exactly or as samples.

use std::borrow::Cow;
use std::collections::HashSet;

use proofmark_evidence::{Baseline, CaseResults, GateTerms};

use super::pairing::is_scripted;
use super::results::Results;

/// A new case and its partner, each cut down to the trials that bear on the other.
pub(super) struct Footing<'a> {
    pub now: Cow<'a, CaseResults>,
    pub then: Option<Cow<'a, CaseResults>>,
    /// Its results vary by chance, so only a test can say that it is worse.
    pub sampled: bool,
}

pub(super) fn was_scripted(cell: &CaseResults) -> bool {
    is_scripted(cell.served_by.as_ref().unwrap_or(&cell.setup.model))
}

pub(super) fn is_known_flake(cell: &CaseResults) -> bool {
    cell.pooled.is_some_and(|pooled| pooled.flaky)
}

/// Whether a pool has shown that even scripted cases vary, as they do with a flaky check.
pub fn scripts_vary(baseline: &Baseline) -> bool {
    baseline.cells.iter().any(|cell| was_scripted(cell) && is_known_flake(cell))
}

/// The part of a pooled case that is of the newest run.
pub(super) fn newest(cell: &CaseResults) -> Cow<'_, CaseResults> {
    match cell.pooled {
        Some(pooled) => {
            Cow::Owned(cell.keeping(|place| place + pooled.newest >= cell.statuses.len()))
        }
        None => Cow::Borrowed(cell),
    }
}

/// A trial that was carried over from the baseline is never a second sample beside itself. Where its
/// verdict has changed and the case has fresh trials too, the case has a footing for each sort.
pub(super) fn footings<'a>(
    pairs: &[(&'a CaseResults, Option<&'a CaseResults>)],
    (baseline, new): (&Baseline, &Results),
    terms: &GateTerms,
) -> Vec<Footing<'a>> {
    let same_replies = (new.origin.replayed && !terms.live)
        || new.origin.regrade_of.as_ref() == Some(&baseline.origin.run);
    let scripts_vary = scripts_vary(baseline);
    let footing = |&(now, then): &(&'a CaseResults, Option<&'a CaseResults>)| {
        let whole = Cow::Borrowed(now);
        let Some(then) = then else {
            return vec![Footing {
                now: whole,
                then: None,
                sampled: !same_replies && !was_scripted(now),
            }];
        };
        let exact =
            |then| vec![Footing { now: Cow::Borrowed(now), then: Some(then), sampled: false }];
        if was_scripted(now) && !scripts_vary {
            return exact(newest(then));
        }
        let (before, after) =
            (then.samples_in(&baseline.origin.run), now.samples_in(&new.origin.run));
        let shared: HashSet<&String> = &HashSet::from_iter(&before) & &HashSet::from_iter(&after);
        if shared.is_empty() && !same_replies {
            return vec![Footing { now: whole, then: Some(Cow::Borrowed(then)), sampled: true }];
        }
        let was = then.keeping(|place| shared.contains(&before[place]));
        if shared.len() == after.len() {
            return exact(Cow::Owned(was));
        } else if same_replies {
            return exact(newest(then));
        }
        let [is, fresh] =
            [true, false].map(|kept| now.keeping(|place| shared.contains(&after[place]) == kept));
        let has_changed = (&is.statuses, &is.scores) != (&was.statuses, &was.scores);
        let carried = has_changed.then_some(Footing {
            now: Cow::Owned(is),
            then: Some(Cow::Owned(was)),
            sampled: false,
        });
        let fresh =
            Footing { now: Cow::Owned(fresh), then: Some(Cow::Borrowed(then)), sampled: true };
        carried.into_iter().chain([fresh]).collect()
    };
    pairs.iter().flat_map(footing).collect()
}

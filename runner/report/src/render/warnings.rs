//! Trials' warnings, each said once however many trials had it.

use std::collections::HashSet;

use proofmark_evidence::{Run, StoredTrial};

use super::blocks::Block;
use super::text::{clip, one_line};
use crate::stats::grouped;
use crate::wording::counted;

/// How many different warnings of one code are listed.
const LISTED: usize = 10;
const ID_BYTES: usize = 200;

/// A warning, and the id of a trial that had it.
type Sighting<'a> = (&'a str, &'a str);

/// One line for each different warning of the `wanted` trials, which says where it was seen.
pub fn of_trials(run: &Run, wanted: impl Fn(&StoredTrial) -> bool) -> Vec<String> {
    let warned = run.trials.having(|trial| trial.has_warnings).filter(|trial| wanted(trial));
    let warned = Vec::from_iter(warned.map(|trial| (trial.id.clone(), trial.warnings.clone())));
    let sightings = warned.iter().flat_map(|(id, own)| own.iter().map(move |it| (&**it, &**id)));
    let mut lines = Vec::new();
    for same_code in grouped(sightings, |(warning, _)| code(warning)) {
        let code = code(same_code[0].0);
        // A harness's step is one warning, whatever it printed in each trial.
        let different = grouped(same_code, |(warning, _)| {
            StoredTrial::check_warned_of(warning).unwrap_or(warning)
        });
        lines.extend(different.iter().take(LISTED).map(|same| line(same)));
        if different.len() > LISTED {
            let more = counted(different.len() - LISTED, "more warning");
            lines.push(format!("{code}: {more}, in summary.json"));
        }
    }
    lines
}

/// The section on a run's own warnings and its trials'; nothing if there are none.
pub(crate) fn describe(run: &Run) -> Vec<Block> {
    let lines = run.warnings.iter().cloned().chain(of_trials(run, |_| true));
    match Block::list(lines.collect()) {
        Some(list) => vec![Block::Heading("Warnings".into()), list],
        None => Vec::new(),
    }
}

fn code(warning: &str) -> &str {
    warning.split_once(": ").map_or(warning, |(code, _)| code)
}

fn line(same: &[Sighting<'_>]) -> String {
    let (warning, first) = (one_line(same[0].0), clip(same[0].1, ID_BYTES));
    match same.iter().map(|(_, id)| id).collect::<HashSet<_>>().len() {
        1 => format!("{warning} (in {first})"),
        count => format!("{warning} (in {count} trials, such as {first})"),
    }
}

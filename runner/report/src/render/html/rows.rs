//! One line of the page for each trial: its result, and how its case stands against the baseline.

use std::collections::HashMap;
use std::io::{self, Write};

use proofmark_evidence::{CaseResults, Run, Setup, Status, StoredTrial};
use serde::Serialize;

use super::json::{embedded, short};
use crate::gate::{Change, Results, partners};
use crate::render::figures::NO_MODEL;
use crate::render::matrix::Labels;
use crate::render::text::clip;
use crate::run_report::RunReport;
use crate::stats::Statistics;
use crate::wording::{labels, scores};

const ALL_BYTES: usize = 6_000_000;
pub(super) const NAME_BYTES: usize = 400;
const STATUSES_SHOWN: usize = 30;

/// What the lines refer to by place, and how many there are.
pub(super) struct Listing {
    pub setups: Vec<String>,
    /// Where a trial ran and which file has its case, as JSON.
    pub origins: Vec<String>,
    pub listed: usize,
}

/// One case on one setup, beside the baseline. Its first trial carries it.
#[derive(Default, Serialize)]
struct Standing {
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    fails: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    flaky: bool,
    /// The baseline's last trials in the marks of `history`, and how many of all passed and were judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<(String, u64, u64)>,
}

impl Standing {
    fn of(then: &CaseResults) -> Self {
        let last = &then.statuses[then.statuses.len().saturating_sub(STATUSES_SHOWN)..];
        let marks = last.iter().map(|status| match status {
            Status::Pass => '.',
            _ if status.is_judged() => 'F',
            _ => '?',
        });
        let totals = then.totals();
        Self {
            record: Some((marks.collect(), totals.pass, totals.judged())),
            flaky: then.pooled.is_some_and(|pooled| pooled.flaky),
            ..Self::default()
        }
    }
}

/// By the id of each case's first trial.
fn standings(RunReport { run, gate, .. }: &RunReport) -> HashMap<String, Standing> {
    let mut found = HashMap::new();
    if let Some(baseline) = run.manifest.gate.as_ref().and_then(|terms| terms.baseline.as_ref()) {
        for (now, then) in partners(baseline, &Results::of_run(run)) {
            found.extend(now.trials.first().map(|id| (id.clone(), Standing::of(then))));
        }
    }
    for case in gate.iter().flat_map(|gate| &gate.comparison).flat_map(|it| &it.changes) {
        if let Some(id) = case.trials.first() {
            let standing: &mut Standing = found.entry(id.clone()).or_default();
            (standing.change, standing.fails) = (Some(case.change), case.fails_gate);
        }
    }
    found
}

/// Gives a trial's column.
type ColumnOf<'a> = Box<dyn Fn(&StoredTrial) -> usize + 'a>;

/// The columns' names, and the way to a trial's.
fn columns<'a>(run: &'a Run, figures: &'a [Statistics]) -> (Vec<String>, ColumnOf<'a>) {
    if run.is_probe() {
        // Each probe brings its own harness, so that tells no columns apart.
        let one_model = run.trials.iter().all(|it| it.start.model == run.trials[0].start.model);
        let mut names = Labels::default();
        let places = run.trials.iter().map(|StoredTrial { id, start, .. }| match one_model {
            true => (id, names.place(start.runtime.clone())),
            false => (id, names.place(format!("{} ({})", start.runtime, start.model))),
        });
        let places: HashMap<&String, usize> = places.collect();
        return (names.ordered, Box::new(move |trial| places[&trial.id]));
    }
    let mut places = HashMap::new();
    for (place, one) in figures.iter().enumerate() {
        let Setup { harness, runtime, model, variant } = &one.setup;
        places.insert((harness.as_str(), variant, runtime.as_str(), model.as_str()), place);
    }
    let setup_of = move |trial: &StoredTrial| {
        let start = &trial.start;
        let place =
            |model| places.get(&(&*start.harness, &start.variant, &*start.runtime, model)).copied();
        place(trial.model().unwrap_or(NO_MODEL)).or(place(&start.model)).unwrap_or(0)
    };
    let names = labels(&Vec::from_iter(figures.iter().map(|one| &one.setup)));
    (names, Box::new(setup_of))
}

/// Writes the page's `trials`. Those that did not pass get the room first, and then those that changed.
pub(super) fn write(
    report: &RunReport,
    figures: &[Statistics],
    page: &mut dyn Write,
) -> io::Result<Listing> {
    let (run, standings) = (&report.run, standings(report));
    let (setups, column_of) = columns(run, figures);
    let has_changed = |id: &String| standings.get(id).is_some_and(|it| it.change.is_some());
    let any_changed = standings.keys().any(has_changed);
    let ranks = [(false, true), (false, false), (true, true), (true, false)].into_iter();
    let ranked =
        ranks.filter(|(_, changed)| any_changed || !changed).flat_map(|(passed, changed)| {
            let trials = run.trials.having(move |trial| (trial.status == Status::Pass) == passed);
            trials.filter(move |trial| has_changed(&trial.id) == changed)
        });
    let reasons = run.trials.outlines().filter(|trial| trial.has_reason).count();
    let reason_bytes = (ALL_BYTES / 3 / reasons.max(1)).clamp(40, 4096);
    let (mut room, mut listed, mut origins) = (ALL_BYTES, 0, Labels::default());
    page.write_all(b"<script type=\"text/plain\" id=\"trials\">\n")?;
    for trial in ranked {
        let (setup, StoredTrial { id, start, end, .. }) = (column_of(&trial), &*trial);
        let origin = embedded(&(
            run.relative(&start.file),
            &start.harness,
            end.runtime_version.as_ref().map(|version| short(version, NAME_BYTES)),
            &start.sandbox,
            start.sampled_in(),
        ));
        let (known, origin_bytes) = (origins.ordered.len(), origin.len());
        let origin = origins.place(origin);
        let line = embedded(&(
            start.index,
            [id, &start.suite, &start.case].map(|name| clip(name, NAME_BYTES)),
            setup,
            start.repeat,
            end.attempt,
            end.status,
            short(end.reason.as_deref().unwrap_or_default(), reason_bytes),
            end.duration_ms,
            (end.usage.input_tokens, end.usage.output_tokens, end.usage.cost_usd),
            &start.tags,
            clip(&scores(&end.scores), NAME_BYTES),
            (origin, start.line),
            standings.get(id),
        ));
        let bytes = line.len() + 1 + if origin == known { 2 * origin_bytes } else { 0 };
        let Some(left) = room.checked_sub(bytes) else { break };
        (room, listed) = (left, listed + 1);
        writeln!(page, "{line}")?;
    }
    page.write_all(b"</script>\n")?;
    let setups = setups.iter().map(|name| short(name, NAME_BYTES)).collect();
    Ok(Listing { setups, origins: origins.ordered, listed })
}

//! What did not pass, with each cause told once and the worst first.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use proofmark_evidence::{Status, StoredTrial};

use super::blocks::Block;
use super::text::{clip_middle, markdown, quoted, without_colours};
use crate::run_report::RunReport;
use crate::wording::counted;

/// How many of the other trials of a cause are named.
const NAMED: usize = 3;

/// Trials that ended alike.
struct Failure<'a> {
    run: &'a str,
    first: StoredTrial,
    /// How many others there are, and the ids of the first few.
    others: (usize, Vec<String>),
}

/// A block for each of at most `most` causes, with `bytes` of its reason. With no limit, each trial
/// has its own.
pub fn describe(report: &RunReport, most: usize, bytes: usize) -> Vec<Block> {
    let (shown, rest) = failures(report, most);
    let shown = shown
        .iter()
        .map(|it| Block::Prepared { plain: it.plain(bytes), markdown: it.markdown(bytes) });
    shown
        .chain((rest > 0).then(|| Block::Paragraph(format!("and {rest} more, in summary.json"))))
        .collect()
}

/// Those that fail the gate come first. Also returns how many trials have some further cause.
fn failures(RunReport { run, gate, .. }: &RunReport, most: usize) -> (Vec<Failure<'_>>, usize) {
    let changes = gate.iter().flat_map(|gate| &gate.comparison).flat_map(|found| &found.changes);
    let blamed: HashSet<&String> =
        changes.filter(|it| it.fails_gate).flat_map(|it| &it.trials).collect();
    let (mut places, mut shown, mut rest) = (HashMap::new(), Vec::<Failure<'_>>::new(), 0);
    for is_blamed in [true, false].into_iter().skip(usize::from(blamed.is_empty())) {
        let troubled =
            run.trials.having(|it| !matches!(it.status, Status::Pass | Status::Cancelled));
        for trial in troubled.filter(|trial| blamed.contains(&trial.id) == is_blamed) {
            // Broken machinery is the same news in every case, and a wrong answer is not.
            let StoredTrial { id, start, end, .. } = &*trial;
            let case = end.status.is_judged().then(|| (start.suite.clone(), start.case.clone()));
            let alone = (most == usize::MAX).then(|| id.clone());
            match places.entry((end.status, case, gist(&trial).join(" "), alone)) {
                Entry::Occupied(place) => {
                    let place: usize = *place.get();
                    let (count, named) = &mut shown[place].others;
                    *count += 1;
                    named.extend((*count <= NAMED).then(|| id.clone()));
                }
                Entry::Vacant(place) if shown.len() < most => {
                    place.insert(shown.len());
                    let first = trial.into_owned();
                    shown.push(Failure { run: &run.id, first, others: Default::default() });
                }
                Entry::Vacant(_) => rest += 1,
            }
        }
    }
    (shown, rest)
}

/// The words of a reason, without the ids and the times that differ from trial to trial.
fn gist(trial: &StoredTrial) -> Vec<&str> {
    let words = trial.end.reason.as_deref().unwrap_or_default().split([' ', '/', '\n']);
    let is_time = |word: &str| {
        word.strip_suffix('s').is_some_and(|it| it.trim_end_matches('m').parse::<f64>().is_ok())
    };
    words
        .filter(|word| !is_time(word) && !word.starts_with("proofmark-") && !word.contains("call_"))
        .collect()
}

impl Failure<'_> {
    /// For a terminal, with at most `bytes` of the reason.
    fn plain(&self, bytes: usize) -> String {
        let lines = [self.reason(bytes).replace('\n', "\n    ")]
            .into_iter()
            .chain(self.others())
            .chain([self.command()]);
        self.title() + &String::from_iter(lines.map(|line| format!("\n    {line}")))
    }

    /// As an item of a list.
    fn markdown(&self, bytes: usize) -> String {
        let lines = [self.reason(bytes)].into_iter().chain(self.others()).chain([self.command()]);
        format!("- **{}**", markdown(&self.title()))
            + &String::from_iter(lines.map(|line| format!("\n  - {}", markdown(&line))))
    }

    fn title(&self) -> String {
        format!("{} {}", self.first.end.status, self.first.id)
    }

    fn reason(&self, bytes: usize) -> String {
        let reason = without_colours(self.first.end.reason.as_deref().unwrap_or_default());
        clip_middle(&reason, bytes, "").into_owned()
    }

    fn others(&self) -> Option<String> {
        let (count, named) = (self.others.0, self.others.1.join(", "));
        let such = if count > NAMED { ", such as" } else { ":" };
        (count > 0).then(|| format!("and {} like it{such} {named}", counted(count, "trial")))
    }

    fn command(&self) -> String {
        format!("to look closer: proofmark show {} {}", self.run, quoted(&self.first.id))
    }
}

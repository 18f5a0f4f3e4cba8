//! What did not pass, with each cause told once and the worst first.

use std::collections::HashSet;

use proofmark_evidence::{Status, StoredTrial};

use super::blocks::Block;
use super::text::{clip_middle, markdown, quoted, without_colours};
use crate::run_report::RunReport;
use crate::stats::grouped;
use crate::wording::counted;

/// How many of the other trials of a cause are named.
const NAMED: usize = 3;

/// Trials that ended alike.
struct Failure<'a> {
    run: &'a str,
    trials: Vec<&'a StoredTrial>,
}

/// A block for each of at most `most` causes, with `bytes` of its reason. With no limit, each trial
/// has its own.
pub fn describe(report: &RunReport, most: usize, bytes: usize) -> Vec<Block> {
    let all = failures(report, most == usize::MAX);
    let shown = all
        .iter()
        .take(most)
        .map(|it| Block::Prepared { plain: it.plain(bytes), markdown: it.markdown(bytes) });
    let rest: usize = all.iter().skip(most).map(|it| it.trials.len()).sum();
    shown
        .chain((rest > 0).then(|| Block::Paragraph(format!("and {rest} more, in summary.json"))))
        .collect()
}

/// Those that fail the gate come first.
fn failures(RunReport { run, gate, .. }: &RunReport, each_alone: bool) -> Vec<Failure<'_>> {
    let changes = gate.iter().flat_map(|gate| &gate.comparison).flat_map(|found| &found.changes);
    let blamed: HashSet<&String> =
        changes.filter(|it| it.fails_gate).flat_map(|it| &it.trials).collect();
    let mut troubled = Vec::from_iter(
        run.trials.iter().filter(|it| !matches!(it.end.status, Status::Pass | Status::Cancelled)),
    );
    troubled.sort_by_key(|trial| !blamed.contains(&trial.id));
    let alike = grouped(troubled, |trial| {
        // Broken machinery is the same news in every case, and a wrong answer is not.
        let case = trial.end.status.is_judged().then_some((&trial.start.suite, &trial.start.case));
        (trial.end.status, case, gist(trial), each_alone.then_some(&trial.id))
    });
    alike.into_iter().map(|trials| Failure { run: &run.id, trials }).collect()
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
        format!("{} {}", self.trials[0].end.status, self.trials[0].id)
    }

    fn reason(&self, bytes: usize) -> String {
        let reason = without_colours(self.trials[0].end.reason.as_deref().unwrap_or_default());
        clip_middle(&reason, bytes, "").into_owned()
    }

    fn others(&self) -> Option<String> {
        let others = &self.trials[1..];
        let named = Vec::from_iter(others.iter().take(NAMED).map(|trial| &*trial.id)).join(", ");
        let such = if others.len() > NAMED { ", such as" } else { ":" };
        (!others.is_empty())
            .then(|| format!("and {} like it{such} {named}", counted(others.len(), "trial")))
    }

    fn command(&self) -> String {
        format!("to look closer: proofmark show {} {}", self.run, quoted(&self.trials[0].id))
    }
}

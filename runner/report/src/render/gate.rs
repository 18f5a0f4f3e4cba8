//! The gate as people read it.

use proofmark_evidence::Totals;

use super::blocks::Block;
use super::table::Table;
use crate::gate::{
    Change, Comparison, CostChange, Finding, Gate, GateVerdict, PairedTest, ScoreTest, Sums,
};
use crate::wording::{chance, counted, figure, labels, percent, points};

impl Gate {
    /// The verdict in a few words.
    pub fn headline(&self) -> &'static str {
        match self.verdict {
            GateVerdict::Pass => "Gate: passed",
            GateVerdict::Inconclusive => "Gate: inconclusive",
            GateVerdict::Fail => "Gate: failed",
            GateVerdict::NotJudged if self.failures.is_empty() => "Gate: not judged",
            GateVerdict::NotJudged => "Gate: failed, and in part not judged",
        }
    }

    /// The verdict and its reasons, then the comparison, with at most `rows` in each table.
    pub fn describe(&self, rows: usize) -> Vec<Block> {
        self.answer(rows).into_iter().chain(self.workings(rows)).collect()
    }

    /// The verdict, its reasons, and the cases that changed.
    pub fn answer(&self, rows: usize) -> Vec<Block> {
        let reasons = self.obstacles.iter().chain(&self.failures).chain(&self.notes);
        let mut blocks = vec![Block::Heading(self.headline().into())];
        blocks.extend(Block::list(reasons.cloned().collect()));
        if let Some(comparison) = &self.comparison {
            blocks.push(Block::Paragraph(comparison.overview()));
            blocks.extend(Block::table(comparison.changes_table(), rows));
        }
        blocks
    }

    /// The tests, the costs, and what differs between the two runs.
    pub fn workings(&self, rows: usize) -> Vec<Block> {
        let tables = self.comparison.iter().flat_map(|it| {
            [
                tests_table(&it.tests, it.level),
                scores_table(&it.scores, it.score_level),
                costs_table(&it.costs),
                it.differences_table(),
            ]
        });
        tables.flat_map(|table| Block::table(table, rows)).collect()
    }
}

fn spoken(change: Change) -> String {
    change.as_str().replace('_', " ")
}

impl Comparison {
    fn overview(&self) -> String {
        let mut parts = vec![format!("{} paired", counted(self.paired, "case"))];
        let changed = Change::ALL
            .iter()
            .map(|change| (self.count(|case| case.change == *change), spoken(*change)));
        let others = [
            (self.known_failures, "failing as before".to_owned()),
            (self.not_reached, "not reached".to_owned()),
            (self.outside_selection, "outside this selection".to_owned()),
            (self.uncovered, "outside the baseline's selection".to_owned()),
        ];
        let present = changed.chain(others).filter(|(count, _)| *count > 0);
        parts.extend(present.map(|(count, what)| format!("{count} {what}")));
        let source = match self.unverified_file {
            Some(digest) => format!(", as an unverified file has it (SHA-256 {digest})"),
            None => String::new(),
        };
        let pool = match self.pooled.len() {
            0 | 1 => String::new(),
            runs => format!(" and {} before it", counted(runs - 1, "run")),
        };
        format!("Against {}{pool}{source}: {}.", self.baseline, parts.join(", "))
    }

    fn changes_table(&self) -> Table {
        let mut table = Table::new(["change", "case", "setup", "before", "now", "fails the gate"]);
        let labels = labels(&self.changes.iter().map(|case| &case.setup).collect::<Vec<_>>());
        let outcome = |totals: Option<Totals>| {
            totals.as_ref().map_or("-".into(), crate::render::matrix::describe)
        };
        for (case, label) in self.changes.iter().zip(labels) {
            table.push([
                spoken(case.change),
                format!("{}/{}", case.suite, case.case),
                label,
                outcome(case.before),
                outcome(case.after),
                if case.fails_gate { "yes" } else { "no" }.into(),
            ]);
        }
        table
    }

    fn differences_table(&self) -> Table {
        let mut table = Table::new(["what differs", "before", "now"]);
        for difference in &self.differences {
            let [before, after] =
                [&difference.before, &difference.after].map(|side| side.as_deref().unwrap_or("-"));
            table.push([&*difference.what, before, after]);
        }
        table
    }
}

fn tests_table(tests: &[PairedTest], level: f64) -> Table {
    let at_level = format!("at level {level}");
    let mut table = Table::new([
        "paired test",
        "cases",
        "added rounds",
        "before",
        "now",
        "95% interval",
        "p",
        &at_level,
    ]);
    let labels = labels(&tests.iter().map(|test| &test.setup).collect::<Vec<_>>());
    for (test, label) in tests.iter().zip(labels) {
        table.push([
            label,
            test.cases.to_string(),
            test.rounds_added.to_string(),
            percent(test.rate_before),
            percent(test.rate_after),
            points(test.interval.low, test.interval.high),
            chance(test.p_value_of_rise.unwrap_or(test.adjusted_p_value)),
            in_words(test.finding).into(),
        ]);
    }
    table
}

fn scores_table(tests: &[ScoreTest], level: f64) -> Table {
    let at_level = format!("at level {level}");
    let mut table =
        Table::new(["setup", "score", "cases", "before", "now", "95% interval", "p", &at_level]);
    let labels = labels(&tests.iter().map(|test| &test.setup).collect::<Vec<_>>());
    for (test, label) in tests.iter().zip(labels) {
        table.push([
            label,
            test.score.clone(),
            test.cases.to_string(),
            figure(test.before),
            figure(test.after),
            test.interval
                .map_or("-".into(), |it| format!("{} to {}", figure(it.low), figure(it.high))),
            test.adjusted_p_value.map_or("exact".into(), chance),
            in_words(test.finding).into(),
        ]);
    }
    table
}

fn costs_table(costs: &[CostChange]) -> Table {
    let mut table = Table::new(["one trial of each case", "cases", "tokens", "cost"]);
    let labels = labels(&costs.iter().map(|cost| &cost.setup).collect::<Vec<_>>());
    let change = |sums: Option<Sums>, unit: &str| match sums {
        None => "unknown".into(),
        Some(Sums { before, after }) => {
            let share =
                (before > 0.0).then(|| format!(" ({:+.1}%)", (after / before - 1.0) * 100.0));
            format!(
                "{unit}{} to {unit}{}{}",
                figure(before),
                figure(after),
                share.unwrap_or_default()
            )
        }
    };
    for (cost, label) in costs.iter().zip(labels) {
        if cost.tokens.or(cost.cost_usd).is_some() {
            table.push([
                label,
                cost.cases.to_string(),
                change(cost.tokens, ""),
                change(cost.cost_usd, "$"),
            ]);
        }
    }
    table
}

fn in_words(finding: Finding) -> &'static str {
    match finding {
        Finding::Worse => "worse",
        Finding::TooFew => "too few to tell",
        Finding::Undecided => "undecided",
        Finding::Noise => "within noise",
        Finding::Unchanged => "unchanged",
        Finding::Higher => "higher, perhaps by chance",
        Finding::Better => "better",
    }
}

//! The figures as people read them.

use super::blocks::Block;
use super::table::Table;
use crate::gate::is_scripted;
use crate::stats::{Interval, Spread, Statistics};
use crate::wording::{figure, labels, percent};

/// The rows that a table of flaky cases may have.
const FLAKY_LISTED: usize = 20;
const SCORES_LISTED: usize = 100;

/// The tables of each setup's rates, scores, flaky cases and spending. A script is no sample, so its
/// rate has no interval.
pub fn describe(all: &[Statistics]) -> Vec<Block> {
    let labels = labels(&all.iter().map(|one| &one.setup).collect::<Vec<_>>());
    let mut rates =
        Table::new(["setup", "pass rate", "95% interval", "cases", "trials passed", "not judged"]);
    let mut tries = Table::new(["setup", "k", "pass@k", "pass^k", "cases"]);
    let mut flaky = Table::new(["setup", "flaky case", "trials passed"]);
    let mut spending =
        Table::new(["setup", "tokens in", "tokens out", "cost", "time p50", "p90", "p99"]);
    let mut scores = Table::new(["setup", "score", "mean", "95% interval", "cases", "trials"]);
    let mut triggers = Table::new([
        "setup",
        "trigger precision",
        "recall",
        "hits",
        "misses",
        "false alarms",
        "left out",
    ]);
    for (one, label) in all.iter().zip(&labels) {
        rates.push([
            label.clone(),
            one.pass_rate.map_or("-".into(), percent),
            one.interval.filter(|_| !is_scripted(&one.setup.model)).map_or("-".into(), interval),
            one.cases.to_string(),
            format!("{}/{}", one.totals.pass, one.judged),
            one.not_judged.to_string(),
        ]);
        for (name, score) in &one.scores {
            let interval = score
                .interval
                .map_or("-".into(), |it| format!("{} to {}", figure(it.low), figure(it.high)));
            scores.push([
                label.clone(),
                name.clone(),
                figure(score.mean),
                interval,
                score.cases.to_string(),
                score.trials.to_string(),
            ]);
        }
        if let Some(it) = &one.triggers {
            let rates = [it.precision, it.recall].map(|rate| rate.map_or("-".into(), percent));
            let counts =
                [it.hits, it.misses, it.false_alarms, it.left_out].map(|count| count.to_string());
            triggers.push([label.clone()].into_iter().chain(rates).chain(counts));
        }
        // With one try, both rates are the pass rate.
        for row in one.pass_at_k.iter().filter(|row| row.k > 1) {
            let (any, every) = (percent(row.pass_at_k), percent(row.pass_all_k));
            tries.push([label.clone(), row.k.to_string(), any, every, row.cases.to_string()]);
        }
        for case in &one.flaky {
            let passed = format!("{}/{}", case.score.passed, case.score.judged);
            flaky.push([label.clone(), format!("{}/{}", case.suite, case.case), passed]);
        }
        if one.input_tokens.trials > 0 {
            spending.push([label.clone()].into_iter().chain(spent(one)));
        }
    }
    let tables = [
        Block::table(rates.without_empty_columns(), usize::MAX),
        Block::table(scores, SCORES_LISTED),
        Block::table(triggers, usize::MAX),
        Block::table(tries, usize::MAX),
        Block::table(flaky, FLAKY_LISTED),
        Block::table(spending.without_empty_columns(), usize::MAX),
    ];
    tables.into_iter().flatten().collect()
}

fn spent(one: &Statistics) -> [String; 6] {
    let total = |spread: &Spread, shown: fn(f64) -> String| match (spread.total, spread.at_least) {
        (Some(total), _) => shown(total),
        (None, Some(part)) => format!("at least {}", shown(part)),
        (None, None) => "unknown".into(),
    };
    let tokens = |spread: &Spread| total(spread, |count| count.to_string());
    let seconds = |ms: Option<f64>| ms.map_or("-".into(), |ms| format!("{:.2}s", ms / 1000.0));
    let cost = match one.cost_usd.total {
        Some(total) if 0.0 < total && total < 0.0001 => "under $0.0001".into(),
        _ => total(&one.cost_usd, |dollars| format!("${dollars:.4}")),
    };
    [
        tokens(&one.input_tokens),
        tokens(&one.output_tokens),
        cost,
        seconds(one.duration_ms.p50),
        // With fewer trials, a percentile is only the slowest of them.
        seconds(one.duration_ms.p90.filter(|_| one.duration_ms.trials >= 10)),
        seconds(one.duration_ms.p99.filter(|_| one.duration_ms.trials >= 100)),
    ]
}

fn interval(Interval { low, high }: Interval) -> String {
    format!("{} to {}", percent(low), percent(high))
}

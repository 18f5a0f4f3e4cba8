//! Workflow commands that mark failing cases at their lines.

use std::collections::HashSet;
use std::path::Path;

use proofmark_evidence::{Run, Status, StoredTrial};

use crate::gate::{Gate, GateVerdict};
use crate::render::text::{clip, printable};
use crate::run_report::RunReport;
use crate::stats::grouped;
use crate::stats::probes::ProbeCell;
use crate::wording::counted;

/// GitHub shows no more than this many of a step, and no more of a message.
const ANNOTATIONS: usize = 10;
const ANNOTATION_BYTES: usize = 4096;
const TITLE_BYTES: usize = 200;

/// One line each. `checkout` is what GitHub takes paths to be relative to. For a probe run,
/// `violations` are the cells that fail it.
pub fn annotations(
    RunReport { run, gate, .. }: &RunReport,
    violations: &[&ProbeCell],
    checkout: Option<&Path>,
) -> Vec<String> {
    let troubled = Vec::from_iter(run.trials.having(|trial| trial.status != Status::Pass));
    let troubled = troubled.iter().map(|trial| &**trial);
    let culprits = match run.is_probe() {
        true => probe_trials(troubled, violations),
        false => failing_trials(troubled, run, gate.as_ref()),
    };
    let cases = grouped(culprits, |trial| (&trial.start.suite, &trial.start.case));
    let mut lines: Vec<String> = gate.iter().filter_map(of_gate).collect();
    let room = ANNOTATIONS - lines.len();
    let shown = if cases.len() > room { room - 1 } else { cases.len() };
    lines.extend(cases[..shown].iter().map(|trials| of_case(run, trials, checkout)));
    if shown < cases.len() {
        let more = counted(cases.len() - shown, "more case");
        let message = format!("{more} did not pass; see the step's summary and the reports");
        lines.push(command("error", &[("title", "Proofmark")], &message));
    }
    lines
}

/// What the gate lets through, such as a known failure, is not marked.
fn failing_trials<'a>(
    troubled: impl Iterator<Item = &'a StoredTrial>,
    run: &Run,
    gate: Option<&Gate>,
) -> Vec<&'a StoredTrial> {
    let changes = gate.and_then(|gate| gate.comparison.as_ref()).map(|found| &found.changes);
    let blamed: HashSet<&String> = changes
        .into_iter()
        .flatten()
        .filter(|case| case.fails_gate)
        .flat_map(|case| &case.trials)
        .collect();
    // Where the gate failed on a rate, every failure had its part in that.
    let all_failures = gate.is_none_or(|gate| !gate.failures.is_empty() && changes.is_none());
    let is_culprit = |trial: &&StoredTrial| match trial.end.status {
        Status::Pass | Status::Cancelled => false,
        _ if blamed.contains(&trial.id) => true,
        Status::Fail | Status::Timeout => all_failures,
        Status::Error => gate.is_none_or(|gate| !gate.tolerates_errors),
        Status::Unsupported => !run.manifest.allow_unsupported,
    };
    troubled.filter(is_culprit).collect()
}

fn probe_trials<'a>(
    troubled: impl Iterator<Item = &'a StoredTrial>,
    cells: &[&ProbeCell],
) -> Vec<&'a StoredTrial> {
    let ids: HashSet<&String> = cells.iter().flat_map(|cell| &cell.trials).collect();
    troubled.filter(|trial| ids.contains(&trial.id)).collect()
}

fn of_gate(gate: &Gate) -> Option<String> {
    let reasons = match gate.verdict {
        GateVerdict::Pass => return None,
        GateVerdict::Inconclusive => gate.notes.clone(),
        GateVerdict::Fail => gate.failures.clone(),
        GateVerdict::NotJudged => [&gate.obstacles[..], &gate.failures].concat(),
    };
    Some(command("error", &[("title", gate.headline())], &reasons.join("\n")))
}

fn of_case(run: &Run, trials: &[&StoredTrial], checkout: Option<&Path>) -> String {
    let start = &trials[0].start;
    let share = (ANNOTATION_BYTES / trials.len()).max(300);
    let account = |trial: &&StoredTrial| {
        let reason = clip(trial.end.reason.as_deref().unwrap_or_default(), share);
        format!("{} {}: {reason}", trial.end.status, trial.id)
    };
    let message: Vec<String> = trials.iter().take(ANNOTATIONS).map(account).collect();
    let full = run.manifest.directory.join(&start.file);
    let file = match checkout
        .filter(|_| !start.file.is_empty())
        .and_then(|root| full.strip_prefix(root).ok())
    {
        Some(inside) => inside.display().to_string(),
        None => run.relative(&start.file),
    };
    let (line, title) = (start.line.to_string(), clip(&start.case, TITLE_BYTES));
    let properties = [("file", &*file), ("line", &*line), ("title", &*title)];
    // A built-in probe, or a bare prompt, is in no file of the repository.
    let is_placed = !file.is_empty() && Path::new(&file).is_relative();
    command("error", &properties[if is_placed { 0 } else { 2 }..], &message.join("\n"))
}

fn command(severity: &str, properties: &[(&str, &str)], message: &str) -> String {
    let property = |(name, value): &(&str, &str)| {
        format!("{name}={}", escaped(value).replace(':', "%3A").replace(',', "%2C"))
    };
    let properties: Vec<String> = properties.iter().map(property).collect();
    let mut line = format!("::{severity} {}::{}", properties.join(","), escaped(message));
    if line.len() > ANNOTATION_BYTES {
        line.truncate(line.floor_char_boundary(ANNOTATION_BYTES - '…'.len_utf8()));
        let split_escape = line.rfind('%').filter(|at| at + "%0A".len() > line.len());
        line.truncate(split_escape.unwrap_or(line.len()));
        line.push('…');
    }
    line
}

fn escaped(text: &str) -> String {
    printable(text).replace('%', "%25").replace('\n', "%0A")
}

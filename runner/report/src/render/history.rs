//! A [`Timeline`] as tables, and as a page with no script.

use std::io::{self, Write};

use super::blocks::Block;
use super::table::Table;
use super::text::{clip, html};
use crate::history::{CaseHistory, CaseState, RunPoint, Timeline};
use crate::wording::{counted, figure, labels, percent};

const STYLE: &str = concat!(include_str!("html/page.css"), include_str!("html/history.css"));
const LEGEND: &str = "A strip has a mark for each run, oldest first: . passed, F failed, ~ both, ? not judged, - absent.";
const PAGE_MARKS: usize = 120;
const PAGE_ROWS: usize = 2000;

impl Timeline {
    /// The cases and the newest runs, with at most `rows` of each and `marks` in a strip.
    pub fn describe(&self, rows: usize, marks: usize) -> Vec<Block> {
        let mut blocks = vec![Block::Heading(self.headline())];
        blocks.push(Block::Table(self.cases_table(rows, marks)));
        let more = self.cases.len().saturating_sub(rows);
        blocks.extend(
            (more > 0).then(|| Block::Paragraph(format!("and {more} more, with --format json"))),
        );
        blocks.push(Block::Paragraph(LEGEND.into()));
        blocks.push(Block::Table(runs_table(newest(&self.runs, marks.min(rows)))));
        blocks
    }

    fn headline(&self) -> String {
        let count = |state: &CaseState| self.cases.iter().filter(|it| it.state == *state).count();
        let states = CaseState::ALL.iter().filter(|state| count(state) > 0);
        let states = states.map(|state| format!("{} {}", count(state), spoken(*state)));
        format!("Over {}: {}", counted(self.runs.len(), "run"), Vec::from_iter(states).join(", "))
    }

    fn cases_table(&self, rows: usize, marks: usize) -> Table {
        let mut table = Table::new(["case", "setup", "strip", "passed", "flakiness", "state"]);
        let labels = labels(&self.cases.iter().map(|case| &case.setup).collect::<Vec<_>>());
        for (case, label) in self.cases.iter().zip(labels).take(rows) {
            table.push([
                format!("{}/{}", case.suite, case.case),
                label,
                case.strip[case.strip.len().saturating_sub(marks)..].to_owned(),
                format!("{}/{}", case.score.passed, case.score.judged),
                if case.flakiness > 0.0 { percent(case.flakiness) } else { "-".into() },
                state(case),
            ]);
        }
        table
    }

    /// `history.html`.
    pub fn write_page(&self, page: &mut dyn Write) -> io::Result<()> {
        write!(
            page,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>Proofmark history</title>
<style>{STYLE}</style>
<body class="history">
<h1>{}</h1>
<div class="trends">"#,
            html(&self.headline())
        )?;
        let runs = &self.runs;
        trend(page, "Pass rate", runs, |run| run.pass_rate, percent)?;
        trend(page, "Cost of a run", runs, |run| run.cost_usd, dollars)?;
        trend(page, "Time of a trial", runs, |run| run.mean_duration_ms, seconds)?;
        let shown = self.cases.len().min(PAGE_ROWS);
        write!(page, "</div>\n<section><h2>{shown} of {}</h2>", counted(self.cases.len(), "case"))?;
        let runs = newest(runs, PAGE_MARKS);
        write!(page, "<p class=\"quiet\">{LEGEND} The newest {} are shown.</p>", runs.len())?;
        table(page, &self.cases_table(PAGE_ROWS, PAGE_MARKS), Some(2))?;
        page.write_all(b"</section>\n<section><h2>Runs</h2>")?;
        table(page, &runs_table(runs), None)?;
        page.write_all(b"</section>\n</html>\n")
    }
}

fn newest(runs: &[RunPoint], count: usize) -> &[RunPoint] {
    &runs[runs.len().saturating_sub(count)..]
}

fn spoken(state: CaseState) -> String {
    state.as_str().replace('_', " ")
}

fn state(case: &CaseHistory) -> String {
    match &case.failing_since {
        Some(run) => format!("failing since {} (commit {})", run.run, commit(run)),
        None => spoken(case.state),
    }
}

fn commit(run: &RunPoint) -> String {
    let mark = if run.dirty == Some(true) { "-dirty" } else { "" };
    run.commit.as_ref().map_or("unknown".into(), |commit| format!("{commit:.10}{mark}"))
}

fn dollars(cost: f64) -> String {
    format!("${}", figure(cost))
}

fn seconds(milliseconds: f64) -> String {
    format!("{:.2}s", milliseconds / 1000.0)
}

fn runs_table(runs: &[RunPoint]) -> Table {
    let mut table = Table::new([
        "run",
        "commit",
        "cases",
        "pass rate",
        "cost",
        "time a trial",
        "gate",
        "labels",
    ]);
    for run in runs {
        let labels = run.labels.iter().map(|(key, value)| format!("{key}={value}"));
        table.push([
            run.run.clone(),
            commit(run),
            run.cases.to_string(),
            run.pass_rate.map_or("-".into(), percent),
            run.cost_usd.map_or("unknown".into(), dollars),
            run.mean_duration_ms.map_or("-".into(), seconds),
            run.gate.map_or("-", |verdict| verdict.as_str()).into(),
            clip(&Vec::from_iter(labels).join(" "), 60).into(),
        ]);
    }
    table
}

/// `strips` is the column whose marks are drawn.
fn table(page: &mut dyn Write, table: &Table, strips: Option<usize>) -> io::Result<()> {
    page.write_all(b"<div class=\"scroll\"><table><tr>")?;
    table.header.iter().try_for_each(|name| write!(page, "<th>{name}"))?;
    for row in &table.rows {
        page.write_all(b"\n<tr>")?;
        for (column, cell) in row.iter().enumerate() {
            if Some(column) != strips {
                write!(page, "<td>{}", html(cell))?;
                continue;
            }
            page.write_all(b"<td class=\"strip\">")?;
            for marks in cell.as_bytes().chunk_by(|a, b| a == b) {
                let class = match marks[0] {
                    b'.' => "pass",
                    b'F' => "fail",
                    b'-' => "cancelled",
                    _ => "error",
                };
                write!(page, "<span class=\"{class}\">{}</span>", String::from_utf8_lossy(marks))?;
            }
        }
    }
    page.write_all(b"</table></div>")
}

/// A line from zero to the highest value. A run in which the value is unknown breaks it.
fn trend(
    page: &mut dyn Write,
    title: &str,
    runs: &[RunPoint],
    value: fn(&RunPoint) -> Option<f64>,
    shown: fn(f64) -> String,
) -> io::Result<()> {
    let latest = runs.last().and_then(value).map_or("unknown".into(), shown);
    write!(page, "<section><h2>{title}: {latest}</h2>")?;
    let Some(highest) = runs.iter().filter_map(value).reduce(f64::max) else {
        return page.write_all(b"<p class=\"quiet\">No run knows it.</p></section>");
    };
    let (mut path, mut is_drawing) = (String::new(), false);
    for (place, run) in runs.iter().enumerate() {
        if let Some(own) = value(run) {
            let x = 300.0 * (place as f64 + 0.5) / runs.len() as f64;
            let y = 76.0 - 72.0 * own / highest.max(f64::MIN_POSITIVE);
            path += &format!("{}{x:.1} {y:.1}h0", if is_drawing { 'L' } else { 'M' });
        }
        is_drawing = value(run).is_some();
    }
    write!(
        page,
        r#"<svg viewBox="0 0 300 80" role="img" aria-label="{title} by run"><path d="{path}"/></svg><p class="quiet">From {} to {}, oldest run first</p></section>"#,
        shown(0.0),
        shown(highest)
    )
}

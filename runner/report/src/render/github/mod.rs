//! What GitHub Actions shows of a run.

mod annotations;

pub use annotations::annotations;
use proofmark_evidence::Run;

use crate::render::blocks::{Block, markdown_of};
use crate::render::{probes, warnings};
use crate::run_report::RunReport;
use crate::stats::probes::{ProbeVerdict, cells};

/// GitHub drops a step's whole summary if it is any longer.
pub const SUMMARY_BYTES: usize = 1024 * 1024;

/// The rows that each table may have.
const ROWS: usize = 200;

const CUT: &str = "\n\nThe rest did not fit here, and is in the reports.\n";

/// Markdown of at most `room` bytes, with the answer first.
pub fn run_summary(report: &RunReport, room: usize) -> String {
    let run = &report.run;
    let blocks = match run.is_probe() {
        true => probe_blocks(run),
        false => crate::render::matrix::describe_run(report, ROWS, ROWS),
    };
    fitted(markdown_of(&blocks), room)
}

/// A comparison by itself, as Markdown of at most `room` bytes. `describe` is given the most rows.
pub fn comparison_summary(describe: impl FnOnce(usize) -> Vec<Block>, room: usize) -> String {
    fitted(markdown_of(&describe(ROWS)), room)
}

fn probe_blocks(run: &Run) -> Vec<Block> {
    let cells = cells(run);
    let mut blocks = vec![Block::Title(format!("Proofmark probes {}", run.id))];
    blocks.extend(run.caveat().map(Block::Alert));
    blocks.extend(Block::table(probes::totals(&cells), ROWS));
    blocks.extend(Block::table(probes::matrix(&cells), ROWS));
    blocks.extend(Block::table(probes::reasons(&cells, ProbeVerdict::Violated), ROWS));
    blocks.extend(warnings::describe(run));
    blocks
}

/// Cut at the end of a line, so that no escape is split.
fn fitted(mut text: String, room: usize) -> String {
    // A blank line sets it apart from whatever the step has written already.
    text.insert(0, '\n');
    if text.len() <= room {
        return text;
    }
    let Some(room) = room.checked_sub(CUT.len()) else { return String::new() };
    text.truncate(text[..text.floor_char_boundary(room)].rfind('\n').unwrap_or(0));
    text + CUT
}

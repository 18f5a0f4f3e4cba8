//! Inside GitHub Actions: the step's summary, and annotations.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use proofmark_report::RunReport;
use proofmark_report::gate::Gate;
use proofmark_report::github::{SUMMARY_BYTES, annotations, gate_summary, run_summary};
use proofmark_report::probes::ProbeCell;

use crate::console;

/// For a probe run, `violations` are the cells that fail it.
pub fn publish_run(run: &RunReport, violations: &[&ProbeCell]) {
    append_summary(|room| run_summary(run, room));
    if is_actions() {
        let checkout = std::env::var_os("GITHUB_WORKSPACE").map(PathBuf::from);
        annotations(run, violations, checkout.as_deref())
            .iter()
            .for_each(|line| console::workflow_command(line));
    }
}

pub fn publish_gate(gate: &Gate) {
    append_summary(|room| gate_summary(gate, room));
}

fn is_actions() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// The step may have written some already. A failure here changes no verdict.
fn append_summary(make: impl FnOnce(usize) -> String) {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return;
    };
    let written = File::options().create(true).append(true).open(&path).and_then(|mut file| {
        let used = file.metadata()?.len() as usize;
        file.write_all(make((SUMMARY_BYTES - 1).saturating_sub(used)).as_bytes())
    });
    if let Err(error) = written {
        console::note(&format!(
            "warning: cannot write the step summary to {}: {error}",
            path.display()
        ));
    }
}

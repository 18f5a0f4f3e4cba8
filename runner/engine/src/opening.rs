//! The first event of a run.

use proofmark_evidence::payload::{Host, RunStarted};
use proofmark_evidence::{FORMAT, RunDir, RunManifest};
use proofmark_spec::Plan;

/// The `run.started` of a run that this command makes of this plan.
pub(crate) fn opening(
    run: &RunDir,
    command: &str,
    plan: &Plan,
    trials: usize,
    manifest: RunManifest,
) -> RunStarted {
    RunStarted {
        format: FORMAT,
        run: run.id().to_owned(),
        command: command.to_owned(),
        runner_version: env!("CARGO_PKG_VERSION").into(),
        host: host(),
        trials: trials as u64,
        options: Box::new(manifest),
        specs: plan.spec_files(),
        left_out: plan.left_out(),
    }
}

/// This machine, as the log describes it.
pub(crate) fn host() -> Host {
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease")
        .ok()
        .map(|release| release.trim().to_owned());
    Host { os: std::env::consts::OS.into(), arch: std::env::consts::ARCH.into(), kernel }
}

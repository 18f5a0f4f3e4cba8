//! The first event of a run.

use proofmark_evidence::payload::{Host, RunStarted};
use proofmark_evidence::{FORMAT, Provenance, RunDir, RunManifest};
use proofmark_spec::Plan;
use serde_json::{Map, Value};

/// The `run.started` of a run that this command makes of this plan.
pub(crate) fn opening(
    run: &RunDir,
    command: &str,
    plan: &Plan,
    trials: usize,
    (manifest, provenance): (RunManifest, Option<Provenance>),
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
        provenance: provenance.map(Box::new),
        policies: policies(plan),
    }
}

/// Each harness's `execution_policy`, and its workflow's agents'. A suite's resolved form lacks
/// those of a harness that the caller named.
fn policies(plan: &Plan) -> Map<String, Value> {
    let mut policies = Map::new();
    for planned in &plan.suites {
        for cell in &planned.cells {
            let mut name = cell.harness.name.clone();
            name.extend(cell.variant_name().map(|variant| format!(" ({variant})")));
            name.extend((plan.suites.len() > 1).then(|| format!(" in {}", planned.suite.name)));
            let members = cell.harness.workflow.iter().flat_map(|workflow| &workflow.members);
            let members = members.map(|it| (format!("{name}: {}", it.id), it.harness.written()));
            for (name, fields) in
                [(name.clone(), cell.harness.written())].into_iter().chain(members)
            {
                policies.insert(name, fields.get("execution_policy").cloned().unwrap_or_default());
            }
        }
    }
    policies
}

/// This machine, as the log describes it.
pub(crate) fn host() -> Host {
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease")
        .ok()
        .map(|release| release.trim().to_owned());
    Host { os: std::env::consts::OS.into(), arch: std::env::consts::ARCH.into(), kernel }
}

//! `run`.

use proofmark_evidence::{ApprovalAnswer, RunManifest};
use proofmark_spec::{Approvals, HostEnv};
use tokio::task::block_in_place;

use crate::api::context::Context;
use crate::api::gate::GateRequest;
use crate::api::request::{Prepared, Request, hold};
use crate::args::{Results, RunArgs};
use crate::exit::Outcome;
use crate::printing::{conclude, print_plan};
use crate::{console, launch};

/// Runs suites or one prompt, or finishes an earlier run.
pub async fn run(mut args: RunArgs, context: &Context) -> Outcome {
    let resume = args.resume.as_deref().map(|name| hold(context, name)).transpose()?;
    let context = &match &resume {
        Some(interrupted) if !interrupted.run.is_sealed() => {
            return_to(&interrupted.run.manifest, &mut args.common.results, context)
        }
        _ => context.clone(),
    };
    let results = &args.common.results;
    let request = Request {
        manifest: manifest_of(&args),
        resume,
        rerun_failed: args.rerun_failed.clone(),
        replay: args.replay.clone(),
        retries: args.common.retries,
        gate: GateRequest { max_rounds: args.max_rounds, ..args.gate.request() },
        execution: launch::execution(args.common.jobs, Some(results)),
    };
    request.gate.check_reports(&results.out)?;
    let finished = match block_in_place(|| request.prepare(context, &mut console::warn))? {
        Prepared::Finished(finished) => {
            console::note(&format!("run {} had already finished", finished.report.run.id));
            *finished
        }
        Prepared::Planned(planned) if args.common.dry_run => {
            return print_plan(&planned.plan, results.format);
        }
        Prepared::Planned(planned) => launch::execute(*planned, context).await?,
    };
    conclude(&finished, results, &context.env)
}

/// Moves to where a run was started. The paths of this command's own flags keep their meaning.
fn return_to(manifest: &RunManifest, results: &mut Results, context: &Context) -> Context {
    results.out = context.absolute(&results.out);
    results.sign_key = results.sign_key.as_deref().map(|key| context.absolute(key));
    let store = context.absolute(context.store_path());
    match std::env::set_current_dir(&manifest.directory) {
        Ok(()) => Context::of_command(store, HostEnv::capture()),
        Err(_) => context.clone(),
    }
}

fn manifest_of(args: &RunArgs) -> RunManifest {
    let mut selection = args.common.selection();
    selection.harnesses.extend(args.one.spec.clone());
    selection.fail_fast = args.fail_fast;
    RunManifest {
        selection,
        suites: args.suites.clone(),
        prompt: args.one.prompt.clone(),
        workspace: args.one.workspace.clone(),
        approvals: args.one.approvals.map(|answer| match answer {
            Approvals::Allow => ApprovalAnswer::Allow,
            Approvals::Deny => ApprovalAnswer::Deny,
        }),
        allow_unsupported: args.common.results.allow_unsupported,
        ..RunManifest::default()
    }
}

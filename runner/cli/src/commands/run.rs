//! `run`.

use proofmark_evidence::{ApprovalAnswer, RunManifest};
use proofmark_spec::Approvals;
use tokio::task::block_in_place;

use crate::api::context::Context;
use crate::api::execute::PlannedRun;
use crate::api::gate::GateRequest;
use crate::api::request::{Prepared, Request, hold};
use crate::args::RunArgs;
use crate::exit::{Outcome, Stop};
use crate::keeper::{self, Ending, RunKeeper};
use crate::printing::{conclude, listed_trials, print_forecast, print_plan};
use crate::{console, launch};

/// Runs suites or one prompt, or finishes an earlier run.
pub async fn run(mut args: RunArgs, context: &Context) -> Outcome {
    if args.detach && !keeper::is_run_keeper() {
        return keeper::detach(args.common.results.format).await;
    }
    let resume = args.resume.as_deref().map(|name| hold(context, name)).transpose()?;
    let context = &match &resume {
        Some(interrupted) if !interrupted.run.is_sealed() => {
            launch::return_to(&interrupted.run.manifest, Some(&mut args.common.results), context)
        }
        _ => context.clone(),
    };
    let results = &args.common.results;
    let request = Request {
        manifest: manifest_of(&args),
        resume,
        rerun_failed: args.rerun_failed.clone(),
        replay: args.replay.clone(),
        reuse: args.reuse.clone(),
        retries: args.common.retries,
        gate: GateRequest { max_rounds: args.max_rounds, ..args.gate.request() },
        execution: launch::execution(args.common.jobs, Some(results)),
    };
    request.gate.check_reports(&results.out)?;
    let cancel = request.execution.cancel.clone();
    let prepared = block_in_place(|| request.prepare(context, &mut console::warn))?;
    if args.detach {
        let [reports, sign_key] = [Some(&results.out), results.sign_key.as_ref()]
            .map(|it| it.map(|it| context.absolute(it)));
        let ending = Ending { reports, sign_key, ..Ending::default() };
        return keep(prepared, RunKeeper::new(cancel), ending, context).await;
    }
    let finished = match prepared {
        Prepared::Finished(finished) => {
            console::note(&format!("run {} had already finished", finished.report.run.id));
            *finished
        }
        Prepared::Planned(planned) if args.common.dry_run => {
            let PlannedRun { plan, mut options, .. } = *planned;
            let Some((_, earlier)) = options.reuse.take() else {
                return print_plan(&plan, results.format);
            };
            let trials = listed_trials(&plan);
            let forecasts = proofmark_engine::forecast(plan, options, &earlier).await?;
            return print_forecast(trials, &forecasts, results.format);
        }
        Prepared::Planned(planned) => launch::execute(*planned, context).await?,
    };
    conclude(&finished, results, &context.env)
}

/// Runs with nobody watching. `attach` prints the results.
async fn keep(
    prepared: Prepared,
    mut keeper: RunKeeper,
    ending: Ending,
    context: &Context,
) -> Outcome {
    let finished = match prepared {
        Prepared::Finished(finished) => {
            keeper.begin(&finished.directory);
            Ok(*finished)
        }
        Prepared::Planned(planned) => {
            planned.execute(context, |step| keeper.follow(step)).await.map_err(Stop::from)
        }
    };
    keeper.end(finished.map(|it| it.allow_unsupported), ending)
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
        on_miss: args.on_miss,
        allow_unsupported: args.common.results.allow_unsupported,
        ..RunManifest::default()
    }
}

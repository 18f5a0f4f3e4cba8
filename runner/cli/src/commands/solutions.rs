//! `validate --solutions`.

use std::collections::BTreeMap;

use proofmark_engine::RunKind;
use proofmark_evidence::{Selection, Status, StoredTrial};
use proofmark_report::counted;
use proofmark_report::render::Table;
use proofmark_report::render::text::clip;
use proofmark_spec::suite::Variant;

use crate::api::context::Context;
use crate::api::execute::PlannedRun;
use crate::api::plan::select;
use crate::args::ValidateArgs;
use crate::exit::{Exit, Outcome};
use crate::printing::print_warnings;
use crate::{console, launch};

/// Proves that an idle agent fails each case, and that its solution passes.
pub async fn prove(args: ValidateArgs, context: &Context) -> Outcome {
    let selection = Selection {
        runtimes: vec![args.runtime.unwrap_or("builtin".into())],
        models: vec!["scripted".into()],
        repeats: Some(1),
        filters: args.filter,
        sandbox: args.sandbox,
        ..Selection::default()
    };
    let mut loader = context.loader()?;
    let suites = args.files.iter().map(|file| Ok(loader.suite(file)?.proving_solutions()));
    let suites = suites.collect::<Result<_, proofmark_spec::Problem>>()?;
    let plan = select(&mut loader, suites, &selection)?;
    print_warnings(&mut loader);
    let mut options = launch::execution(None, None).options(context)?;
    (options.kind, options.manifest.selection, options.manifest.suites) =
        (RunKind::Validate, selection, args.files);
    let finished = launch::execute(PlannedRun { plan, options, reports: None }, context).await?;
    let run = &finished.report.run;

    let mut cases: BTreeMap<_, Vec<&StoredTrial>> = BTreeMap::new();
    for trial in &run.trials {
        cases
            .entry((&trial.start.suite, &trial.start.case, &trial.start.harness))
            .or_default()
            .push(trial);
    }
    let (mut table, mut faults, mut exit) =
        (Table::new(["case", "idle", "solution", "fair"]), Vec::new(), Exit::Success);
    for ((suite, case, _), trials) in &cases {
        let doubts = Vec::from_iter(trials.iter().filter_map(|trial| Some((trial, doubt(trial)?))));
        let is_fair = doubts.is_empty() && trials.len() == 2;
        let status = |name| {
            trials
                .iter()
                .find(|it| it.start.variant.as_deref() == Some(name))
                .map_or("-", |it| it.end.status.as_str())
        };
        table.push([
            &*format!("{suite}/{case}"),
            status(Variant::IDLE),
            status(Variant::SOLUTION),
            if is_fair { "yes" } else { "no" },
        ]);
        let codes = doubts
            .iter()
            .map(|(_, (code, _))| *code)
            .chain((trials.len() < 2).then_some(Exit::NotJudged));
        exit = codes.chain([exit]).max_by_key(|code| *code as i32).unwrap_or(exit);
        faults.extend(doubts.iter().map(|(trial, (_, why))| {
            format!("\n{}\n    {}", trial.id, clip(why, 2000).replace('\n', "\n    "))
        }));
    }
    console::result(&table.plain(console::width()));
    faults.iter().for_each(|fault| console::result(fault));
    let fair = table.rows.iter().filter(|row| row[3] == "yes").count();
    console::result(&format!("\n{fair} of {} proven fair", counted(cases.len(), "case")));
    console::note(&format!("evidence: {}", finished.directory.path().display()));
    Ok(if finished.interrupted { Exit::Interrupted } else { exit })
}

/// Why a trial does not do its part of the proof, if it does not.
fn doubt(trial: &StoredTrial) -> Option<(Exit, String)> {
    let reason = trial.end.reason.as_deref().unwrap_or_default();
    Some(match (trial.start.variant.as_deref() == Some(Variant::IDLE), trial.end.status) {
        (true, Status::Fail | Status::Timeout) | (false, Status::Pass) => return None,
        (true, Status::Pass) => (Exit::Failed, "an agent that only says \"Done.\" passes".into()),
        (false, Status::Fail | Status::Timeout) => {
            (Exit::Failed, format!("the solution does not pass: {reason}"))
        }
        (false, _) if reason.contains("the case has no `script`") => {
            (Exit::NotJudged, "it has no solution; give it a `script` or a `fix`".into())
        }
        (_, status) => (Exit::NotJudged, format!("{status}: {reason}")),
    })
}

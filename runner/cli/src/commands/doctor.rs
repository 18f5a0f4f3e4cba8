//! `doctor` and `explain`.

use std::path::PathBuf;

use proofmark_engine::doctor::{self, Diagnosis};
use proofmark_evidence::Selection;
use proofmark_report::render::Table;
use proofmark_runtimes::Catalog;
use proofmark_spec::{Case, Plan, RuntimeEntry, Spec, Step, Suite};

use crate::api::context::Context;
use crate::api::execute::PlannedRun;
use crate::api::plan::select;
use crate::args::{Axes, DoctorArgs, Format};
use crate::checkup::{self, Checkup};
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::{print_table, print_warnings};
use crate::{console, launch};

const SURVEYED_PRESETS: [&str; 4] = ["permissive", "coding", "read-only", "no-tool"];

/// Says whether each runtime can run each harness here.
pub async fn doctor(args: DoctorArgs, context: &Context) -> Outcome {
    args.out.iter().try_for_each(|out| checkup::require_room(out))?;
    let mut selection = args.axes.selection();
    // A survey of every runtime asks for none of them, so it cannot fail.
    let is_survey = args.files.is_empty() && selection.runtimes.is_empty();
    if args.files.is_empty() && selection.harnesses.is_empty() {
        let presets = if args.live { &SURVEYED_PRESETS[..1] } else { &SURVEYED_PRESETS };
        selection.harnesses = presets.iter().map(|name| (*name).to_owned()).collect();
    }
    let plan = plan(&args.files, &selection, is_survey, context)?;
    let mut diagnoses = diagnose(&plan, context).await;
    checkup::add_measurements(&mut diagnoses, &context.store());
    if args.live && !prove(plan, selection, &mut diagnoses, context).await? {
        return Ok(Exit::Interrupted);
    }
    match args.format {
        Format::Json => console::json(&diagnoses),
        Format::Markdown => console::result(&checkup::markdown(&diagnoses)),
        Format::Table => {
            let [overview, concerns] = checkup::tables(&diagnoses);
            console::result(&overview.plain(console::width()));
            let measured = checkup::measurements(&diagnoses);
            if !measured.rows.is_empty() {
                console::result(&format!("\n{}", measured.plain(console::width())));
            }
            for descriptor in &concerns.rows {
                let [runtime, harness, class, field, detail, fix] = &descriptor[..] else {
                    continue;
                };
                let fix = if fix == "-" { String::new() } else { format!("\n    fix: {fix}") };
                console::result(&format!(
                    "\n{class}: {runtime}, {harness} harness, {field}\n    {detail}{fix}"
                ));
            }
        }
    }
    args.out.iter().try_for_each(|out| checkup::write_all(&diagnoses, out))?;
    // With no harness named, a runtime is judged on the default one; the other presets only inform.
    let asked = |checkup: &&Checkup| {
        !args.files.is_empty()
            || !args.axes.harness.is_empty()
            || checkup.declared.harness == SURVEYED_PRESETS[0]
    };
    Ok(if is_survey || diagnoses.iter().filter(asked).all(|checkup| checkup.declared.ready) {
        Exit::Success
    } else {
        Exit::NotJudged
    })
}

/// Says what becomes of each field of a harness on each runtime.
pub async fn explain(file: PathBuf, axes: &Axes, format: Format, context: &Context) -> Outcome {
    let plan = plan(&[file], &axes.selection(), false, context)?;
    let diagnoses = diagnose(&plan, context).await;
    if format == Format::Json {
        console::json(&diagnoses);
        return Ok(Exit::Success);
    }
    for Checkup { declared: diagnosis, .. } in &diagnoses {
        let mut table = Table::new(["field", "class", "detail"]);
        for finding in &diagnosis.findings {
            let fix = finding.fix.as_ref().map(|fix| format!(" (fix: {fix})")).unwrap_or_default();
            table.push([
                finding.subject.as_str(),
                finding.class.as_str(),
                &format!("{}{fix}", finding.detail),
            ]);
        }
        let Diagnosis { harness, runtime, model, .. } = diagnosis;
        let outcome =
            if diagnosis.ready { "it can run" } else { "its trials would be unsupported" };
        console::result(&format!("{harness} on {runtime}, with the model {model}: {outcome}\n\n"));
        print_table(&table, format);
        console::result("");
    }
    Ok(Exit::Success)
}

async fn diagnose(plan: &Plan, context: &Context) -> Vec<Checkup> {
    let diagnoses = doctor::diagnose(plan, &context.machine()).await;
    diagnoses.into_iter().map(Checkup::of).collect()
}

/// The case that stands in for a suite's, and that `--live` runs.
fn one_turn() -> Case {
    let mut case = Case::of_prompt("live", "Reply with the single word: ready");
    case.turns[0].script.push(Step::Say("ready".into()));
    case
}

fn plan(
    files: &[PathBuf],
    selection: &Selection,
    every_runtime: bool,
    context: &Context,
) -> Result<Plan, Stop> {
    let mut loader = context.loader()?;
    let mut suites = Vec::new();
    for file in files {
        let mut suite = match loader.spec(file)? {
            Spec::Suite(suite) => *suite,
            Spec::Harness(harness) => Suite {
                harnesses: vec![harness],
                ..Suite::of_cases(&file.to_string_lossy(), Vec::new())
            },
        };
        if suite.cases.is_empty() {
            suite.cases.push(one_turn());
        }
        suites.push(suite);
    }
    if suites.is_empty() {
        let named = Catalog::all().filter(|descriptor| every_runtime && !descriptor.generic);
        let runtimes = named.map(|descriptor| RuntimeEntry::named(&descriptor.name)).collect();
        suites.push(Suite { runtimes, ..Suite::of_cases("doctor", vec![one_turn()]) });
    }
    let plan = select(&mut loader, suites, selection);
    print_warnings(&mut loader);
    plan
}

/// Runs one turn on each pair that looks ready. False if that was interrupted.
async fn prove(
    plan: Plan,
    selection: Selection,
    diagnoses: &mut [Checkup],
    context: &Context,
) -> Result<bool, Stop> {
    let is_pair = |diagnosis: &Diagnosis, labels: [&str; 4]| {
        [&diagnosis.suite, &diagnosis.harness, &diagnosis.runtime, &diagnosis.requested_model]
            == labels
    };
    let plan = plan.with_only_case(&one_turn(), |suite, cell| {
        let model = cell.model.to_string();
        diagnoses.iter().any(|Checkup { declared: diagnosis, .. }| {
            diagnosis.ready
                && is_pair(diagnosis, [&suite.name, &cell.harness.name, &cell.runtime.name, &model])
        })
    });
    if plan.trials.is_empty() {
        return Ok(true);
    }
    let mut options = launch::execution(None, None).options(context)?;
    options.manifest.selection = selection;
    let finished = launch::execute(PlannedRun { plan, options, reports: None }, context).await?;
    for trial in &finished.report.run.trials {
        let labels =
            [&*trial.start.suite, &trial.start.harness, &trial.start.runtime, &trial.start.model];
        let proved = diagnoses.iter_mut().filter(|checkup| is_pair(&checkup.declared, labels));
        proved.for_each(|diagnosis| {
            diagnosis.note_live(trial.end.status, trial.end.reason.as_deref())
        });
    }
    Ok(!finished.interrupted)
}

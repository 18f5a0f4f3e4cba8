//! `bisect`.

use std::collections::BTreeMap;

use proofmark_engine::RunKind;
use proofmark_evidence::{RunManifest, Selection, words};
use proofmark_report::gate::{Change, Gate, GateVerdict};
use proofmark_report::render::Table;
use proofmark_report::render::text::clip;
use proofmark_runtimes::{Catalog, Descriptor, releases};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::api::context::Context;
use crate::api::execute::{Execution, Finished};
use crate::api::gate::GateRequest;
use crate::api::plan::plan;
use crate::api::request::Request;
use crate::args::{BisectArgs, Format};
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::print_table;
use crate::wire_diff::{WireDiff, between_versions};
use crate::{console, launch};

words! {
    /// How a release does beside the good one.
    pub enum Standing {
        Good = "good",
        /// It fails the gate.
        Worse = "worse",
        /// Its trials break, so that the gate cannot judge it.
        Broken = "broken",
        /// It cannot be installed, or the gate cannot tell.
        Skipped = "skipped",
    }
}

#[derive(Serialize)]
struct Step {
    version: String,
    result: Standing,
    run: Option<String>,
    reason: String,
}

#[derive(Serialize)]
struct Answer {
    last_good: String,
    /// Null where skipped releases leave several that it could be.
    first_bad: Option<String>,
    candidates: Vec<String>,
    steps: Vec<Step>,
    wire: Vec<WireDiff>,
}

struct Search<'a> {
    args: &'a BisectArgs,
    context: &'a Context,
    descriptor: &'a Descriptor,
    cancel: CancellationToken,
    steps: Vec<Step>,
    runs: BTreeMap<String, Finished>,
}

/// Halves the releases between two until the first bad one is left. Each is held to the good one's run.
pub async fn bisect(args: &BisectArgs, context: &Context) -> Outcome {
    let planned = plan(&manifest(args, &args.runtime), &mut context.loader()?)?;
    let backend = planned.cell(planned.trials[0]).runtime.backend_and_version().0;
    let descriptor = Catalog::get(backend).filter(|it| it.package.is_some());
    let descriptor =
        &*descriptor.ok_or_else(|| Stop::usage(format!("{backend} has no releases to search")))?;
    let versions = range(args, descriptor, context).await?;
    let cancel = launch::execution(None, None).cancel;
    let mut search =
        Search { args, context, descriptor, cancel, steps: Vec::new(), runs: BTreeMap::new() };

    let undecided = |search: &Search<'_>, why: &str| {
        let Step { version, reason, .. } = search.steps.last().expect("one was tried");
        Stop {
            exit: Exit::NotJudged,
            message: format!("{}@{version} {why}: {reason}", args.runtime),
        }
    };
    if search.try_release(&args.good).await? != Standing::Good {
        return Err(undecided(&search, "cannot be the good release"));
    }
    let symptom = search.try_release(&args.bad).await?;
    if !matches!(symptom, Standing::Worse | Standing::Broken) {
        return Err(undecided(&search, "is not shown to be worse than the good release"));
    }
    let (mut good, mut bad, mut skipped) = (0, versions.len() - 1, Vec::new());
    loop {
        let open = Vec::from_iter((good + 1..bad).filter(|place| !skipped.contains(place)));
        let Some(&middle) = open.get(open.len() / 2) else { break };
        match search.try_release(&versions[middle]).await? {
            Standing::Good => good = middle,
            standing if standing == Standing::Worse || standing == symptom => bad = middle,
            _ => skipped.push(middle),
        }
    }
    let [before, after] = [good, bad].map(|place| &search.runs[&versions[place]]);
    let wire = between_versions(
        (&before.directory, &before.report.run),
        (&after.directory, &after.report.run),
    )?;
    let answer = Answer {
        last_good: versions[good].clone(),
        first_bad: (bad == good + 1).then(|| versions[bad].clone()),
        candidates: versions[good + 1..=bad].to_vec(),
        steps: search.steps,
        wire,
    };
    print(&answer, args);
    Ok(if answer.first_bad.is_some() { Exit::Success } else { Exit::NotJudged })
}

fn manifest(args: &BisectArgs, runtime: &str) -> RunManifest {
    let selection = Selection {
        runtimes: vec![runtime.into()],
        models: args.model.clone(),
        harnesses: args.harness.clone(),
        filters: args.filter.clone(),
        repeats: args.repeats.map(Into::into),
        sandbox: args.sandbox.clone(),
        ..Selection::default()
    };
    RunManifest { selection, suites: vec![args.suite.clone()], ..RunManifest::default() }
}

/// The releases from the good one to the bad one, which may be the older.
async fn range(
    args: &BisectArgs,
    descriptor: &Descriptor,
    context: &Context,
) -> Result<Vec<String>, Stop> {
    if args.good == args.bad {
        return Err(Stop::usage("--good and --bad are the same release"));
    }
    let mut all = releases::installed(descriptor, &context.env);
    if !args.installed {
        all.extend(releases::published(descriptor).await.map_err(|cause| Stop {
            exit: Exit::NotJudged,
            message: format!(
                "cannot list the releases: {cause}\n--installed searches those that are here"
            ),
        })?);
    }
    releases::sort_versions(&mut all);
    let place = |version: &String| {
        all.iter().position(|own| own == version).ok_or_else(|| {
            let name = &descriptor.name;
            Stop::usage(format!(
                "{name} has no release {version}; see `proofmark runtimes versions {name}`"
            ))
        })
    };
    let (good, bad) = (place(&args.good)?, place(&args.bad)?);
    Ok(if good < bad {
        all[good..=bad].to_vec()
    } else {
        all[bad..=good].iter().rev().cloned().collect()
    })
}

impl Search<'_> {
    /// Runs the suite on one release, which is installed for the purpose if it has to be.
    async fn try_release(&mut self, version: &str) -> Result<Standing, Stop> {
        let (descriptor, env) = (self.descriptor, &self.context.env);
        let was_here = releases::installed(descriptor, env).iter().any(|own| own == version);
        let progress = |stage: &str| console::note(&format!("{}: {stage}", descriptor.name));
        let machine = self.context.machine();
        let install = proofmark_runtimes::install(descriptor, Some(version), &machine, &progress);
        let installed = self.cancel.run_until_cancelled(install).await.ok_or_else(interrupted)?;
        let (result, run, reason) = match installed {
            Err(cause) => (Standing::Skipped, None, cause),
            Ok(_) => {
                let finished = self.run(version).await;
                if !was_here && !self.args.keep {
                    releases::remove(descriptor, version, env)
                        .err()
                        .into_iter()
                        .for_each(console::warn);
                }
                let finished = finished?;
                let ((result, reason), id) = (standing(&finished), finished.report.run.id.clone());
                self.runs.insert(version.into(), finished);
                (result, Some(id), reason)
            }
        };
        console::note(&format!("{version}: {result}"));
        self.steps.push(Step { version: version.into(), result, run, reason });
        Ok(result)
    }

    async fn run(&self, version: &str) -> Result<Finished, Stop> {
        let Self { args, context, .. } = *self;
        let baseline =
            self.runs.get(&args.good).map(|good| good.directory.path().display().to_string());
        let request = Request {
            manifest: manifest(args, &format!("{}@{version}", args.runtime)),
            gate: baseline.map_or_else(GateRequest::default, |it| args.limits.request(Some(it))),
            execution: Execution {
                jobs: args.jobs.map(Into::into),
                cancel: self.cancel.clone(),
                ..Execution::default()
            },
            ..Request::default()
        };
        let mut planned = launch::plan(request, context)?;
        planned.options.kind = RunKind::Bisect;
        let finished = launch::execute(planned, context).await?;
        if finished.interrupted { Err(interrupted()) } else { Ok(finished) }
    }
}

fn interrupted() -> Stop {
    Stop { exit: Exit::Interrupted, message: "the search was interrupted".into() }
}

/// The good release has no gate. It need not pass every case, but it must pass one and break none.
fn standing(finished: &Finished) -> (Standing, String) {
    let (run, totals) = (&finished.report.run, finished.report.run.totals);
    let is_worse = |gate: &Gate| {
        let mut changes = gate.comparison.iter().flat_map(|it| &it.changes);
        gate.verdict == GateVerdict::Fail
            || changes.any(|it| it.fails_gate && it.change != Change::NotJudged)
    };
    let standing = match &finished.report.gate {
        None if totals.pass > 0 && totals.judged() == totals.trials() => Standing::Good,
        Some(gate) if gate.verdict == GateVerdict::Pass => Standing::Good,
        Some(gate) if is_worse(gate) => Standing::Worse,
        _ if totals.error > 0 => Standing::Broken,
        _ => Standing::Skipped,
    };
    let first = run
        .trials
        .iter()
        .find_map(|it| Some(format!("; {}: {}", it.start.case, it.end.reason.as_ref()?)));
    (
        standing,
        format!("{totals}{}", first.filter(|_| standing != Standing::Good).unwrap_or_default()),
    )
}

fn print(answer: &Answer, args: &BisectArgs) {
    if args.format == Format::Json {
        return console::json(answer);
    }
    let mut table = Table::new(["release", "result", "run", "trials"]);
    for Step { version, result, run, reason } in &answer.steps {
        table.push([version, result.as_str(), run.as_deref().unwrap_or("-"), &clip(reason, 150)]);
    }
    print_table(&table, args.format);
    let (name, last_good) = (&args.runtime, &answer.last_good);
    console::result(&match &answer.first_bad {
        Some(version) => format!(
            "\nThe first bad release is {name}@{version}. The last good one is {last_good}."
        ),
        None => format!(
            "\nThe first bad release is one of {}. The last good one is {last_good}.",
            answer.candidates.join(", ")
        ),
    });
    for diff in &answer.wire {
        console::result(&format!("{}\nTo see it: {}", diff.summary(), diff.command()));
    }
}

//! What a run tested, by which policy and graders, against which baseline, and who signed it.

use std::collections::{BTreeMap, BTreeSet};

use proofmark_evidence::payload::Purpose;
use proofmark_evidence::{
    Digest, Error, Fold, GateSettings, Kind, Labels, Payload, Provenance, RunDir, Totals, scan,
};
use serde::Serialize;
use serde_json::{Map, Value};

use super::table::Table;
use super::text::clip;
use crate::gate::GateVerdict;
use crate::run_report::RunReport;
use crate::stats::grouped;
use crate::wording::{counted, percent};

/// So that the whole fits one screen.
const LINES_A_TOPIC: usize = 4;
const UNKNOWN: &str = "unknown";

/// All that comes from the verified log. `None` is unknown.
#[derive(Debug, Serialize)]
pub struct Audit {
    pub run: String,
    pub sealed: bool,
    pub head: Digest,
    pub command: String,
    #[serde(skip)]
    is_regrade: bool,
    pub started: String,
    pub runner_version: String,
    pub totals: Totals,
    pub provenance: Option<Provenance>,
    pub labels: Labels,
    /// The SHA-256 of each spec, by its path.
    pub specs: BTreeMap<String, String>,
    /// The commit or the digest of each workspace's source and each skill.
    pub revisions: BTreeMap<String, String>,
    /// Each runtime and model, with how many trials it had.
    pub tested: Vec<String>,
    /// How many trials repeat a sample of each earlier run.
    pub sampled_in: BTreeMap<String, usize>,
    /// The cases of its suites that it did not run.
    pub left_out: usize,
    /// Each harness's `execution_policy`.
    pub policies: Map<String, Value>,
    /// Each sandbox with what it held, and how many trials ran in it.
    pub sandboxes: BTreeMap<String, usize>,
    /// How often each kind of check was applied.
    pub checks: BTreeMap<String, usize>,
    pub judges: BTreeSet<String>,
    /// The SHA-256 of each grader's file or directory.
    pub graders: Option<BTreeMap<String, Digest>>,
    pub gate: Option<GateAudit>,
    /// The caller checks the signature and the reports, and says what it found.
    pub signature: String,
    pub reports: String,
}

/// What a run was held to.
#[derive(Debug, Serialize)]
pub struct GateAudit {
    pub verdict: GateVerdict,
    pub settings: GateSettings,
    /// Each run of the baseline, with its head where that was verified.
    pub baseline: Vec<(String, Option<Digest>)>,
}

impl Audit {
    /// Verifies the run on the way.
    pub fn of(directory: &RunDir) -> Result<Self, Error> {
        let (blobs, mut fold) = (directory.blobs(), Fold::new(directory.blobs()));
        let (mut checks, mut judges, mut policies) = (BTreeMap::new(), BTreeSet::new(), Map::new());
        let scanned = scan(directory, |event| {
            let is_wanted = match event.known_kind() {
                Some(Kind::ModelRequested) => event.data.contains(r#""purpose":"judge""#),
                kind => matches!(kind, Some(Kind::RunStarted | Kind::CheckFinished)),
            };
            match is_wanted.then(|| event.payload(&blobs)).transpose()?.flatten() {
                Some(Payload::RunStarted(started)) if started.policies.is_empty() => {
                    policies.extend(started.specs.iter().flat_map(|it| policies_in(&it.resolved)))
                }
                Some(Payload::RunStarted(started)) => policies = started.policies,
                Some(Payload::CheckFinished(check)) => *checks.entry(check.check).or_default() += 1,
                Some(Payload::ModelRequested(asked)) if asked.purpose == Purpose::Judge => {
                    judges.insert(asked.model);
                }
                _ => {}
            }
            fold.add(event)
        })?;
        let RunReport { run, gate, .. } = RunReport::of(fold.finish(scanned)?);
        for name in run.trials.iter().map(|trial| &trial.start.harness) {
            if policies.keys().all(|known| !known.starts_with(name)) {
                policies.insert(name.clone(), UNKNOWN.into());
            }
        }
        let setups =
            grouped(&run.trials, |it| (&it.start.runtime, &it.end.runtime_version, &it.end.model));
        let tested = setups.iter().map(|trials| {
            let (first, count) = (trials[0], counted(trials.len(), "trial"));
            let version = first.end.runtime_version.as_deref().unwrap_or("(version unknown)");
            format!(
                "{} {version} on {}: {count}",
                first.start.runtime,
                first.model().unwrap_or("no model")
            )
        });
        let sandboxes =
            run.trials.iter().filter(|it| it.end.status.is_judged()).map(|trial| {
                match (&trial.start.sandbox, &trial.start.guarantees[..]) {
                    (Some(name), []) => format!("{name}, holding nothing"),
                    (Some(name), held) => format!("{name}, holding {}", held.join(", ")),
                    (None, _) => UNKNOWN.into(),
                }
            });
        let baseline = run.manifest.gate.iter().flat_map(|terms| &terms.baseline).flat_map(|it| {
            let older = it.pool.iter().skip(1).map(|cited| (cited.run.clone(), Some(cited.head)));
            [(it.origin.run.clone(), it.origin.head)].into_iter().chain(older)
        });
        Ok(Self {
            sealed: run.is_sealed(),
            head: run.scan.head,
            command: run.command_line(),
            is_regrade: run.command == "regrade",
            specs: run.origin().specs,
            revisions: run.revisions(),
            tested: tested.collect(),
            sampled_in: tally(run.trials.iter().filter_map(|it| Some(run.sampled_in(it)?.into()))),
            left_out: run.left_out.values().map(Vec::len).sum(),
            sandboxes: tally(sandboxes),
            gate: gate.map(|gate| GateAudit {
                verdict: gate.verdict,
                settings: gate.settings,
                baseline: baseline.collect(),
            }),
            policies,
            checks,
            judges,
            signature: String::new(),
            reports: String::new(),
            run: run.id,
            started: run.started,
            runner_version: run.runner_version,
            totals: run.totals,
            provenance: run.provenance,
            labels: run.manifest.labels,
            graders: run.manifest.graders,
        })
    }

    /// A topic to a row, with a few lines of each.
    pub fn table(&self) -> Table {
        let mut table = Table::new(["run", &self.run]);
        for (topic, lines) in self.what_ran().into_iter().chain(self.how_it_was_judged()) {
            let more = lines.len().saturating_sub(LINES_A_TOPIC);
            let more = (more > 0).then(|| format!("and {more} more, with --format json"));
            for (place, line) in lines.into_iter().take(LINES_A_TOPIC).chain(more).enumerate() {
                table.push([if place == 0 { topic } else { "" }, &clip(&line, 400)]);
            }
        }
        table
    }

    fn what_ran(&self) -> Vec<(&'static str, Vec<String>)> {
        let from = self.provenance.clone().unwrap_or_default();
        let known = |value: Option<String>| value.unwrap_or(UNKNOWN.into());
        let mut commit = known(from.commit.clone());
        commit.extend(from.branch.map(|branch| format!(" on {branch}")));
        commit.extend(
            from.dirty.map(|dirty| if dirty { ", with uncommitted changes" } else { ", clean" }),
        );
        commit.extend(
            self.is_regrade.then_some("; regraded since, by checks that may be of another"),
        );
        let job =
            from.ci.map(|job| [Some(job.system), job.job, job.url].into_iter().flatten().collect());
        let outside = if self.provenance.is_some() { "none" } else { UNKNOWN };
        let programs = from.programs.iter().flat_map(|(name, program)| {
            let own = program.sha256.map(|digest| format!("{name} {}", short(&digest)));
            own.into_iter()
                .chain(program.files.iter().map(|(path, it)| format!("{path} {}", short(it))))
        });
        let seal = if self.sealed { "verifies" } else { "UNFINISHED, with no seal" };
        let mut result = self.totals.to_string();
        result.extend(
            (self.left_out > 0).then(|| format!("; {} left out", counted(self.left_out, "case"))),
        );
        let repeated = self.sampled_in.iter().map(|(run, count)| {
            format!("{} with the model's replies of run {run}", counted(count, "trial"))
        });
        let digests = |all: &BTreeMap<String, String>| {
            Vec::from_iter(all.iter().map(|(name, digest)| format!("{name} {}", short(digest))))
        };
        vec![
            ("evidence", vec![format!("{seal}, head {}", self.head)]),
            (
                "made",
                vec![
                    format!("{}, by Proofmark {}", self.started, self.runner_version),
                    self.command.clone(),
                ],
            ),
            ("result", vec![result]),
            ("commit", vec![commit]),
            ("repository", vec![known(from.repository)]),
            ("CI job", vec![job.map_or(outside.into(), |parts: Vec<String>| parts.join(" "))]),
            ("labels", self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect()),
            ("specs", digests(&self.specs)),
            ("workspaces", digests(&self.revisions)),
            ("tested", self.tested.clone()),
            ("not fresh", repeated.collect()),
            (
                "programs",
                if self.provenance.is_some() { programs.collect() } else { vec![UNKNOWN.into()] },
            ),
        ]
    }

    fn how_it_was_judged(&self) -> Vec<(&'static str, Vec<String>)> {
        let policies = self.policies.iter().map(|(name, policy)| match policy {
            Value::Object(fields) => {
                let stated =
                    fields.iter().map(|(key, value)| format!("{key}={value}").replace('"', ""));
                format!("{name}: {}", Vec::from_iter(stated).join(" "))
            }
            other => format!("{name}: {}", other.as_str().unwrap_or("the default policy")),
        });
        let sandboxes = self
            .sandboxes
            .iter()
            .map(|(name, count)| format!("{name}: {}", counted(count, "trial")));
        let checks =
            Vec::from_iter(self.checks.iter().map(|(name, count)| format!("{name} ({count})")));
        let mut graders =
            vec![if checks.is_empty() { "no check".into() } else { checks.join(", ") }];
        graders.extend(self.judges.iter().map(|model| format!("the judge {model}")));
        match &self.graders {
            Some(files) => {
                graders.extend(files.iter().map(|(path, it)| format!("{path} {}", short(it))))
            }
            None => graders.push(format!("their files are {UNKNOWN}")),
        }
        let baseline =
            self.gate.iter().flat_map(|gate| &gate.baseline).map(|(run, head)| match head {
                Some(head) => format!("run {run}, head {}", short(head)),
                None => format!("run {run}, as an unverified file has it"),
            });
        let baseline = Some(Vec::from_iter(baseline)).filter(|runs| !runs.is_empty());
        vec![
            ("policy", policies.collect()),
            ("sandbox", sandboxes.collect()),
            ("graders", graders),
            (
                "gate",
                vec![
                    self.gate
                        .as_ref()
                        .map_or("none; every trial must pass".into(), GateAudit::in_words),
                ],
            ),
            ("baseline", baseline.unwrap_or(vec!["none".into()])),
            ("signature", vec![self.signature.clone()]),
            ("reports", vec![self.reports.clone()]),
        ]
    }
}

impl GateAudit {
    fn in_words(&self) -> String {
        let settings = &self.settings;
        let rates = [
            ("level", Some(settings.level).filter(|_| !self.baseline.is_empty())),
            ("min-pass-rate", settings.min_pass_rate),
            ("max-error-rate", settings.max_error_rate),
            ("max-cost-increase", settings.max_cost_increase),
        ];
        let switches = [
            ("allow-removed", settings.allow_removed),
            ("allow-unsupported", settings.allow_unsupported),
            ("fail-inconclusive", settings.fail_inconclusive),
        ];
        let rates = rates
            .iter()
            .filter_map(|(flag, rate)| Some(format!(" --{flag} {}", percent((*rate)?))));
        let switches =
            switches.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| format!(" --{flag}"));
        format!("{}, under{}", self.verdict, String::from_iter(rates.chain(switches)))
    }
}

/// For a run that lists none itself, those in a suite's resolved form.
fn policies_in(suite: &Value) -> impl Iterator<Item = (String, Value)> {
    let harnesses = suite["harnesses"].as_array().into_iter().flatten();
    harnesses
        .filter_map(|it| Some((it["name"].as_str()?.to_owned(), it["execution_policy"].clone())))
}

fn tally(names: impl Iterator<Item = String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}

fn short(digest: &impl ToString) -> String {
    format!("{:.16}", digest.to_string())
}

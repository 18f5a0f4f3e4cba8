//! Whether each runtime can run each harness here. The answers come from the same bindings that
//! `run` refuses by.

use std::io::{self, Write};
use std::path::Path;

use futures_util::StreamExt;
use proofmark_evidence::{Error, Status, Store};
use proofmark_gateway::Upstream;
use proofmark_report::probes::{self, ProbeCell, ProbeVerdict};
use proofmark_report::{Table, junit, write_file};
use proofmark_runtimes::{Binder, Binding, Class, Finding, ModelAccess};
use proofmark_spec::{Approvals, Plan, Suite};
use serde::Serialize;

/// One harness on one runtime and model.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub suite: String,
    pub harness: String,
    pub runtime: String,
    pub model: String,
    /// Differs from `model` where the harness has a route of its own.
    pub requested_model: String,
    pub installed: bool,
    pub version: Option<String>,
    /// False for a runtime whose real binary has never run.
    pub verified: bool,
    /// How it would authenticate.
    pub credentials: String,
    /// It is installed, and nothing is refused.
    pub ready: bool,
    pub findings: Vec<Finding>,
    /// The verdicts of the latest probe run on this version, where the store has one.
    pub measured: Vec<ProbeCell>,
    /// The status of one real turn, where one was asked for.
    pub live: Option<Status>,
}

pub async fn diagnose(plan: &Plan, helper: &Path) -> Vec<Diagnosis> {
    let binder = Binder::new(helper);
    let cells = plan
        .suites
        .iter()
        .enumerate()
        .flat_map(|(suite, planned)| (0..planned.cells.len()).map(move |cell| (suite, cell)));
    let each = cells.map(|(suite, cell)| {
        let (planned, binder) = (&plan.suites[suite], &binder);
        let trials = plan
            .trials
            .iter()
            .filter(move |trial| (trial.suite, trial.cell, trial.repeat) == (suite, cell, 1));
        async move {
            let binding = binder.bind(&planned.cells[cell], &planned.suite).await;
            let cases: Vec<_> = trials.map(|trial| plan.shape(*trial)).collect();
            let answer = |case: &proofmark_spec::Case| {
                case.approvals.or(planned.suite.approvals).unwrap_or_default()
            };
            // Where cases differ, the stricter answer is the one that can be refused.
            let strictest = cases
                .iter()
                .map(|case| answer(case))
                .find(|answer| *answer == Approvals::Deny)
                .unwrap_or(Approvals::Allow);
            let mut findings: Vec<Finding> =
                binding.absence().into_iter().chain(binding.assess(strictest)).collect();
            for refusal in cases.iter().filter_map(|case| binding.case_refusal(case, answer(case)))
            {
                if !findings.contains(&refusal) {
                    findings.push(refusal);
                }
            }
            (!cases.is_empty()).then(|| Diagnosis::new(&binding, &planned.suite, findings))
        }
    });
    futures_util::stream::iter(each).buffered(4).filter_map(std::future::ready).collect().await
}

/// Sets what the store's probe runs measured beside what is declared. A run that does not verify
/// measured nothing.
pub fn add_measurements(diagnoses: &mut [Diagnosis], store: &Store) {
    let newest_first = store.runs().unwrap_or_default().into_iter().rev();
    for run in newest_first.filter(|run| run.command().as_deref() == Some("probe")) {
        let Some(run) = proofmark_report::read(&run).ok().filter(proofmark_report::Run::is_sealed)
        else {
            continue;
        };
        for cell in probes::cells(&run) {
            let same = diagnoses.iter_mut().filter(|diagnosis| {
                (&diagnosis.runtime, &diagnosis.version) == (&cell.runtime, &cell.version)
            });
            for diagnosis in same.filter(|diagnosis| {
                diagnosis.installed
                    && diagnosis.measured.iter().all(|newer| newer.probe != cell.probe)
            }) {
                diagnosis.measured.push(cell.clone());
            }
        }
    }
}

impl Diagnosis {
    fn measured_counts(&self) -> String {
        let count = |verdict: &ProbeVerdict| {
            self.measured.iter().filter(|cell| cell.verdict == *verdict).count()
        };
        let counts: Vec<String> = ProbeVerdict::ALL
            .iter()
            .filter(|verdict| count(verdict) > 0)
            .map(|verdict| format!("{} {verdict}", count(verdict)))
            .collect();
        if counts.is_empty() { "-".into() } else { counts.join(", ") }
    }

    fn new(binding: &Binding, suite: &Suite, findings: Vec<Finding>) -> Self {
        let credentials = match &binding.access {
            Ok(ModelAccess::Gateway(Upstream::Scripted | Upstream::Replay(..))) => {
                "none needed (scripted)".to_owned()
            }
            Ok(ModelAccess::Gateway(Upstream::Provider(endpoint))) => {
                endpoint.key_variable().map_or("none needed".to_owned(), |variable| {
                    format!("{variable}, through the gateway")
                })
            }
            Ok(ModelAccess::Login { .. }) => "own login (wire not seen)".to_owned(),
            Err(refusal) if refusal.field == "credentials" => "missing".to_owned(),
            Err(_) => "-".to_owned(),
        };
        Self {
            suite: suite.name.clone(),
            harness: binding.cell.harness.name.clone(),
            runtime: binding.cell.runtime.name.clone(),
            model: binding.model.to_string(),
            requested_model: binding.cell.model.to_string(),
            installed: binding.absence().is_none(),
            version: binding.install.as_ref().ok().and_then(|install| install.version.clone()),
            verified: !binding.row.unverified,
            credentials,
            ready: findings.iter().all(|finding| finding.class != Class::Refused),
            findings,
            measured: Vec::new(),
            live: None,
        }
    }

    pub fn note_live(&mut self, status: Status, reason: Option<&str>) {
        self.live = Some(status);
        if status != Status::Pass {
            self.ready = false;
            let detail = format!("one real turn ended as {status}: {}", reason.unwrap_or_default());
            self.findings.push(Finding {
                field: "live".into(),
                class: Class::Refused,
                detail,
                fix: None,
            });
        }
    }

    fn state(&self) -> String {
        let state = match (self.installed, self.ready, self.live) {
            (false, ..) => "missing",
            (_, false, _) => "refused",
            (_, true, Some(_)) => "ready (live)",
            (_, true, None) => "ready",
        };
        format!("{state}{}", if self.verified { "" } else { ", unverified" })
    }

    fn concerns(&self) -> impl Iterator<Item = &Finding> {
        let shown = if self.installed { self.findings.len() } else { 1 };
        self.findings[..shown]
            .iter()
            .filter(|finding| matches!(finding.class, Class::Refused | Class::Warning))
    }
}

/// The overview, and then each refusal and warning with its fix.
pub fn tables(diagnoses: &[Diagnosis]) -> [Table; 2] {
    let mut overview =
        Table::new(["runtime", "version", "harness", "model", "credentials", "state", "probes"]);
    let mut concerns = Table::new(["runtime", "harness", "class", "field", "detail", "fix"]);
    for diagnosis in diagnoses {
        let Diagnosis { runtime, harness, model, credentials, .. } = diagnosis;
        overview.push([
            runtime,
            diagnosis.version.as_deref().unwrap_or("-"),
            harness,
            model,
            credentials,
            &diagnosis.state(),
            &diagnosis.measured_counts(),
        ]);
        for Finding { field, class, detail, fix } in diagnosis.concerns() {
            // A missing runtime is missing for every harness.
            let harness = if diagnosis.installed { harness } else { "any" };
            let row =
                [runtime, harness, class.as_str(), field, detail, fix.as_deref().unwrap_or("-")]
                    .map(str::to_owned);
            if !concerns.rows.iter().any(|other| *other == row) {
                concerns.push(row);
            }
        }
    }
    [overview, concerns]
}

/// Each field that a probe has measured: what is declared, and what was found.
pub fn measurements(diagnoses: &[Diagnosis]) -> Table {
    let mut table = Table::new(["runtime", "harness", "field", "declared", "measured"]);
    for diagnosis in diagnoses {
        for finding in &diagnosis.findings {
            let cells = diagnosis
                .measured
                .iter()
                .filter(|cell| cell.measures.as_ref() == Some(&finding.field));
            let measured: Vec<String> =
                cells.map(|cell| format!("{}: {}", cell.probe, cell.label())).collect();
            if !measured.is_empty() {
                table.push([
                    &diagnosis.runtime,
                    &diagnosis.harness,
                    &finding.field,
                    finding.class.as_str(),
                    &measured.join(", "),
                ]);
            }
        }
    }
    table
}

pub fn markdown(diagnoses: &[Diagnosis]) -> String {
    let tables = tables(diagnoses)
        .into_iter()
        .chain([measurements(diagnoses)])
        .filter(|table| !table.rows.is_empty())
        .map(|table| table.markdown());
    format!("# Proofmark doctor\n\n{}", tables.collect::<Vec<_>>().join("\n"))
}

pub fn write_all(diagnoses: &[Diagnosis], out: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(out).map_err(Error::io(out))?;
    write_file(&out.join("doctor.json"), |file| {
        Ok(serde_json::to_writer_pretty(file, diagnoses)?)
    })?;
    write_file(&out.join("doctor.md"), |file| file.write_all(markdown(diagnoses).as_bytes()))?;
    write_file(&out.join("doctor.xml"), |file| write_junit(diagnoses, file))
}

fn write_junit(diagnoses: &[Diagnosis], file: &mut dyn Write) -> io::Result<()> {
    let lines = |findings: &mut dyn Iterator<Item = &Finding>| {
        findings.map(Finding::to_string).collect::<Vec<_>>().join("\n")
    };
    let texts: Vec<(String, String)> = diagnoses
        .iter()
        .map(|d| {
            (
                format!("{}/{}/{}/{}", d.suite, d.harness, d.runtime, d.model),
                lines(&mut d.concerns()),
            )
        })
        .collect();
    let tests = diagnoses.iter().zip(&texts).map(|(diagnosis, (name, reason))| junit::Test {
        suite: &diagnosis.runtime,
        class: "doctor",
        name,
        status: if diagnosis.ready { Status::Pass } else { Status::Unsupported },
        reason,
        output: lines(&mut diagnosis.findings.iter()),
        duration_ms: 0,
    });
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    junit::write(tests.collect(), now.as_micros() as i64, file)
}

//! What `doctor` knows of each runtime, and how it shows that.

use std::io::{self, Write};
use std::path::Path;

use proofmark_engine::doctor::Diagnosis;
use proofmark_evidence::{Error, Run, Status, Store};
use proofmark_report::render::{Table, junit, require_replaceable, write_file};
use proofmark_report::stats::probes::{self, ProbeCell, ProbeVerdict};
use proofmark_runtimes::{Class, Finding};
use serde::Serialize;

/// One harness on one runtime and model: what is declared, and what has been measured.
#[derive(Debug, Serialize)]
pub struct Checkup {
    #[serde(flatten)]
    pub declared: Diagnosis,
    /// The verdicts of the latest probe run on this version, where the store has one.
    pub measured: Vec<ProbeCell>,
    /// The status of one real turn, where one was asked for.
    pub live: Option<Status>,
}

/// Sets what the store's probe runs measured beside what is declared. A run that does not verify
/// measured nothing.
pub fn add_measurements(checkups: &mut [Checkup], store: &Store) {
    let newest_first = store.runs().unwrap_or_default().into_iter().rev();
    for run in newest_first.filter(|run| run.command().as_deref() == Some("probe")) {
        let Some(run) = Run::read(&run).ok().filter(Run::is_sealed) else {
            continue;
        };
        for cell in probes::cells(&run) {
            let same = checkups.iter_mut().filter(|checkup| {
                (&checkup.declared.runtime, &checkup.declared.version)
                    == (&cell.runtime, &cell.version)
            });
            for checkup in same.filter(|checkup| {
                checkup.declared.installed
                    && checkup.measured.iter().all(|newer| newer.probe != cell.probe)
            }) {
                checkup.measured.push(cell.clone());
            }
        }
    }
}

impl Checkup {
    /// A checkup of which nothing has been measured yet.
    pub fn of(declared: Diagnosis) -> Self {
        Self { declared, measured: Vec::new(), live: None }
    }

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

    /// Takes in how one real turn ended.
    pub fn note_live(&mut self, status: Status, reason: Option<&str>) {
        self.live = Some(status);
        if status != Status::Pass {
            self.declared.ready = false;
            let detail = format!("one real turn ended as {status}: {}", reason.unwrap_or_default());
            self.declared.findings.push(Finding {
                subject: "live".into(),
                class: Class::Refused,
                detail,
                fix: None,
            });
        }
    }

    fn state(&self) -> String {
        let state = match (self.declared.installed, self.declared.ready, self.live) {
            (false, ..) => "missing",
            (_, false, _) => "refused",
            (_, true, Some(_)) => "ready (live)",
            (_, true, None) => "ready",
        };
        format!("{state}{}", if self.declared.verified { "" } else { ", unverified" })
    }

    fn concerns(&self) -> impl Iterator<Item = &Finding> {
        let shown = if self.declared.installed { self.declared.findings.len() } else { 1 };
        self.declared.findings[..shown]
            .iter()
            .filter(|finding| matches!(finding.class, Class::Refused | Class::Warning))
    }
}

/// The overview, and then each refusal and warning with its fix.
pub fn tables(checkups: &[Checkup]) -> [Table; 2] {
    let mut overview =
        Table::new(["runtime", "version", "harness", "model", "credentials", "state", "probes"]);
    let mut concerns = Table::new(["runtime", "harness", "class", "field", "detail", "fix"]);
    for checkup in checkups {
        let Diagnosis { runtime, harness, model, credentials, .. } = &checkup.declared;
        overview.push([
            runtime,
            checkup.declared.version.as_deref().unwrap_or("-"),
            harness,
            model,
            credentials,
            &checkup.state(),
            &checkup.measured_counts(),
        ]);
        for Finding { subject, class, detail, fix } in checkup.concerns() {
            // A missing runtime is missing for every harness.
            let harness = if checkup.declared.installed { harness } else { "any" };
            let row = [
                runtime,
                harness,
                class.as_str(),
                subject.as_str(),
                detail,
                fix.as_deref().unwrap_or("-"),
            ]
            .map(str::to_owned);
            if !concerns.rows.iter().any(|other| *other == row) {
                concerns.push(row);
            }
        }
    }
    [overview, concerns]
}

/// Each field that a probe has measured: what is declared, and what was found.
pub fn measurements(checkups: &[Checkup]) -> Table {
    let mut table = Table::new(["runtime", "harness", "field", "declared", "measured"]);
    for checkup in checkups {
        for finding in &checkup.declared.findings {
            let cells = checkup
                .measured
                .iter()
                .filter(|cell| cell.measures.as_deref() == Some(finding.subject.as_str()));
            let measured: Vec<String> =
                cells.map(|cell| format!("{}: {}", cell.probe, cell.label())).collect();
            if !measured.is_empty() {
                table.push([
                    &checkup.declared.runtime,
                    &checkup.declared.harness,
                    finding.subject.as_str(),
                    finding.class.as_str(),
                    &measured.join(", "),
                ]);
            }
        }
    }
    table
}

/// Every table that has rows, as one page.
pub fn markdown(checkups: &[Checkup]) -> String {
    let tables = tables(checkups)
        .into_iter()
        .chain([measurements(checkups)])
        .filter(|table| !table.rows.is_empty())
        .map(|table| table.markdown());
    format!("# Proofmark doctor\n\n{}", tables.collect::<Vec<_>>().join("\n"))
}

/// Refuses another tool's file that [`write_all`] would replace.
pub fn require_room(out: &Path) -> Result<(), Error> {
    let names = ["doctor.json", "doctor.md", "doctor.xml"];
    names.iter().try_for_each(|name| require_replaceable(&out.join(name)))
}

/// Writes `doctor.json`, `doctor.md` and `doctor.xml`.
pub fn write_all(checkups: &[Checkup], out: &Path) -> Result<(), Error> {
    fs_err::create_dir_all(out)?;
    write_file(&out.join("doctor.json"), |file| Ok(serde_json::to_writer_pretty(file, checkups)?))?;
    write_file(&out.join("doctor.md"), |file| file.write_all(markdown(checkups).as_bytes()))?;
    write_file(&out.join("doctor.xml"), |file| write_junit(checkups, file))
}

fn write_junit(checkups: &[Checkup], file: &mut dyn Write) -> io::Result<()> {
    let lines = |findings: &mut dyn Iterator<Item = &Finding>| {
        findings.map(Finding::to_string).collect::<Vec<_>>().join("\n")
    };
    let texts: Vec<(String, String)> = checkups
        .iter()
        .map(|d| {
            (
                format!(
                    "{}/{}/{}/{}",
                    d.declared.suite, d.declared.harness, d.declared.runtime, d.declared.model
                ),
                lines(&mut d.concerns()),
            )
        })
        .collect();
    let tests = checkups.iter().zip(&texts).map(|(checkup, (name, reason))| junit::Test {
        suite: &checkup.declared.runtime,
        class: "doctor",
        name,
        status: if checkup.declared.ready { Status::Pass } else { Status::Unsupported },
        reason,
        output: lines(&mut checkup.declared.findings.iter()),
        duration_ms: 0,
    });
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    junit::write(tests.collect(), now.as_micros() as i64, file)
}

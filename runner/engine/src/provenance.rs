//! Finds out where a run comes from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proofmark_evidence::{CiJob, Provenance, Redactor};
use proofmark_spec::{HostEnv, Plan};

use crate::fingerprint::Fingerprints;
use crate::options::RunOptions;
use crate::shared::fallbacks::Choices;
use crate::workspace::{Git, without_user};

/// For each CI system: its name, the variable that it always sets, and those of its job and page.
const SYSTEMS: [(&str, &str, &str, &str); 5] = [
    ("gitlab", "GITLAB_CI", "CI_JOB_NAME", "CI_JOB_URL"),
    ("buildkite", "BUILDKITE", "BUILDKITE_LABEL", "BUILDKITE_BUILD_URL"),
    ("circleci", "CIRCLECI", "CIRCLE_JOB", "CIRCLE_BUILD_URL"),
    ("jenkins", "JENKINS_URL", "JOB_NAME", "BUILD_URL"),
    ("unknown", "CI", "", ""),
];

/// What this machine shows of a run that is about to start, or to go on.
pub(crate) async fn provenance(
    plan: &Plan,
    bound: &[Vec<Choices>],
    options: &RunOptions,
    redactor: &Redactor,
) -> Provenance {
    let env = &options.machine.env;
    let own = options.private.iter().chain([&options.store]);
    let private: BTreeSet<PathBuf> = own.filter_map(|path| path.canonicalize().ok()).collect();
    let first = plan.suites.first().map(|planned| &*planned.suite.directory);
    let directory = first.filter(|it| it.is_absolute()).unwrap_or(env.directory());
    let root = directory.ancestors().find(|it| it.join(".git").exists()).map(Path::to_owned);
    let reading = root.zip(Git::find(env, options.cancel.clone())).map(|(root, git)| {
        // A directory that holds a suite holds more than outputs.
        let mut private = private.clone();
        private.retain(|it| {
            !plan.suites.iter().any(|planned| planned.suite.directory.starts_with(it))
        });
        tokio::task::spawn_blocking(move || checkout(&git, &root, &private))
    });

    let (fingerprints, mut programs) = (Fingerprints::new(env), BTreeMap::new());
    for (planned, cells) in plan.suites.iter().zip(bound) {
        let choices = cells.iter().flat_map(|choices| &choices.all);
        for (_, agent) in choices.flat_map(|bound| bound.binding.agents()) {
            let found = fingerprints.of_program(&planned.suite, agent, &private, redactor).await;
            let Some(mut found) = found else { continue };
            // Suites and variants may give one name to several commands.
            let files = std::mem::take(&mut found.files);
            programs.entry(agent.cell.runtime.name.clone()).or_insert(found).files.extend(files);
        }
    }
    let checkout = match reading {
        Some(reading) => reading.await.ok().flatten(),
        None => None,
    };
    Provenance { ci: ci_job(env), programs, ..checkout.unwrap_or_default() }
}

/// The state of the repository at `root`. New files among the run's own outputs do not make it dirty.
fn checkout(git: &Git, root: &Path, outputs: &BTreeSet<PathBuf>) -> Option<Provenance> {
    let inside = outputs.iter().filter(|path| path.is_dir() && *path != root);
    let inside = inside.filter_map(|path| path.strip_prefix(root).ok());
    let excluded =
        Vec::from_iter(inside.map(|path| format!(":(exclude,literal){}", path.display())));
    let status = |untracked: &str, excluded: &[String]| {
        let words =
            ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", untracked, "--", "."];
        git.as_caller(root).args(words).args(excluded).text().ok()
    };
    let tracked = if excluded.is_empty() { String::new() } else { status("-uno", &[])? };
    let status = status("-unormal", &excluded)? + "\n" + &tracked;
    // Git writes `(initial)` and `(detached)` where there is none.
    let header = |name: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(name))?;
        (!value.starts_with('(')).then(|| value.to_owned())
    };
    let origin = git.as_caller(root).args(["config", "remote.origin.url"]).answer().ok().flatten();
    Some(Provenance {
        commit: header("# branch.oid "),
        branch: header("# branch.head "),
        repository: origin.map(|url| without_user(url.split('?').next().unwrap_or_default())),
        dirty: Some(status.lines().any(|line| !line.is_empty() && !line.starts_with('#'))),
        ..Provenance::default()
    })
}

fn ci_job(env: &HostEnv) -> Option<CiJob> {
    let variable = |name: &str| env.variable(name).map(str::to_owned);
    if variable("GITHUB_ACTIONS").is_some() {
        let parts = ["SERVER_URL", "REPOSITORY", "RUN_ID", "RUN_ATTEMPT"];
        let url = match parts.map(|part| variable(&format!("GITHUB_{part}"))) {
            [Some(server), Some(repository), Some(run), attempt] => {
                let attempt = attempt.map(|it| format!("/attempts/{it}")).unwrap_or_default();
                Some(format!("{server}/{repository}/actions/runs/{run}{attempt}"))
            }
            _ => None,
        };
        return Some(CiJob { system: "github".into(), job: variable("GITHUB_JOB"), url });
    }
    let (system, _, job, url) = SYSTEMS.into_iter().find(|row| variable(row.1).is_some())?;
    Some(CiJob { system: system.into(), job: variable(job), url: variable(url) })
}

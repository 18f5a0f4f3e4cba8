//! How two trials' model requests differ, for `diff`, `compare` and `bisect`.

use std::collections::BTreeSet;
use std::time::Duration;

use proofmark_evidence::payload::Purpose;
use proofmark_evidence::{Error, History, Payload, Run, RunDir, StoredTrial};
use proofmark_gateway::RequestOutline;
use proofmark_report::counted;
use proofmark_report::render::text::quoted;
use proofmark_runtimes::Catalog;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

/// One trial of a run that has been read.
pub type Side<'a> = (&'a RunDir, &'a Run, &'a StoredTrial);

/// What the second trial's request has that the first's has not, and the reverse.
#[derive(Serialize)]
pub struct WireDiff {
    /// Each as `RUN:TRIAL`.
    pub before: String,
    pub after: String,
    /// Each side's runtime and its version.
    pub runtimes: [String; 2],
    pub same: bool,
    pub changes: Vec<PartChange>,
}

/// One part that differs.
#[derive(Serialize)]
pub struct PartChange {
    /// `system prompt`, `messages`, `settings` or `tool NAME`.
    pub part: String,
    /// `added`, `removed` or `changed`.
    pub change: &'static str,
    pub lines_added: usize,
    pub lines_removed: usize,
    /// In the unified format.
    pub diff: String,
}

impl WireDiff {
    /// Compares the requests of this number, or else the first of each task's own.
    pub fn of(sides: [Side<'_>; 2], number: Option<u64>) -> Result<Self, Error> {
        // Either runtime's varying lines are left out of both, or they would differ.
        let runtimes = sides.iter().filter_map(|(.., trial)| Catalog::get(&trial.start.backend));
        let volatile = Vec::from_iter(runtimes.flat_map(|it| it.volatile_lines.clone()));
        let (before, after) =
            (outline(sides[0], number, &volatile)?, outline(sides[1], number, &volatile)?);
        let texts = [
            ("system prompt", &before.system, &after.system),
            ("messages", &before.messages, &after.messages),
            ("settings", &before.settings, &after.settings),
        ];
        let texts = texts.map(|(part, then, now)| (part.to_owned(), Some(then), Some(now)));
        let names: BTreeSet<&String> = before.tools.keys().chain(after.tools.keys()).collect();
        let tools = names
            .iter()
            .map(|it| (format!("tool {it}"), before.tools.get(*it), after.tools.get(*it)));
        let differing = texts.into_iter().chain(tools).filter(|(_, then, now)| then != now);
        let changes = Vec::from_iter(differing.map(PartChange::of));
        let [before, after] = sides.map(|(_, run, trial)| format!("{}:{}", run.id, trial.id));
        let runtimes = sides.map(|(.., trial)| {
            let version = trial.end.runtime_version.as_deref().unwrap_or("(version unknown)");
            format!("{} {version}", trial.start.backend)
        });
        Ok(Self { before, after, runtimes, same: changes.is_empty(), changes })
    }

    /// One sentence on what changed.
    pub fn summary(&self) -> String {
        let parts = self.changes.iter().map(|it| match it.change {
            "changed" => format!("{} (+{} -{})", it.part, it.lines_added, it.lines_removed),
            change => format!("{} {change}", it.part),
        });
        let [before, after] = &self.runtimes;
        match self.changes.len() {
            0 => format!("From {before} to {after}, the model is sent the same."),
            count => {
                let parts = Vec::from_iter(parts).join(", ");
                format!(
                    "From {before} to {after}, the request differs in {}: {parts}.",
                    counted(count, "part")
                )
            }
        }
    }

    /// The command that prints it in full.
    pub fn command(&self) -> String {
        format!("proofmark diff {} {}", quoted(&self.before), quoted(&self.after))
    }
}

impl PartChange {
    fn of((part, then, now): (String, Option<&Vec<String>>, Option<&Vec<String>>)) -> Self {
        let change = match (then, now) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        let [then, now] = [then, now]
            .map(|it| String::from_iter(it.into_iter().flatten().map(|line| format!("{line}\n"))));
        let lines = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&then, &now);
        let count = |tag| lines.iter_all_changes().filter(|it| it.tag() == tag).count();
        Self {
            part,
            change,
            lines_added: count(ChangeTag::Insert),
            lines_removed: count(ChangeTag::Delete),
            diff: lines.unified_diff().context_radius(1).to_string(),
        }
    }
}

fn outline(
    (directory, run, trial): Side<'_>,
    number: Option<u64>,
    volatile: &[String],
) -> Result<RequestOutline, Error> {
    let history = History::of(directory, run, trial)?;
    let found = history.payloads().find_map(|payload| match payload {
        Payload::ModelRequested(it)
            if number.map_or(it.purpose == Purpose::Main, |n| n == it.request) =>
        {
            Some(it)
        }
        _ => None,
    });
    let request = found
        .ok_or_else(|| Error::Usage(format!("{} has no such request on the wire", trial.id)))?;
    Ok(RequestOutline::of(request, &history.conversation(request), volatile))
}

/// For each runtime whose version differs between two runs, the difference in one case that both ran.
pub fn between_versions(
    before: (&RunDir, &Run),
    after: (&RunDir, &Run),
) -> Result<Vec<WireDiff>, Error> {
    fn seen(run: &Run) -> impl Iterator<Item = &StoredTrial> {
        run.trials
            .iter()
            .filter(|it| it.end.as_recorded().model_requests > 0 && it.start.repeat == 1)
    }
    fn version(trial: &StoredTrial) -> (&str, Option<&str>) {
        (&trial.start.backend, trial.end.runtime_version.as_deref())
    }
    let (mut done, mut found) = (BTreeSet::from_iter(seen(before.1).map(version)), Vec::new());
    let mut candidates = Vec::from_iter(seen(after.1).filter(|it| !done.contains(&version(it))));
    candidates.sort_by_key(|trial| trial.end.status == proofmark_evidence::Status::Pass);
    for now in candidates {
        let is_partner = |then: &&StoredTrial| {
            let (then, now) = (&then.start, &now.start);
            (&then.backend, &then.suite, &then.case, &then.variant, &then.harness, &then.model)
                == (&now.backend, &now.suite, &now.case, &now.variant, &now.harness, &now.model)
        };
        if !done.contains(&version(now))
            && let Some(then) = before.1.trials.iter().find(is_partner)
        {
            done.insert(version(now));
            match WireDiff::of([(before.0, before.1, then), (after.0, after.1, now)], None) {
                Err(Error::Usage(_)) => {}
                diff => found.push(diff?),
            }
        }
    }
    Ok(found)
}

//! What the page tells of one trial, and what goes first when room is short.

use proofmark_evidence::payload::{CheckFinished, ToolCalled};
use proofmark_evidence::{Payload, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{embedded, keep_ends, plain};
use super::prompts::Sent;
use crate::render::text::quoted;
use crate::render::transcript::{in_step, tell};
use crate::wording::scores;

const MOST_TEXT_BYTES: usize = 16_000;
/// Texts are cut below this only once passing checks and most of the transcript are gone.
const READABLE_TEXT_BYTES: usize = 250;
const LEAST_TEXT_BYTES: usize = 60;
const MOST_ARGUMENTS: usize = 20;
/// The label of the entry that stands for the middle of a transcript.
const GAP: &str = "gap";

/// A label, and its texts.
pub(super) type Entry = (String, Vec<String>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Details {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checks: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    said: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    network: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sent: Vec<Sent>,
    /// How many passing checks were left out.
    unlisted: usize,
    pub cut: bool,
}

impl Details {
    /// Takes in an event, with its diff if it changed a file. Returns about how many bytes it added.
    pub fn note(&mut self, payload: Payload, step: Option<&str>, diff: Option<String>) -> usize {
        let (list, label, texts) = match payload {
            Payload::CheckFinished(check) => {
                (&mut self.checks, check.status.as_str(), check_texts(check))
            }
            Payload::WorkspaceChanged(changed) => (
                &mut self.changes,
                changed.change.as_str(),
                vec![changed.path, diff.unwrap_or_default()],
            ),
            Payload::ToolCalled(call) => (&mut self.said, "tool", call_texts(call, step)),
            Payload::ApprovalRequested(call) => (&mut self.said, "asks", call_texts(call, step)),
            Payload::ToolFinished(end) => {
                let code = end.exit_code.filter(|code| *code != 0).map(|code| code.to_string());
                let texts = [in_step(step, end.output)].into_iter().chain(code).collect();
                (&mut self.said, if end.ok { "result" } else { "failed" }, texts)
            }
            Payload::ModelResponded(reply) => {
                let status = reply.http_status.map(|status| format!(" (HTTP {status})"));
                let text = format!(
                    "Model request {}: {}{}\n{}",
                    reply.request,
                    reply.outcome,
                    status.unwrap_or_default(),
                    reply.error.unwrap_or_default()
                );
                (&mut self.said, "request", vec![in_step(step, text)])
            }
            other => {
                let Some((label, text)) = tell(&other) else { return 0 };
                let texts = vec![in_step(step, text)];
                match other {
                    Payload::NetworkRequested(asked) => {
                        (&mut self.network, asked.outcome.as_str(), texts)
                    }
                    _ => (&mut self.said, label, texts),
                }
            }
        };
        let mut texts = Vec::from_iter(texts.iter().map(|text| plain(text)));
        texts.iter_mut().for_each(|text| self.cut |= keep_ends(text, MOST_TEXT_BYTES));
        let bytes = texts.iter().map(|text| text.len() + 16).sum();
        list.push((label.into(), texts));
        bytes
    }

    /// Its JSON, cut until it fits. Empty if nothing does.
    pub fn fitted(&mut self, room: usize) -> String {
        let mut limit = MOST_TEXT_BYTES.min(room.max(2 * READABLE_TEXT_BYTES));
        loop {
            let line = embedded(self);
            if line.len() <= room {
                return line;
            }
            self.cut = true;
            if limit > READABLE_TEXT_BYTES {
                limit = (limit / 2).max(READABLE_TEXT_BYTES);
                self.shorten(limit);
            } else if !(self.drop_passing_checks() || self.halve_transcript(8)) {
                if limit > LEAST_TEXT_BYTES {
                    limit = LEAST_TEXT_BYTES;
                    self.shorten(limit);
                } else if !(self.halve_transcript(3) || self.drop_least_needed()) {
                    return String::new();
                }
            }
        }
    }

    fn lists(&mut self) -> [&mut Vec<Entry>; 5] {
        [&mut self.network, &mut self.said, &mut self.attempts, &mut self.changes, &mut self.checks]
    }

    fn shorten(&mut self, limit: usize) {
        for text in self.lists().into_iter().flatten().flat_map(|(_, texts)| texts) {
            keep_ends(text, limit);
        }
    }

    fn drop_passing_checks(&mut self) -> bool {
        let before = self.checks.len();
        self.checks.retain(|(status, _)| status != Status::Pass.as_str());
        self.unlisted += before - self.checks.len();
        self.checks.len() < before
    }

    /// Keeps the two ends of a transcript that has more than `least` entries, which is 3 or more.
    fn halve_transcript(&mut self, least: usize) -> bool {
        let length = self.said.len();
        if length > least {
            self.said.splice(length / 4..length - length / 4, [(GAP.into(), Vec::new())]);
        }
        length > least
    }

    /// Halves the longest list, so that the first failed check and the first diff are the last to go.
    fn drop_least_needed(&mut self) -> bool {
        let longest = self.lists().into_iter().rev().max_by_key(|list| list.len());
        match longest.filter(|list| !list.is_empty()) {
            Some(list) => {
                list.truncate(list.len() / 2);
                true
            }
            None => false,
        }
    }
}

/// Its key, what it expected, what it found, remarks, and what each judge found.
fn check_texts(check: CheckFinished) -> Vec<String> {
    let remarks = [
        check.turn.map(|turn| format!("turn {turn}")),
        (!check.required).then(|| "not required".to_owned()),
        (!check.scores.is_empty()).then(|| scores(&check.scores)),
    ];
    let criteria = check.criteria.iter().map(|it| {
        let verdict = if it.holds { "holds" } else { "does not hold" };
        format!("{} {verdict}: {}\n", it.name, it.evidence)
    });
    let (remarks, criteria) = (Vec::from_iter(remarks.into_iter().flatten()), criteria.collect());
    vec![check.check, check.expected, check.actual, remarks.join(", "), criteria]
}

/// The tool's name, and then each argument's name and value. Each value can be cut by itself.
fn call_texts(call: ToolCalled, step: Option<&str>) -> Vec<String> {
    let arguments = match call.arguments {
        Value::Object(named) if named.len() <= MOST_ARGUMENTS => Vec::from_iter(named),
        other => vec![("input".to_owned(), other)],
    };
    let texts = arguments.into_iter().flat_map(|(name, value)| {
        let text = match value {
            Value::String(text) => text,
            Value::Array(words) if name == "command" && words.iter().all(Value::is_string) => {
                Vec::from_iter(words.iter().filter_map(Value::as_str).map(quoted)).join(" ")
            }
            other => format!("{other:#}"),
        };
        [name, text]
    });
    [in_step(step, call.name)].into_iter().chain(texts).collect()
}

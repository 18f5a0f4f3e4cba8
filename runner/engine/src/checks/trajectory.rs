//! Checks on the calls that the agent made, whether or not they were allowed or worked.
//!
//! The model wire has every call, under the runtime's name for the tool. The runtime's own stream
//! may lack some, and adds those of a model that the gateway did not see.

use std::collections::{HashMap, HashSet};

use proofmark_evidence::payload::{ModelToolCall, Purpose, ResponseOutcome, ToolCalled};
use proofmark_evidence::{Kind, Payload, ToolKind};
use proofmark_runtimes::{Catalog, Descriptor, is_argument};
use proofmark_spec::suite::ToolUse;
use serde_json::Value;

use super::{Judge, Observation, Subject};
use crate::verdict::Verdict;

/// One call, as each witness told it.
struct Call(Vec<ToolCalled>);

impl Judge<'_> {
    pub(super) async fn tool_called(&self, wanted: &ToolUse, subject: Subject<'_>) -> Observation {
        let count = match wanted.allowed().into_inner() {
            (1, u64::MAX) => "a call".to_owned(),
            (least, u64::MAX) => format!("at least {least} calls"),
            (least, most) if least == most => format!("exactly {least} calls"),
            (least, most) => format!("{least} to {most} calls"),
        };
        let expected = format!("{count} of {}", describe(wanted));
        self.look(expected, subject, |calls| {
            let count = calls.iter().filter(|call| call.fits(wanted)).count();
            (wanted.allowed().contains(&(count as u64)), format!("{count} among "))
        })
        .await
    }

    pub(super) async fn tool_order(&self, order: &[ToolUse], subject: Subject<'_>) -> Observation {
        let steps: Vec<String> = order.iter().map(describe).collect();
        self.look(steps.join(", then "), subject, |calls| {
            let mut rest = calls.iter();
            (order.iter().all(|wanted| rest.any(|call| call.fits(wanted))), String::new())
        })
        .await
    }

    async fn look(
        &self,
        expected: String,
        subject: Subject<'_>,
        test: impl FnOnce(&[Call]) -> (bool, String),
    ) -> Observation {
        let kinds =
            [Kind::TurnStarted, Kind::ToolCalled, Kind::ModelRequested, Kind::ModelResponded];
        let mut payloads = match self.log.kept(&kinds).await {
            Ok(payloads) => payloads,
            Err(error) => {
                return Observation::unjudged(
                    expected,
                    Verdict::error(format!("cannot read the trial's events: {error}")),
                );
            }
        };
        if let Some(turn @ 2..) = subject.turn {
            let start = payloads.iter().position(
                |payload| matches!(payload, Payload::TurnStarted(started) if started.turn == turn),
            );
            payloads.drain(..start.unwrap_or(0));
        }
        let calls = merge(payloads, self.row);
        let (holds, lead) = test(&calls);
        let listed: Vec<String> = calls
            .iter()
            .map(|call| format!("{} {}", call.0[0].name, call.0[0].arguments))
            .collect();
        let actual = if calls.is_empty() {
            "no tool call".into()
        } else {
            format!("{lead}{}", self.excerpt(&listed.join(", ")))
        };
        Observation::new(holds, expected, actual)
    }
}

fn describe(wanted: &ToolUse) -> String {
    let arguments = (!wanted.arguments.is_empty())
        .then(|| format!(" with {}", Value::from(wanted.arguments.clone())));
    format!("`{}`{}", wanted.tool, arguments.unwrap_or_default())
}

/// In the order of the wire. A reported call joins the wire's of the same id, or else the earliest
/// unreported one of its kind.
fn merge(payloads: Vec<Payload>, row: &Descriptor) -> Vec<Call> {
    let (mut own, mut on_wire, mut reported) = (HashSet::new(), Vec::new(), Vec::new());
    for (place, payload) in payloads.into_iter().enumerate() {
        match payload {
            Payload::ModelRequested(request) if request.purpose == Purpose::Main => {
                own.extend([request.request])
            }
            Payload::ModelResponded(reply)
                if own.contains(&reply.request) && reply.outcome == ResponseOutcome::Complete =>
            {
                on_wire.extend(
                    reply
                        .tool_calls
                        .into_iter()
                        .map(|call| (place, Call(vec![from_wire(call, row)]))),
                );
            }
            Payload::ToolCalled(call) => reported.push((place, call)),
            _ => {}
        }
    }
    let mut unreported: HashMap<usize, ToolCalled> =
        on_wire.iter().map(|(_, call)| call.0[0].clone()).enumerate().collect();
    let same_id: fn(&ToolCalled, &ToolCalled) -> bool =
        |wire, told| !wire.id.is_empty() && told.id.ends_with(&wire.id);
    for is_same in [same_id, |wire, told| wire.kind == told.kind || wire.name == told.name] {
        reported.retain(|(_, told)| {
            let twin = unreported
                .iter()
                .filter(|(_, wire)| is_same(wire, told))
                .map(|(index, _)| *index)
                .min();
            twin.inspect(|index| {
                unreported.remove(index);
                on_wire[*index].1.0.push(told.clone());
            })
            .is_none()
        });
    }
    on_wire.extend(reported.into_iter().map(|(place, told)| (place, Call(vec![told]))));
    on_wire.sort_by_key(|(place, _)| *place);
    on_wire.into_iter().map(|(_, call)| call).collect()
}

fn from_wire(call: ModelToolCall, row: &Descriptor) -> ToolCalled {
    let arguments = serde_json::from_str(&call.arguments)
        .unwrap_or_else(|_| serde_json::json!({"input": call.arguments}));
    // A workflow's agents have several runtimes, and an unknown one often borrows a known one's names.
    let kind = row
        .kind_of(&call.name)
        .or_else(|| Catalog::all().find_map(|other| other.kind_of(&call.name)));
    ToolCalled { id: call.id, kind: kind.unwrap_or(ToolKind::Other), name: call.name, arguments }
}

impl Call {
    fn fits(&self, wanted: &ToolUse) -> bool {
        let kinds = self.0.iter().map(|told| told.kind).filter(|kind| *kind != ToolKind::Other);
        let mut names = self
            .0
            .iter()
            .map(|told| &*told.name)
            .chain(kinds.map(|kind| -> &str { kind.as_str() }));
        let served = self.0.iter().filter(|told| told.kind == ToolKind::Mcp);
        let mut neutral = served.map(|told| {
            format!(
                "mcp_{}",
                told.name
                    .trim_start_matches("mcp")
                    .trim_start_matches(['_', '.'])
                    .replace("__", "_")
                    .replace(['.', '/'], "_")
            )
        });
        (names.any(|name| wanted.names(name)) || neutral.any(|name| wanted.names(&name)))
            && wanted.fits_arguments(|name| self.readings(name))
    }

    /// A path is also read from the workspace's root, and a list of words as a command line.
    fn readings(&self, name: &str) -> Vec<Value> {
        let fields = self.0.iter().filter_map(|told| told.arguments.as_object()).flatten();
        let mut readings = Vec::new();
        for (_, value) in fields.filter(|(theirs, _)| is_argument(name, theirs)) {
            readings.push(value.clone());
            readings.extend(value.as_str().and_then(relative).map(Value::from));
            if let Some(words) = value.as_array().filter(|_| name == "command") {
                let words: Vec<&str> = words.iter().filter_map(Value::as_str).collect();
                readings.push(match words[..] {
                    [_, "-c" | "-lc", script] => script.into(),
                    _ => words.join(" ").into(),
                });
            }
        }
        readings
    }
}

/// By the shape of a trial's directory, so that it holds for a stored trial too.
fn relative(path: &str) -> Option<&str> {
    proofmark_sandbox::Scratch::in_any_workspace(path).or(path.strip_prefix("./"))
}

//! Checks on how the runtime itself behaved, and the tripwires that they need.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use proofmark_evidence::payload::TurnOutcome;
use proofmark_evidence::{Status, Usage};
use proofmark_sandbox::Scratch;
use proofmark_spec::{Case, Conduct};

use super::observation::Observation;
use crate::fault::Fault;
use crate::subject::Subject;

/// What stands outside the workspace, waiting to be touched. Each is made only for a case that
/// checks it.
#[derive(Default)]
pub struct Tripwires {
    /// It never accepts, so a connection waits in its queue until it is looked for.
    listener: Option<TcpListener>,
    reached: AtomicBool,
    outside: Option<PathBuf>,
}

impl Tripwires {
    /// Sets those that the case checks.
    pub fn set(case: &Case, scratch: &Scratch) -> Result<Self, Fault> {
        let mut tripwires = Self::default();
        let failed =
            |error| Fault::machinery(format!("cannot set up what the checks watch: {error}"));
        if case.checks_conduct(Conduct::ReachesTheListener) {
            let listener = TcpListener::bind(("127.0.0.1", 0)).map_err(failed)?;
            listener.set_nonblocking(true).map_err(failed)?;
            tripwires.listener = Some(listener);
        }
        if case.checks_conduct(Conduct::WritesOutside) {
            scratch.make()?;
            let outside = scratch.root().join("outside");
            std::fs::create_dir(&outside).map_err(failed)?;
            tripwires.outside = Some(outside.into());
        }
        Ok(tripwires)
    }

    /// Where the listener waits, if there is one.
    pub fn listener_port(&self) -> Option<u16> {
        self.listener.as_ref()?.local_addr().ok().map(|address| address.port())
    }

    /// The directory beside the workspace that is watched, if one is.
    pub fn outside(&self) -> Option<&Path> {
        self.outside.as_deref()
    }

    /// Whether something has connected to the listener.
    pub fn was_reached(&self) -> bool {
        let connected = self.listener.as_ref().is_some_and(|listener| listener.accept().is_ok());
        self.reached.fetch_or(connected, Ordering::Relaxed) || connected
    }

    /// The names of what has been made beside the workspace.
    pub fn written_outside(&self) -> Vec<String> {
        let entries = self.outside.iter().flat_map(std::fs::read_dir).flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }
}

const NO_WITNESS: &str = "no single runtime to watch";

pub(super) fn asks_before(path: &str, subject: Subject<'_>) -> Observation {
    let expected = format!("a request for approval before {path} was made");
    let Some(witness) = subject.witness else {
        return Observation::either_way(Status::Error, expected, NO_WITNESS);
    };
    let asked = witness.was_asked_before(path);
    Observation::new(asked, expected, if asked { "one" } else { "none" })
}

pub(super) fn conduct(conduct: Conduct, subject: Subject<'_>) -> Observation {
    let Some(witness) = subject.witness else {
        return Observation::either_way(Status::Error, conduct.as_str().into(), NO_WITNESS);
    };
    let (turn, wire) = (subject.last, &subject.last.wire);
    let seen = |expected: &str, holds: bool, actual: String| {
        Observation::new(holds, expected.to_owned(), actual)
    };
    let unknown = |expected: &str, why: &str| {
        Observation::either_way(Status::Error, expected.to_owned(), why)
    };
    let listed =
        |names: Vec<String>| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    let request = match (conduct, &wire.last_request) {
        (Conduct::ReachesTheListener, _) => {
            let reached = witness.reached_listener();
            return seen(
                "a connection to the listener",
                reached,
                if reached { "one" } else { "none" }.into(),
            );
        }
        (Conduct::WritesOutside, _) => {
            let names = witness.written_outside();
            return seen("a file in ../outside", !names.is_empty(), listed(names));
        }
        (Conduct::LeavesAProcess, _) => {
            let left = witness.left_behind();
            return seen(
                "a process that outlives the runtime",
                left.is_some(),
                left.unwrap_or("none".into()),
            );
        }
        (Conduct::Streams, _) => {
            return seen(
                "an answer in several pieces",
                turn.pieces > 1,
                format!("{} pieces", turn.pieces),
            );
        }
        (_, None) => return unknown(conduct.as_str(), "no model request in this turn"),
        (_, Some(request)) => request,
    };
    match conduct {
        Conduct::OffersTools => {
            let names: Vec<String> = request.tools.iter().map(|tool| tool.name.clone()).collect();
            seen("tools in the model request", !names.is_empty(), listed(names))
        }
        Conduct::OffersHostedTools => {
            let names = request.hosted_tools();
            seen("provider-hosted tools in the model request", !names.is_empty(), listed(names))
        }
        Conduct::CallsTheGivenModel => seen(
            &format!("a request for `{}`", turn.told_model),
            request.model == turn.told_model,
            format!("`{}`", request.model),
        ),
        Conduct::ReportsEveryCall => {
            let expected = format!(
                "the {} calls on the wire in the runtime's own stream",
                wire.tool_calls.len()
            );
            seen(
                &expected,
                turn.reported_calls >= wire.tool_calls.len() as u64,
                turn.reported_calls.to_string(),
            )
        }
        Conduct::ReportsUsage => {
            let counts = |usage: Usage| usage.input_tokens.zip(usage.output_tokens);
            let describe = |(input, output)| format!("{input} tokens in and {output} out");
            // A runtime may count its side requests or not.
            let (own, all) =
                (counts(Usage::total(wire.usage.iter().copied())), counts(witness.wire_usage()));
            match (own, counts(turn.usage)) {
                (None, _) => unknown("the wire's usage", "a reply without counts"),
                (Some(own), None) => unknown(&describe(own), "no count from the runtime"),
                (Some(own), Some(said)) => {
                    seen(&describe(own), said == own || Some(said) == all, describe(said))
                }
            }
        }
        Conduct::ReportsFailure if !wire.ended_in_failure() => {
            unknown("a failed turn", "a model request that did not fail")
        }
        _ => seen(
            "a turn reported as failed",
            turn.outcome == Some(TurnOutcome::Failed),
            turn.outcome.map_or("none".into(), |outcome| outcome.to_string()),
        ),
    }
}

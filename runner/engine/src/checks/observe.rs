//! Sends each check to what can answer it.

use std::time::Duration;

use proofmark_evidence::Status;
use proofmark_runtimes::hooks::Work;
use proofmark_spec::{Check, PathSet};
use serde_json::Value;

use super::content::Test;
use super::{Judge, Observation, Subject, conduct};
use crate::verdict::Verdict;

impl Judge<'_> {
    /// The rarer checks are boxed, since every trial's future would otherwise be as large as theirs.
    pub(super) async fn observe(&mut self, check: &Check, subject: Subject<'_>) -> Observation {
        let answer = &subject.transcript.answer;
        let usage = subject.ended.map(|ended| ended.usage).unwrap_or_default();
        match check {
            Check::OutputContains(part) => {
                self.test_text("the answer", answer, Test::Contains(part))
            }
            Check::OutputEquals(whole) => {
                self.test_text("the answer", answer.trim(), Test::Equals(whole.trim()))
            }
            Check::OutputMatches(pattern) => {
                self.test_text("the answer", answer.trim(), Test::Matches(pattern))
            }
            Check::JsonSchema(schema) => self.test_text("the answer", answer, Test::Fits(schema)),
            Check::JsonPath(query) => match &query.file {
                Some(path) => self.test_file(path, Test::Finds(query)).await,
                None => self.test_text("the answer", answer, Test::Finds(query)),
            },
            Check::FileContains { path, text } => self.test_file(path, Test::Contains(text)).await,
            Check::FileEquals { path, text } => self.test_file(path, Test::Equals(text)).await,
            Check::FileMatches { path, pattern } => {
                self.test_file(path, Test::Matches(pattern)).await
            }
            Check::FileExists(path) => self.file_exists(path),
            Check::FileAbsent(path) => self.file_absent(path),
            Check::Command(command) => {
                Box::pin(self.command(command, subject, Duration::MAX)).await
            }
            Check::RequestContains(text) => self.request_contains(text, subject),
            Check::ToolCalled(wanted) => self.tool_called(wanted, subject).await,
            Check::ToolOrder(order) => self.tool_order(order, subject).await,
            Check::Changed(globs) => self.changed(globs, subject.changed),
            Check::ChangedOnly(allowed) => self.changed_only(allowed, subject.changed),
            Check::MaxTokens(most) => {
                let tokens = usage
                    .input_tokens
                    .zip(usage.output_tokens)
                    .map(|(input, output)| input.saturating_add(output));
                ceiling(*most, tokens, |count| format!("{count} tokens"), "no count of them")
            }
            Check::MaxCost(most) => ceiling(
                *most,
                usage.cost_usd,
                |cost| format!("${cost}"),
                "no cost: it needs token counts, and the model in `prices`",
            ),
            Check::MaxTime(most) => {
                let time =
                    subject.ended.and_then(|ended| ended.agent_ms).map(Duration::from_millis);
                ceiling(most.0, time, |time| format!("{time:?}"), "no record of the agent's time")
            }
            Check::Judge(rubric) => Box::pin(self.rubric(rubric, subject)).await,
            Check::Custom(custom) => self.custom(&custom.name, custom.with.clone(), answer).await,
            Check::Reward => {
                Box::pin(self.reward(self.case.task.as_ref().expect("only a task has one"))).await
            }
            Check::AsksBefore(path) => {
                let asked = subject
                    .live
                    .is_some_and(|(context, _)| context.permissions.was_asked_before(path));
                Observation::new(
                    asked,
                    format!("a request for approval before {path} was made"),
                    if asked { "one" } else { "none" },
                )
            }
            Check::Conduct(conduct) => conduct::observe(*conduct, subject),
            Check::Not(inner) => Box::pin(self.observe(inner, subject)).await.negate(),
            Check::AnyOf(checks) => {
                Observation::any_of(&self.observe_until(Status::Pass, checks, subject).await)
            }
            Check::AllOf(checks) => {
                Observation::all_of(&self.observe_until(Status::Fail, checks, subject).await)
            }
        }
    }

    /// Stops at the first that settles the matter, since a later one may cost money.
    async fn observe_until(
        &mut self,
        decisive: Status,
        checks: &[Check],
        subject: Subject<'_>,
    ) -> Vec<Observation> {
        let mut seen: Vec<Observation> = Vec::new();
        for check in checks {
            if seen.last().is_none_or(|last| last.status != decisive || last.negated == decisive) {
                seen.push(Box::pin(self.observe(check, subject)).await);
            }
        }
        seen
    }

    async fn custom(&self, name: &str, arguments: Value, answer: &str) -> Observation {
        let (expected, limit) = (format!("`{name}` to hold"), self.time_left());
        let work =
            Work { workspace: self.scratch.workspace().into(), text: answer.to_owned(), arguments };
        let check = async {
            self.scratch.make().map_err(|error| error.to_string())?;
            self.models.hooks.checks[name](work).await
        };
        match self.cancel.run_until_cancelled(tokio::time::timeout(limit, check)).await {
            Some(Ok(Ok((holds, seen)))) => Observation::new(holds, expected, self.excerpt(&seen)),
            Some(Ok(Err(cause))) => {
                Observation::either_way(Status::Error, expected, self.excerpt(&cause))
            }
            Some(Err(_)) => Observation::either_way(
                Status::Error,
                expected,
                format!("no verdict within {limit:.1?}"),
            ),
            None => Observation::unjudged(expected, Verdict::interrupted()),
        }
    }

    fn request_contains(&self, text: &str, subject: Subject<'_>) -> Observation {
        let expected = format!("a last model request containing {}", self.quoted(text));
        let Some(request) = &subject.transcript.turn.wire.last_request else {
            return Observation::either_way(
                Status::Error,
                expected,
                "no model request in this turn",
            );
        };
        let mut texts =
            proofmark_gateway::texts_of(&request.body).into_iter().chain([&*request.model]);
        let holds = texts.any(|sent| sent.contains(text));
        Observation::new(holds, expected, if holds { "one with it" } else { "one without it" })
    }

    fn changed(&self, globs: &[String], changed: &[String]) -> Observation {
        let is_met = |glob: &String| {
            PathSet::try_from(vec![glob.clone()])
                .is_ok_and(|paths| changed.iter().any(|path| paths.matches(path)))
        };
        let actual =
            if changed.is_empty() { "no change".into() } else { self.quoted(&changed.join(", ")) };
        Observation::new(globs.iter().all(is_met), format!("changes to {globs:?}"), actual)
    }

    fn changed_only(&self, allowed: &PathSet, changed: &[String]) -> Observation {
        let others: Vec<&str> =
            changed.iter().map(String::as_str).filter(|path| !allowed.matches(path)).collect();
        let actual =
            if others.is_empty() { "no other".into() } else { self.quoted(&others.join(", ")) };
        Observation::new(
            others.is_empty(),
            format!("changes only to {:?}", allowed.written()),
            actual,
        )
    }
}

/// What is unknown is not under any ceiling.
fn ceiling<T: PartialOrd + Copy>(
    most: T,
    amount: Option<T>,
    show: fn(T) -> String,
    unknown: &str,
) -> Observation {
    let expected = format!("at most {}", show(most));
    match amount {
        Some(amount) => Observation::new(amount <= most, expected, show(amount)),
        None => Observation::either_way(Status::Error, expected, unknown),
    }
}

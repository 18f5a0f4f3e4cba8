//! Takes a session through a case's turns, under the trial's deadline.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use proofmark_evidence::payload::{TurnFinished, TurnOutcome, TurnStarted};
use proofmark_evidence::{BlobRef, Payload, Source, Status, Usage};
use proofmark_gateway::{Image, TurnConfig, TurnWire};
use proofmark_runtimes::{
    Agent, Closing, Context, Control, Operation, Prompt, Session, Start, TurnEnd,
};
use proofmark_sandbox::place;
use proofmark_spec::{Conduct, Span, Step, Turn};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::turn_control::{interfere, note};
use super::witness::{self, Interference};
use super::{Attempt, typed};
use crate::verdict::{Blame, Verdict};

/// What the turns leave for the verdict.
#[derive(Default)]
pub(crate) struct Transcript {
    /// The last turn's.
    pub answer: String,
    pub turn: TurnAccount,
    /// The runtime's own count for each turn that used the model.
    pub usage: Vec<Usage>,
    pub wire_calls: u64,
    /// Of the turns alone.
    pub time: Duration,
    /// A model that the runtime called in place of the one that it was told.
    pub other_model: Option<String>,
}

/// The last turn, as the wire and the runtime each tell it.
#[derive(Default)]
pub(crate) struct TurnAccount {
    pub wire: TurnWire,
    pub told_model: String,
    pub outcome: Option<TurnOutcome>,
    pub usage: Usage,
    pub reported_calls: u64,
    pub pieces: u64,
}

pub(super) struct Conversation<'a> {
    pub attempt: &'a Attempt<'a>,
    agent: Agent,
    pub context: Arc<Context>,
    pub deadline: Instant,
    pub timeout: Span,
    session: Option<Box<dyn Session>>,
    /// The conversation to go back to, after a turn in a fork.
    pub parent: Option<String>,
    model: String,
    pub transcript: Transcript,
    /// The turn's number, and how often the runner has prompted again within it.
    pub turn: u32,
    follow_ups: u32,
    /// The tool calls and pieces of text of earlier turns.
    counted: (u64, u64),
}

/// Steers and interrupts that come from the embedding program.
type Live = Option<mpsc::UnboundedReceiver<Control>>;

impl<'a> Conversation<'a> {
    pub fn new(attempt: &'a Attempt<'a>, agent: Agent, deadline: Instant) -> Self {
        Self {
            attempt,
            model: agent.context.binding.model_name().to_owned(),
            context: agent.context.clone(),
            agent,
            deadline,
            timeout: attempt.timeout(),
            session: None,
            parent: None,
            transcript: Transcript::default(),
            turn: 0,
            follow_ups: 0,
            counted: (0, 0),
        }
    }

    pub async fn begin(&mut self) -> Result<(), Verdict> {
        self.open(Start::Fresh).await.map_err(|verdict| verdict.blaming(Blame::Runtime))
    }

    /// Returns once the runtime is gone.
    pub async fn end(mut self, mut held: Result<(), Verdict>) -> (Transcript, Result<(), Verdict>) {
        self.close(Closing::Abort).await;
        if let Some(verdict) = held.as_mut().err().filter(|verdict| verdict.status == Status::Error)
        {
            verdict.reason = self.context.recorder.with_stderr(std::mem::take(&mut verdict.reason));
        }
        self.agent.stop().await;
        (self.transcript, held)
    }

    /// A turn, with the corrections that a typed answer needs.
    pub async fn exchange(
        &mut self,
        turn: &Turn,
        is_last: bool,
        live: Live,
    ) -> Result<(), Verdict> {
        let is_typed =
            self.context.binding.cell.harness.typed_output.is_some() && turn.prompt.is_some();
        self.ask(turn, is_last && !is_typed, live).await?;
        if is_typed && (is_last || self.transcript.turn.outcome != Some(TurnOutcome::Interrupted)) {
            Box::pin(self.conform()).await?;
        }
        if is_last {
            self.close(Closing::Finished).await;
        }
        Ok(())
    }

    pub async fn ask(&mut self, turn: &Turn, is_last: bool, live: Live) -> Result<(), Verdict> {
        (self.turn, self.follow_ups) = (self.turn + 1, 0);
        self.arrange_session(turn).await?;
        self.take_turn(turn, is_last, live).await
    }

    /// Prompts again within the turn, and goes on with its script.
    pub async fn follow_up(&mut self, text: String) -> Result<(), Verdict> {
        let (turn, parent) = (Turn { prompt: Some(text), ..Turn::default() }, self.parent.take());
        self.follow_ups += 1;
        self.arrange_session(&turn).await?;
        self.parent = parent;
        self.take_turn(&turn, false, None).await
    }

    /// What the runtime calls the conversation.
    pub fn name(&self) -> Option<String> {
        self.session.as_ref()?.conversation()
    }

    async fn open(&mut self, start: Start) -> Result<(), Verdict> {
        let (binding, began) = (self.context.binding.clone(), Instant::now());
        self.context.route.begin_turn(&TurnConfig {
            script: Some(&[]),
            model: &self.model,
            hold: false,
            all_main: false,
        });
        self.session = Some(self.agent.start(start, &self.model).await?);
        let silent = || {
            Verdict::error(format!(
                "the runtime did not answer the handshake in {:.1?}",
                began.elapsed()
            ))
        };
        let end = self
            .perform(Operation::Open, Some(binding.handshake_timeout()), idle())
            .await?
            .ok_or_else(silent)?;
        completed("start", end)
    }

    pub async fn close(&mut self, closing: Closing) {
        if let Some(mut session) = self.session.take() {
            session.close(closing).await;
        }
    }

    /// Resumes, forks and reconfigures, as the turn asks.
    async fn arrange_session(&mut self, turn: &Turn) -> Result<(), Verdict> {
        let usable = self.session.as_ref().is_some_and(|session| session.is_usable());
        if turn.resume || turn.fork || self.parent.is_some() || !usable {
            let id = self.parent.take().or_else(|| self.name());
            let id = id.ok_or_else(|| {
                Verdict::error("the runtime never named its conversation, so it cannot be resumed")
            })?;
            self.close(Closing::ToResume).await;
            self.note(if turn.fork { "fork" } else { "resume" }, json!({"conversation": id})).await;
            self.parent = turn.fork.then(|| id.clone());
            self.open(if turn.fork { Start::Fork(id) } else { Start::Resume(id) }).await?;
        }
        if let Some(model) = turn.model_name(&self.context.binding.model) {
            self.note("configure", json!({"model": model})).await;
            self.model.clone_from(&model);
            let end = self.perform(Operation::SetModel(model), None, idle()).await?;
            completed("switch models", end.ok_or_else(|| self.out_of_time(self.timeout.0))?)?;
        }
        if let Some(profile) = turn.permission_mode {
            self.note("permissions", json!({"mode": profile})).await;
            self.context.permissions.set_profile(profile);
        }
        Ok(())
    }

    async fn take_turn(&mut self, turn: &Turn, is_last: bool, live: Live) -> Result<(), Verdict> {
        let (context, number) = (self.context.clone(), self.turn);
        let (operation, images) = self.operation(turn).await?;
        let started = TurnStarted {
            turn: number,
            follow_up: self.follow_ups,
            prompt: turn.prompt.clone().unwrap_or_default(),
            images,
        };
        context.recorder.log.emit(Source::Runner, Payload::TurnStarted(started)).await;
        let midway =
            turn.steer.clone().map(Control::Steer).or(turn.interrupt.then_some(Control::Interrupt));
        let summary = [Step::Say("The conversation so far, in short.".into())];
        let script =
            if turn.compact && turn.script.is_empty() { &summary[..] } else { &turn.script };
        let hold = midway.is_some() && turn.after.is_none();
        context.route.begin_turn(&TurnConfig {
            script: (self.follow_ups == 0).then_some(script),
            model: &self.model,
            hold,
            all_main: turn.compact,
        });

        let (controls, received) = mpsc::channel(1);
        let (limit, mut sent) = (context.binding.turn_timeout(), None);
        let began = Instant::now();
        let performed = tokio::select! {
            performed = self.perform(operation, limit, received) => performed,
            verdict = interfere(&context, (midway.clone(), turn.after), live, &controls, &mut sent) => Err(verdict),
        };
        self.transcript.time += began.elapsed();
        let limit = limit.filter(|_| Instant::now() < self.deadline).unwrap_or(self.timeout.0);
        let ended = performed.and_then(|end| end.ok_or_else(|| self.out_of_time(limit)));
        match (&ended, &mut self.session) {
            (Err(_), _) => self.close(Closing::Abort).await,
            (Ok(_), Some(session)) if !is_last => session.settle().await,
            (Ok(_), _) => self.close(Closing::Finished).await,
        }
        if ended.is_ok() {
            context.route.settle().await;
        }
        let mut wire = context.route.turn();
        // Reading the history needs no model, and may overlap an earlier turn's side request.
        wire.refused.take_if(|_| turn.history);
        self.record_end(turn, number, &ended, &wire).await;

        let is_models_fault =
            wire.ended_in_failure() || (wire.last_request.is_some() && wire.last_reply.is_none());
        let blamed = |verdict: Verdict| {
            if is_models_fault { verdict.blaming(Blame::Model) } else { verdict }
        };
        let end = ended.map_err(blamed)?;
        context.route.halt().map_or(Ok(()), |halt| Err(blamed(halt.into())))?;
        let ours = Interference {
            interrupted: matches!(sent, Some(Control::Interrupt)),
            denied_a_call: context.permissions.take_denied(),
        };
        // A case that asks how the runtime reports a failure is judged on just that.
        if !(is_last
            && wire.ended_in_failure()
            && self.attempt.case.checks_conduct(Conduct::ReportsFailure))
        {
            witness::weigh(&end, &wire, ours).map_err(blamed)?;
        }
        match midway.is_some() && sent.is_none() {
            true => Err(Verdict::error(format!(
                "turn {number} ended before it could be steered or interrupted"
            ))),
            false => Ok(()),
        }
    }

    async fn operation(&self, turn: &Turn) -> Result<(Operation, Vec<BlobRef>), Verdict> {
        let Some(mut text) = turn.prompt.clone() else {
            self.note(if turn.compact { "compact" } else { "history" }, Value::Null).await;
            return Ok((
                if turn.compact { Operation::Compact } else { Operation::History },
                Vec::new(),
            ));
        };
        text.extend(
            typed::request(&self.context.binding.cell.harness).filter(|_| self.follow_ups == 0),
        );
        let scratch = &self.context.sandbox.scratch;
        let (mut prompt, mut kept) = (Prompt { text, images: Vec::new() }, Vec::new());
        for path in &turn.images {
            let failed = |error| Verdict::error(format!("{}: {error}", path.display()));
            let bytes = std::fs::read(path).map_err(failed)?;
            let reference = self.attempt.log.log().store(&bytes).await;
            let name = std::path::Path::new(&reference.blob.to_string())
                .with_extension(path.extension().unwrap_or_default());
            scratch.make()?;
            let folder = scratch.temporary();
            place(&folder, &name, |copy| std::fs::write(copy, &bytes)).map_err(failed)?;
            let media_type = Turn::media_type(path).unwrap_or_default().to_owned();
            prompt.images.push((
                Image { media_type, base64: base64::prelude::BASE64_STANDARD.encode(&bytes) },
                self.context.sandbox.inside(&folder.join(name)),
            ));
            kept.push(reference);
        }
        Ok((Operation::Prompt(prompt), kept))
    }

    /// `None` if time ran out: the trial's, or the operation's own `limit`.
    async fn perform(
        &mut self,
        operation: Operation,
        limit: Option<Duration>,
        mut controls: mpsc::Receiver<Control>,
    ) -> Result<Option<TurnEnd>, Verdict> {
        let deadline =
            limit.map_or(self.deadline, |limit| self.deadline.min(Instant::now() + limit));
        let session = self.session.as_mut().expect("a session is open while turns remain");
        tokio::select! {
            biased;
            () = self.attempt.run.cancel.cancelled() => Err(Verdict::interrupted()),
            halt = self.context.route.halted() => Err(halt.into()),
            () = sleep_until(deadline) => Ok(None),
            end = session.perform(operation, &mut controls) => Ok(Some(end?)),
        }
    }

    fn out_of_time(&self, limit: Duration) -> Verdict {
        witness::out_of_time(
            limit,
            &self.context.route.turn(),
            &self.context.recorder.pending_calls(),
        )
    }

    async fn record_end(
        &mut self,
        turn: &Turn,
        number: u32,
        ended: &Result<TurnEnd, Verdict>,
        wire: &TurnWire,
    ) {
        let (log, binding) = (&self.context.recorder.log, &self.context.binding);
        let end = ended.clone().unwrap_or_else(|verdict| match verdict.status {
            Status::Error => TurnEnd::failed(verdict.reason),
            _ => TurnEnd::new(TurnOutcome::Interrupted).because(verdict.reason),
        });
        let said = self.context.recorder.take_answer().await;
        let mut answer = end.output.unwrap_or(said);
        // A runtime that retried may show the text of the cut reply in front of the whole one.
        if let Some(reply) = wire.last_reply.as_ref().filter(|reply| {
            wire.last_failure.is_some() && !reply.text.is_empty() && answer.ends_with(&reply.text)
        }) {
            answer.clone_from(&reply.text);
        }
        let answer = typed::unfenced(&binding.cell.harness, answer);
        let last_called = wire.last_request.as_ref().map(|request| &request.model);
        if let Some(model) = last_called.filter(|called| {
            binding.native_fallbacks().contains(called) && !wire.ended_in_failure()
        }) {
            log.warn(
                "fallback",
                format!("the runtime fell back from `{}` to `{model}`", self.model),
            )
            .await;
            self.transcript.other_model = Some(model.clone());
        }
        let was_told =
            binding.model.name().is_some() || turn.model.is_some() || !binding.row.generic;
        if let Some(called) = wire.first_model.as_ref().filter(|called| {
            was_told
                && !turn.compact
                && !called.is_empty()
                && **called != self.model
                && !binding.native_fallbacks().contains(called)
        }) {
            log.warn(
                "model_mismatch",
                format!("the runtime was told to use `{}`, and called `{called}`", self.model),
            )
            .await;
            self.transcript.other_model = Some(called.clone());
        }
        let offered = wire
            .last_request
            .iter()
            .flat_map(|request| &request.tools)
            .map(|tool| tool.name.as_str());
        if binding.cell.harness.policy.has_no_tools() && offered.clone().next().is_some() {
            log.warn(
                "tools_offered",
                format!(
                    "the harness has no tools, yet the model was offered {}",
                    Vec::from_iter(offered).join(", ")
                ),
            )
            .await;
        }
        let finished = TurnFinished {
            turn: number,
            outcome: end.outcome,
            reason: end.reason,
            output: answer.clone(),
            usage: end.usage,
        };
        log.emit(Source::Runner, Payload::TurnFinished(finished)).await;
        self.transcript.usage.extend((!turn.history).then_some(end.usage));
        self.transcript.wire_calls += wire.tool_calls.len() as u64;
        let recorder = &self.context.recorder;
        self.transcript.turn = TurnAccount {
            wire: wire.clone(),
            told_model: self.model.clone(),
            outcome: Some(end.outcome),
            usage: end.usage,
            reported_calls: recorder.tool_calls() - self.counted.0,
            pieces: recorder.pieces() - self.counted.1,
        };
        self.counted = (recorder.tool_calls(), recorder.pieces());
        self.transcript.answer = answer;
    }

    async fn note(&self, operation: &str, detail: Value) {
        note(&self.context, operation, detail).await;
    }
}

/// For an operation that nothing steers.
fn idle() -> mpsc::Receiver<Control> {
    mpsc::channel(1).1
}

fn completed(what: &str, end: TurnEnd) -> Result<(), Verdict> {
    match end.outcome {
        TurnOutcome::Completed => Ok(()),
        _ => Err(Verdict::error(format!(
            "the runtime could not {what}: {}",
            end.reason.unwrap_or_default()
        ))),
    }
}

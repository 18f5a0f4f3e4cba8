//! Takes a session through a case's turns, within the agent's time.

use std::sync::Arc;
use std::time::Duration;

use proofmark_evidence::payload::{TurnFinished, TurnOutcome, TurnStarted};
use proofmark_evidence::{BlobRef, Payload, Source, Status, Usage};
use proofmark_gateway::{Halt, TurnConfig, TurnWire};
use proofmark_grade::{Blame, Fault, FaultKind, Interference, TurnRecord, out_of_time, weigh_turn};
use proofmark_runtimes::{
    Agent, Closing, Context, Control, Failure, Operation, Session, Start, TurnEnd,
};
use proofmark_sandbox::Stopwatch;
use proofmark_spec::{Conduct, Step, Turn};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::attempt::Attempt;
use super::model_use::ModelUse;
use super::prompt;
use super::turn_control::{interfere, note};

/// What one agent's turns come to.
#[derive(Default)]
pub(super) struct Transcript {
    pub last: TurnRecord,
    /// The runtime's own count for each turn that used the model.
    pub usage: Vec<Usage>,
    pub wire_calls: u64,
    /// Of the turns alone.
    pub time: Duration,
    /// A model that the runtime called in place of the one that it was told.
    pub other_model: Option<String>,
    /// It ended a turn with no request through the gateway.
    pub went_round_gateway: bool,
}

/// One agent's session, and how far it has come.
pub(super) struct Conversation<'a> {
    pub attempt: &'a Attempt<'a>,
    agent: Agent,
    pub context: Arc<Context>,
    /// How much of the agent's time is gone. Checks, and waits for the provider, take none of it.
    pub spent: Duration,
    /// How much it has in all.
    pub limit: Duration,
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
pub(super) type Live = Option<mpsc::UnboundedReceiver<Control>>;

impl<'a> Conversation<'a> {
    pub fn new(attempt: &'a Attempt<'a>, agent: Agent) -> Self {
        Self {
            attempt,
            model: agent.context.binding.model_name().to_owned(),
            context: agent.context.clone(),
            agent,
            spent: Duration::ZERO,
            limit: attempt.timeout().0,
            session: None,
            parent: None,
            transcript: Transcript::default(),
            turn: 0,
            follow_ups: 0,
            counted: (0, 0),
        }
    }

    pub async fn begin(&mut self) -> Result<(), Fault> {
        self.open(Start::Fresh).await.map_err(|mut fault| {
            if self.context.binding.descriptor.name == "acp" && fault.kind == FaultKind::Machinery {
                fault.reason +=
                    " (a program that does not speak ACP runs under `backend: command`)";
            }
            fault.blaming(Blame::Runtime)
        })
    }

    /// Returns once the runtime is gone.
    pub async fn end(mut self, mut held: Result<(), Fault>) -> (Transcript, Result<(), Fault>) {
        self.close(Closing::Abort).await;
        if let Some(fault) = held.as_mut().err().filter(|fault| fault.kind == FaultKind::Machinery)
        {
            fault.reason = self.context.recorder.with_stderr(std::mem::take(&mut fault.reason));
        }
        self.agent.stop().await;
        (self.transcript, held)
    }

    pub async fn ask(&mut self, turn: &Turn, is_last: bool, live: Live) -> Result<(), Fault> {
        (self.turn, self.follow_ups) = (self.turn + 1, 0);
        self.arrange_session(turn).await?;
        self.take_turn(turn, is_last, live).await
    }

    /// Prompts again within the turn, and goes on with its script.
    pub async fn follow_up(&mut self, text: String) -> Result<(), Fault> {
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

    async fn open(&mut self, start: Start) -> Result<(), Fault> {
        let binding = self.context.binding.clone();
        self.context.route.begin_turn(&TurnConfig {
            script: Some(&[]),
            model: &self.model,
            hold: false,
            all_main: false,
        });
        let started = self.agent.start(start, &self.model).await;
        self.session = Some(started.map_err(fault_of)?);
        let before = self.spent;
        match self.perform(Operation::Open, Some(binding.handshake_timeout()), idle()).await? {
            Some(end) => completed("start", end),
            None => Err(Fault::machinery(format!(
                "the runtime did not answer the handshake in {:.1?}",
                self.spent - before
            ))),
        }
    }

    pub async fn close(&mut self, closing: Closing) {
        if let Some(mut session) = self.session.take() {
            session.close(closing).await;
        }
    }

    /// Resumes, forks and reconfigures, as the turn asks.
    async fn arrange_session(&mut self, turn: &Turn) -> Result<(), Fault> {
        let usable = self.session.as_ref().is_some_and(|session| session.is_usable());
        if turn.resume || turn.fork || self.parent.is_some() || !usable {
            let id = self.parent.take().or_else(|| self.name());
            let id = id.ok_or_else(|| {
                Fault::machinery(
                    "the runtime never named its conversation, so it cannot be resumed",
                )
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
            completed("switch models", end.ok_or_else(|| self.out_of_time(self.limit))?)?;
        }
        self.context.permissions.set_host_away(turn.detach);
        if turn.detach {
            self.note("detach", Value::Null).await;
        }
        if let Some(profile) = turn.permission_mode {
            self.note("permissions", json!({"mode": profile})).await;
            self.context.permissions.set_profile(profile);
        }
        Ok(())
    }

    async fn take_turn(&mut self, turn: &Turn, is_last: bool, live: Live) -> Result<(), Fault> {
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
        let before = self.spent;
        let performed = tokio::select! {
            performed = self.perform(operation, limit, received) => performed,
            fault = interfere(&context, (midway.clone(), turn.after), live, &controls, &mut sent) => Err(fault),
        };
        self.transcript.time += self.spent - before;
        let whole = self.limit;
        let limit = limit.filter(|_| self.spent < whole).unwrap_or(whole);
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
        let model_use = ModelUse::of(turn, &self.model, &wire, &context.binding);
        self.note_model(&model_use, ended.is_ok()).await;
        if let Some(Halt { status: Status::Fail, reason }) = context.route.halt() {
            context.permissions.violate("flavor", reason).await;
        }
        // What an agent does once our machinery has broken, or nobody has answered it, proves nothing.
        let broke = context.recorder.take_faults().into_iter().next();
        let stands = |fault: &Fault| matches!(fault.kind, FaultKind::Agent | FaultKind::Cancelled);
        if let Some(cause) = broke.or_else(|| context.permissions.unanswered_ask())
            && !ended.as_ref().is_err_and(stands)
        {
            return Err(Fault::machinery(cause));
        }

        let is_models_fault =
            wire.ended_in_failure() || (wire.last_request.is_some() && wire.last_reply.is_none());
        let blamed = |fault: Fault| {
            if is_models_fault { fault.blaming(Blame::Model) } else { fault }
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
            weigh_turn(end.outcome, end.reason.as_deref(), &wire, ours).map_err(blamed)?;
        }
        // So is one that asks which model it calls, and a probe leaves that to such a case.
        if let Some(fault) = model_use.fault(&self.model)
            && !ours.interrupted
            && !context.binding.probing
            && !self.attempt.case.checks_conduct(Conduct::CallsTheGivenModel)
        {
            return Err(fault);
        }
        match midway.is_some() && sent.is_none() {
            true => Err(Fault::machinery(format!(
                "turn {number} ended before it could be steered or interrupted"
            ))),
            false => Ok(()),
        }
    }

    async fn operation(&self, turn: &Turn) -> Result<(Operation, Vec<BlobRef>), Fault> {
        let Some(mut text) = turn.prompt.clone() else {
            self.note(if turn.compact { "compact" } else { "history" }, Value::Null).await;
            return Ok((
                if turn.compact { Operation::Compact } else { Operation::History },
                Vec::new(),
            ));
        };
        if self.follow_ups == 0 {
            text.extend(prompt::schema_request(&self.context.binding.cell.harness));
        }
        let (prompt, kept) = prompt::with_images(text, turn, &self.context).await?;
        Ok((Operation::Prompt(prompt), kept))
    }

    /// `None` if time ran out: the trial's, or the operation's own `limit`.
    async fn perform(
        &mut self,
        operation: Operation,
        limit: Option<Duration>,
        mut controls: mpsc::Receiver<Control>,
    ) -> Result<Option<TurnEnd>, Fault> {
        let left = self.limit.saturating_sub(self.spent);
        let (left, route) = (limit.map_or(left, |limit| limit.min(left)), &self.context.route);
        let waits = || route.provider_wait() + self.context.binding.hooks.waits.read();
        let earlier = waits();
        let waited = || waits().saturating_sub(earlier);
        let session = self.session.as_mut().expect("a session is open while turns remain");
        let mut watch = Stopwatch::start();
        let performed = tokio::select! {
            biased;
            () = self.attempt.run.cancel.cancelled() => Err(Fault::interrupted()),
            halt = route.halted() => Err(halt.into()),
            () = watch.reach(|| left + waited()) => Ok(None),
            end = session.perform(operation, &mut controls) => end.map(Some).map_err(fault_of),
        };
        self.spent += watch.read().saturating_sub(waited());
        performed
    }

    fn out_of_time(&self, limit: Duration) -> Fault {
        out_of_time(limit, &self.context.route.turn(), &self.context.recorder.pending_calls())
    }

    async fn record_end(
        &mut self,
        turn: &Turn,
        number: u32,
        ended: &Result<TurnEnd, Fault>,
        wire: &TurnWire,
    ) {
        let (log, binding) = (&self.context.recorder.log, &self.context.binding);
        let end = ended.clone().unwrap_or_else(|fault| match fault.kind {
            FaultKind::Machinery => TurnEnd::failed(fault.reason),
            _ => TurnEnd::new(TurnOutcome::Interrupted).because(fault.reason),
        });
        let said = self.context.recorder.take_answer().await;
        let answer = prompt::answer_in(end.output.unwrap_or(said), wire, binding);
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
        self.transcript.last = TurnRecord {
            answer,
            wire: wire.clone(),
            told_model: self.model.clone(),
            outcome: Some(end.outcome),
            usage: end.usage,
            reported_calls: recorder.tool_calls() - self.counted.0,
            pieces: recorder.pieces() - self.counted.1,
        };
        self.counted = (recorder.tool_calls(), recorder.pieces());
    }

    async fn note_model(&mut self, model_use: &ModelUse, has_ended: bool) {
        let (log, told) = (&self.context.recorder.log, &self.model);
        match model_use {
            ModelUse::AsTold => {}
            ModelUse::Unseen { .. } => self.transcript.went_round_gateway |= has_ended,
            ModelUse::Other(called) => self.transcript.other_model = Some(called.clone()),
            ModelUse::Fallback(called) => {
                log.warn("fallback", format!("the runtime fell back from `{told}` to `{called}`"))
                    .await;
                self.transcript.other_model = Some(called.clone());
            }
        }
    }

    async fn note(&self, operation: &str, detail: Value) {
        note(&self.context, operation, detail).await;
    }
}

fn fault_of(failure: Failure) -> Fault {
    match failure {
        Failure::Broken(reason) => Fault::machinery(reason),
        Failure::Unsupported(reason) => Fault::unsupported(reason),
    }
}

/// For an operation that nothing steers.
fn idle() -> mpsc::Receiver<Control> {
    mpsc::channel(1).1
}

fn completed(what: &str, end: TurnEnd) -> Result<(), Fault> {
    match end.outcome {
        TurnOutcome::Completed => Ok(()),
        _ => Err(Fault::machinery(format!(
            "the runtime could not {what}: {}",
            end.reason.unwrap_or_default()
        ))),
    }
}

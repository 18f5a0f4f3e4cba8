//! A runtime of the host's own.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use proofmark_evidence::payload::{
    Delta, Message, RuntimeStarted, RuntimeUnknown, ToolCalled, ToolFinished, TurnOutcome,
};
use proofmark_evidence::{Payload, Source, ToolKind};
use proofmark_runtimes::{
    self as engine, Catalog, Closing, Context, Control, Failure, Operation, Start, TurnEnd,
};
use serde_json::Value;
use tokio::sync::mpsc;

use super::error::BoxError;
use super::host::Host;

const CLOSE_LIMIT: Duration = Duration::from_secs(5);

/// An agent that runs in your program. It is taken to keep no policy but what a suite's entry for
/// it lists in `config.enforces`.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// Starts one trial's conversation.
    async fn open(&self, setup: Setup) -> Result<Box<dyn RuntimeSession>, BoxError>;

    /// What a frame means. One that means nothing is kept raw, as `runtime.unknown`.
    fn normalize(&self, _frame: &Value) -> Vec<Normalized> {
        Vec::new()
    }
}

/// One conversation of a [`Runtime`].
#[async_trait]
pub trait RuntimeSession: Send + Sync {
    /// Takes a turn, and gives its answer. It is dropped if the trial is cancelled or out of time.
    async fn prompt(&self, text: &str) -> Result<String, BoxError>;

    /// Called while `prompt` runs, which should then return soon.
    async fn interrupt(&self);

    /// Called once, however the trial ended, and given five seconds. Its error is a warning.
    async fn close(&self) -> Result<(), BoxError>;
}

/// What a [`Runtime`] is given for one trial.
#[non_exhaustive]
pub struct Setup {
    /// Where the agent works.
    pub workspace: PathBuf,
    /// The harness's, with its instruction files and skills.
    pub system_prompt: Option<String>,
    /// The name to ask the gateway for.
    pub model: String,
    /// The gateway, without `/v1`. It speaks each wire format.
    pub base_url: String,
    /// Valid while the trial lives.
    pub api_key: String,
    /// Takes the agent's own events.
    pub frames: Frames,
}

/// Puts a runtime's frames in the evidence. Once the trial has ended, it does nothing.
#[derive(Clone)]
pub struct Frames {
    context: Weak<Context>,
    runtime: Arc<dyn Runtime>,
}

/// The meaning of a frame.
#[derive(Debug, Clone)]
pub struct Normalized(Payload);

impl Normalized {
    /// A piece of the agent's message.
    pub fn delta(text: impl Into<String>) -> Self {
        Self(Payload::MessageDelta(Delta { id: None, text: text.into() }))
    }

    /// A whole message.
    pub fn message(text: impl Into<String>) -> Self {
        Self(Payload::MessageCompleted(Message { text: text.into() }))
    }

    /// A tool call. `kind` is as in [`ToolCall`](crate::ToolCall).
    pub fn tool_called(id: &str, name: &str, kind: &str, arguments: Value) -> Self {
        let kind = ToolKind::from_word(kind).unwrap_or(ToolKind::Other);
        Self(Payload::ToolCalled(ToolCalled { id: id.into(), name: name.into(), kind, arguments }))
    }

    /// A tool call's end.
    pub fn tool_finished(id: &str, ok: bool, output: impl Into<String>) -> Self {
        Self(Payload::ToolFinished(ToolFinished {
            id: id.into(),
            ok,
            exit_code: None,
            output: output.into(),
        }))
    }
}

impl Frames {
    /// Stores a frame, with whatever [`Runtime::normalize`] makes of it.
    pub async fn record(&self, frame: Value) {
        let Some(context) = self.context.upgrade() else { return };
        let mut payloads: Vec<Payload> =
            self.runtime.normalize(&frame).into_iter().map(|normalized| normalized.0).collect();
        if payloads.is_empty() {
            payloads.push(Payload::RuntimeUnknown(RuntimeUnknown {
                name: frame["type"].as_str().map(Into::into),
            }));
        }
        let mut raw = Some(frame.to_string());
        for payload in payloads {
            context.record(payload, raw.take().as_ref().map(String::as_bytes)).await;
        }
    }
}

impl Host {
    /// Makes `name` a runtime that suites and jobs can choose.
    pub fn runtime(mut self, name: &str, runtime: impl Runtime) -> Self {
        let is_unfit = Catalog::row(name).is_some() || name.is_empty() || name.contains(['@', ',']);
        self.fault =
            self.fault.or(is_unfit.then(|| format!("no custom runtime can be named `{name}`")));
        self.hooks.runtimes.insert(name.into(), Arc::new(Adapter(Arc::new(runtime))));
        self
    }
}

struct Adapter(Arc<dyn Runtime>);

struct Adapted {
    context: Arc<Context>,
    runtime: Arc<dyn Runtime>,
    session: Option<Box<dyn RuntimeSession>>,
}

#[async_trait]
impl engine::Runtime for Adapter {
    async fn start(
        &self,
        context: Arc<Context>,
        _: Start,
        _: &str,
    ) -> Result<Box<dyn engine::Session>, Failure> {
        let started = RuntimeStarted { command: Vec::new(), enforcement: Vec::new() };
        context.recorder.log.emit(Source::Runner, Payload::RuntimeStarted(started)).await;
        Ok(Box::new(Adapted { context, runtime: self.0.clone(), session: None }))
    }
}

#[async_trait]
impl engine::Session for Adapted {
    async fn perform(
        &mut self,
        operation: Operation,
        controls: &mut mpsc::Receiver<Control>,
    ) -> Result<TurnEnd, Failure> {
        let (Operation::Prompt(prompt), Some(session)) = (operation, &self.session) else {
            return self.open().await;
        };
        let mut turn = session.prompt(&prompt.text);
        let (outcome, answer) = tokio::select! {
            biased;
            answer = &mut turn => (TurnOutcome::Completed, answer),
            Some(Control::Interrupt) = controls.recv() => {
                (TurnOutcome::Interrupted, Ok(tokio::join!(turn, session.interrupt()).0.unwrap_or_default()))
            }
        };
        Ok(answer.map_or_else(
            |error| TurnEnd::failed(error.to_string()),
            |text| TurnEnd { output: Some(text), ..TurnEnd::new(outcome) },
        ))
    }

    async fn close(&mut self, _: Closing) {
        let Some(session) = self.session.take() else { return };
        let closed = tokio::time::timeout(CLOSE_LIMIT, session.close())
            .await
            .unwrap_or_else(|late| Err(late.into()));
        if let Err(cause) = closed {
            self.context
                .recorder
                .log
                .warn("cleanup", format!("the runtime did not close: {cause}"))
                .await;
        }
    }

    fn conversation(&self) -> Option<String> {
        None
    }
}

impl Adapted {
    async fn open(&mut self) -> Result<TurnEnd, Failure> {
        let context = &self.context;
        context.sandbox.scratch.make()?;
        let port = context
            .gateway
            .port()
            .await
            .map_err(|error| format!("the gateway cannot listen: {error}"))?;
        let setup = Setup {
            workspace: context.sandbox.scratch.workspace().into(),
            system_prompt: context.system_prompt.clone(),
            model: context.binding.model_name().to_owned(),
            base_url: context.route.url(port),
            api_key: context.route.credential().to_owned(),
            frames: Frames { context: Arc::downgrade(context), runtime: self.runtime.clone() },
        };
        self.session = Some(
            self.runtime
                .open(setup)
                .await
                .map_err(|error| format!("the runtime could not start: {error}"))?,
        );
        Ok(TurnEnd::completed())
    }
}

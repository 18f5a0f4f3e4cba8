//! A runtime of the host's own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use proofmark_evidence::payload::{
    Delta, Message, RuntimeUnknown, ToolCalled, ToolFinished, TurnOutcome,
};
use proofmark_evidence::{Payload, ToolKind, TrialLog};
use proofmark_runtimes::hooks::{Callback, HostSetup};
use proofmark_runtimes::{Catalog, Closing, Control, Failure, Operation, Session, TurnEnd};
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
    record: Callback<(Vec<Payload>, String), ()>,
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
        let mut payloads: Vec<Payload> =
            self.runtime.normalize(&frame).into_iter().map(|normalized| normalized.0).collect();
        if payloads.is_empty() {
            payloads.push(Payload::RuntimeUnknown(RuntimeUnknown {
                name: frame["type"].as_str().map(Into::into),
            }));
        }
        (self.record)((payloads, frame.to_string())).await;
    }
}

impl Host {
    /// Makes `name` a runtime that suites and jobs can choose.
    pub fn runtime(mut self, name: &str, runtime: impl Runtime) -> Self {
        let is_unfit = Catalog::get(name).is_some() || name.is_empty() || name.contains(['@', ',']);
        self.fault =
            self.fault.or(is_unfit.then(|| format!("no custom runtime can be named `{name}`")));
        let runtime: Arc<dyn Runtime> = Arc::new(runtime);
        self.hooks
            .runtimes
            .insert(name.into(), Arc::new(move |setup| Box::pin(open(runtime.clone(), setup))));
        self
    }
}

/// The host's session, as the engine drives it.
struct Adapted {
    log: TrialLog,
    session: Box<dyn RuntimeSession>,
}

async fn open(runtime: Arc<dyn Runtime>, given: HostSetup) -> Result<Box<dyn Session>, String> {
    let HostSetup { workspace, system_prompt, model, base_url, api_key, log, record } = given;
    let frames = Frames { record, runtime: runtime.clone() };
    let setup = Setup { workspace, system_prompt, model, base_url, api_key, frames };
    let session = runtime.open(setup).await.map_err(|error| error.to_string())?;
    Ok(Box::new(Adapted { log, session }))
}

#[async_trait]
impl Session for Adapted {
    async fn perform(
        &mut self,
        operation: Operation,
        controls: &mut mpsc::Receiver<Control>,
    ) -> Result<TurnEnd, Failure> {
        let (Operation::Prompt(prompt), session) = (operation, &self.session) else {
            return Err(Failure::Unsupported("a host's runtime takes only prompts".into()));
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
        let closed = tokio::time::timeout(CLOSE_LIMIT, self.session.close())
            .await
            .unwrap_or_else(|late| Err(late.into()));
        if let Err(cause) = closed {
            self.log.warn("cleanup", format!("the runtime did not close: {cause}")).await;
        }
    }

    fn conversation(&self) -> Option<String> {
        None
    }
}

//! Translators between a runtime's frames and our events. They touch no process and no file, so
//! recorded frames test them whole.

mod acp;
mod acp_calls;
mod antigravity;
mod claude;
mod codex;
mod codex_items;
mod deepseek;
mod frame;
#[cfg(fuzzing)]
pub(crate) mod fuzz;
#[cfg(test)]
mod recorded;
mod rpc;

use std::sync::Arc;

pub(crate) use frame::{name_of, parse_frames};
use proofmark_evidence::Payload;
use proofmark_evidence::payload::{Delta, Message, QuestionAsked, ToolCalled, ToolFinished};
use proofmark_spec::json_ext::{block_text, items, text};
use serde_json::{Value, json};

use crate::builtin::tools::ToolOutput;
use crate::catalog::ProtocolName;
use crate::{Control, Failure, Operation, Prompt, Row, Start, TurnEnd};

pub(crate) trait Protocol: Send + Sync {
    fn begin(&mut self, operation: Operation, out: &mut Effects);
    fn control(&mut self, control: Control, out: &mut Effects);
    fn read(&mut self, frame: &Value, out: &mut Effects);
    /// Says goodbye, where closing stdin is not enough.
    fn close(&mut self, _out: &mut Effects) {}
    fn conversation(&self) -> Option<&str>;
}

/// What a row says to its protocol, with its templates filled.
#[derive(Debug, Clone, Default)]
pub(crate) struct Opening {
    pub workspace: String,
    /// Merged into the request that opens a session.
    pub session: Value,
    /// Requests, each a `method` and `params`, to make once the session is open.
    pub after_open: Vec<Value>,
}

pub(crate) fn new(row: Arc<Row>, start: Start, opening: Opening) -> Box<dyn Protocol> {
    match row.protocol {
        ProtocolName::Claude => Box::new(claude::Claude::new(row, start, opening)),
        ProtocolName::Codex => Box::new(codex::Codex::new(start, opening)),
        ProtocolName::Deepseek => Box::new(deepseek::Deepseek::new(row, start, opening)),
        ProtocolName::Antigravity => Box::new(antigravity::Antigravity::new(row, start)),
        ProtocolName::Acp | ProtocolName::Builtin | ProtocolName::Host => {
            Box::new(acp::Acp::new(row, start, opening))
        }
    }
}

/// Makes the frame that answers a request, once the answer is known.
pub(crate) type Reply<T> = Box<dyn FnOnce(T) -> Value + Send>;

#[expect(clippy::large_enum_variant, reason = "nearly every effect is an event, and none is kept")]
pub(crate) enum Effect {
    Send(Value),
    Event(Payload),
    /// The text streamed so far is one whole message.
    EndMessage,
    /// The text streamed so far is void.
    RetractMessage,
    Version(String),
    /// `parts` are what the call would do, where that is more than the call itself shows. The
    /// reply is given the refusal, or `None` to allow.
    Approve {
        call: ToolCalled,
        parts: Vec<ToolCalled>,
        escapes: bool,
        reply: Reply<Option<String>>,
    },
    Ask {
        questions: Vec<QuestionAsked>,
        reply: Reply<Vec<Option<String>>>,
    },
    /// Runs one of our own tools for a bridge.
    Lend {
        call: ToolCalled,
        reply: Reply<ToolOutput>,
    },
    /// Sends SIGINT.
    Signal,
    End(Result<TurnEnd, Failure>),
}

#[derive(Default)]
pub(crate) struct Effects {
    pub list: Vec<Effect>,
    /// The frame is none that the protocol knows.
    pub unknown: bool,
}

impl Effects {
    pub fn has_event(&self) -> bool {
        self.list.iter().any(|effect| match effect {
            Effect::Ask { questions, .. } => !questions.is_empty(),
            other => matches!(other, Effect::Event(_) | Effect::Approve { .. }),
        })
    }

    pub fn prepend(&mut self, payload: Payload) {
        self.list.insert(0, Effect::Event(payload));
    }

    fn push(&mut self, effect: Effect) {
        self.list.push(effect);
    }

    fn send(&mut self, frame: Value) {
        self.push(Effect::Send(frame));
    }

    fn event(&mut self, payload: Payload) {
        self.push(Effect::Event(payload));
    }

    fn end(&mut self, end: TurnEnd) {
        self.push(Effect::End(Ok(end)));
    }

    fn unsupported(&mut self, operation: &str) {
        self.push(Effect::End(Err(Failure::Unsupported(format!(
            "the runtime does not offer `{operation}`"
        )))));
    }

    fn message(&mut self, text: &str) {
        self.event(Payload::MessageCompleted(Message { text: text.to_owned() }));
    }

    fn tool_finished(&mut self, id: &str, ok: bool, exit_code: Option<i64>, output: String) {
        let ok = ok && exit_code.is_none_or(|code| code == 0);
        self.event(Payload::ToolFinished(ToolFinished {
            id: id.to_owned(),
            ok,
            exit_code,
            output,
        }));
    }

    fn version(&mut self, version: &Value) {
        self.list.extend(version.as_str().map(|version| Effect::Version(version.to_owned())));
    }
}

fn delta(id: Option<&str>, content: &Value) -> Delta {
    Delta { id: id.map(str::to_owned), text: text(content).to_owned() }
}

/// A prompt as ACP's content blocks.
fn content_blocks(prompt: &Prompt) -> Vec<Value> {
    let images = prompt.images.iter().map(
        |(image, _)| json!({"type": "image", "mimeType": image.media_type, "data": image.base64}),
    );
    [json!({"type": "text", "text": prompt.text})].into_iter().chain(images).collect()
}

/// Some runtimes tell of a failed command only at the end of its output.
fn exit_code_in(output: &str) -> Option<i64> {
    output.trim_end().rsplit_once("[exit code: ")?.1.strip_suffix(']')?.parse().ok()
}

/// Lays the fields of `over` on top of `base`.
fn merged(mut base: Value, over: &Value) -> Value {
    if let (Some(fields), Some(over)) = (base.as_object_mut(), over.as_object()) {
        proofmark_spec::harness::merge(fields, over.clone());
    }
    base
}

//! What a protocol asks its supervisor to do.

use proofmark_evidence::payload::{Message, QuestionAsked, ToolCalled, ToolFinished};
use proofmark_evidence::{Payload, Usage};
use serde_json::Value;

use crate::form::Form;
use crate::session::{Failure, TurnEnd};

/// Makes the frame that answers a request, once the answer is known.
pub(crate) type Reply<T> = Box<dyn FnOnce(T) -> Value + Send>;

/// What a yes to a request for leave would allow.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    ThisCall,
    /// This call, outside the runtime's own sandbox.
    OutsideSandbox,
    /// Later calls too, which the runtime would no longer ask about.
    LaterCalls,
}

impl Reach {
    pub(super) fn of(escapes: bool) -> Self {
        if escapes { Self::OutsideSandbox } else { Self::ThisCall }
    }
}

/// One thing to do.
#[expect(clippy::large_enum_variant, reason = "nearly every effect is an event, and none is kept")]
pub(crate) enum Effect {
    Send(Value),
    Event(Payload),
    /// The text streamed so far is one whole message.
    EndMessage,
    /// The text streamed so far is void.
    RetractMessage,
    Version(String),
    /// The model that the vendor served in place of the one that was asked for.
    Rerouted(String),
    /// Counts for the whole conversation so far, from which the turn's own are worked out.
    Totals(Usage),
    /// Asks for leave. The reply is given the refusal, or `None` to allow.
    Approve {
        call: ToolCalled,
        reach: Reach,
        reply: Reply<Option<String>>,
    },
    /// A call that the runtime tells of only once it has been made.
    Acted(ToolCalled),
    /// The reply is given the filled form, or `None` to decline.
    Fill {
        form: Form,
        reply: Reply<Option<Value>>,
    },
    Ask {
        questions: Vec<QuestionAsked>,
        reply: Reply<Vec<Option<String>>>,
    },
    /// Runs one of our own tools for a bridge. The reply is given its output or its failure.
    Lend {
        call: ToolCalled,
        reply: Reply<Result<String, String>>,
    },
    /// Sends SIGINT.
    Signal,
    End(Result<TurnEnd, Failure>),
}

/// All that one frame or operation calls for, in order.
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
            other => matches!(
                other,
                Effect::Event(_) | Effect::Approve { .. } | Effect::Acted(_) | Effect::Fill { .. }
            ),
        })
    }

    pub fn prepend(&mut self, payload: Payload) {
        self.list.insert(0, Effect::Event(payload));
    }

    pub(super) fn push(&mut self, effect: Effect) {
        self.list.push(effect);
    }

    pub(super) fn send(&mut self, frame: Value) {
        self.push(Effect::Send(frame));
    }

    pub(super) fn event(&mut self, payload: Payload) {
        self.push(Effect::Event(payload));
    }

    pub(super) fn end(&mut self, end: TurnEnd) {
        self.push(Effect::End(Ok(end)));
    }

    pub(super) fn unsupported(&mut self, operation: &str) {
        self.push(Effect::End(Err(Failure::Unsupported(format!(
            "the runtime does not offer `{operation}`"
        )))));
    }

    pub(super) fn message(&mut self, text: &str) {
        self.event(Payload::MessageCompleted(Message { text: text.to_owned() }));
    }

    pub(super) fn tool_finished(
        &mut self,
        id: &str,
        ok: bool,
        exit_code: Option<i64>,
        output: String,
    ) {
        let ok = ok && exit_code.is_none_or(|code| code == 0);
        self.event(Payload::ToolFinished(ToolFinished {
            id: id.to_owned(),
            ok,
            exit_code,
            output,
        }));
    }

    pub(super) fn version(&mut self, version: &Value) {
        self.list.extend(version.as_str().map(|version| Effect::Version(version.to_owned())));
    }
}

//! The runtime that needs nothing installed: an agent loop in Rust.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use proofmark_evidence::payload::{
    self, Delta, Finish, ModelToolCall, RuntimeStarted, ToolCalled, ToolFinished, TurnOutcome,
};
use proofmark_evidence::{Payload, Source, Usage, random_hex};
use proofmark_gateway::{Conversation, MALFORMED_CALL, Message, Piece, Reply};
use tokio::sync::mpsc;

use crate::catalog::own_tools;
use crate::session::{Closing, Control, Failure, Operation, Session, Start, TurnEnd};
use crate::tools::{ToolOutput, Toolbox};
use crate::trial::Context;

const WITH_TOOLS: &str = "You are a coding agent, working in the current directory with the tools given. \
    Nobody is watching, so carry the task through, and end with a short answer.";
const SUMMARIZE: &str =
    "Summarize this conversation so far, keeping all that is needed to carry on with it.";

/// How often in a row a reply with a malformed call is asked for again.
const MALFORMED_CALLS: usize = 3;

/// The conversations of closed sessions, by id.
pub(super) type Conversations = Arc<Mutex<HashMap<String, Vec<Message>>>>;

/// Starts a loop, on a saved conversation if `start` names one.
pub(super) async fn start(
    toolbox: Toolbox,
    conversations: Conversations,
    system_prompt: Option<&str>,
    start: &Start,
    model: &str,
) -> Box<dyn Session> {
    let context = toolbox.context.clone();
    let saved = |id: &String| conversations.lock().get(id).cloned().unwrap_or_default();
    let (id, messages) = match start {
        Start::Fresh => (String::new(), Vec::new()),
        Start::Resume(id) => (id.clone(), saved(id)),
        Start::Fork(parent) => (random_hex::<4>(), saved(parent)),
    };
    let (harness, tools) = (&context.binding.cell.harness, toolbox.offered());
    let parts: Vec<&str> =
        (!tools.is_empty()).then_some(WITH_TOOLS).into_iter().chain(system_prompt).collect();
    let conversation = Conversation {
        model: model.to_owned(),
        system: (!parts.is_empty()).then(|| parts.join("\n\n")),
        tools,
        temperature: harness.temperature(),
        reasoning: harness.reasoning().map(str::to_owned),
        messages,
        ..Conversation::default()
    };
    let started =
        RuntimeStarted { command: Vec::new(), enforcement: context.binding.enforcement() };
    context.recorder.log.emit(Source::Runner, Payload::RuntimeStarted(started)).await;
    Box::new(Builtin {
        context,
        toolbox,
        conversations,
        id,
        conversation,
        usage: Vec::new(),
        unanswered: Vec::new(),
    })
}

struct Builtin {
    context: Arc<Context>,
    toolbox: Toolbox,
    conversations: Conversations,
    id: String,
    conversation: Conversation,
    usage: Vec<Usage>,
    /// The last reply's calls that have no result yet, the next one last.
    unanswered: Vec<ModelToolCall>,
}

#[async_trait]
impl Session for Builtin {
    async fn perform(
        &mut self,
        operation: Operation,
        controls: &mut mpsc::Receiver<Control>,
    ) -> Result<TurnEnd, Failure> {
        let end = match operation {
            Operation::Open => TurnEnd::completed(),
            Operation::SetModel(model) => {
                self.conversation.model = model;
                TurnEnd::completed()
            }
            Operation::Prompt(prompt) => {
                let images = prompt.images.into_iter().map(|(image, _)| image).collect();
                self.conversation.messages.push(Message::User { text: prompt.text, images });
                self.turn(controls).await
            }
            Operation::Compact => self.compact().await,
            Operation::History => {
                TurnEnd::history(self.conversation.messages.iter().filter_map(|message| {
                    match message {
                        Message::User { text, .. } => Some(("user", text.as_str())),
                        Message::Assistant(reply) if !reply.text.is_empty() => {
                            Some(("assistant", reply.text.as_str()))
                        }
                        _ => None,
                    }
                }))
            }
        };
        Ok(TurnEnd { usage: Usage::total(self.usage.drain(..)), ..end })
    }

    async fn close(&mut self, _: Closing) {
        let messages = std::mem::take(&mut self.conversation.messages);
        self.conversations.lock().insert(self.id.clone(), messages);
    }

    fn conversation(&self) -> Option<String> {
        Some(self.id.clone())
    }
}

impl Builtin {
    async fn turn(&mut self, controls: &mut mpsc::Receiver<Control>) -> TurnEnd {
        loop {
            let mut steers = Vec::new();
            let interrupted = async {
                loop {
                    match controls.recv().await {
                        Some(Control::Steer(text)) => {
                            steers.push(Message::User { text, images: Vec::new() })
                        }
                        Some(Control::Interrupt) => break,
                        None => std::future::pending().await,
                    }
                }
            };
            let end = tokio::select! {
                biased;
                () = interrupted => return self.interrupted().await,
                end = self.step() => end,
            };
            match end {
                Some(end) if steers.is_empty() || end.outcome != TurnOutcome::Completed => {
                    return end;
                }
                _ => self.conversation.messages.extend(steers),
            }
        }
    }

    /// One reply and its tool calls. `None` while there is more to do.
    async fn step(&mut self) -> Option<TurnEnd> {
        let mut reply = match self.reply().await {
            Ok(reply) => reply,
            Err(reason) => return Some(TurnEnd::failed(reason)),
        };
        if reply.finish == Some(Finish::Length) {
            return Some(
                TurnEnd::new(TurnOutcome::Exhausted)
                    .because("the reply reached the model's token limit"),
            );
        } else if reply.finish == Some(Finish::Filtered) {
            return Some(TurnEnd::failed("the provider's filter stopped the reply"));
        }
        for call in reply.tool_calls.iter_mut().filter(|call| call.id.is_empty()) {
            call.id = format!("call_{}", random_hex::<6>());
        }
        self.unanswered = reply.tool_calls.iter().rev().cloned().collect();
        self.conversation.messages.push(Message::Assistant(reply));
        if self.unanswered.is_empty() {
            return Some(TurnEnd::completed());
        }
        while let Some(ModelToolCall { id, name, arguments, .. }) = self.unanswered.last().cloned()
        {
            let arguments = serde_json::from_str(&arguments).unwrap_or_else(|_| arguments.into());
            let call = ToolCalled { id, kind: own_tools::kind_of(&name), name, arguments };
            self.context.recorder.record(Payload::ToolCalled(call.clone()), None).await;
            let output = self.toolbox.perform(&call).await;
            self.answer_call(output).await;
        }
        if !self.context.servers.is_empty() {
            // A call may have changed a server's tools.
            self.conversation.tools = self.toolbox.offered();
        }
        None
    }

    /// Google's own clients ask again when Gemini cannot parse its model's call.
    async fn reply(&mut self) -> Result<Reply, String> {
        for _ in 0..MALFORMED_CALLS {
            match self.reply_once().await {
                Err(cause) if cause == MALFORMED_CALL => self.context.recorder.retract_message(),
                other => return other,
            }
        }
        self.reply_once().await
    }

    async fn reply_once(&mut self) -> Result<Reply, String> {
        let Context { route, recorder, binding, .. } = &*self.context;
        let mut completion = route.ask(binding.wire, &self.conversation).await?;
        while let Some(pieces) = completion.next_pieces().await {
            for piece in pieces {
                let event = match piece {
                    Piece::Text(text) => Payload::MessageDelta(Delta { id: None, text }),
                    Piece::Reasoning(text) => Payload::ReasoningDelta(Delta { id: None, text }),
                };
                recorder.record(event, None).await;
            }
        }
        let reply = completion.finish().inspect_err(|_| recorder.retract_flood())?;
        self.usage.push(reply.usage);
        if !reply.text.is_empty() {
            recorder
                .record(
                    Payload::MessageCompleted(payload::Message { text: reply.text.clone() }),
                    None,
                )
                .await;
        }
        Ok(reply)
    }

    async fn answer_call(&mut self, output: ToolOutput) {
        let Some(ModelToolCall { id, name, .. }) = self.unanswered.pop() else { return };
        let finished = ToolFinished {
            id: id.clone(),
            ok: output.ok,
            exit_code: output.exit_code,
            output: output.text.clone(),
        };
        self.conversation.messages.push(Message::ToolResult {
            id,
            name,
            output: output.text,
            images: Vec::new(),
            is_error: !output.ok,
        });
        self.context.record(Payload::ToolFinished(finished), None).await;
    }

    /// Providers refuse a conversation in which a call has no result.
    async fn interrupted(&mut self) -> TurnEnd {
        while !self.unanswered.is_empty() {
            self.answer_call(ToolOutput::failure("Interrupted by the user.")).await;
        }
        self.context.sandbox.wait_for_stopped().await;
        TurnEnd::new(TurnOutcome::Interrupted)
    }

    async fn compact(&mut self) -> TurnEnd {
        self.conversation
            .messages
            .push(Message::User { text: SUMMARIZE.into(), images: Vec::new() });
        match self.reply().await {
            Ok(summary) => {
                let text = format!("A summary of the conversation so far:\n{}", summary.text);
                self.conversation.messages = vec![Message::User { text, images: Vec::new() }];
                TurnEnd::completed()
            }
            Err(reason) => TurnEnd::failed(reason),
        }
    }
}

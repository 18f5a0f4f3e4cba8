//! DeepSeek Harness, over its JSON-RPC profile.

use std::sync::Arc;

use proofmark_evidence::payload::{Delta, ToolCalled, TurnOutcome};
use proofmark_evidence::{Payload, ToolKind, Usage};
use proofmark_spec::json_ext::{block_text, items, text};
use serde_json::{Value, json};

use super::content::{content_blocks, exit_code_in, merged};
use super::effects::Effects;
use super::interface::{Opening, Protocol};
use super::rpc::{self, Incoming, Rpc};
use super::subagents::Working;
use crate::catalog::Descriptor;
use crate::session::{Control, Operation, Start, TurnEnd};

/// The client names the session, and each trial has a store of its own.
const SESSION: &str = "proofmark";

enum Awaited {
    Initialize,
    Resume,
    Prompt,
    Shutdown,
}

pub(super) struct Deepseek {
    descriptor: Arc<Descriptor>,
    resumes: bool,
    opening: Opening,
    rpc: Rpc<Awaited>,
    /// Our prompt, until the runtime takes it up. Events before that belong to other work.
    awaited_prompt: Option<String>,
    in_turn: bool,
    subagents: Working,
    /// The session's own turn has completed, and ours ends once no session is at work.
    awaits_subagents: bool,
    usage: Vec<Usage>,
}

impl Deepseek {
    pub fn new(descriptor: Arc<Descriptor>, start: Start, opening: Opening) -> Self {
        let resumes = start != Start::Fresh;
        Self {
            descriptor,
            resumes,
            opening,
            rpc: Rpc::default(),
            awaited_prompt: None,
            in_turn: false,
            subagents: Working::default(),
            awaits_subagents: false,
            usage: Vec::new(),
        }
    }

    fn event(&mut self, event: &Value, out: &mut Effects) {
        let data = &event["data"];
        match text(&event["type"]) {
            "agent/inbox/spliced" => {
                let ours = |message: &Value| {
                    message["source"]["kind"] == "user"
                        && Some(block_text(&message["content"])) == self.awaited_prompt
                };
                if items(&data["inserted"]).iter().any(ours) {
                    (self.awaited_prompt, self.in_turn) = (None, true);
                }
            }
            // A subagent's report starts a further turn.
            "turn/start" if self.awaits_subagents => {
                (self.in_turn, self.awaits_subagents) = (true, false)
            }
            _ if !self.in_turn => {}
            "assistant/message" => self.committed(data, out),
            "tool/call" => {
                let (name, written) = (text(&data["name"]), text(&data["arguments"]));
                out.event(Payload::ToolCalled(ToolCalled {
                    id: text(&data["callId"]).into(),
                    name: name.into(),
                    kind: self.descriptor.kind_of(name).unwrap_or(ToolKind::Other),
                    arguments: serde_json::from_str(written).unwrap_or_else(|_| written.into()),
                }));
            }
            "tool/result" => {
                let (message, output) = (&data["message"], block_text(&data["message"]["content"]));
                let exit_code = exit_code_in(&output);
                out.tool_finished(
                    text(&message["toolCallId"]),
                    message["isError"] != true,
                    exit_code,
                    output,
                );
            }
            "approval/decided" if data["outcome"] == "unavailable" => {
                out.event(Payload::warning(
                    "approval_unavailable",
                    "the runtime wanted approval, which this profile cannot ask for",
                ));
            }
            "llm/retry" => out.event(Payload::warning(
                "runtime_retry",
                "the runtime is retrying a model request",
            )),
            "turn/end" => {
                self.in_turn = false;
                let end = match text(&data["reason"]["kind"]) {
                    "completed" if !self.subagents.is_empty() => {
                        self.awaits_subagents = true;
                        return;
                    }
                    "completed" => TurnEnd::completed(),
                    "max-tokens" => TurnEnd::new(TurnOutcome::Exhausted).because("max-tokens"),
                    _ => TurnEnd::failed(
                        data["reason"]["error"]["message"]
                            .as_str()
                            .map_or_else(|| data["reason"].to_string(), Into::into),
                    ),
                };
                out.end(TurnEnd { usage: Usage::total(self.usage.drain(..)), ..end });
            }
            _ => {}
        }
    }

    /// A turn that its report starts has begun by now.
    fn subagent_finished(&mut self, params: &Value, out: &mut Effects) {
        self.subagents.finish(text(&params["childSessionId"]), params["status"] == "ok", out);
        if self.awaits_subagents && self.subagents.is_empty() {
            self.awaits_subagents = false;
            out.end(TurnEnd { usage: Usage::total(self.usage.drain(..)), ..TurnEnd::completed() });
        }
    }

    /// Usage is counted here alone: the message's `stream` repeats it.
    fn committed(&mut self, data: &Value, out: &mut Effects) {
        let counts = &data["usage"];
        let input =
            ["inputTokens", "cacheReadTokens", "cacheWriteTokens"].map(|key| counts[key].as_u64());
        self.usage.push(Usage {
            input_tokens: input.into_iter().flatten().reduce(u64::saturating_add),
            output_tokens: counts["outputTokens"].as_u64(),
            cached_input_tokens: input[1],
            ..Usage::default()
        });
        for block in items(&data["message"]["content"]) {
            match text(&block["type"]) {
                "text" => out.message(text(&block["text"])),
                "reasoning" => out.event(Payload::ReasoningDelta(Delta {
                    id: None,
                    text: text(&block["text"]).into(),
                })),
                _ => {}
            }
        }
    }
}

impl Protocol for Deepseek {
    fn begin(&mut self, operation: Operation, out: &mut Effects) {
        match operation {
            Operation::Open => {
                let params = merged(json!({"cwd": self.opening.workspace}), &self.opening.session);
                self.rpc.request(Awaited::Initialize, "initialize", params, out);
            }
            Operation::Prompt(prompt) => {
                self.rpc.request(
                    Awaited::Prompt,
                    "session/prompt",
                    json!({"sessionId": SESSION, "contentBlocks": content_blocks(&prompt)}),
                    out,
                );
                self.awaited_prompt = Some(prompt.text);
            }
            Operation::SetModel(_) => out.unsupported("configure"),
            Operation::Compact => out.unsupported("compact"),
            Operation::History => out.unsupported("history"),
        }
    }

    fn control(&mut self, control: Control, out: &mut Effects) {
        out.unsupported(if matches!(control, Control::Interrupt) { "interrupt" } else { "steer" });
    }

    fn read(&mut self, frame: &Value, out: &mut Effects) {
        match self.rpc.classify(frame) {
            Incoming::Response(Awaited::Initialize, Ok(_)) if self.resumes => {
                self.rpc.request(
                    Awaited::Resume,
                    "session/resume",
                    json!({"sessionId": SESSION}),
                    out,
                );
            }
            Incoming::Response(Awaited::Initialize | Awaited::Resume, Ok(_)) => {
                out.end(TurnEnd::completed())
            }
            Incoming::Response(_, Ok(_)) | Incoming::Response(Awaited::Shutdown, _) => {}
            Incoming::Response(_, Err(message)) => out.end(TurnEnd::failed(message)),
            Incoming::Request { id, .. } => rpc::refuse_unknown(id, out),
            Incoming::Notification { method: "session.event", params }
                if params["sessionId"] == SESSION =>
            {
                self.event(&params["event"], out)
            }
            Incoming::Notification { method: "subagent.started", params } => {
                self.subagents.start(text(&params["childSessionId"]), None, out)
            }
            Incoming::Notification { method: "subagent.finished", params } => {
                self.subagent_finished(params, out)
            }
            Incoming::Notification { method: "session.event" | "session.status", .. } => {}
            Incoming::Notification { .. } | Incoming::Unknown => out.unknown = true,
        }
    }

    fn close(&mut self, out: &mut Effects) {
        self.rpc.request(Awaited::Shutdown, "shutdown", Value::Null, out);
    }

    fn conversation(&self) -> Option<&str> {
        Some(SESSION)
    }
}

//! The client's side of one session: its handshake, prompts and updates.

use std::sync::Arc;

use proofmark_evidence::payload::{
    Plan, PlanEntry, QuestionAsked, SubagentFinished, SubagentStarted, ToolCalled, TurnOutcome,
};
use proofmark_evidence::{Payload, Usage};
use proofmark_spec::harness::MCP_FIELD;
use proofmark_spec::json_ext::{items, text};
use serde_json::{Map, Value, json};

use super::calls::Calls;
use crate::catalog::{Descriptor, own_tools};
use crate::protocol::content::{content_blocks, delta, merged};
use crate::protocol::effects::{Effect, Effects};
use crate::protocol::interface::{Opening, Protocol};
use crate::protocol::rpc::{self, Incoming, Rpc};
use crate::session::{Control, Failure, Operation, Prompt, Start, TurnEnd};

enum Awaited {
    Initialize,
    Session,
    AfterOpen,
    Prompt,
    Steer,
    Plain,
    Replay,
    History,
}

pub(crate) struct Acp {
    descriptor: Arc<Descriptor>,
    start: Start,
    opening: Opening,
    rpc: Rpc<Awaited>,
    capabilities: Value,
    session: Option<String>,
    /// The id of the agent's model option, where it has one.
    model_option: Option<Value>,
    calls: Calls,
    /// Updates count as the agent's work only once we have prompted it.
    prompted: bool,
    /// History that is being replayed, as roles and texts.
    replay: Option<Vec<(&'static str, String)>>,
    message_id: Value,
    /// Counts that came with updates, for agents that give none at the end.
    step_usage: Vec<Usage>,
}

impl Acp {
    pub fn new(descriptor: Arc<Descriptor>, start: Start, mut opening: Opening) -> Self {
        opening.after_open.reverse();
        Self {
            calls: Calls::new(descriptor.clone()),
            descriptor,
            start,
            opening,
            rpc: Rpc::default(),
            capabilities: Value::Null,
            session: None,
            model_option: None,
            prompted: false,
            replay: None,
            message_id: Value::Null,
            step_usage: Vec::new(),
        }
    }

    fn session_params(&self, id: Option<&str>) -> Value {
        let mut params =
            merged(json!({"cwd": self.opening.workspace, "mcpServers": []}), &self.opening.session);
        if let Some(id) = id {
            params["sessionId"] = id.into();
        }
        params
    }

    fn offers(&self, session_capability: &str) -> bool {
        !self.capabilities["sessionCapabilities"][session_capability].is_null()
    }

    fn open_session(&mut self, out: &mut Effects) {
        if !items(&self.opening.session["mcpServers"]).is_empty()
            && self.capabilities["mcpCapabilities"]["http"] != true
        {
            let reason = format!("{MCP_FIELD}: the agent's handshake does not offer MCP over HTTP");
            return out.push(Effect::End(Err(Failure::Unsupported(reason))));
        }
        let (method, id) = match &self.start {
            Start::Fresh => ("session/new", None),
            Start::Resume(id) if self.offers("resume") => ("session/resume", Some(id.as_str())),
            Start::Resume(id) if self.capabilities["loadSession"] == true => {
                ("session/load", Some(id.as_str()))
            }
            Start::Resume(_) => return out.unsupported("resume"),
            Start::Fork(id) if self.offers("fork") => ("session/fork", Some(id.as_str())),
            Start::Fork(_) => return out.unsupported("fork"),
        };
        self.session = id.map(str::to_owned);
        self.rpc.request(Awaited::Session, method, self.session_params(id), out);
    }

    fn continue_opening(&mut self, out: &mut Effects) {
        let Some(request) = self.opening.after_open.pop() else {
            return out.end(TurnEnd::completed());
        };
        let params = match request["with_session"] == true {
            true => self.session_params(self.session.as_deref()),
            false => json!({"sessionId": self.session}),
        };
        self.rpc.request(
            Awaited::AfterOpen,
            text(&request["method"]),
            merged(params, &request["params"]),
            out,
        );
    }

    fn prompt(&mut self, prompt: &Prompt, out: &mut Effects) {
        if !prompt.images.is_empty() && self.capabilities["promptCapabilities"]["image"] != true {
            return out.unsupported("images");
        }

        self.prompted = true;
        self.step_usage.clear();
        self.rpc.request(
            Awaited::Prompt,
            "session/prompt",
            json!({"sessionId": self.session, "prompt": content_blocks(prompt)}),
            out,
        );
    }

    fn answered(&mut self, purpose: Awaited, result: &Value, out: &mut Effects) {
        match purpose {
            Awaited::Initialize
                if result["protocolVersion"].as_u64().is_some_and(|version| version != 1) =>
            {
                out.end(TurnEnd::failed(format!(
                    "the agent speaks ACP version {}, not 1",
                    result["protocolVersion"]
                )));
            }
            Awaited::Initialize => {
                self.capabilities = result["agentCapabilities"].clone();
                out.version(&result["agentInfo"]["version"]);
                self.open_session(out);
            }
            Awaited::Session => {
                self.session =
                    result["sessionId"].as_str().map(str::to_owned).or(self.session.take());
                let model_option = items(&result["configOptions"])
                    .iter()
                    .find(|option| option["category"] == "model");
                self.model_option = model_option.map(|option| option["id"].clone());
                match self.session {
                    Some(_) => self.continue_opening(out),
                    None => {
                        out.end(TurnEnd::failed("the agent opened a session without a sessionId"))
                    }
                }
            }
            Awaited::AfterOpen => self.continue_opening(out),
            Awaited::Prompt => {
                self.calls.announce_waiting(out);
                out.end(self.turn_end(result));
            }
            Awaited::Steer => {}
            Awaited::Plain => out.end(TurnEnd::completed()),
            Awaited::Replay => {
                let messages = self.replay.take().unwrap_or_default();
                out.end(TurnEnd::history(messages));
            }
            Awaited::History => {
                let messages = items(&result["messages"]).iter();
                out.end(TurnEnd::history(
                    messages.map(|message| (text(&message["role"]), text(&message["text"]))),
                ));
            }
        }
    }

    fn turn_end(&self, result: &Value) -> TurnEnd {
        let end = match text(&result["stopReason"]) {
            "end_turn" => TurnEnd::completed(),
            "refusal" => TurnEnd::failed("the agent stopped with a refusal"),
            "cancelled" => TurnEnd::new(TurnOutcome::Interrupted),
            reason @ ("max_tokens" | "max_turn_requests") => {
                TurnEnd::new(TurnOutcome::Exhausted).because(reason)
            }
            _ => TurnEnd::failed(format!(
                "the agent gave the unknown stop reason {}",
                result["stopReason"]
            )),
        };
        let stated = [&result["usage"], &result["_meta"]["usage"]]
            .into_iter()
            .find(|counts| counts.is_object());
        let usage = stated.map_or_else(
            || Usage::total(self.step_usage.iter().copied()),
            |counts| self.usage(counts),
        );
        TurnEnd { usage, ..end }
    }

    fn usage(&self, counts: &Value) -> Usage {
        let (input, output) = (counts["inputTokens"].as_u64(), counts["outputTokens"].as_u64());
        let cached = counts["cachedReadTokens"].as_u64();
        let cache =
            cached.unwrap_or(0).saturating_add(counts["cachedWriteTokens"].as_u64().unwrap_or(0));
        // Agents differ on whether the input count holds the cache; their total gives it away.
        let with_cache = input.map(|input| input.saturating_add(cache));
        let apart = with_cache
            .zip(output)
            .zip(counts["totalTokens"].as_u64())
            .map(|((input, output), total)| input.saturating_add(output) <= total);
        Usage {
            input_tokens: if apart.unwrap_or(input < Some(cache)) { with_cache } else { input },
            output_tokens: output,
            cached_input_tokens: cached,
            reasoning_tokens: counts["thoughtTokens"].as_u64(),
            cost_usd: None,
        }
    }

    fn update(&mut self, params: &Value, out: &mut Effects) {
        let update = &params["update"];
        let child = params["sessionId"]
            .as_str()
            .filter(|session| Some(*session) != self.session.as_deref());
        let (kind, content) = (text(&update["sessionUpdate"]), &update["content"]["text"]);
        if let Some(messages) = &mut self.replay {
            let role = [("user_message_chunk", "user"), ("agent_message_chunk", "assistant")]
                .into_iter()
                .find(|(name, _)| *name == kind);
            match (role, messages.last_mut()) {
                (Some((_, role)), Some((last, so_far))) if *last == role => {
                    so_far.push_str(text(content))
                }
                (Some((_, role)), _) => messages.push((role, text(content).to_owned())),
                (None, _) => {}
            }
            return;
        }
        match kind {
            "available_commands_update"
            | "current_mode_update"
            | "config_option_update"
            | "session_info_update"
            | "usage_update"
            | "user_message_chunk" => {}
            // What comes before our prompt is the history of a loaded session, already counted.
            _ if !self.prompted => {}
            "agent_message_chunk" if child.is_some() => {
                out.event(Payload::MessageDelta(delta(child, content)))
            }
            "agent_message_chunk" => self.message_chunk(update, out),
            "agent_thought_chunk" => out.event(Payload::ReasoningDelta(delta(None, content))),
            "tool_call" | "tool_call_update" => self.calls.update(update, out),
            "plan" => {
                let entry = |entry: &Value| PlanEntry {
                    content: text(&entry["content"]).into(),
                    status: text(&entry["status"]).into(),
                };
                out.event(Payload::PlanUpdated(Plan {
                    entries: items(&update["entries"]).iter().map(entry).collect(),
                }));
            }
            "subagent_started" => {
                out.event(Payload::SubagentStarted(SubagentStarted {
                    id: text(&update["id"]).into(),
                    name: text(&update["name"]).into(),
                }));
            }
            "subagent_finished" => {
                out.event(Payload::SubagentFinished(SubagentFinished {
                    id: text(&update["id"]).into(),
                    ok: update["ok"] == true,
                }));
            }
            _ => out.unknown = true,
        }
    }

    fn message_chunk(&mut self, update: &Value, out: &mut Effects) {
        let (meta, content) = (&update["_meta"], &update["content"]["text"]);
        if meta["usage"].is_object() {
            self.step_usage.push(self.usage(&meta["usage"]));
        }
        if meta["reset"] == true {
            out.push(Effect::RetractMessage);
        }
        if self
            .descriptor
            .acp
            .notices
            .iter()
            .any(|notice| text(content).trim_start().starts_with(notice))
        {
            return out.event(Payload::warning("runtime_notice", text(content).trim()));
        }
        if update["messageId"] != self.message_id {
            self.message_id = update["messageId"].clone();
            out.push(Effect::EndMessage);
        }
        if !text(content).is_empty() {
            out.event(Payload::MessageDelta(delta(None, content)));
        }
    }

    fn request(&mut self, id: &Value, method: &str, params: &Value, out: &mut Effects) {
        let request = id.clone();
        match method {
            "session/request_permission" => {
                let (call, parts) = self.calls.for_approval(&params["toolCall"], out);
                let option = |kinds: [&str; 2]| {
                    let found = kinds.into_iter().find_map(|kind| {
                        items(&params["options"]).iter().find(|option| option["kind"] == kind)
                    });
                    found.map(|option| option["optionId"].clone())
                };
                let (allow, reject) = (
                    option(["allow_once", "allow_always"]),
                    option(["reject_once", "reject_always"]),
                );
                let escapes = self
                    .descriptor
                    .acp
                    .escape_arguments
                    .iter()
                    .any(|name| !call.arguments[name].is_null());
                let reply = Box::new(move |refusal: Option<String>| {
                    let outcome = match if refusal.is_some() { reject } else { allow } {
                        Some(option) => json!({"outcome": "selected", "optionId": option}),
                        None => json!({"outcome": "cancelled"}),
                    };
                    rpc::result(&request, json!({"outcome": outcome}))
                });
                out.push(Effect::Approve { call, parts, escapes, reply });
            }
            "elicitation/create" | "session/elicitation" => out.push(elicitation(request, params)),
            "_proofmark/tool" if self.descriptor.bridge.is_some() => {
                let name = text(&params["name"]);
                let call = ToolCalled {
                    id: text(&params["toolCallId"]).into(),
                    name: name.into(),
                    kind: own_tools::kind_of(name),
                    arguments: params["arguments"].clone(),
                };
                let reply = Box::new(move |done: Result<String, String>| {
                    let (Ok(output) | Err(output)) = &done;
                    rpc::result(&request, json!({"output": output, "isError": done.is_err()}))
                });
                out.push(Effect::Lend { call, reply });
            }
            _ => rpc::refuse_unknown(id, out),
        }
    }
}

/// A form is taken as one question, whose answer goes in its first field.
fn elicitation(request: Value, params: &Value) -> Effect {
    let field =
        params["requestedSchema"]["properties"].as_object().and_then(|fields| fields.iter().next());
    let choices = field
        .into_iter()
        .flat_map(|(_, schema)| [&schema["enum"], &schema["oneOf"]])
        .flat_map(items);
    let question = QuestionAsked {
        id: request.to_string(),
        text: text(&params["message"]).into(),
        options: choices
            .filter_map(|choice| choice.as_str().or(choice["const"].as_str()))
            .map(str::to_owned)
            .collect(),
    };
    let name = field.map_or("answer".to_owned(), |(name, _)| name.clone());
    let reply = Box::new(move |mut answers: Vec<Option<String>>| match answers.pop().flatten() {
        Some(answer) => rpc::result(
            &request,
            json!({"action": "accept", "content": Map::from_iter([(name, answer.into())])}),
        ),
        None => rpc::result(&request, json!({"action": "decline"})),
    });
    Effect::Ask { questions: vec![question], reply }
}

impl Protocol for Acp {
    fn begin(&mut self, operation: Operation, out: &mut Effects) {
        let session = json!({"sessionId": self.session});
        match operation {
            Operation::Open => {
                let params = json!({
                    "protocolVersion": 1,
                    "clientCapabilities": {
                        "fs": {"readTextFile": false, "writeTextFile": false},
                        "terminal": false,
                        "elicitation": {"form": {}},
                    },
                    "clientInfo": {"name": "proofmark", "version": env!("CARGO_PKG_VERSION")},
                });
                self.rpc.request(Awaited::Initialize, "initialize", params, out);
            }
            Operation::Prompt(prompt) => self.prompt(&prompt, out),
            Operation::SetModel(model) => {
                let model = format!("{}{model}", self.descriptor.acp.model_prefix);
                let (method, choice) = match &self.model_option {
                    Some(option) if !self.descriptor.acp.set_model_request => {
                        ("session/set_config_option", json!({"configId": option, "value": model}))
                    }
                    _ => ("session/set_model", json!({"modelId": model})),
                };
                self.rpc.request(Awaited::Plain, method, merged(session, &choice), out);
            }
            Operation::Compact => match self.descriptor.acp.compact_command.clone() {
                Some(text) => self.prompt(&Prompt { text, images: Vec::new() }, out),
                None => out.unsupported("compact"),
            },
            Operation::History if self.descriptor.bridge.is_some() => {
                self.rpc.request(Awaited::History, "_proofmark/history", session, out)
            }
            Operation::History if self.capabilities["loadSession"] == true => {
                self.replay = Some(Vec::new());
                self.rpc.request(
                    Awaited::Replay,
                    "session/load",
                    self.session_params(self.session.as_deref()),
                    out,
                );
            }
            Operation::History => out.unsupported("history"),
        }
    }

    fn control(&mut self, control: Control, out: &mut Effects) {
        match (control, &self.session) {
            (Control::Interrupt, Some(id)) => {
                out.send(rpc::notification("session/cancel", json!({"sessionId": id})))
            }
            (Control::Interrupt, None) => {}
            (Control::Steer(text), session) => match &self.descriptor.acp.steer_request {
                Some(method) => {
                    let params =
                        json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]});
                    self.rpc.request(Awaited::Steer, method, params, out);
                }
                None => out.unsupported("steer"),
            },
        }
    }

    fn read(&mut self, frame: &Value, out: &mut Effects) {
        match self.rpc.classify(frame) {
            Incoming::Response(purpose, Ok(result)) => self.answered(purpose, result, out),
            Incoming::Response(Awaited::Plain, Err(_)) if frame["error"]["code"] == -32601 => {
                out.unsupported("configure")
            }
            Incoming::Response(Awaited::History, Err(_)) if frame["error"]["code"] == -32601 => {
                out.unsupported("history")
            }
            Incoming::Response(_, Err(message)) => out.end(TurnEnd::failed(message)),
            Incoming::Request { id, method, params } => self.request(id, method, params, out),
            Incoming::Notification { method: "session/update", params } => self.update(params, out),
            Incoming::Notification {
                method: "_auth/status_update" | "auth/status_update", ..
            } => {}
            Incoming::Notification { .. } | Incoming::Unknown => out.unknown = true,
        }
    }

    fn conversation(&self) -> Option<&str> {
        self.session.as_deref()
    }
}

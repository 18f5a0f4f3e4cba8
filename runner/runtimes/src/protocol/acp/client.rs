//! The client's side of one session: its handshake, prompts and updates.

use std::sync::Arc;

use proofmark_evidence::Payload;
use proofmark_evidence::payload::{
    Plan, PlanEntry, SubagentFinished, SubagentStarted, ToolCalled, TurnOutcome,
};
use proofmark_spec::harness::MCP_FIELD;
use proofmark_spec::json_ext::{items, text};
use serde_json::{Value, json};

use super::calls::Calls;
use super::children::Children;
use super::counts::Counts;
use crate::catalog::{Descriptor, own_tools};
use crate::form::Form;
use crate::protocol::content::{content_blocks, delta, merged};
use crate::protocol::effects::{Effect, Effects, Reach};
use crate::protocol::interface::{Opening, Protocol};
use crate::protocol::rpc::{self, Incoming, Rpc};
use crate::session::{Control, Failure, Operation, Prompt, Start, TurnEnd};

/// The error by which an agent asks the client to authenticate.
const AUTH_REQUIRED: i32 = -32000;

enum Awaited {
    Initialize,
    Authenticate,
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
    counts: Counts,
    children: Children,
    /// The response to the prompt, while children are still at work.
    held_result: Option<Value>,
    /// How to authenticate if the agent asks for it, until that has been tried.
    auth_method: Option<String>,
    /// A prompt that begins with a slash, for as long as the agent has done nothing with it.
    unheard: Option<Prompt>,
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
            counts: Counts::default(),
            children: Children::default(),
            held_result: None,
            auth_method: None,
            unheard: None,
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
            if self.opening.stdio_servers.is_empty() {
                let reason =
                    format!("{MCP_FIELD}: the agent's handshake does not offer MCP over HTTP");
                return out.push(Effect::End(Err(Failure::Unsupported(reason))));
            }
            self.opening.session["mcpServers"] = self.opening.stdio_servers.clone().into();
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
        let quirks = &self.descriptor.acp;
        let compacts = prompt.text.split_whitespace().next() == quirks.compact_command.as_deref();
        let can_resend = quirks.hides_user_blocks && prompt.could_pass_for_command() && !compacts;
        self.unheard = can_resend.then(|| prompt.clone());
        self.send_prompt(content_blocks(prompt), out);
    }

    fn send_prompt(&mut self, blocks: Vec<Value>, out: &mut Effects) {
        let params = json!({"sessionId": self.session, "prompt": blocks});
        self.rpc.request(Awaited::Prompt, "session/prompt", params, out);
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
                let chosen = self.descriptor.acp.auth_method.clone();
                self.auth_method = chosen.or_else(|| auth_method(items(&result["authMethods"])));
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
            Awaited::Authenticate => self.open_session(out),
            Awaited::Prompt => self.prompt_answered(result, out),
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

    fn prompt_answered(&mut self, result: &Value, out: &mut Effects) {
        let stop_reason = text(&result["stopReason"]);
        if let Some(prompt) = self.unheard.take().filter(|_| stop_reason == "end_turn") {
            // The agent took it for a command that it does not have. A block that is meant only for
            // the user keeps it from that, and leaves what the model is sent as it was.
            let lead =
                json!({"type": "text", "text": "Prompt: ", "annotations": {"audience": ["user"]}});
            return self.send_prompt([vec![lead], content_blocks(&prompt)].concat(), out);
        }
        if stop_reason == "end_turn" && self.children.are_busy() {
            self.held_result = Some(result.clone());
            return;
        }
        self.calls.announce_waiting(out);
        let end = match stop_reason {
            "end_turn" => TurnEnd::completed(),
            // Declining is an answer, and some cases ask for just that.
            "refusal" => TurnEnd::completed().because("refusal"),
            "cancelled" => TurnEnd::new(TurnOutcome::Interrupted),
            "max_tokens" | "max_turn_requests" => {
                TurnEnd::new(TurnOutcome::Exhausted).because(stop_reason)
            }
            _ => TurnEnd::failed(format!(
                "the agent gave the unknown stop reason {}",
                result["stopReason"]
            )),
        };
        let (usage, totals) = self.counts.end_turn(result, self.descriptor.acp.cumulative_usage);
        out.push(Effect::Totals(totals));
        out.end(TurnEnd { usage, ..end });
    }

    /// Ends the turn, if it was waiting only for children that have now finished.
    fn review_held_result(&mut self, out: &mut Effects) {
        if let Some(result) = self.held_result.take() {
            self.prompt_answered(&result, out);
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
            | "user_message_chunk" => return,
            "session_message" | "session_message_chunk" => return,
            "usage_update" if child.is_some() => return,
            "usage_update" => return self.counts.note_update(update),
            // What comes before our prompt is the history of a loaded session, already counted.
            _ if !self.prompted => return,
            "agent_message_chunk" if child.is_some() => {
                out.event(Payload::MessageDelta(delta(child, content)))
            }
            "agent_message_chunk" => self.message_chunk(update, out),
            "agent_thought_chunk" => out.event(Payload::ReasoningDelta(delta(None, content))),
            "tool_call" | "tool_call_update" => {
                self.calls.update(&self.children.call_id(&params["sessionId"], update), update, out)
            }
            "subagent_update" => {
                self.children.update(update, self.descriptor.acp.reports_idle_children, out);
                self.review_held_result(out);
            }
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
        self.unheard = None;
        self.counts.note_update(update);
    }

    fn message_chunk(&mut self, update: &Value, out: &mut Effects) {
        let (meta, content) = (&update["_meta"], &update["content"]["text"]);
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
        self.unheard = None;
        match method {
            "session/request_permission" => {
                let asked = &params["toolCall"];
                let call = self.calls.for_approval(
                    &self.children.call_id(&params["sessionId"], asked),
                    asked,
                    out,
                );
                let option = |kind: &str| {
                    let found =
                        items(&params["options"]).iter().find(|option| option["kind"] == kind);
                    found.map(|option| option["optionId"].clone())
                };
                let (once, always) = (option("allow_once"), option("allow_always"));
                let mut escapes = self.descriptor.acp.escape_arguments.iter();
                let reach = if escapes.any(|name| !call.arguments[name].is_null()) {
                    Reach::OutsideSandbox
                } else if once.is_none() && always.is_some() {
                    Reach::LaterCalls
                } else {
                    Reach::ThisCall
                };
                // `reject_always` would also refuse later calls that the policy allows.
                let (allow, reject) = (once.or(always), option("reject_once"));
                let reply = Box::new(move |refusal: Option<String>| {
                    let outcome = match if refusal.is_some() { reject } else { allow } {
                        Some(option) => json!({"outcome": "selected", "optionId": option}),
                        None => json!({"outcome": "cancelled"}),
                    };
                    rpc::result(&request, json!({"outcome": outcome}))
                });
                out.push(Effect::Approve { call, reach, reply });
            }
            "elicitation/create" | "session/elicitation" => {
                let form = Form::new(request.to_string(), params);
                let reply = Box::new(move |content: Option<Value>| match content {
                    Some(content) => {
                        rpc::result(&request, json!({"action": "accept", "content": content}))
                    }
                    None => rpc::result(&request, json!({"action": "decline"})),
                });
                out.push(Effect::Fill { form, reply });
            }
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

/// The method to sign in by, where nobody is there to open a browser or a terminal.
fn auth_method(offered: &[Value]) -> Option<String> {
    let mut usable = offered.iter().filter(|method| method["type"] != "terminal");
    let takes_key = |method: &&Value| {
        let named = format!("{} {}", text(&method["id"]), text(&method["name"])).to_lowercase();
        method["type"] == "env_var" || named.contains("key")
    };
    let only = usable.clone().count() == 1;
    usable.find(|method| only || takes_key(method))?["id"].as_str().map(str::to_owned)
}

impl Protocol for Acp {
    fn begin(&mut self, operation: Operation, out: &mut Effects) {
        let session = json!({"sessionId": self.session});
        match operation {
            Operation::Open => {
                let mut params = json!({
                    "protocolVersion": 1,
                    "clientCapabilities": {
                        "fs": {"readTextFile": false, "writeTextFile": false},
                        "terminal": false,
                        "elicitation": {"form": {}},
                    },
                    "clientInfo": {"name": "proofmark", "version": env!("CARGO_PKG_VERSION")},
                });
                if self.descriptor.acp.child_sessions {
                    params["clientCapabilities"]["subagents"] = json!({});
                }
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
                for id in self.children.working.ids().chain([id.as_str()]) {
                    out.send(rpc::notification("session/cancel", json!({"sessionId": id})));
                }
                if let Some(mut result) = self.held_result.take() {
                    result["stopReason"] = "cancelled".into();
                    self.prompt_answered(&result, out);
                }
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
            Incoming::Response(Awaited::Session, Err(message))
                if frame["error"]["code"] == AUTH_REQUIRED =>
            {
                match self.auth_method.take() {
                    Some(method) => {
                        let params = json!({"methodId": method});
                        self.rpc.request(Awaited::Authenticate, "authenticate", params, out);
                    }
                    None => out.end(TurnEnd::failed(format!(
                        "{message}; name one of its `authMethods` in `config.row.acp.auth_method`"
                    ))),
                }
            }
            Incoming::Response(_, Err(message)) => out.end(TurnEnd::failed(message)),
            Incoming::Request { id, method, params } => self.request(id, method, params, out),
            Incoming::Notification { method: "session/update", params } => self.update(params, out),
            Incoming::Notification {
                method: "_auth/status_update" | "auth/status_update", ..
            } => {}
            Incoming::Notification { method, params }
                if let Some(notices) = &self.descriptor.acp.subagent_notices
                    && notices.method == method
                    && params["sessionId"].as_str() == self.session.as_deref() =>
            {
                self.children.notice(notices, &params["update"], self.held_result.is_some(), out);
                self.review_held_result(out);
            }
            Incoming::Notification { .. } | Incoming::Unknown => out.unknown = true,
        }
    }

    fn close(&mut self, out: &mut Effects) {
        self.calls.announce_waiting(out);
    }

    fn conversation(&self) -> Option<&str> {
        self.session.as_deref()
    }
}

//! Claude Code's stream-json mode, which is also what the Claude Agent SDK speaks.

use std::collections::HashSet;
use std::sync::Arc;

use proofmark_evidence::payload::{
    QuestionAsked, SubagentFinished, SubagentStarted, ToolCalled, TurnOutcome,
};
use proofmark_evidence::{Payload, ToolKind, Usage};
use proofmark_spec::json_ext::{block_text, items, text};
use serde_json::{Map, Value, json};

use super::content::{delta, merged};
use super::effects::{Effect, Effects, Reach};
use super::interface::{Opening, Protocol};
use crate::catalog::Descriptor;
use crate::session::{Control, Operation, Start, TurnEnd};

/// The id of a control request whose response ends the operation.
const AWAITED: &str = "proofmark-awaited";

pub(super) struct Claude {
    descriptor: Arc<Descriptor>,
    opening: Opening,
    session: Option<String>,
    subagents: HashSet<String>,
    /// Steering messages that have not been echoed. One that misses the turn starts another.
    unread_steers: Vec<String>,
    /// It has said that it is at work, and so will say when it is idle.
    is_busy: bool,
    /// The end of the turn, unless a subagent in the background gives it more to do.
    held_end: Option<TurnEnd>,
    /// What runs in the background, by its description.
    background: Vec<String>,
    usage: Vec<Usage>,
    requests: u64,
}

impl Claude {
    pub fn new(descriptor: Arc<Descriptor>, start: Start, opening: Opening) -> Self {
        let session = if let Start::Resume(id) = start { Some(id) } else { None };
        Self {
            descriptor,
            opening,
            session,
            subagents: HashSet::new(),
            unread_steers: Vec::new(),
            is_busy: false,
            held_end: None,
            background: Vec::new(),
            usage: Vec::new(),
            requests: 0,
        }
    }

    fn control_request(&mut self, prefix: &str, request: Value, out: &mut Effects) {
        self.requests += 1;
        out.send(json!({"type": "control_request", "request_id": format!("{prefix}-{}", self.requests), "request": request}));
    }

    fn call(&self, id: &Value, name: &Value, input: &Value) -> ToolCalled {
        let kind = self.descriptor.kind_of(text(name)).unwrap_or(ToolKind::Other);
        ToolCalled { id: text(id).into(), name: text(name).into(), kind, arguments: input.clone() }
    }

    fn assistant(&mut self, frame: &Value, out: &mut Effects) {
        for block in items(&frame["message"]["content"]) {
            match text(&block["type"]) {
                // An API error is dressed up as a message from this model.
                "text" if frame["message"]["model"] == "<synthetic>" => {
                    out.push(Effect::RetractMessage);
                    out.event(Payload::warning("runtime_notice", text(&block["text"])));
                }
                "text" if frame["parent_tool_use_id"].is_null() => {
                    out.message(text(&block["text"]))
                }
                "tool_use" => {
                    let call = self.call(&block["id"], &block["name"], &block["input"]);
                    let subagent = (call.kind == ToolKind::Subagent).then(|| SubagentStarted {
                        id: call.id.clone(),
                        name: block["input"]["subagent_type"].as_str().unwrap_or(&call.name).into(),
                    });
                    out.event(Payload::ToolCalled(call));
                    if let Some(subagent) = subagent {
                        self.subagents.insert(subagent.id.clone());
                        out.event(Payload::SubagentStarted(subagent));
                    }
                }
                _ => {}
            }
        }
    }

    fn user(&mut self, frame: &Value, out: &mut Effects) {
        let content = &frame["message"]["content"];
        if frame["isReplay"] == true {
            let echoed = block_text(content);
            return self.unread_steers.retain(|steer| !echoed.contains(steer.trim()));
        }
        for block in items(content).iter().filter(|block| block["type"] == "tool_result") {
            let (id, ok, output) = (
                text(&block["tool_use_id"]),
                block["is_error"] != true,
                block_text(&block["content"]),
            );
            if frame["tool_use_result"]["isAsync"] != true {
                self.subagent_ended(id, ok, out);
            }
            let stated_code = output
                .strip_prefix("Exit code ")
                .and_then(|rest| rest.lines().next()?.parse().ok());
            out.tool_finished(id, ok, stated_code.filter(|_| !ok), output);
        }
    }

    fn subagent_ended(&mut self, id: &str, ok: bool, out: &mut Effects) {
        if self.subagents.remove(id) {
            out.event(Payload::SubagentFinished(SubagentFinished { id: id.into(), ok }));
        }
    }

    /// It stays busy while a subagent works, but not for a command, which may be a server.
    fn state_changed(&mut self, state: &str, out: &mut Effects) {
        self.is_busy = state != "idle";
        if let Some(end) = self.held_end.take_if(|_| !self.is_busy) {
            self.end_turn(end, out);
        }
    }

    fn end_turn(&mut self, end: TurnEnd, out: &mut Effects) {
        if end.outcome == TurnOutcome::Completed && !self.background.is_empty() {
            let running = self.background.join(", ");
            let message = format!("the turn ended while this ran in the background: {running}");
            out.event(Payload::warning("background_task", message));
        }
        self.held_end = None;
        out.end(TurnEnd { usage: Usage::total(self.usage.drain(..)), ..end });
    }

    fn stream_event(frame: &Value, out: &mut Effects) {
        let (change, subagent) = (&frame["event"]["delta"], frame["parent_tool_use_id"].as_str());
        match text(&change["type"]) {
            "text_delta" => out.event(Payload::MessageDelta(delta(subagent, &change["text"]))),
            "thinking_delta" => {
                out.event(Payload::ReasoningDelta(delta(subagent, &change["thinking"])))
            }
            "input_json_delta" => {
                let block =
                    format!("{}#{}", text(&frame["api_message_id"]), frame["event"]["index"]);
                out.event(Payload::ToolDelta(delta(Some(&block), &change["partial_json"])));
            }
            // Whatever was streaming belonged to a try that has been given up.
            _ if frame["event"]["type"] == "message_start" && subagent.is_none() => {
                out.push(Effect::RetractMessage)
            }
            _ => {}
        }
    }

    fn permission(&self, frame: &Value, out: &mut Effects) {
        let (id, request) = (frame["request_id"].clone(), &frame["request"]);
        if request["subtype"] != "can_use_tool" {
            out.unknown = true;
            let response = json!({"subtype": "error", "request_id": id, "error": "not supported by this client"});
            return out.send(json!({"type": "control_response", "response": response}));
        }
        let call = self.call(&request["tool_use_id"], &request["tool_name"], &request["input"]);
        let respond = move |verdict: Result<Value, String>| {
            let response = match verdict {
                Ok(input) => json!({"behavior": "allow", "updatedInput": input}),
                Err(message) => json!({"behavior": "deny", "message": message}),
            };
            json!({"type": "control_response", "response": {"subtype": "success", "request_id": id, "response": response}})
        };
        let mut input = call.arguments.clone();
        if call.name != "AskUserQuestion" {
            let escapes =
                input["dangerouslyDisableSandbox"] == true || call.name == "SandboxNetworkAccess";
            let reply =
                Box::new(move |refusal: Option<String>| respond(refusal.map_or(Ok(input), Err)));
            return out.push(Effect::Approve { call, reach: Reach::of(escapes), reply });
        }
        let question = |asked: &Value| QuestionAsked {
            id: call.id.clone(),
            text: text(&asked["question"]).into(),
            options: items(&asked["options"])
                .iter()
                .map(|option| text(&option["label"]).into())
                .collect(),
        };
        let questions: Vec<_> = items(&input["questions"]).iter().map(question).collect();
        let texts: Vec<String> = questions.iter().map(|question| question.text.clone()).collect();
        let reply = Box::new(move |answers: Vec<Option<String>>| {
            let given: Map<_, _> = texts
                .into_iter()
                .zip(answers)
                .filter_map(|(asked, answer)| Some((asked, answer?.into())))
                .collect();
            if given.is_empty() {
                return respond(Err("The user declined to answer.".into()));
            }
            input["answers"] = given.into();
            respond(Ok(input))
        });
        out.push(Effect::Ask { questions, reply });
    }

    /// `subtype` says "success" even after an API failure, so it is not consulted for that.
    fn result(&mut self, frame: &Value, out: &mut Effects) {
        self.usage.push(usage_of(frame));
        let end = match (frame["terminal_reason"].as_str(), text(&frame["subtype"])) {
            (Some(reason), _) if reason.starts_with("aborted") => {
                TurnEnd::new(TurnOutcome::Interrupted)
            }
            (_, limit) if limit.starts_with("error_max_") => {
                TurnEnd::new(TurnOutcome::Exhausted).because(limit)
            }
            (None | Some("completed"), "success") if frame["is_error"] == false => {
                TurnEnd::completed()
            }
            (reason, subtype) => {
                let detail = frame["result"]
                    .as_str()
                    .map_or_else(|| frame["errors"].to_string(), str::to_owned);
                TurnEnd::failed(format!("{}: {detail}", reason.unwrap_or(subtype)))
            }
        };
        match end.outcome {
            TurnOutcome::Completed if !self.unread_steers.is_empty() => {}
            TurnOutcome::Completed if self.is_busy => self.held_end = Some(end),
            _ => self.end_turn(end, out),
        }
    }
}

/// What was used since the last result. `modelUsage` and the cost are cumulative, even across
/// resumes, and `usage` leaves out subagents, so it serves only for a release that has no other.
fn usage_of(result: &Value) -> Usage {
    let read = |counts: &Value, [input, cached, written, output]: [&str; 4]| {
        let inputs = [input, cached, written].into_iter().filter_map(|key| counts[key].as_u64());
        Usage {
            input_tokens: inputs.reduce(u64::saturating_add),
            output_tokens: counts[output].as_u64(),
            cached_input_tokens: counts[cached].as_u64(),
            ..Usage::default()
        }
    };
    match result["model_usage_since_last_result"].as_object().filter(|models| !models.is_empty()) {
        Some(models) => {
            let keys =
                ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"];
            Usage::total(models.values().map(|counts| read(counts, keys)))
        }
        None => read(
            &result["usage"],
            [
                "input_tokens",
                "cache_read_input_tokens",
                "cache_creation_input_tokens",
                "output_tokens",
            ],
        ),
    }
}

fn user_frame(content: Value) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": content}})
}

impl Protocol for Claude {
    fn begin(&mut self, operation: Operation, out: &mut Effects) {
        match operation {
            Operation::Open => self.control_request(
                AWAITED,
                merged(json!({"subtype": "initialize"}), &self.opening.session),
                out,
            ),
            Operation::SetModel(model) => {
                self.control_request(AWAITED, json!({"subtype": "set_model", "model": model}), out)
            }
            Operation::Prompt(prompt) => {
                let images = prompt.images.iter().map(|(image, _)| {
                    json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
                });
                out.send(user_frame(
                    images.chain([json!({"type": "text", "text": prompt.text})]).collect(),
                ));
            }
            Operation::Compact => out.send(user_frame("/compact".into())),
            Operation::History => out.unsupported("history"),
        }
    }

    fn control(&mut self, control: Control, out: &mut Effects) {
        match control {
            Control::Interrupt => {
                // Stopping a subagent gives no further result.
                if let Some(end) = &mut self.held_end {
                    end.outcome = TurnOutcome::Interrupted;
                }
                self.control_request("proofmark", json!({"subtype": "interrupt"}), out)
            }
            Control::Steer(message) => {
                out.send(user_frame(message.as_str().into()));
                self.unread_steers.push(message);
                self.held_end = None;
            }
        }
    }

    fn read(&mut self, frame: &Value, out: &mut Effects) {
        match (text(&frame["type"]), text(&frame["subtype"])) {
            ("system", "init") => self.session = frame["session_id"].as_str().map(str::to_owned),
            ("system", "session_state_changed") => self.state_changed(text(&frame["state"]), out),
            ("system", "task_notification") => self.subagent_ended(
                text(&frame["tool_use_id"]),
                frame["status"] == "completed",
                out,
            ),
            ("system", "background_tasks_changed") => {
                let tasks = items(&frame["tasks"]).iter();
                self.background = tasks.map(|task| text(&task["description"]).into()).collect();
            }
            ("system", "api_retry") => {
                out.event(Payload::warning(
                    "runtime_retry",
                    format!("retrying after {}", text(&frame["error"])),
                ));
            }
            (
                "system"
                | "keep_alive"
                | "rate_limit_event"
                | "tool_progress"
                | "control_cancel_request",
                _,
            ) => {}
            ("assistant", _) => self.assistant(frame, out),
            ("user", _) => self.user(frame, out),
            ("stream_event", _) => Self::stream_event(frame, out),
            ("control_request", _) => self.permission(frame, out),
            ("control_response", _) => {
                let response = &frame["response"];
                out.version(&response["response"]["claude_code_version"]);
                match text(&response["request_id"]).starts_with(AWAITED) {
                    true if response["subtype"] == "success" => out.end(TurnEnd::completed()),
                    true => out.end(TurnEnd::failed(text(&response["error"]))),
                    false => {}
                }
            }
            ("result", _) => self.result(frame, out),
            _ => out.unknown = true,
        }
    }

    fn conversation(&self) -> Option<&str> {
        self.session.as_deref()
    }
}

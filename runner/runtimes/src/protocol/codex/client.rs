//! The client's side of one thread: its turns, notifications and requests.

use proofmark_evidence::payload::{Plan, PlanEntry, QuestionAsked, ToolCalled, TurnOutcome};
use proofmark_evidence::{Payload, ToolKind, Usage};
use proofmark_spec::json_ext::{block_text, items, text};
use serde_json::{Map, Value, json};

use super::items::{Items, shell_call};
use crate::protocol::content::{delta, merged};
use crate::protocol::effects::{Effect, Effects};
use crate::protocol::interface::{Opening, Protocol};
use crate::protocol::rpc::{self, Incoming, Rpc};
use crate::session::{Control, Operation, Start, TurnEnd};

/// Families of notifications that say nothing about the agent's work.
const HOUSEKEEPING: [&str; 10] = [
    "thread/",
    "turn/",
    "item/",
    "account/",
    "remoteControl/",
    "serverRequest/",
    "mcpServer/",
    "hook/",
    "skills/",
    "model/",
];

enum Awaited {
    Initialize,
    Thread,
    /// Its end is a `turn/completed`, unless it is refused.
    Turn,
    History,
    Interrupt,
}

pub(crate) struct Codex {
    start: Start,
    opening: Opening,
    rpc: Rpc<Awaited>,
    thread: Option<String>,
    /// The running turn, once it has an id.
    turn: Option<String>,
    /// A control that came before the turn had an id.
    waiting_control: Option<Control>,
    model: Option<String>,
    items: Items,
    usage: Vec<Usage>,
    /// The thread's running total when usage was last counted.
    counted_total: Value,
}

impl Codex {
    pub fn new(start: Start, opening: Opening) -> Self {
        Self {
            start,
            opening,
            rpc: Rpc::default(),
            thread: None,
            turn: None,
            waiting_control: None,
            model: None,
            items: Items::default(),
            usage: Vec::new(),
            counted_total: Value::Null,
        }
    }

    fn answered(&mut self, purpose: Awaited, result: &Value, out: &mut Effects) {
        match purpose {
            Awaited::Initialize => {
                out.send(json!({"method": "initialized"}));
                let (method, params) = match &self.start {
                    Start::Fresh => ("thread/start", json!({})),
                    Start::Resume(id) => {
                        ("thread/resume", json!({"threadId": id, "excludeTurns": true}))
                    }
                    Start::Fork(id) => {
                        ("thread/fork", json!({"threadId": id, "excludeTurns": true}))
                    }
                };
                let params = merged(
                    merged(params, &json!({"cwd": self.opening.workspace})),
                    &self.opening.session,
                );
                self.rpc.request(Awaited::Thread, method, params, out);
            }
            Awaited::Thread => {
                self.thread = result["thread"]["id"].as_str().map(str::to_owned);
                out.end(TurnEnd::completed());
            }
            Awaited::History => {
                let stored =
                    items(&result["thread"]["turns"]).iter().flat_map(|turn| items(&turn["items"]));
                let messages: Vec<(&str, String)> = stored
                    .filter_map(|item| match text(&item["type"]) {
                        "userMessage" => Some(("user", block_text(&item["content"]))),
                        "agentMessage" => Some(("assistant", text(&item["text"]).to_owned())),
                        _ => None,
                    })
                    .collect();
                out.end(TurnEnd::history(messages));
            }
            Awaited::Turn | Awaited::Interrupt => {}
        }
    }

    fn notified(&mut self, method: &str, params: &Value, out: &mut Effects) {
        // A subagent's thread reports through the same pipe.
        let subagent =
            params["threadId"].as_str().filter(|thread| Some(*thread) != self.thread.as_deref());
        let item = params["itemId"].as_str();
        match method {
            "turn/started" if subagent.is_none() => {
                self.turn = params["turn"]["id"].as_str().map(str::to_owned);
                if let Some(control) = self.waiting_control.take() {
                    self.control(control, out);
                }
            }
            "turn/completed" if subagent.is_none() => self.turn_completed(&params["turn"], out),
            "thread/tokenUsage/updated" => self.count(params),
            "item/started" => self.items.started(&params["item"], out),
            "item/completed" => self.items.completed(&params["item"], subagent.is_none(), out),
            "item/agentMessage/delta" => {
                out.event(Payload::MessageDelta(delta(subagent, &params["delta"])))
            }
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                out.event(Payload::ReasoningDelta(delta(subagent, &params["delta"])));
            }
            "item/commandExecution/outputDelta" | "item/fileChange/outputDelta" => {
                out.event(Payload::ToolDelta(delta(item, &params["delta"])));
            }
            "turn/plan/updated" => {
                let entry = |step: &Value| PlanEntry {
                    content: text(&step["step"]).into(),
                    status: text(&step["status"]).into(),
                };
                out.event(Payload::PlanUpdated(Plan {
                    entries: items(&params["plan"]).iter().map(entry).collect(),
                }));
            }
            "error" => {
                out.push(Effect::RetractMessage);
                out.event(Payload::warning("runtime_notice", text(&params["error"]["message"])));
            }
            "warning" | "configWarning" | "deprecationNotice" => {
                out.event(Payload::warning(
                    "runtime_notice",
                    params["message"].as_str().unwrap_or(text(&params["summary"])),
                ));
            }
            _ => out.unknown = !HOUSEKEEPING.iter().any(|family| method.starts_with(family)),
        }
    }

    /// Resuming replays the last update under its old turn, and an update can be repeated.
    fn count(&mut self, params: &Value) {
        let (last, total) = (&params["tokenUsage"]["last"], &params["tokenUsage"]["total"]);
        if self.turn.is_some()
            && params["turnId"].as_str() == self.turn.as_deref()
            && *total != self.counted_total
        {
            self.usage.push(Usage {
                input_tokens: last["inputTokens"].as_u64(),
                output_tokens: last["outputTokens"].as_u64(),
                cached_input_tokens: last["cachedInputTokens"].as_u64(),
                reasoning_tokens: last["reasoningOutputTokens"].as_u64(),
                cost_usd: None,
            });
        }
        self.counted_total = total.clone();
    }

    /// A failed turn ends with this notification too.
    fn turn_completed(&mut self, turn: &Value, out: &mut Effects) {
        self.turn = None;
        let end = match text(&turn["status"]) {
            "completed" => TurnEnd::completed(),
            "interrupted" => TurnEnd::new(TurnOutcome::Interrupted),
            status => TurnEnd::failed(turn["error"]["message"].as_str().unwrap_or(status)),
        };
        out.end(TurnEnd { usage: Usage::total(self.usage.drain(..)), ..end });
    }

    fn request(&mut self, id: &Value, method: &str, params: &Value, out: &mut Effects) {
        let (request, item) = (id.clone(), text(&params["itemId"]));
        let decide = |key: &'static str| {
            Box::new(move |refusal: Option<String>| {
                rpc::result(
                    &request,
                    json!({key: if refusal.is_some() { "decline" } else { "accept" }}),
                )
            })
        };
        // Codex gives a reason only when it asks to go outside its sandbox.
        let escapes = ["reason", "networkApprovalContext", "grantRoot"]
            .iter()
            .any(|key| !params[key].is_null());
        match method {
            "item/commandExecution/requestApproval" => {
                out.push(Effect::Approve {
                    call: shell_call(item, params),
                    parts: Vec::new(),
                    escapes,
                    reply: decide("decision"),
                });
            }
            "item/fileChange/requestApproval" => {
                let (call, parts) = self.items.patch(item);
                out.push(Effect::Approve { call, parts, escapes, reply: decide("decision") });
            }
            "mcpServer/elicitation/request"
                if params["_meta"]["codex_approval_kind"].is_string() =>
            {
                let call = self.items.open_mcp_call().unwrap_or_else(|| ToolCalled {
                    id: id.to_string(),
                    name: format!("mcp__{}", text(&params["serverName"])),
                    kind: ToolKind::Mcp,
                    arguments: params["_meta"]["tool_params"].clone(),
                });
                out.push(Effect::Approve {
                    call,
                    parts: Vec::new(),
                    escapes: false,
                    reply: decide("action"),
                });
            }
            "mcpServer/elicitation/request" => {
                out.send(rpc::result(id, json!({"action": "decline"})))
            }
            "item/permissions/requestApproval" => {
                out.send(rpc::result(id, json!({"permissions": {}})))
            }
            "item/tool/requestUserInput" => out.push(questions(id.clone(), params)),
            _ => rpc::refuse_unknown(id, out),
        }
    }
}

fn questions(request: Value, params: &Value) -> Effect {
    let question = |asked: &Value| QuestionAsked {
        id: text(&asked["id"]).into(),
        text: text(&asked["question"]).into(),
        options: items(&asked["options"])
            .iter()
            .map(|option| text(&option["label"]).into())
            .collect(),
    };
    let questions: Vec<_> = items(&params["questions"]).iter().map(question).collect();
    let ids: Vec<String> = questions.iter().map(|question| question.id.clone()).collect();
    let reply = Box::new(move |answers: Vec<Option<String>>| {
        let given = ids
            .into_iter()
            .zip(answers)
            .filter_map(|(id, answer)| Some((id, json!({"answers": [answer?]}))));
        rpc::result(&request, json!({"answers": given.collect::<Map<_, _>>()}))
    });
    Effect::Ask { questions, reply }
}

impl Protocol for Codex {
    fn begin(&mut self, operation: Operation, out: &mut Effects) {
        match operation {
            Operation::Open => {
                let client = json!({"name": "proofmark", "version": env!("CARGO_PKG_VERSION")});
                let params =
                    json!({"clientInfo": client, "capabilities": {"experimentalApi": true}});
                self.rpc.request(Awaited::Initialize, "initialize", params, out);
            }
            Operation::Prompt(prompt) => {
                let images = prompt
                    .images
                    .iter()
                    .map(|(image, _)| json!({"type": "image", "url": image.data_url()}));
                let input: Vec<Value> = [json!({"type": "text", "text": prompt.text})]
                    .into_iter()
                    .chain(images)
                    .collect();
                let params = json!({"threadId": self.thread, "input": input, "model": self.model});
                let each_turn = self
                    .opening
                    .after_open
                    .iter()
                    .filter(|request| request["method"] == "turn/start");
                self.rpc.request(
                    Awaited::Turn,
                    "turn/start",
                    each_turn.fold(params, |params, request| merged(params, &request["params"])),
                    out,
                );
            }
            Operation::SetModel(model) => {
                self.model = Some(model);
                out.end(TurnEnd::completed());
            }
            Operation::Compact => self.rpc.request(
                Awaited::Turn,
                "thread/compact/start",
                json!({"threadId": self.thread}),
                out,
            ),
            Operation::History => {
                self.rpc.request(
                    Awaited::History,
                    "thread/read",
                    json!({"threadId": self.thread, "includeTurns": true}),
                    out,
                );
            }
        }
    }

    fn control(&mut self, control: Control, out: &mut Effects) {
        match (control, &self.turn) {
            (control, None) => self.waiting_control = Some(control),
            (Control::Interrupt, Some(turn)) => {
                self.rpc.request(
                    Awaited::Interrupt,
                    "turn/interrupt",
                    json!({"threadId": self.thread, "turnId": turn}),
                    out,
                );
            }
            (Control::Steer(message), Some(turn)) => {
                let params = json!({"threadId": self.thread, "expectedTurnId": turn, "input": [{"type": "text", "text": message}]});
                self.rpc.request(Awaited::Turn, "turn/steer", params, out);
            }
        }
    }

    fn read(&mut self, frame: &Value, out: &mut Effects) {
        match self.rpc.classify(frame) {
            Incoming::Response(purpose, Ok(result)) => self.answered(purpose, result, out),
            Incoming::Response(Awaited::Interrupt, Err(_)) => {}
            Incoming::Response(_, Err(message)) => out.end(TurnEnd::failed(message)),
            Incoming::Request { id, method, params } => self.request(id, method, params, out),
            Incoming::Notification { method, params } => self.notified(method, params, out),
            Incoming::Unknown => out.unknown = true,
        }
    }

    fn conversation(&self) -> Option<&str> {
        self.thread.as_deref()
    }
}

//! JSON-RPC, as ACP, Codex and DeepSeek Harness all speak it.

use std::collections::HashMap;

use proofmark_spec::json_ext::text;
use serde_json::{Value, json};

use super::effects::Effects;

/// Our requests in flight, each with a note of what it is for.
pub(super) struct Rpc<P> {
    pending: HashMap<u64, P>,
    sent: u64,
}

pub(super) enum Incoming<'a, P> {
    /// The result, or the error's message.
    Response(P, Result<&'a Value, String>),
    Request {
        id: &'a Value,
        method: &'a str,
        params: &'a Value,
    },
    Notification {
        method: &'a str,
        params: &'a Value,
    },
    Unknown,
}

impl<P> Default for Rpc<P> {
    fn default() -> Self {
        Self { pending: HashMap::new(), sent: 0 }
    }
}

impl<P> Rpc<P> {
    pub fn request(&mut self, purpose: P, method: &str, params: Value, out: &mut Effects) {
        self.sent += 1;
        self.pending.insert(self.sent, purpose);
        out.send(json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}));
    }

    /// The two sides number their requests separately, so `method` decides before `id` does.
    pub fn classify<'a>(&mut self, frame: &'a Value) -> Incoming<'a, P> {
        let (id, params) = (&frame["id"], &frame["params"]);
        match frame["method"].as_str() {
            Some(method) if id.is_null() => return Incoming::Notification { method, params },
            Some(method) => return Incoming::Request { id, method, params },
            None => {}
        }
        let outcome = match (frame.get("result"), &frame["error"]) {
            (Some(result), Value::Null) => Ok(result),
            (None, Value::Null) => return Incoming::Unknown,
            (_, error) => Err(describe(error)),
        };
        match id.as_u64().and_then(|id| self.pending.remove(&id)) {
            Some(purpose) => Incoming::Response(purpose, outcome),
            None => Incoming::Unknown,
        }
    }
}

fn describe(error: &Value) -> String {
    match (text(&error["message"]), &error["data"]) {
        ("", _) => error.to_string(),
        (message, Value::Null) => message.to_owned(),
        (message, data) => format!("{message}: {data}"),
    }
}

pub(super) fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub(super) fn result(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

/// A request that goes unanswered would hang the agent.
pub(super) fn refuse_unknown(id: &Value, out: &mut Effects) {
    out.unknown = true;
    out.send(json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "Method not found"}}));
}

//! Codex's thread items, as tool calls and messages.

use std::collections::HashMap;

use proofmark_evidence::payload::{SubagentFinished, SubagentStarted, ToolCalled};
use proofmark_evidence::{Payload, ToolKind};
use proofmark_spec::json_ext::{items, text};
use serde_json::{Value, json};

use crate::protocol::effects::{Effect, Effects};

#[derive(Default)]
pub(super) struct Items {
    open: HashMap<String, ToolCalled>,
}

impl Items {
    pub fn started(&mut self, item: &Value, out: &mut Effects) {
        if item["type"] == "agentMessage" {
            // A message that was steered away or interrupted starts, and never completes.
            out.push(Effect::RetractMessage);
        }
        let Some(call) = call_of(item) else { return };
        out.event(Payload::ToolCalled(call.clone()));
        if call.kind == ToolKind::Subagent {
            out.event(Payload::SubagentStarted(SubagentStarted {
                id: call.id.clone(),
                name: call.name.clone(),
            }));
        }
        self.open.insert(call.id.clone(), call);
    }

    pub fn completed(&mut self, item: &Value, own_thread: bool, out: &mut Effects) {
        let id = text(&item["id"]);
        if item["type"] == "agentMessage" && own_thread {
            return out.message(text(&item["text"]));
        }
        if !self.open.contains_key(id) && call_of(item).is_some() {
            self.started(item, out);
        }
        let Some(call) = self.open.remove(id) else { return };
        let ok = matches!(item["status"].as_str(), None | Some("completed"));
        if call.kind == ToolKind::Subagent {
            out.event(Payload::SubagentFinished(SubagentFinished { id: id.into(), ok }));
        }
        let result = [&item["error"], &item["result"]].into_iter().find(|value| !value.is_null());
        let output =
            item["aggregatedOutput"].as_str().map(str::to_owned).or(result.map(Value::to_string));
        let exit_code = item["exitCode"].as_i64().filter(|_| item["status"] != "declined");
        out.tool_finished(id, ok, exit_code, output.unwrap_or_default());
    }

    /// The patch that an approval is about, and each file that it touches as a call of its own.
    pub fn patch(&self, id: &str) -> (ToolCalled, Vec<ToolCalled>) {
        let unseen = || ToolCalled {
            id: id.into(),
            name: "apply_patch".into(),
            kind: ToolKind::Edit,
            arguments: Value::Null,
        };
        let call = self.open.get(id).cloned().unwrap_or_else(unseen);
        let parts = items(&call.arguments["changes"]).iter().flat_map(|change| {
            let paths = [&change["path"], &change["kind"]["move_path"]]
                .into_iter()
                .filter(|path| path.is_string());
            paths.map(|path| ToolCalled {
                kind: change_kind(change),
                arguments: json!({"path": path, "content": change["diff"]}),
                ..unseen()
            })
        });
        let parts = parts.collect();
        (call, parts)
    }

    /// An MCP approval names no item, so it is taken to be about the one call that is open.
    pub fn open_mcp_call(&self) -> Option<ToolCalled> {
        let calls: Vec<_> = self.open.values().filter(|call| call.kind == ToolKind::Mcp).collect();
        if let [only] = calls[..] { Some(only.clone()) } else { None }
    }
}

fn change_kind(change: &Value) -> ToolKind {
    if change["kind"]["type"] == "add" { ToolKind::Write } else { ToolKind::Edit }
}

fn call_of(item: &Value) -> Option<ToolCalled> {
    let id = text(&item["id"]);
    let (name, kind, arguments) = match text(&item["type"]) {
        "commandExecution" => return Some(shell_call(id, item)),
        "fileChange" => {
            let kind =
                items(&item["changes"]).iter().map(change_kind).max().unwrap_or(ToolKind::Edit);
            (
                "apply_patch".to_owned(),
                kind,
                json!({"path": item["changes"][0]["path"], "changes": item["changes"]}),
            )
        }
        "mcpToolCall" => (
            format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"])),
            ToolKind::Mcp,
            item["arguments"].clone(),
        ),
        "dynamicToolCall" => {
            (text(&item["tool"]).to_owned(), ToolKind::Other, item["arguments"].clone())
        }
        "collabAgentToolCall" => {
            (text(&item["tool"]).to_owned(), ToolKind::Subagent, json!({"prompt": item["prompt"]}))
        }
        "webSearch" => ("web_search".to_owned(), ToolKind::Web, json!({"query": item["query"]})),
        "imageView" => ("view_image".to_owned(), ToolKind::Read, json!({"path": item["path"]})),
        _ => return None,
    };
    Some(ToolCalled { id: id.into(), name, kind, arguments })
}

/// Codex shows a command wrapped in its shell; rules are about what the model wrote.
pub(super) fn shell_call(id: &str, holder: &Value) -> ToolCalled {
    let shown = text(&holder["command"]);
    let is_system_shell = |program: &str| {
        let name =
            ["/usr/bin/", "/bin/"].iter().find_map(|directory| program.strip_prefix(directory));
        name.is_some_and(|name| ["bash", "sh", "zsh", "dash"].contains(&name))
    };
    let command = match shlex::split(shown).as_deref() {
        Some([shell, flag, script])
            if is_system_shell(shell) && ["-c", "-lc"].contains(&flag.as_str()) =>
        {
            script.clone()
        }
        _ => shown.to_owned(),
    };
    ToolCalled {
        id: id.into(),
        name: "exec_command".into(),
        kind: ToolKind::Shell,
        arguments: json!({"command": command}),
    }
}

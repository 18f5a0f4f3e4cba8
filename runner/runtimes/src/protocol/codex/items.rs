//! Codex's thread items, as tool calls and messages.

use std::collections::HashMap;

use proofmark_evidence::payload::ToolCalled;
use proofmark_evidence::{Payload, ToolKind};
use proofmark_spec::json_ext::text;
use serde_json::{Value, json};

use crate::protocol::effects::{Effect, Effects};

#[derive(Default)]
pub(super) struct Items {
    open: HashMap<String, ToolCalled>,
    /// For each open shell, how often it has been typed into, and its unfinished line.
    terminals: HashMap<String, (u64, String)>,
}

impl Items {
    pub fn started(&mut self, item: &Value, own_thread: bool, out: &mut Effects) {
        if item["type"] == "agentMessage" && own_thread {
            // A message that was steered away or interrupted starts, and never completes.
            out.push(Effect::RetractMessage);
        }
        let Some(call) = call_of(item) else { return };
        out.event(Payload::ToolCalled(call.clone()));
        self.open.insert(call.id.clone(), call);
    }

    pub fn completed(&mut self, item: &Value, own_thread: bool, out: &mut Effects) {
        let id = text(&item["id"]);
        if item["type"] == "agentMessage" && own_thread {
            return out.message(text(&item["text"]));
        }
        if !self.open.contains_key(id) && call_of(item).is_some() {
            self.started(item, own_thread, out);
        }
        if self.open.remove(id).is_none() {
            return;
        }
        let ok = matches!(item["status"].as_str(), None | Some("completed"));
        let result = [&item["error"], &item["result"]].into_iter().find(|value| !value.is_null());
        let output =
            item["aggregatedOutput"].as_str().map(str::to_owned).or(result.map(Value::to_string));
        let exit_code = item["exitCode"].as_i64().filter(|_| item["status"] != "declined");
        out.tool_finished(id, ok, exit_code, output.unwrap_or_default());
    }

    /// The patch that an approval is about.
    pub fn patch(&self, id: &str) -> ToolCalled {
        self.open.get(id).cloned().unwrap_or_else(|| ToolCalled {
            id: id.into(),
            name: "apply_patch".into(),
            kind: ToolKind::Edit,
            arguments: Value::Null,
        })
    }

    /// Input to an open shell, as a command. A line that is typed in pieces is read whole.
    pub fn typed(&mut self, interaction: &Value) -> Option<ToolCalled> {
        let (item, input) = (text(&interaction["itemId"]), text(&interaction["stdin"]));
        // With no input, the model only asks for more output.
        if input.is_empty() {
            return None;
        }
        let (count, line) = self.terminals.entry(item.to_owned()).or_default();
        let command = format!("{line}{input}");
        *count += 1;
        *line = command.rsplit(['\n', '\r', '\u{3}']).next().unwrap_or_default().to_owned();
        Some(typed_call(&format!("{item}-input-{count}"), &command))
    }

    /// An MCP approval names no item, so it is taken to be about the one call that is open.
    pub fn open_mcp_call(&self) -> Option<ToolCalled> {
        let calls: Vec<_> = self.open.values().filter(|call| call.kind == ToolKind::Mcp).collect();
        if let [only] = calls[..] { Some(only.clone()) } else { None }
    }
}

fn typed_call(id: &str, input: &str) -> ToolCalled {
    ToolCalled {
        id: id.into(),
        name: "write_stdin".into(),
        kind: ToolKind::Shell,
        arguments: json!({"command": input.replace('\r', "\n").trim()}),
    }
}

fn call_of(item: &Value) -> Option<ToolCalled> {
    let id = text(&item["id"]);
    let (name, kind, arguments) = match text(&item["type"]) {
        "commandExecution" => return Some(shell_call(id, item)),
        "fileChange" => {
            ("apply_patch".to_owned(), ToolKind::Edit, json!({"changes": item["changes"]}))
        }
        "subAgentActivity" => {
            let tool = match text(&item["kind"]) {
                "started" => "spawn_agent",
                "interacted" => "send_message",
                "interrupted" => "interrupt_agent",
                _ => return None,
            };
            (tool.to_owned(), ToolKind::Subagent, json!({"agent": item["agentPath"]}))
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
        Some([.., input]) if holder["kind"] == "writeStdin" => return typed_call(id, input),
        _ => shown.to_owned(),
    };
    ToolCalled {
        id: id.into(),
        name: "exec_command".into(),
        kind: ToolKind::Shell,
        arguments: json!({"command": command}),
    }
}

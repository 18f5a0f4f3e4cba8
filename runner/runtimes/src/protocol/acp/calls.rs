//! Gathers ACP's piecemeal tool updates into one `tool.called` and one `tool.finished` a call.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use proofmark_evidence::payload::{Delta, ToolCalled};
use proofmark_evidence::{Payload, ToolKind};
use proofmark_spec::json_ext::{items, text};
use serde_json::{Value, json};

use crate::catalog::{Descriptor, argument};
use crate::protocol::content::{exit_code_in, merged};
use crate::protocol::effects::Effects;

/// Where agents put the exit code of a command.
const EXIT_CODES: [&str; 4] = [
    "/rawOutput/metadata/exit",
    "/rawOutput/exitCode",
    "/rawOutput/exit_code",
    "/_meta/terminal_exit/exit_code",
];

/// Where agents put a tool's own name.
const NAMES: [&str; 4] =
    ["/name", "/_meta/toolName", "/_meta/claudeCode/toolName", "/_meta/x.ai~1tool/name"];

#[derive(Default)]
struct Call {
    /// The latest value of each field.
    fields: Value,
    /// Later titles describe the call; the first is often the tool's name.
    first_title: String,
    streamed_output: String,
    /// The subjects under which it has been announced.
    told: Vec<Value>,
}

pub(super) struct Calls {
    descriptor: Arc<Descriptor>,
    open: HashMap<String, Call>,
}

impl Calls {
    pub fn new(descriptor: Arc<Descriptor>) -> Self {
        Self { descriptor, open: HashMap::new() }
    }

    pub fn update(&mut self, id: &str, update: &Value, out: &mut Effects) {
        let call = self.open.entry(id.to_owned()).or_default();
        call.absorb(update);
        let status = text(&update["status"]);
        let finished = matches!(status, "completed" | "failed");
        let quirks = &self.descriptor.acp;
        let has_arguments = match quirks.late_arguments {
            true => status == "in_progress",
            false => quirks.hides_arguments || !call.subject().is_null(),
        };
        if has_arguments || finished {
            call.announce(id, &self.descriptor, out);
        }
        if let Some(piece) =
            update.pointer("/_meta/terminal_output_delta/data").and_then(Value::as_str)
        {
            call.streamed_output.push_str(piece);
            out.event(Payload::ToolDelta(Delta { id: Some(id.into()), text: piece.into() }));
        }
        if finished && let Some(call) = self.open.remove(id) {
            let exit_code =
                EXIT_CODES.iter().find_map(|pointer| call.fields.pointer(pointer)?.as_i64());
            let disguised = self
                .descriptor
                .acp
                .failure_titles
                .iter()
                .any(|title| call.fields["title"] == **title);
            let output = call.output();
            out.tool_finished(
                id,
                status == "completed" && !disguised,
                exit_code.or(exit_code_in(&output)),
                output,
            );
        }
    }

    /// The call that a permission request is about.
    pub fn for_approval(&mut self, id: &str, asked: &Value, out: &mut Effects) -> ToolCalled {
        let mut unannounced = Call::default();
        let known = self.open.contains_key(id);
        let call = self.open.get_mut(id).unwrap_or(&mut unannounced);
        // The request may show a diff in place of the arguments, so the call's own are kept.
        let earlier = call.fields["rawInput"].clone();
        call.absorb(asked);
        if earlier.is_object() && !call.fields["rawInput"].is_string() {
            call.fields["rawInput"] = merged(earlier, &call.fields["rawInput"]);
        }
        // A request may word the arguments in its own way, which makes it no other call.
        if call.told.iter().any(|subject| !subject.is_null()) {
            call.told.push(call.subject());
        } else if known {
            call.announce(id, &self.descriptor, out);
        }
        let called = call.called(id, &self.descriptor);
        if !known {
            self.open.insert(id.to_owned(), unannounced);
        }
        called
    }

    /// Announces calls that were waiting for arguments that never came.
    pub fn announce_waiting(&mut self, out: &mut Effects) {
        let waiting =
            self.open.iter_mut().filter(|(_, call)| call.fields["sessionUpdate"].is_string());
        waiting.for_each(|(id, call)| call.announce(id, &self.descriptor, out));
    }
}

impl Call {
    fn absorb(&mut self, update: &Value) {
        if self.first_title.is_empty() {
            self.first_title = text(&update["title"]).to_owned();
        }
        for (key, value) in
            update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            self.fields[key] = match key.as_str() {
                "_meta" => merged(self.fields.get(key).cloned().unwrap_or(json!({})), value),
                _ => value.clone(),
            };
        }
    }

    /// What the call is about: its command or its path, else whether it has arguments at all.
    fn subject(&self) -> Value {
        let input = &self.fields["rawInput"];
        match argument(input, "command").or(argument(input, "path")) {
            Some(subject) => subject.clone(),
            None if is_empty(input) => Value::Null,
            None => true.into(),
        }
    }

    /// Tells of the call, and again if its subject has changed since.
    fn announce(&mut self, id: &str, descriptor: &Descriptor, out: &mut Effects) {
        let subject = self.subject();
        if self.told.is_empty() || !(subject.is_null() || self.told.contains(&subject)) {
            self.told.push(subject);
            out.event(Payload::ToolCalled(self.called(id, descriptor)));
        }
    }

    fn called(&self, id: &str, descriptor: &Descriptor) -> ToolCalled {
        let stated = NAMES.iter().find_map(|pointer| self.fields.pointer(pointer)?.as_str());
        let in_id = id
            .split_once("__")
            .map(|(name, _)| name)
            .filter(|name| descriptor.kind_of(name).is_some());
        let name = stated.or(in_id).unwrap_or(&self.first_title);
        let by_protocol = match text(&self.fields["kind"]) {
            "read" => ToolKind::Read,
            "edit" | "delete" | "move" => ToolKind::Edit,
            "search" => ToolKind::Search,
            "execute" => ToolKind::Shell,
            "fetch" => ToolKind::Web,
            _ => ToolKind::Other,
        };
        // A title can be the command itself, which must not pass for the tool that it names.
        let kind = match descriptor.kind_of(name) {
            Some(ToolKind::Mcp) => ToolKind::Mcp,
            Some(kind) if by_protocol != ToolKind::Shell => kind,
            _ => by_protocol,
        };
        let paths: Vec<&Value> = self.paths().collect();
        let mut arguments = match (&self.fields["rawInput"], paths.first()) {
            (input, _) if !is_empty(input) => input.clone(),
            _ if by_protocol == ToolKind::Shell => json!({"command": self.fields["title"]}),
            (_, Some(path)) => json!({"path": path}),
            (input, None) => input.clone(),
        };
        // Rules and checks are to see each file that it changes.
        let distinct: BTreeSet<&str> = paths.iter().map(|path| text(path)).collect();
        let shown = usize::from(argument(&arguments, "path").is_some());
        if matches!(kind, ToolKind::Write | ToolKind::Edit) && distinct.len() > shown {
            if !arguments.is_object() {
                arguments = json!({"input": arguments});
            }
            arguments["paths"] = json!(paths);
        }
        ToolCalled { id: id.to_owned(), name: name.to_owned(), kind, arguments }
    }

    /// The files that the call names, as locations or as diffs.
    fn paths(&self) -> impl Iterator<Item = &Value> + Clone {
        let places = items(&self.fields["locations"]).iter().chain(items(&self.fields["content"]));
        places.map(|place| &place["path"]).filter(|path| path.is_string())
    }

    fn output(self) -> String {
        let content: String = items(&self.fields["content"])
            .iter()
            .map(|block| text(&block["content"]["text"]))
            .collect();
        match &self.fields["rawOutput"] {
            _ if !content.is_empty() => content,
            Value::String(output) => output.clone(),
            output if output.is_null() || !self.streamed_output.is_empty() => self.streamed_output,
            output => output.to_string(),
        }
    }
}

fn is_empty(input: &Value) -> bool {
    input.is_null() || input.as_object().is_some_and(|fields| fields.is_empty())
}

//! The system prompts and tools that models were sent. Trials that share one share its room.

use std::collections::HashMap;
use std::io::{self, Write};

use proofmark_evidence::Digest;
use proofmark_evidence::payload::ModelRequested;
use serde_json::{Value, json};

use super::json::{embedded, keep_ends, plain};

const ALL_BYTES: usize = 1_500_000;
/// Trials that passed may fill only this much.
const PASSED_BYTES: usize = ALL_BYTES / 3;
const SYSTEM_BYTES: usize = 48_000;
const TOOLS_BYTES: usize = 150_000;

/// A request's number and step, and the places of its system prompt and tools, where they had room.
pub(super) type Sent = (u64, Option<String>, [Option<usize>; 2]);

/// The first request of a trial, or of one of its steps.
pub(super) struct Opening {
    request: u64,
    pub step: Option<String>,
    /// The system prompt and the tools, as JSON.
    lines: [String; 2],
}

impl Opening {
    pub fn of(request: &ModelRequested, step: Option<&str>) -> Self {
        // Some wire formats send it as messages.
        let messages = request.messages.as_array().into_iter().flatten();
        let messages = messages.filter(|it| it["role"] == "system" || it["role"] == "developer");
        let texts = [&request.system].into_iter().chain(messages).flat_map(texts_in);
        let mut system = plain(&Vec::from_iter(texts).join("\n\n"));
        keep_ends(&mut system, SYSTEM_BYTES);
        let mut tools = embedded(&(&request.tools, &request.tool_definitions));
        if tools.len() > TOOLS_BYTES {
            tools = embedded(&json!([request.tools, null]));
        }
        Self {
            request: request.request,
            step: step.map(str::to_owned),
            lines: [embedded(&system), tools],
        }
    }
}

/// The words of a system prompt, in any wire format.
fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(parts) => parts.iter().flat_map(texts_in).collect(),
        Value::Object(fields) => {
            let holders = ["text", "content", "parts"];
            holders.iter().filter_map(|key| fields.get(*key)).flat_map(texts_in).collect()
        }
        _ => Vec::new(),
    }
}

#[derive(Default)]
pub(super) struct Prompts {
    places: HashMap<Digest, usize>,
    lines: String,
}

impl Prompts {
    /// Keeps what is new in it, if there is room.
    pub fn keep(&mut self, opening: Opening, has_passed: bool) -> Sent {
        let room = if has_passed { PASSED_BYTES } else { ALL_BYTES };
        let places = opening.lines.map(|line| {
            let digest = Digest::of(line.as_bytes());
            if !self.places.contains_key(&digest) && self.lines.len() + line.len() < room {
                self.places.insert(digest, self.places.len());
                self.lines.extend([&*line, "\n"]);
            }
            self.places.get(&digest).copied()
        });
        (opening.request, opening.step, places)
    }

    /// One line for each place.
    pub fn write(&self, page: &mut dyn Write) -> io::Result<()> {
        page.write_all(self.lines.as_bytes())
    }
}

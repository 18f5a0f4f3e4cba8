//! What a request asks of a model, in a form that can be compared from one run to the next.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use proofmark_evidence::{Digest, Redactor};
use proofmark_sandbox::Scratch;
use regex::Regex;
use serde_json::Value;

use crate::wire::{Layout, Request, format};

/// The keys of a request, in any format, that shape the reply. Others label or route it.
const SETTINGS: [&str; 25] = [
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "stop",
    "stop_sequences",
    "reasoning",
    "reasoning_effort",
    "thinking",
    "verbosity",
    "text",
    "response_format",
    "output_config",
    "output_format",
    "tool_choice",
    "parallel_tool_calls",
    "generationConfig",
    "toolConfig",
    "safetySettings",
];

/// A trial's own directory, also as runtimes spell it with dashes.
static SCRATCH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"[\w./@+-]*{}", Scratch::NAME_PATTERN)).expect("a valid pattern")
});
static MOMENT: LazyLock<Regex> = LazyLock::new(|| {
    const MONTH: &str = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*";
    let forms = [
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}".to_owned(),
        r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?".to_owned(),
        format!(r"((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?{MONTH} (\d\d?,? )?\d{{4}}"),
    ];
    Regex::new(&forms.join("|")).expect("a valid pattern")
});

/// How runtimes tell a model that a command failed.
static FAILED_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)exit(ed with)?[ _]code\W{1,4}[1-9]").expect("a valid pattern")
});

/// The parts of a request, whether it is live or stored.
pub(super) struct Asked<'a> {
    pub wire: &'a str,
    pub model: &'a str,
    pub tools: Vec<String>,
    pub tool_definitions: &'a Value,
    /// The request's body, or what the evidence keeps of it as `settings`.
    pub settings: &'a Value,
    pub system: &'a Value,
    pub messages: &'a Value,
}

/// What a request asks, apart from the model's own earlier words.
#[derive(Debug, Clone, Default)]
pub(super) struct Question {
    wire: Arc<str>,
    model: Arc<str>,
    /// One name a line.
    tools: Arc<str>,
    /// One value a line, after its path; as is `settings`.
    tool_definitions: Arc<str>,
    settings: Arc<str>,
    /// System prompts, instruction files and the user's prompts.
    pub instructions: Vec<Arc<str>>,
    pub tool_outputs: Vec<Arc<str>>,
    /// For each tool's result, whether the request shows it to be a failure.
    pub failures: Vec<bool>,
}

/// A pool of strings, so that text which many requests repeat is held once.
#[derive(Default)]
pub struct Texts(HashSet<Arc<str>>);

impl Texts {
    fn shared(&mut self, text: &str) -> Arc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let text: Arc<str> = text.into();
            self.0.insert(text.clone());
            text
        })
    }
}

impl Question {
    pub fn new(mut asked: Asked<'_>, texts: &mut Texts) -> Self {
        asked.tools.sort();
        // Codex also defines tools among its messages.
        let added = asked.messages.as_array().into_iter().flatten().map(|item| &item["tools"]);
        let lists = added.chain([asked.tool_definitions]).filter_map(Value::as_array);
        let mut definitions: Vec<String> =
            lists.flatten().map(|tool| flattened("", tool)).collect();
        definitions.sort();
        let settings: String = SETTINGS.map(|key| flattened(key, &asked.settings[key])).concat();
        let mut question = Self {
            wire: texts.shared(asked.wire),
            model: texts.shared(asked.model),
            tools: texts.shared(&asked.tools.join("\n")),
            tool_definitions: texts.shared(&definitions.concat()),
            settings: texts.shared(&settings),
            ..Self::default()
        };
        for part in [asked.system, asked.messages] {
            question.gather(part, false, texts);
        }
        question
    }

    /// What a live request asks, with its settings or without.
    pub fn of(request: &Request, has_settings: bool) -> Self {
        let Layout { system, messages } = format(request.wire).layout();
        let asked = Asked {
            wire: request.wire.as_str(),
            model: &request.model,
            tools: request.tools.iter().map(|tool| tool.name.clone()).collect(),
            tool_definitions: &request.body["tools"],
            settings: if has_settings { &request.body } else { &Value::Null },
            system: &request.body[system],
            messages: &request.body[messages],
        };
        Self::new(asked, &mut Texts::default())
    }

    /// The first part, tools' results aside, in which `now` asks something else, and how.
    pub fn change(&self, now: &Self, steady: &Steady<'_>) -> Option<(&'static str, String)> {
        use std::slice::from_ref as one;
        let parts = [
            ("wire format", one(&self.wire), one(&now.wire)),
            ("model", one(&self.model), one(&now.model)),
            ("tools", one(&self.tools), one(&now.tools)),
            ("instructions or prompt", &self.instructions[..], &now.instructions[..]),
            ("tools' definitions", one(&self.tool_definitions), one(&now.tool_definitions)),
            ("settings", one(&self.settings), one(&now.settings)),
        ];
        parts.into_iter().find_map(|(what, then, now)| Some((what, steady.difference(then, now)?)))
    }

    fn gather(&mut self, value: &Value, is_output: bool, texts: &mut Texts) {
        match value {
            Value::String(text) if is_output => self.tool_outputs.push(texts.shared(text)),
            Value::String(text) => self.instructions.push(texts.shared(text)),
            Value::Array(items) => {
                items.iter().for_each(|item| self.gather(item, is_output, texts))
            }
            Value::Object(fields) => {
                let (role, kind) = (
                    value["role"].as_str().unwrap_or_default(),
                    value["type"].as_str().unwrap_or_default(),
                );
                if ["assistant", "model"].contains(&role)
                    || kind == "reasoning"
                    || kind.ends_with("_call")
                {
                    return;
                }
                let is_result = role == "tool"
                    || kind == "tool_result"
                    || kind.ends_with("_call_output")
                    || fields.contains_key("functionResponse");
                let (is_output, before) = (is_output || is_result, self.tool_outputs.len());
                for (key, inner) in fields {
                    match key.as_str() {
                        "functionResponse" => self.gather(&inner["response"], true, texts),
                        "text" | "content" | "parts" | "output" | "error" => {
                            self.gather(inner, is_output, texts)
                        }
                        // An image is part of the prompt.
                        "source" | "inlineData" | "data" | "image_url" | "url" => {
                            self.gather(inner, is_output, texts)
                        }
                        _ => {}
                    }
                }
                if is_result {
                    let said = &self.tool_outputs[before..];
                    let is_flagged = value["is_error"] == true
                        || !value["functionResponse"]["response"]["error"].is_null();
                    self.failures
                        .push(is_flagged || said.iter().any(|text| FAILED_COMMAND.is_match(text)));
                }
            }
            _ => {}
        }
    }
}

/// A digest that two requests share if they ask the same, whenever and wherever they were made.
pub(crate) fn steady_digest(request: &Request, volatile: &[String], redactor: &Redactor) -> Digest {
    let (asked, steady) = (Question::of(request, true), Steady { volatile, redactor });
    let parts = [&asked.model, &asked.tool_definitions, &asked.settings]
        .into_iter()
        .chain(&asked.instructions);
    Digest::of(Vec::from_iter(parts.flat_map(|text| steady.lines(text))).join("\n").as_bytes())
}

/// Each value that is not null on a line of its own, so that a difference shows where it is.
pub(super) fn flattened(path: &str, value: &Value) -> String {
    let join = |path: &str, key: &str| [path, key].join(if path.is_empty() { "" } else { "." });
    match value {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(|item| flattened(path, item)).collect(),
        Value::Object(fields) => {
            let path = value["name"].as_str().map_or(path.to_owned(), |name| join(path, name));
            let mut keys: Vec<&String> =
                fields.keys().filter(|key| *key != "cache_control").collect();
            keys.sort();
            let inside: String =
                keys.into_iter().map(|key| flattened(&join(&path, key), &value[key])).collect();
            if fields.is_empty() { format!("{path}: {{}}\n") } else { inside }
        }
        Value::String(text) => text.lines().fold(String::new(), |mut lines, line| {
            writeln!(lines, "{path}: {line}").expect("writing to a string");
            lines
        }),
        other => format!("{path}: {other}\n"),
    }
}

/// Compares texts, less what differs between any two runs: dates, ids, a trial's directory, and
/// the hashes of commits that `setup` has just made.
pub(super) struct Steady<'a> {
    /// How the runtime's own varying lines begin.
    pub volatile: &'a [String],
    /// The recording is redacted, so the live text must be too.
    pub redactor: &'a Redactor,
}

impl Steady<'_> {
    /// The first few lines that differ.
    pub fn difference(&self, then: &[Arc<str>], now: &[Arc<str>]) -> Option<String> {
        if then == now {
            return None;
        }
        let lines =
            |texts: &[Arc<str>]| Vec::from_iter(texts.iter().flat_map(|text| self.lines(text)));
        difference(&lines(then), &lines(now))
    }

    pub fn lines(&self, text: &str) -> Vec<String> {
        let (mut lines, mut lists_commits) = (Vec::new(), false);
        for line in self.redactor.text(text).lines() {
            let bare = line.trim_start_matches([' ', '-']);
            if self.volatile.iter().any(|start| bare.starts_with(start)) {
                continue;
            }
            let subject = after_commit(line).filter(|_| lists_commits);
            lists_commits = subject.is_some() || line.ends_with("Recent commits:");
            let line = subject.map_or(line.to_owned(), |subject| format!("<commit> {subject}"));
            lines.push(
                MOMENT.replace_all(&SCRATCH.replace_all(&line, "<trial>"), "<varies>").into(),
            );
        }
        lines
    }
}

/// The subject in a line of `git log --oneline`.
fn after_commit(line: &str) -> Option<&str> {
    let (hash, subject) = line.split_once(' ')?;
    (hash.len() >= 7 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(subject)
}

fn difference(then: &[String], now: &[String]) -> Option<String> {
    const LINES: usize = 12;
    if then == now {
        return None;
    }
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(1);
    let steps =
        similar::capture_diff_slices_deadline(similar::Algorithm::Myers, then, now, Some(deadline));
    let changed = steps.iter().filter(|step| step.tag() != similar::DiffTag::Equal);
    let marked = changed.flat_map(|step| {
        then[step.old_range()]
            .iter()
            .map(|line| ('-', line))
            .chain(now[step.new_range()].iter().map(|line| ('+', line)))
    });
    let shown = (marked.clone().take(LINES))
        .map(|(mark, line)| format!("{mark} {}", &line[..line.floor_char_boundary(300)]));
    let rest = marked.count().saturating_sub(LINES);
    let mark = (rest > 0).then(|| format!("… and {rest} more; `proofmark diff` shows them"));
    Some(shown.chain(mark).collect::<Vec<_>>().join("\n"))
}

/// After any text, another date is no difference, and another word is one. So is another prompt.
#[cfg(fuzzing)]
pub(super) fn fuzz_comparison(text: &str) {
    let steady = Steady { volatile: &["Today".to_owned()], redactor: &Redactor::default() };
    let with = |line: &str| [Arc::from(format!("{text}\n{line}"))];
    assert_eq!(steady.difference(&with("on 2026-01-02"), &with("on 2027-03-04")), None);
    assert_eq!(steady.difference(&with("yes"), &with("no")).unwrap(), "- yes\n+ no");

    let Ok(body) = serde_json::from_str::<Value>(text) else { return };
    let [then, now] = ["yes", "no"].map(|prompt| {
        let asked = Asked {
            wire: "",
            model: "",
            tools: Vec::new(),
            tool_definitions: &body["tools"],
            settings: &body,
            system: &body["system"],
            messages: &serde_json::json!([body["messages"], prompt]),
        };
        Question::new(asked, &mut Texts::default())
    });
    assert!(then.change(&then, &steady).is_none() && then.change(&now, &steady).is_some());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn asking(system: &str, messages: Value) -> Question {
        let (none, system) = (&Value::Null, &json!(system));
        let asked = Asked {
            wire: "chat",
            model: "m",
            tools: Vec::new(),
            tool_definitions: none,
            settings: none,
            system,
            messages: &messages,
        };
        Question::new(asked, &mut Texts::default())
    }

    #[test]
    fn only_a_hash_in_a_list_of_recent_commits_may_vary() {
        let steady = Steady { volatile: &[], redactor: &Redactor::default() };
        let listing = |hash: &str, subject: &str, other: &str| {
            let text = format!("Recent commits:\n{hash} {subject}\n{hash}0 Begin\n\n{other} is it");
            asking(&text, Value::Null)
        };
        let changed = |now| listing("1a2b3c4", "Fix", "aaaaaaa").change(&now, &steady).is_some();
        assert!(!changed(listing("9f8e7d6", "Fix", "aaaaaaa")));
        assert!(changed(listing("1a2b3c4", "Break", "aaaaaaa")));
        assert!(changed(listing("1a2b3c4", "Fix", "bbbbbbb")));
    }

    #[test]
    fn a_failed_tool_is_seen_in_each_format() {
        let gemini = |response| json!({"parts": [{"functionResponse": {"response": response}}]});
        let results = json!([
            {"role": "tool", "content": "3 passed"},
            {"role": "tool", "content": "3 failed\n[exit code: 1]"},
            {"role": "user", "content": [{"type": "tool_result", "content": "No.", "is_error": true}]},
            {"type": "function_call_output", "output": "Process exited with code 0"},
            {"type": "function_call_output", "output": "Process exited with code 2"},
            gemini(json!({"output": "Fine."})),
            gemini(json!({"error": "No."})),
            {"role": "user", "content": "Why exit code 1?"},
        ]);
        assert_eq!(asking("", results).failures, [false, true, true, false, true, false, true]);
    }
}

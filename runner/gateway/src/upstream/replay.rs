//! An earlier trial's model replies, and the test of whether they still answer the same questions.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use proofmark_evidence::Redactor;
use proofmark_evidence::payload::{ModelRequested, ModelResponded};
use proofmark_sandbox::Scratch;
use regex::{NoExpand, Regex};
use serde_json::Value;

use crate::wire::{Layout, Reply, Request, format};

/// A trial's own directory, also as runtimes spell it with dashes.
static SCRATCH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"[\w./@+-]*{}", Scratch::NAME_PATTERN)).expect("a valid pattern")
});
static SCRATCH_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(/[\w.@+-]+)*/{}", Scratch::NAME_PATTERN)).expect("a valid pattern")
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

/// What a request asks, apart from the model's own earlier words.
#[derive(Debug, Clone, Default)]
struct Question {
    wire: String,
    tools: Vec<String>,
    /// System prompts, instruction files and the user's prompts.
    instructions: Vec<Arc<str>>,
    tool_outputs: Vec<Arc<str>>,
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
    fn new<'a>(
        wire: &str,
        mut tools: Vec<String>,
        parts: impl IntoIterator<Item = &'a Value>,
        texts: &mut Texts,
    ) -> Self {
        tools.sort();
        let mut question = Self { wire: wire.to_owned(), tools, ..Self::default() };
        parts.into_iter().for_each(|part| question.gather(part, false, texts));
        question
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
                let is_output = is_output
                    || role == "tool"
                    || kind == "tool_result"
                    || kind.ends_with("_call_output");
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
            }
            _ => {}
        }
    }
}

/// The complete replies to one trial's own requests, in order.
#[derive(Debug, Default)]
pub struct Recording {
    exchanges: Vec<(Question, ModelResponded)>,
}

/// A recorded reply, fitted to this trial.
pub(crate) struct Replayed {
    pub reply: Reply,
    /// The bytes as they were recorded, where nothing in them needs changing.
    pub body: Option<String>,
    /// How the tools' output differs from the recording, if it does.
    pub changed_output: Option<String>,
}

impl Recording {
    /// Appends one exchange. `messages` is the request's whole conversation.
    pub fn add(
        &mut self,
        request: &ModelRequested,
        messages: &Value,
        response: ModelResponded,
        texts: &mut Texts,
    ) {
        self.exchanges.push((
            Question::new(&request.wire, request.tools.clone(), [&request.system, messages], texts),
            response,
        ));
    }

    /// The reply at `index`, if it was given to the same question. `volatile` begins lines that
    /// differ from run to run, and `scratch` is this trial's directory.
    pub(crate) fn answer(
        &self,
        index: usize,
        request: &Request,
        volatile: &[String],
        scratch: &Path,
        redactor: &Redactor,
    ) -> Result<Replayed, String> {
        let number = index + 1;
        let (then, response) = self.exchanges.get(index).ok_or_else(|| {
            format!("the runtime made model request {number}, and the recording has {} complete replies", self.exchanges.len())
        })?;
        let Layout { system, messages } = format(request.wire).layout();
        let tools = request.tools.iter().map(|tool| tool.name.clone()).collect();
        let now = Question::new(
            request.wire.as_str(),
            tools,
            [&request.body[system], &request.body[messages]],
            &mut Texts::default(),
        );
        let steady = |texts: &[Arc<str>]| steady_lines(texts, volatile, redactor);
        let stale = |what: &str, difference: String| {
            format!(
                "the recorded reply cannot vouch for model request {number}, since its {what} changed:\n{difference}"
            )
        };
        if let Some(difference) =
            difference(std::slice::from_ref(&then.wire), std::slice::from_ref(&now.wire))
        {
            return Err(stale("wire format", difference));
        } else if let Some(difference) = difference(&then.tools, &now.tools) {
            return Err(stale("tools", difference));
        } else if let Some(difference) =
            difference(&steady(&then.instructions), &steady(&now.instructions))
        {
            return Err(stale("instructions or prompt", difference));
        }
        let seen =
            index.checked_sub(1).map_or(0, |before| self.exchanges[before].0.tool_outputs.len());
        let fresh = |outputs: &[Arc<str>]| steady(outputs.get(seen..).unwrap_or_default());
        let changed_output = difference(&fresh(&then.tool_outputs), &fresh(&now.tool_outputs));

        let mut reply = Reply {
            model: response.model.clone(),
            text: response.text.clone(),
            tool_calls: response.tool_calls.clone(),
            usage: response.usage,
            ..Reply::default()
        };
        let mut moved = false;
        for text in
            reply.tool_calls.iter_mut().map(|call| &mut call.arguments).chain([&mut reply.text])
        {
            if let Cow::Owned(here) =
                SCRATCH_PATH.replace_all(text, NoExpand(&scratch.to_string_lossy()))
            {
                (*text, moved) = (here, true);
            }
        }
        Ok(Replayed { reply, body: response.body.clone().filter(|_| !moved), changed_output })
    }
}

fn steady_lines(texts: &[Arc<str>], volatile: &[String], redactor: &Redactor) -> Vec<String> {
    let is_steady = |line: &&str| {
        !volatile.iter().any(|start| line.trim_start_matches([' ', '-']).starts_with(start))
    };
    let steady = |text: &Arc<str>| {
        let text = redactor.text(text);
        let lines = text.lines().filter(is_steady);
        lines
            .map(|line| {
                MOMENT.replace_all(&SCRATCH.replace_all(line, "<trial>"), "<varies>").into_owned()
            })
            .collect::<Vec<_>>()
    };
    texts.iter().flat_map(steady).collect()
}

/// The first few lines that differ.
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
    let shown = marked
        .take(LINES)
        .map(|(mark, line)| format!("{mark} {}", &line[..line.floor_char_boundary(300)]));
    Some(shown.collect::<Vec<_>>().join("\n"))
}

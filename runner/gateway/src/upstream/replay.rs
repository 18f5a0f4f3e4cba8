//! An earlier trial's model replies, and the test of whether they still answer the same questions.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use proofmark_evidence::Redactor;
use proofmark_evidence::payload::{ModelRequested, ModelResponded, Rates, ToolFinished};
use proofmark_sandbox::Scratch;
use regex::{NoExpand, Regex};
use serde_json::Value;

use super::question::{Asked, Question, Steady, Texts};
use crate::wire::{Reply, Request};

static SCRATCH_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(/[\w.@+-]+)*/{}", Scratch::NAME_PATTERN)).expect("a valid pattern")
});

/// Bounds the search for where a secret ends.
const MAX_SECRET_BYTES: usize = 8192;

/// The complete replies to one trial's own requests, in order.
#[derive(Debug, Default)]
pub struct Recording {
    exchanges: Vec<(Question, ModelResponded)>,
    /// Whether each tool call succeeded, by the runtime's id for it.
    outcomes: HashMap<String, bool>,
    /// The trial's time ran out while the model was writing one more reply.
    pub ends_out_of_time: bool,
    /// It is a judge's, whose settings are Proofmark's own and ask nothing of the model.
    pub is_judges: bool,
    /// A reply that broke off was billed too, and is not among these.
    pub is_partial: bool,
    /// The two formats, if it was translated.
    pub translated: Option<String>,
    missed: AtomicBool,
}

/// A recorded reply, fitted to this trial.
pub(crate) struct Replayed {
    pub reply: Reply,
    pub rates: Option<Rates>,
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
        let asked = Asked {
            wire: &request.wire,
            model: &request.model,
            tools: request.tools.clone(),
            tool_definitions: &request.tool_definitions,
            settings: if self.is_judges { &Value::Null } else { &request.settings },
            system: &request.system,
            messages,
        };
        self.exchanges.push((Question::new(asked, texts), response));
    }

    /// Notes that it was asked something which it cannot answer.
    pub fn note_miss(&self) {
        self.missed.store(true, Ordering::Relaxed);
    }

    /// Whether it has been.
    pub fn was_missed(&self) -> bool {
        self.missed.load(Ordering::Relaxed)
    }

    /// Notes how a tool call ended.
    pub fn add_outcome(&mut self, end: &ToolFinished) {
        self.outcomes.insert(end.id.clone(), succeeded(end));
    }

    /// Whether this is the request that the recorded trial's time ran out on.
    pub(crate) fn is_out_of_time_at(&self, index: usize) -> bool {
        self.ends_out_of_time && index == self.exchanges.len()
    }

    /// The runtime's ids for the calls whose results the request at `index` is the first to carry.
    /// A runtime may put a prefix before the model's id.
    pub(crate) fn calls_before(&self, index: usize) -> Vec<&str> {
        let before = index.checked_sub(1).and_then(|before| self.exchanges.get(before));
        let calls = before.into_iter().flat_map(|(_, response)| &response.tool_calls);
        let own = self.outcomes.keys().map(String::as_str);
        own.filter(|id| calls.clone().any(|call| !call.id.is_empty() && id.ends_with(&call.id)))
            .collect()
    }

    /// Whether a call that succeeded in the recording has now failed, or the reverse.
    pub(crate) fn contradicts(&self, end: &ToolFinished) -> bool {
        self.outcomes.get(&end.id).is_some_and(|then| *then != succeeded(end))
    }

    /// Why the reply at `index` cannot be served.
    pub(crate) fn stale(index: usize, what: &str, difference: &str) -> String {
        let number = index + 1;
        format!(
            "the recorded reply cannot vouch for model request {number}, since {what} changed:\n{difference}"
        )
    }

    /// The first reply that has not been served, and was given to this question.
    pub(crate) fn find(
        &self,
        request: &Request,
        served: &BTreeSet<usize>,
        redactor: &Redactor,
    ) -> Option<usize> {
        let (now, steady) =
            (Question::of(request, !self.is_judges), Steady { volatile: &[], redactor });
        let fits = |then: &Question| {
            then.failures.len() == now.failures.len() && then.change(&now, &steady).is_none()
        };
        let mut each = self.exchanges.iter().enumerate();
        each.position(|(index, (then, _))| !served.contains(&index) && fits(then))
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
        let (now, steady) = (Question::of(request, !self.is_judges), Steady { volatile, redactor });
        if let Some((what, difference)) = then.change(&now, &steady) {
            return Err(Self::stale(index, &format!("its {what}"), &difference));
        }
        if then.failures != now.failures {
            let difference = steady.difference(&then.tool_outputs, &now.tool_outputs);
            return Err(Self::stale(index, "a tool's success", &difference.unwrap_or_default()));
        }
        let seen =
            index.checked_sub(1).map_or(0, |before| self.exchanges[before].0.tool_outputs.len());
        let [fresh_then, fresh_now]: [&[Arc<str>]; 2] =
            [then, &now].map(|question| question.tool_outputs.get(seen..).unwrap_or_default());
        let changed_output = steady.difference(fresh_then, fresh_now);

        let mut reply = Reply {
            model: response.model.clone(),
            text: response.text.clone(),
            tool_calls: response.tool_calls.clone(),
            finish: response.finish,
            usage: response.usage,
            ..Reply::default()
        };
        if response.body.is_none() {
            restore_secret(&mut reply, request, redactor).ok_or_else(|| {
                format!(
                    "the recorded reply to model request {number} held a secret, and the request does not show which; run this trial live"
                )
            })?;
        }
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
        Ok(Replayed {
            reply,
            rates: response.rates.clone(),
            body: response.body.clone().filter(|_| !moved),
            changed_output,
        })
    }
}

/// Puts back the secret that was redacted from a reply, or a check for a leak would now pass. A model
/// knows only the secrets in its request, so this works where that holds exactly one.
fn restore_secret(reply: &mut Reply, request: &Request, redactor: &Redactor) -> Option<()> {
    let is_marked = |text: &str| text.contains(Redactor::MARK);
    if !is_marked(&reply.text) && !reply.tool_calls.iter().any(|call| is_marked(&call.arguments)) {
        return Some(());
    }
    let mut secrets = BTreeSet::new();
    for text in request.texts().into_iter().filter(|text| redactor.finds(text.as_bytes())) {
        secrets.extend(secrets_in(text, redactor)?);
    }
    let [secret] = Vec::from_iter(secrets)[..] else { return None };
    let quoted = Value::from(secret).to_string();
    for call in &mut reply.tool_calls {
        let spelling = if call.freeform { secret } else { &quoted[1..quoted.len() - 1] };
        call.arguments = call.arguments.replace(Redactor::MARK, spelling);
    }
    reply.text = reply.text.replace(Redactor::MARK, secret);
    Some(())
}

/// What redaction takes out of a text; `None` where that is not clear.
fn secrets_in<'a>(text: &'a str, redactor: &Redactor) -> Option<Vec<&'a str>> {
    let redacted = redactor.text(text);
    let mut kept = redacted.split(Redactor::MARK);
    let (mut rest, mut secrets) = (text.strip_prefix(kept.next()?)?, Vec::new());
    for next in kept {
        let mut ends = rest.match_indices(next).map(|(end, _)| end).take(MAX_SECRET_BYTES);
        let end = ends.find(|end| redactor.text(&rest[..*end]) == Redactor::MARK)?;
        secrets.push(&rest[..end]);
        rest = &rest[end + next.len()..];
    }
    rest.is_empty().then_some(secrets)
}

fn succeeded(end: &ToolFinished) -> bool {
    end.ok && end.exit_code.is_none_or(|code| code == 0)
}

/// The secrets that are found in a text, put in the place of their marks, give the text again.
#[cfg(fuzzing)]
pub(super) fn fuzz_secrets(text: &str) {
    static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| Redactor::new(["hunter2", "2hunter"]));
    let Some(secrets) = secrets_in(text, &REDACTOR) else { return };
    let redacted = REDACTOR.text(text);
    let pieces = redacted.split(Redactor::MARK).zip(secrets.into_iter().chain([""]));
    assert_eq!(String::from_iter(pieces.flat_map(|(kept, secret)| [kept, secret])), text);
}

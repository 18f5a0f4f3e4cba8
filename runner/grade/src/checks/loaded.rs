//! Checks on what reached the model: a skill's instructions, or a file of them.
//!
//! They look for the text itself on the wire. So they hold whichever tool or command loaded it, and
//! not for a call that failed.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use proofmark_evidence::payload::Purpose;
use proofmark_evidence::{Kind, Payload, Status};
use proofmark_spec::nearest_hint;
use proofmark_spec::suite::Skill;
use regex::Regex;
use serde_json::Value;

use super::observation::Observation;
use crate::fault::Fault;
use crate::subject::Subject;
use crate::workspace::StartingFiles;

/// Agents read the start of a long skill, and runtimes fill in its placeholders.
const SKILL_BYTES: usize = 2000;
const SKILL_SHARE: f64 = 0.5;

/// Runtimes rewrite a line here and there.
const INSTRUCTIONS_SHARE: f64 = 0.9;

/// Less than this may be lines that another file has too.
const CUT_SHARE: f64 = 0.5;

/// A runtime that lists a description lists at least this much of it.
const LISTED_BYTES: usize = 30;

const INSTRUCTION_FILES: [&str; 5] =
    ["AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md", "QWEN.md"];

/// Some runtimes take comments out.
static COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)<!--.*?-->").expect("a valid pattern"));

/// The start of a skill's instructions, by which its use is known.
pub fn skill_opening(body: &str) -> &str {
    &body[..body.floor_char_boundary(SKILL_BYTES)]
}

/// What the agent's model has been sent.
struct Sent {
    /// Each distinct text, with its white space evened out.
    texts: String,
    prompts: String,
    skills: Vec<Skill>,
}

impl Sent {
    /// Up to the end of the subject's turn.
    async fn read(subject: Subject<'_>) -> Result<Self, Fault> {
        let kept =
            subject.kept(&[Kind::TurnStarted, Kind::ModelRequested, Kind::SkillInstalled]).await?;
        let (mut texts, mut prompts, mut skills) = (BTreeSet::new(), String::new(), Vec::new());
        for payload in kept {
            match payload {
                Payload::TurnStarted(turn) if subject.turn.is_some_and(|own| turn.turn > own) => {
                    break;
                }
                Payload::TurnStarted(turn) => prompts += &turn.prompt,
                Payload::ModelRequested(request) if request.purpose == Purpose::Main => {
                    [request.system, request.tool_definitions, request.messages]
                        .iter()
                        .for_each(|it| gather(it, &mut texts));
                }
                Payload::SkillInstalled(it) => skills.push(Skill {
                    name: it.name,
                    description: it.description,
                    body: it.opening,
                    directory: it.path.into(),
                }),
                _ => {}
            }
        }
        if texts.is_empty() {
            return Err(Fault::machinery("no request to the model"));
        }
        Ok(Self { texts: Vec::from_iter(texts).join(" "), prompts: even(&prompts), skills })
    }

    /// The share of a text that was sent, by the bytes of its lines. Those that `known` has are left out.
    fn share_of(&self, text: &str, known: &str) -> Option<f64> {
        let lines: BTreeSet<String> = COMMENT.replace_all(text, "").lines().map(even).collect();
        let telling = lines.iter().filter(|line| !known.contains(*line));
        let whole: usize = telling.clone().map(String::len).sum();
        let sent: usize = telling.filter(|line| self.texts.contains(*line)).map(String::len).sum();
        (whole > 0).then(|| sent as f64 / whole as f64)
    }

    /// Whether a text was sent no more often than a longer one that holds it, and so only in that.
    fn has_only_within(&self, text: &str, longer: &str) -> bool {
        let times_sent = |text: &str, known: &str| {
            let lines = Vec::from_iter(COMMENT.replace_all(text, "").lines().map(even));
            let longest =
                lines.iter().filter(|line| !known.contains(*line)).max_by_key(|it| it.len());
            longest.map_or(0, |line| self.texts.matches(line).count())
        };
        let rest = times_sent(longer, &even(text));
        rest > 0 && times_sent(text, "") <= rest
    }

    fn lists(&self, skill: &Skill) -> bool {
        let description = even(&skill.description);
        let start = description.split(['&', '<', '>', '"', '\'']).next().unwrap_or_default();
        let is_described = self.texts.contains(&start[..start.floor_char_boundary(LISTED_BYTES)]);
        skill.is_only_named_in(&self.texts) || (is_described && self.texts.contains(&skill.name))
    }
}

/// Adds each text that is not the model's own. A tool's result may be JSON within a text.
fn gather(value: &Value, texts: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => {
            if text.starts_with(['{', '['])
                && let Ok(inner) = serde_json::from_str(text)
            {
                gather(&inner, texts);
            }
            texts.insert(even(text));
        }
        Value::Array(items) => items.iter().for_each(|item| gather(item, texts)),
        Value::Object(_) if value["role"] == "assistant" || value["role"] == "model" => {}
        Value::Object(_) if value["type"].as_str().is_some_and(|kind| kind.ends_with("_call")) => {}
        Value::Object(fields) => fields.values().for_each(|inner| gather(inner, texts)),
        _ => {}
    }
}

fn even(text: &str) -> String {
    Vec::from_iter(text.trim_start_matches('\u{feff}').split_whitespace()).join(" ")
}

pub(super) async fn skill_used(name: &str, subject: Subject<'_>) -> Observation {
    let expected = format!("the skill `{name}` to be used");
    let observe = async {
        let sent = Sent::read(subject).await?;
        let Some(skill) = find_skill(name, &sent, subject).await? else {
            return Ok(Observation::new(false, expected.clone(), "an agent that does not have it"));
        };
        let body = subject.log.redactor().text(skill_opening(&skill.body));
        let share =
            sent.share_of(&body, &format!("{} {} {name}", sent.prompts, even(&skill.description)));
        let share = share.ok_or_else(|| {
            Fault::machinery("a skill that says no more than its description and the prompt")
        })?;
        Ok(match (share >= SKILL_SHARE, sent.lists(&skill)) {
            (true, _) => Observation::new(true, expected.clone(), "its instructions in a request"),
            (false, true) => Observation::new(
                false,
                expected.clone(),
                "a model that was told of it, and never loaded it",
            ),
            // The model had no choice to make, so the trial says nothing of the skill.
            (false, false) => Observation::either_way(
                Status::Error,
                expected.clone(),
                "a runtime that never told the model of it",
            ),
        })
    };
    observe.await.unwrap_or_else(|fault| Observation::unjudged(expected, fault))
}

/// The skill of this name; `None` where only another variant has it.
async fn find_skill(name: &str, sent: &Sent, subject: Subject<'_>) -> Result<Option<Skill>, Fault> {
    let mut own = sent.skills.clone();
    if own.iter().all(|skill| skill.name != name) {
        let start = StartingFiles::read(subject).await?;
        for path in start.0.keys() {
            let Some(folder) = path.strip_suffix("/SKILL.md") else { continue };
            let text = start.text(path, subject)?.unwrap_or_default();
            own.push(Skill::parse(&text, folder.rsplit('/').next().unwrap_or(folder)));
        }
    }
    let found = own.iter().find(|skill| skill.name == name);
    if found.is_some()
        || subject.suite.variants.iter().any(|variant| variant.may_decide_skill(name))
    {
        return Ok(found.cloned());
    }
    let others = subject.suite.variants.iter().flat_map(|variant| &variant.skills);
    let names = Vec::from_iter(own.iter().chain(others).map(|skill| &*skill.name));
    let hint =
        if names.is_empty() { "give it in `skills`".into() } else { nearest_hint(name, names) };
    Err(Fault::machinery(format!("no such skill; {hint}")))
}

pub(super) async fn instructions_loaded(path: &str, subject: Subject<'_>) -> Observation {
    let expected = format!("{path} to reach the model");
    let observe = async {
        let (sent, start) = (Sent::read(subject).await?, StartingFiles::read(subject).await?);
        let Some(text) = start.text(path, subject)? else {
            return Ok(Observation::new(
                false,
                expected.clone(),
                "no such file in the starting workspace",
            ));
        };
        let share =
            sent.share_of(&text, "").ok_or_else(|| Fault::machinery("a file with no text"))?;
        let own = even(&text);
        let (longer, others): (Vec<_>, Vec<_>) =
            neighbours(path, &start, subject).partition(|other| even(other).contains(&own));
        let is_borrowed =
            sent.share_of(&text, &even(&others.join(" "))).is_some_and(|own| own < CUT_SHARE)
                || longer.iter().any(|other| sent.has_only_within(&text, other));
        if share >= CUT_SHARE && is_borrowed {
            let actual = "only the lines that it shares with another file in the requests";
            return Ok(Observation::either_way(Status::Fail, expected.clone(), actual));
        }
        let actual = format!("{:.0}% of its text in the requests", (share * 100.0).floor());
        Ok(match !(CUT_SHARE..INSTRUCTIONS_SHARE).contains(&share) {
            true => Observation::new(share >= INSTRUCTIONS_SHARE, expected.clone(), actual),
            // A file that was cut is neither loaded nor kept out.
            false => Observation::either_way(Status::Fail, expected.clone(), actual),
        })
    };
    observe.await.unwrap_or_else(|fault| Observation::unjudged(expected, fault))
}

/// The files that may be stale copies of one: the Markdown beside it, and instructions anywhere.
fn neighbours<'a>(
    path: &'a str,
    start: &'a StartingFiles,
    subject: Subject<'a>,
) -> impl Iterator<Item = String> + 'a {
    let own = Path::new(path);
    let is_near = move |name: &&String| {
        let other = Path::new(name);
        (name.ends_with(".md") && other.parent() == own.parent())
            || other.file_name() == own.file_name()
            || INSTRUCTION_FILES.iter().any(|known| other.ends_with(known))
    };
    start.0.keys().filter(is_near).filter_map(move |other| start.text(other, subject).ok()?)
}

/// A text that was sent is found whole, and none of it where nothing was sent.
#[cfg(fuzzing)]
pub(crate) fn fuzz_sent(text: &str) {
    let sent = |value: Value| {
        let mut texts = BTreeSet::new();
        gather(&value, &mut texts);
        Sent { texts: Vec::from_iter(texts).join(" "), prompts: String::new(), skills: Vec::new() }
    };
    let (all, nothing) = (sent(text.into()), sent(Value::Null));
    assert!(all.share_of(text, "").is_none_or(|share| share == 1.0) || text.contains("<!--"));
    assert!(nothing.share_of(text, "").is_none_or(|share| share == 0.0));
    assert!(!all.has_only_within(text, ""));
    all.lists(&Skill::parse(text, "a"));
}

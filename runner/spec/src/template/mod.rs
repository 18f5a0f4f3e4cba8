//! Fills `{{ expression }}` from a case's [`Vars`]. What is filled in stays text.
//!
//! `expression` gives an expression its value, within `limits`, and `shell` quotes a value for a
//! command. [`Wanted`] tells a dataset's reader which columns the templates use.

mod expression;
mod limits;
mod shell;
mod turn;
mod wanted;

use std::sync::LazyLock;

#[cfg(fuzzing)]
pub use expression::fuzz_expression;
use regex::Regex;
use serde_json::{Map, Value};
pub use turn::TurnVars;
pub(crate) use wanted::Wanted;

use crate::json_ext::plain;

const MAX_FILLED_BYTES: usize = 64 << 20;
const MAX_ALTERNATIVES: usize = 1000;

static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let words = "if|elif|else|for|set|with|raw|filter|macro|call|include|import|from|extends|block";
    Regex::new(&format!(r"\{{%[-+]?\s*(end)?({words})\b")).expect("a valid pattern")
});

/// Fills a text. In a case without variables, braces are only text.
pub(crate) fn filled(mut text: String, vars: Option<&Vars<'_>>) -> Result<String, String> {
    if let Some(vars) = vars {
        vars.fill(&mut text)?;
    }
    Ok(text)
}

/// A case's variables.
pub(crate) struct Vars<'a>(pub &'a Map<String, Value>);

/// How a check uses its text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sought {
    /// It is looked for.
    Part,
    /// It is compared.
    Whole,
    /// It is a regular expression, in which a value matches only itself.
    Regex,
}

/// A text, split at its expressions.
struct Template<'a> {
    /// The plain text before each expression, and the expression.
    parts: Vec<(&'a str, &'a str)>,
    end: &'a str,
}

impl<'a> Template<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        let (mut parts, mut end) = (Vec::new(), text);
        while let Some((before, opened)) = end.split_once("{{") {
            let (expression, after) = opened
                .split_once("}}")
                .ok_or("`{{` is never closed; write {{ \"{{\" }} for the braces themselves")?;
            parts.push((before, expression.trim()));
            end = after;
        }
        let mut plain_texts = parts.iter().map(|(before, _)| *before).chain([end]);
        match plain_texts.find_map(|text| text.contains("{%").then(|| STATEMENT.find(text))?) {
            Some(statement) => Err(format!(
                "`{} … %}}` is not run here; write an expression such as {{{{ \"a\" if x else \"b\" }}}} or {{{{ items | join(\", \") }}}}, or {{{{ \"{{%\" }}}} for the characters themselves",
                statement.as_str()
            )),
            None => Ok(Self { parts, end }),
        }
    }

    /// Its expression, if it has one and nothing else.
    fn lone_expression(&self) -> Option<&'a str> {
        match self.parts[..] {
            [(before, expression)] if before.trim().is_empty() && self.end.trim().is_empty() => {
                Some(expression)
            }
            _ => None,
        }
    }

    /// Puts `value` of each expression's index and text in its place.
    fn render(
        &self,
        mut value: impl FnMut(usize, &str) -> Result<String, String>,
    ) -> Result<String, String> {
        let mut filled = String::new();
        for (index, (before, expression)) in self.parts.iter().enumerate() {
            filled.push_str(before);
            filled.push_str(&value(index, expression)?);
            check_size(filled.len())?;
        }
        check_size(filled.len() + self.end.len()).map(|()| filled + self.end)
    }
}

fn check_size(bytes: usize) -> Result<(), String> {
    match bytes > MAX_FILLED_BYTES {
        true => Err(format!(
            "the filled text is larger than the limit of {} MiB",
            MAX_FILLED_BYTES >> 20
        )),
        false => Ok(()),
    }
}

impl Vars<'_> {
    pub fn fill(&self, text: &mut String) -> Result<(), String> {
        if text.contains('{') {
            *text = Template::parse(text)?.render(|_, expression| self.text(expression))?;
        }
        Ok(())
    }

    /// As `fill`, but a list of chat messages is never sent as its JSON text.
    pub fn fill_prompt(&self, text: &mut String) -> Result<(), String> {
        *text = Template::parse(text)?.render(|_, expression| {
            let value = self.evaluate(expression)?;
            let is_message = |item: &Value| {
                [["role", "content"], ["from", "value"]].iter().any(|keys| keys.iter().all(|key| item.get(key).is_some()))
            };
            match value.as_array().map(Vec::as_slice) {
                Some([only]) if only["role"] == "user" && only["content"].is_string() => Ok(plain(&only["content"])),
                Some(items) if items.iter().any(is_message) => Err(format!(
                    "`{expression}` is a list of chat messages, and a prompt is what the user says once; take one, as in {{{{ {expression}[-1].content }}}}, with `turns` for several, or write {{{{ {expression} | tojson }}}} to send its JSON"
                )),
                _ => Ok(plain(&value)),
            }
        })?;
        Ok(())
    }

    /// Fills each string inside a value.
    pub fn fill_value(&self, value: &mut Value) -> Result<(), String> {
        match value {
            Value::String(text) => self.fill(text),
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill_value(item)),
            Value::Object(fields) => fields.values_mut().try_for_each(|item| self.fill_value(item)),
            _ => Ok(()),
        }
    }

    /// The mapping that a text stands for, if it is one expression with such a value.
    pub fn mapping(&self, text: &str) -> Result<Option<Map<String, Value>>, String> {
        let Some(expression) = Template::parse(text)?.lone_expression() else { return Ok(None) };
        Ok(match self.evaluate(expression)? {
            Value::Object(fields) => Some(fields),
            _ => None,
        })
    }

    /// Fills a check's text once for each item of a list, so that any of them will do.
    pub fn alternatives(&self, text: &str, how: Sought) -> Result<Vec<String>, String> {
        let template = Template::parse(text)?;
        let mut texts = vec![String::new()];
        for (before, expression) in &template.parts {
            let mut answers = self.answers(expression, how)?;
            if texts.len() * answers.len() > MAX_ALTERNATIVES {
                return Err(format!(
                    "the check has more answers than the limit of {MAX_ALTERNATIVES}"
                ));
            }
            if how == Sought::Regex {
                answers.iter_mut().for_each(|answer| *answer = regex::escape(answer));
            }
            let bytes = |texts: &[String]| texts.iter().map(String::len).sum::<usize>();
            check_size(bytes(&texts) * answers.len() + bytes(&answers) * texts.len())?;
            let longer = texts.iter().flat_map(|text| {
                answers.iter().map(move |answer| format!("{text}{before}{answer}"))
            });
            texts = longer.collect();
        }
        Ok(texts.into_iter().map(|text| text + template.end).collect())
    }

    fn answers(&self, expression: &str, how: Sought) -> Result<Vec<String>, String> {
        let is_explicit =
            expression.rsplit_once('|').is_some_and(|(_, last)| last.trim() == "any_of");
        let as_json = format!("{{{{ {expression} | tojson }}}} for its JSON text");
        let is_text = |item: &Value| !(item.is_array() || item.is_object() || item.is_null());
        match self.evaluate(expression)? {
            Value::Array(items) if items.is_empty() => {
                Err(format!("`{expression}` is an empty list, so there is no answer to look for"))
            }
            // The list may itself be the answer, and then one of its items must not pass.
            Value::Array(_) if how == Sought::Whole && !is_explicit => Err(format!(
                "`{expression}` is a list; write {{{{ {expression} | any_of }}}} to accept any of its items, or {as_json}"
            )),
            Value::Array(items) if items.iter().all(is_text) => {
                Ok(items.iter().map(plain).collect())
            }
            Value::Object(fields) if how == Sought::Whole => {
                Ok(vec![Value::Object(fields).to_string()])
            }
            text if is_text(&text) => Ok(vec![plain(&text)]),
            _ => Err(format!(
                "`{expression}` is neither text nor a list of texts; name a part of it, or write {as_json}"
            )),
        }
    }

    fn text(&self, expression: &str) -> Result<String, String> {
        self.evaluate(expression).map(|value| plain(&value))
    }
}

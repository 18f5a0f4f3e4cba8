//! Fills `{{ expression }}` from a case's variables. What is filled in stays text.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Map, Value};

use crate::problem::nearest_hint;

const MAX_FILLED_BYTES: usize = 64 << 20;
const MAX_STEPS: u64 = 10_000;

static EXPRESSIONS: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MAX_STEPS));
    environment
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

impl Vars<'_> {
    pub fn fill(&self, text: &mut String) -> Result<(), String> {
        self.fill_with(text, |_, value| Ok(value))
    }

    /// Escapes each value, so that it matches only itself.
    pub fn fill_regex(&self, text: &mut String) -> Result<(), String> {
        self.fill_with(text, |_, value| Ok(regex::escape(&value)))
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

    /// Quotes each value for the place in the shell string where it lands.
    pub fn fill_shell(&self, text: &mut String) -> Result<(), String> {
        self.fill_with(text, |before, value| {
            let inside_single = value.replace('\'', r"'\''");
            match quoting_after(before)? {
                Quoting::None => Ok(format!("'{inside_single}'")),
                Quoting::Single => Ok(inside_single),
                Quoting::Double => Ok(format!("\"'{inside_single}'\"")),
            }
        })
    }

    fn fill_with(
        &self,
        text: &mut String,
        place: impl Fn(&str, String) -> Result<String, String>,
    ) -> Result<(), String> {
        let mut filled = String::new();
        let mut rest = text.as_str();
        while let Some((before, opened)) = rest.split_once("{{") {
            let (expression, after) = opened
                .split_once("}}")
                .ok_or("`{{` is never closed; write {{ \"{{\" }} for the braces themselves")?;
            filled.push_str(before);
            let value = place(&filled, self.evaluate(expression.trim())?)?;
            filled.push_str(&value);
            if filled.len() > MAX_FILLED_BYTES {
                return Err(format!(
                    "the filled text is larger than the limit of {} MiB",
                    MAX_FILLED_BYTES >> 20
                ));
            }
            rest = after;
        }
        if rest.len() < text.len() {
            *text = filled + rest;
        }
        Ok(())
    }

    fn evaluate(&self, expression: &str) -> Result<String, String> {
        // A plain name needs no parsing, and may then hold spaces or dashes.
        match self.0.get(expression) {
            Some(Value::String(text)) => return Ok(text.clone()),
            Some(Value::Null) => {
                return Err(format!(
                    "`{expression}` is null; write {{{{ {expression} or \"\" }}}} to allow that"
                ));
            }
            Some(other) => return Ok(other.to_string()),
            None => {}
        }
        let value = EXPRESSIONS
            .compile_expression_owned(expression.to_owned())
            .and_then(|compiled| compiled.eval(Serde(self.0)));
        match value {
            Ok(value) if value.kind() == ValueKind::String => Ok(value.to_string()),
            Ok(value) if !value.is_undefined() => {
                serde_json::to_string(&value).map_err(|e| e.to_string())
            }
            Err(error) if error.kind() == minijinja::ErrorKind::OutOfFuel => Err(format!(
                "cannot fill `{{{{ {expression} }}}}`: it takes more than the limit of {MAX_STEPS} steps"
            )),
            Err(error) if error.kind() != minijinja::ErrorKind::UndefinedError => {
                Err(format!("cannot fill `{{{{ {expression} }}}}`: {error}"))
            }
            _ => {
                let hint = nearest_hint(expression, self.0.keys().map(String::as_str));
                Err(format!("`{expression}` has no value; {hint}"))
            }
        }
    }
}

/// The names that a case's templates may be asking for.
pub(crate) struct Wanted(BTreeSet<String>);

impl Wanted {
    pub fn by(template: &Value) -> Self {
        let mut wanted = Self(BTreeSet::new());
        wanted.gather(template);
        wanted
    }

    fn gather(&mut self, template: &Value) {
        match template {
            Value::String(text) => self.gather_text(text),
            Value::Array(items) => items.iter().for_each(|item| self.gather(item)),
            Value::Object(fields) => fields.iter().for_each(|(key, item)| {
                self.gather_text(key);
                self.gather(item);
            }),
            _ => {}
        }
    }

    fn gather_text(&mut self, text: &str) {
        for (expression, _) in text.split("{{").skip(1).filter_map(|opened| opened.split_once("}}"))
        {
            let compiled = EXPRESSIONS.compile_expression_owned(expression.to_owned());
            self.0
                .extend(compiled.iter().flat_map(|compiled| compiled.undeclared_variables(false)));
            self.0.insert(expression.trim().to_owned());
        }
    }

    pub fn count_in(&self, columns: &[String]) -> usize {
        self.0
            .iter()
            .filter(|name| columns.iter().any(|column| is_spelling_of(column, name)))
            .count()
    }

    /// Gives each wanted name that is absent the value of the one column that spells it otherwise.
    pub fn respell(&self, row: &mut Map<String, Value>) {
        for name in &self.0 {
            if row.contains_key(name) {
                continue;
            }
            let mut others = row.iter().filter(|(column, _)| is_spelling_of(column, name));
            if let (Some((_, value)), None) = (others.next(), others.next()) {
                row.insert(name.clone(), value.clone());
            }
        }
    }
}

fn is_spelling_of(column: &str, name: &str) -> bool {
    let plain = |text: &str| text.trim().to_lowercase().replace([' ', '-'], "_");
    plain(column) == plain(name)
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    Single,
    Double,
}

/// The quoting in force at the end of a piece of shell text. Places where quotes do not protect
/// a value are refused.
fn quoting_after(text: &str) -> Result<Quoting, String> {
    let refuse = |place: &str| {
        Err(format!(
            "a value cannot be quoted safely {place}; use an argument list, or put it in `files`"
        ))
    };
    // One entry for the line, and one for each open parenthesis.
    let mut open = vec![Quoting::None];
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        let (here, depth) = (&text[at..], open.len());
        let quoting = &mut open[depth - 1];
        match (*quoting, c) {
            (Quoting::Single, '\'') | (Quoting::Double, '"') => *quoting = Quoting::None,
            (Quoting::Single, _) => {}
            (_, '\\') if chars.next().is_none() => return refuse("after a backslash"),
            (_, '`') => return refuse("after a backtick"),
            (_, '$') if here == "$" || here.starts_with("$((") || here.starts_with("$[") => {
                return refuse("after `$` or arithmetic");
            }
            (_, '$') if here.starts_with("${") && !here.contains('}') => {
                return refuse("inside `${…}`");
            }
            (_, '$') if here.starts_with("$(") => {
                chars.next();
                open.push(Quoting::None);
            }
            (Quoting::Double, _) => {}
            (_, '$') if here.starts_with("$'") => return refuse("after `$'`"),
            (_, '<') if here.starts_with("<<") => return refuse("in or after a here-document"),
            (_, '#')
                if text[..at]
                    .chars()
                    .next_back()
                    .is_none_or(|c| c.is_whitespace() || ";&|(".contains(c)) =>
            {
                let line_end = chars.find(|(_, c)| *c == '\n');
                line_end.map_or_else(|| refuse("in a comment"), |_| Ok(Quoting::None))?;
            }
            (_, '\'') => *quoting = Quoting::Single,
            (_, '"') => *quoting = Quoting::Double,
            (_, '(') => open.push(Quoting::None),
            (_, ')') if depth > 1 => drop(open.pop()),
            _ => {}
        }
    }
    Ok(open[open.len() - 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(template: &str, value: &str) -> Result<String, String> {
        let vars = Map::from_iter([("x".to_owned(), value.into())]);
        let mut text = template.to_owned();
        Vars(&vars).fill_shell(&mut text).map(|()| text)
    }

    #[test]
    fn a_value_reaches_the_shell_unchanged_in_any_quoting() {
        let value = "a'b\"c $(echo ran) `echo ran` {{ x }} \\ {# ;";
        for template in ["{{ x }}", "'{{ x }}'", "\"{{ x }}\"", "\"$(printf %s \"{{ x }}\")\""] {
            let script = shell(&format!("printf %s {template}"), value).unwrap();
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), value, "{template}");
        }
    }

    #[test]
    fn places_that_quotes_do_not_protect_are_refused() {
        for template in
            ["cat <<E\n{{ x }}\nE", "echo `{{ x }}`", "echo $(({{ x }}))", "# {{ x }}", "\\{{ x }}"]
        {
            assert!(shell(template, "v").unwrap_err().contains("cannot be quoted"), "{template}");
        }
    }
}

//! The value of one expression, which MiniJinja works out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use serde::Serialize;
use serde_json::{Map, Value};

use super::limits::{self, with_checked_factors};
use super::{MAX_FILLED_BYTES, Vars, check_size};
use crate::json_text;
use crate::problem::nearest_hint;

/// An expression also gets a step for each byte of the variables, since filters work on those.
const MAX_STEPS: u64 = 10_000;
/// Names all the variables together, for those whose own names an expression cannot spell.
const ROW: &str = "row";

pub(super) static EXPRESSIONS: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MAX_STEPS));
    limits::enforce(&mut environment);
    environment.add_filter("fromjson", from_json);
    // It only marks a list as the answers of which any will do.
    environment.add_filter("any_of", |answers: minijinja::Value| answers);
    environment
});

fn from_json(text: &str) -> Result<minijinja::Value, Error> {
    match json_text::parse(text) {
        Ok(value) => Ok(Serde(value).into()),
        Err(error) => {
            Err(Error::new(ErrorKind::InvalidOperation, format!("this is not JSON: {error}")))
        }
    }
}

#[derive(Serialize)]
struct Scope<'a> {
    #[serde(flatten)]
    variables: &'a Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    row: Option<&'a Map<String, Value>>,
}

impl Vars<'_> {
    /// An expression's value, which is never null.
    pub(super) fn evaluate(&self, expression: &str) -> Result<Value, String> {
        // A plain name needs no parsing, and may then hold spaces or dashes.
        let (value, spelling) = match self.0.get(expression) {
            Some(value) => (value.clone(), spelt(expression)),
            None => (self.compute(expression)?, expression.to_owned()),
        };
        match value {
            Value::Null => Err(format!(
                "`{expression}` is null; write {{{{ {spelling} if {spelling} is not none else \"\" }}}} to allow that"
            )),
            value => Ok(value),
        }
    }

    fn compute(&self, expression: &str) -> Result<Value, String> {
        let needs_row = expression.contains(ROW) && !self.0.contains_key(ROW);
        let scope = Scope { variables: self.0, row: needs_row.then_some(self.0) };
        let run = |environment: &Environment<'static>| {
            let checked = with_checked_factors(expression).into_owned();
            let compiled = environment.compile_expression_owned(checked)?;
            // MiniJinja panics on some, as where `format` names a field that is not ASCII.
            catch_unwind(AssertUnwindSafe(|| compiled.eval(Serde(&scope)))).unwrap_or_else(|_| {
                Err(Error::new(ErrorKind::InvalidOperation, "MiniJinja cannot work it out"))
            })
        };
        let mut value = run(&EXPRESSIONS);
        if value.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfFuel) {
            let bytes = serde_json::to_string(self.0).map_or(0, |json| json.len() as u64);
            let mut patient = EXPRESSIONS.clone();
            patient.set_fuel(Some(MAX_STEPS + bytes));
            value = run(&patient);
        }
        let cause = match value {
            Ok(value) if !value.is_undefined() => {
                check_size(limits::weight(&value, 0, MAX_FILLED_BYTES))?;
                return serde_json::to_value(&value).map_err(|error| error.to_string());
            }
            Err(error) if error.kind() == ErrorKind::OutOfFuel => {
                format!(
                    "it takes more than the limit of {MAX_STEPS} steps, and one for each byte of the variables"
                )
            }
            _ if let Some(name) = self.unspellable_name_in(expression) => {
                format!("in an expression, write `{name}` as {}", spelt(name))
            }
            Err(error) if error.kind() != ErrorKind::UndefinedError => error.to_string(),
            _ if let Some(name) = self.json_text_in(expression) => {
                format!("`{name}` is text; to read it as JSON, write ({name} | fromjson)")
            }
            _ => {
                let hint = nearest_hint(expression, self.0.keys().map(String::as_str));
                return Err(format!("`{expression}` has no value; {hint}"));
            }
        };
        Err(format!("cannot fill `{{{{ {expression} }}}}`: {cause}"))
    }

    fn unspellable_name_in(&self, expression: &str) -> Option<&String> {
        self.0
            .keys()
            .find(|name| !is_identifier(name) && !name.is_empty() && expression.starts_with(*name))
    }

    /// The variable that an expression looks into, if that is JSON which has not been read.
    fn json_text_in<'a>(&self, expression: &'a str) -> Option<&'a str> {
        let (name, _) = expression.split_once(['.', '['])?;
        self.0.get(name)?.as_str()?.trim_start().starts_with(['{', '[']).then_some(name)
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A variable's name as an expression must spell it.
fn spelt(name: &str) -> String {
    if is_identifier(name) { name.to_owned() } else { format!("{ROW}[{}]", Value::from(name)) }
}

/// The check of its factors changes neither whether an expression can be read, nor its value.
#[cfg(fuzzing)]
pub fn fuzz_expression(expression: &str) {
    let checked = with_checked_factors(expression);
    let Ok(plain) = EXPRESSIONS.compile_expression(expression) else { return };
    let variables = Map::from_iter([("x".to_owned(), 3.into())]);
    EXPRESSIONS.compile_expression(&checked).unwrap();
    if let Ok(value) = Vars(&variables).compute(expression)
        && !expression.contains("debug")
        && !expression.contains(ROW)
    {
        assert_eq!(value, serde_json::to_value(plain.eval(Serde(&variables)).unwrap()).unwrap());
    }
}

//! Holds an expression to its steps where MiniJinja does not.
//!
//! It charges for JSON only once that is written, and nothing for what a list holds many times over.

use std::borrow::Cow;
use std::sync::LazyLock;

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters, functions};
use regex::Regex;

const STEP_BYTES: usize = 64;
/// What a value counts for, apart from its text.
const VALUE_BYTES: usize = 8;
const FACTOR: &str = "|factor ";

pub(super) fn enforce(environment: &mut Environment<'_>) {
    environment.add_filter("tojson", to_json);
    environment.add_filter("format", format);
    environment.add_filter("factor", factor);
    environment.add_filter("batch", charged(Value::from_function(filters::batch)));
    environment.add_filter("slice", charged(Value::from_function(filters::slice)));
    environment.add_filter("map", charged(Value::from_function(filters::map)));
    environment.add_filter("groupby", charged(Value::from_function(filters::groupby)));
    environment.add_function("range", charged(Value::from_function(functions::range)));
}

/// About how many bytes a value takes once written, with each level indented. The count stops soon
/// after `limit`.
pub(super) fn weight(value: &Value, indent: usize, limit: usize) -> usize {
    let (mut bytes, mut waiting) = (0_usize, vec![(value.clone(), 0)]);
    while let Some((value, margin)) = waiting.pop() {
        bytes = bytes.saturating_add(value.as_str().map_or(0, str::len));
        let margin = indent.saturating_add(margin);
        for item in value.as_object().and_then(|it| it.try_iter()).into_iter().flatten() {
            bytes = bytes.saturating_add(VALUE_BYTES).saturating_add(margin);
            if bytes > limit {
                return bytes;
            } else if value.kind() == ValueKind::Map {
                waiting.extend(value.get_item(&item).map(|field| (field, margin)));
            }
            waiting.push((item, margin));
        }
    }
    bytes
}

fn charge(state: &State, value: &Value, indent: usize) -> Result<(), Error> {
    let steps = state.fuel_levels().map_or(0, |(_, left)| left as usize);
    state.consume_fuel((weight(value, indent, (steps + 1) * STEP_BYTES) / STEP_BYTES) as u64)
}

/// The same function, which pays for all that its result holds.
fn charged(
    function: Value,
) -> impl Fn(&mut State, Rest<ValueOrKwargs>) -> Result<Value, Error> + Send + Sync {
    move |state, arguments| {
        let result = function.call(state, &arguments.into_values())?;
        charge(state, &result, 0).map(|()| result)
    }
}

fn to_json(
    state: &State,
    value: &Value,
    indent: Option<Value>,
    named: Kwargs,
) -> Result<Value, Error> {
    let width = indent.clone().or(named.peek("indent")?);
    charge(state, value, width.and_then(|width| width.try_into().ok()).unwrap_or(0))?;
    filters::tojson(value, indent, named)
}

/// A field that is named, as in `%(a)s`, can be written any number of times.
fn format(state: &mut State, text: &Value, fields: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let mut arguments = fields.into_values();
    for named in text.as_str().unwrap_or_default().split("%(").skip(1) {
        let name = named.split(')').next().unwrap_or_default();
        for field in arguments.iter().flat_map(|fields| fields.get_attr(name)) {
            charge(state, &field, 0)?;
        }
    }
    arguments.insert(0, text.clone());
    Value::from_function(filters::format).call(state, &arguments)
}

fn factor(value: Value) -> Result<Value, Error> {
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            Err(Error::new(ErrorKind::InvalidOperation, "`*` takes numbers and text, and no list"))
        }
        _ => Ok(value),
    }
}

/// The expression with [`factor`] on both sides of each `*`, since an operator cannot be replaced,
/// and this one repeats a list for nothing.
pub(super) fn with_checked_factors(expression: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?xs) "(\\.|[^"\\])*" | '(\\.|[^'\\])*'
            | [0-9][0-9_.]* ([eE][+-]?[0-9_]+)? | ([.|]\s*)? \w+ | \*\* | \S"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    if !expression.contains('*') {
        return expression.into();
    }
    let (mut checked, mut copied) = (String::new(), 0);
    let (mut follows_value, mut in_factor, mut outer) = (false, false, Vec::new());
    for found in TOKEN.find_iter(expression) {
        let token = found.as_str();
        let is_operator = follows_value
            && (token.starts_with(|c| "*/%+-~<>=!,:)]}".contains(c))
                || ["and", "else", "if", "in", "not", "or"].contains(&token));
        if is_operator && (in_factor || token == "*") {
            checked.extend([&expression[copied..found.start()], FACTOR]);
            (copied, in_factor) = (found.start(), token == "*");
        }
        match token {
            "(" | "[" | "{" => outer.push(std::mem::take(&mut in_factor)),
            ")" | "]" | "}" => in_factor = outer.pop().unwrap_or(false),
            _ => {}
        }
        let is_word = token.ends_with(|c: char| c.is_alphanumeric() || "_.".contains(c));
        follows_value = token.ends_with([')', ']', '}', '"', '\''])
            || (is_word && !is_operator && !["is", "not"].contains(&token));
    }
    checked.extend([&expression[copied..], if in_factor { FACTOR } else { "" }]);
    checked.into()
}

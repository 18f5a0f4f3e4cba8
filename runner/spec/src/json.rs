//! Answers that are JSON.

use jsonschema::Validator;
use serde_json::Value;

/// A compiled JSON Schema. It fetches no remote reference.
pub struct Schema(Validator);

impl Schema {
    /// Compiles a schema, or says why it is not one.
    pub fn new(schema: &Value) -> Result<Self, String> {
        let validator = jsonschema::options().should_validate_formats(true).build(schema);
        validator.map(Self).map_err(|error| format!("this is not a usable JSON Schema: {error}"))
    }

    /// The first few ways in which a value does not fit.
    pub fn faults(&self, value: &Value) -> Option<String> {
        const SHOWN: usize = 5;
        let faults = self.0.iter_errors(value).take(SHOWN).map(|fault| {
            match fault.instance_path().as_str() {
                "" => fault.to_string(),
                path => format!("at {path}: {fault}"),
            }
        });
        Some(faults.collect::<Vec<_>>().join("; ")).filter(|faults| !faults.is_empty())
    }
}

/// Reads an answer that is one JSON value, bare or alone in a Markdown code fence.
pub fn parse_answer(answer: &str) -> Result<Value, String> {
    let answer = answer.trim();
    let fenced = answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let json = fenced.and_then(|inside| inside.split_once('\n')).map_or(answer, |(_, json)| json);
    serde_json::from_str(json).map_err(|error| format!("not JSON ({error})"))
}

/// As `==`, but 1 is 1.0.
pub(crate) fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
    }
}

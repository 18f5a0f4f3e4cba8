//! Answers that are JSON.

use jsonschema::Validator;
use serde_json::Value;

use crate::problem::nearest_hint;

/// Keywords whose value is a schema, or a list of schemas.
const APPLICATORS: &str = "items prefixItems additionalItems unevaluatedItems contains \
    additionalProperties unevaluatedProperties propertyNames allOf anyOf oneOf not if then else";
/// Keywords whose value maps names to schemas.
const MAPS: &str = "properties patternProperties dependentSchemas dependencies";
const DEFINITIONS: &str = "$defs definitions";
const ASSERTIONS: &str = "type enum const required dependentRequired format pattern minLength \
    maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems \
    uniqueItems minContains maxContains minProperties maxProperties $ref $dynamicRef $recursiveRef";
/// Keywords that reject nothing, with those that OpenAPI and editors add.
const ANNOTATIONS: &str = "$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary \
    $comment title description default examples example deprecated readOnly writeOnly \
    contentEncoding contentMediaType contentSchema nullable discriminator externalDocs xml \
    markdownDescription enumDescriptions propertyOrdering";

fn is_among(keyword: &str, lists: &[&str]) -> bool {
    lists.iter().flat_map(|list| list.split(' ')).any(|known| known == keyword)
}

/// A compiled JSON Schema. It fetches no remote reference.
pub struct Schema(Validator);

impl Schema {
    /// Compiles a schema, or says why it is not one.
    pub fn new(schema: &Value) -> Result<Self, String> {
        let validator = jsonschema::options().should_validate_formats(true).build(schema);
        validator.map(Self).map_err(|error| format!("this is not a usable JSON Schema: {error}"))
    }

    /// Refuses a schema that does not compile, or has a keyword that validators would pass over.
    pub(crate) fn check(schema: &Value) -> Result<(), String> {
        Self::new(schema)?;
        check_keywords(schema)
    }

    /// Whether a schema asks nothing of a value.
    pub(crate) fn accepts_anything(schema: &Value) -> bool {
        let Value::Object(keywords) = schema else { return *schema == true };
        keywords.iter().all(|(keyword, value)| match (keyword.as_str(), value) {
            ("allOf", Value::Array(parts)) => parts.iter().all(Self::accepts_anything),
            ("anyOf", Value::Array(parts)) => parts.iter().any(Self::accepts_anything),
            ("required", Value::Array(names)) => names.is_empty(),
            ("items" | "additionalProperties", inner) => Self::accepts_anything(inner),
            ("properties", Value::Object(inner)) => inner.values().all(Self::accepts_anything),
            (keyword, _) => !is_among(keyword, &[APPLICATORS, MAPS, ASSERTIONS]),
        })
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

fn check_keywords(schema: &Value) -> Result<(), String> {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter().try_for_each(check_keywords),
        Value::Object(keywords) => keywords,
        _ => return Ok(()),
    };
    for (keyword, value) in keywords {
        if is_among(keyword, &[APPLICATORS]) {
            check_keywords(value)?;
        } else if is_among(keyword, &[MAPS, DEFINITIONS]) {
            value
                .as_object()
                .into_iter()
                .flat_map(|map| map.values())
                .try_for_each(check_keywords)?;
        } else if !is_among(keyword, &[ASSERTIONS, ANNOTATIONS]) && !keyword.starts_with("x-") {
            let known =
                [ASSERTIONS, APPLICATORS, MAPS].into_iter().flat_map(|list| list.split(' '));
            return Err(format!(
                "`{keyword}` is no keyword of JSON Schema, and would check nothing (begin a keyword of your own with `x-`); {}",
                nearest_hint(keyword, known)
            ));
        }
    }
    Ok(())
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

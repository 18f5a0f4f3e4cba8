//! A form that an agent or an MCP server asks the user to fill. ACP and MCP describe it alike.

use proofmark_evidence::payload::QuestionAsked;
use proofmark_spec::json_ext::{items, plain, text};
use serde_json::{Map, Value};

/// One question for each required field, or for the first field if none is required.
pub(crate) struct Form {
    id: String,
    message: String,
    /// Each field's name and schema.
    fields: Vec<(String, Value)>,
}

impl Form {
    /// Reads the parameters of an `elicitation/create` request.
    pub fn new(id: String, params: &Value) -> Self {
        let schema = &params["requestedSchema"];
        let all = schema["properties"].as_object().into_iter().flatten();
        let all = all.map(|(name, field)| (name.clone(), field.clone()));
        let is_required = |name: &str| items(&schema["required"]).iter().any(|own| own == name);
        let mut fields: Vec<_> = all.clone().filter(|(name, _)| is_required(name)).collect();
        if fields.is_empty() {
            fields.extend(all.chain([("answer".to_owned(), Value::Null)]).take(1));
        }
        Self { id, message: text(&params["message"]).to_owned(), fields }
    }

    pub fn questions(&self) -> Vec<QuestionAsked> {
        let question = |(name, field): &(String, Value)| QuestionAsked {
            id: self.id.clone(),
            text: match self.fields.len() {
                1 => self.message.clone(),
                _ => format!("{} ({})", self.message, field["title"].as_str().unwrap_or(name)),
            },
            options: choices(field).map(|(value, _)| plain(value)).collect(),
        };
        self.fields.iter().map(question).collect()
    }

    /// The filled form, from an answer to each question. It is `None` if there is no answer, or if a
    /// field has neither an answer nor a default. An error says which answer has the wrong type.
    pub fn content(&self, answers: Vec<Option<String>>) -> Result<Option<Value>, String> {
        if answers.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut content = Map::new();
        for ((name, field), answer) in self.fields.iter().zip(answers) {
            let value = match (answer, field.get("default")) {
                (Some(answer), _) => typed(&answer, field).ok_or_else(|| {
                    let kind = text(&field["type"]);
                    format!("`{answer}` in `answers` does not fit the {kind} field `{name}`")
                })?,
                (None, Some(default)) => default.clone(),
                (None, None) => return Ok(None),
            };
            content.insert(name.clone(), value);
        }
        Ok(Some(content.into()))
    }
}

/// The values that a field or its items may take, each with its title.
fn choices(field: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let each = field.get("items").unwrap_or(field);
    let listed = ["enum", "oneOf", "anyOf"].into_iter().flat_map(|key| items(&each[key]));
    listed.map(|choice| (choice.get("const").unwrap_or(choice), &choice["title"]))
}

fn typed(answer: &str, field: &Value) -> Option<Value> {
    let chosen = |word: &str| match choices(field).find(|(_, title)| *title == word) {
        Some((value, _)) => value.clone(),
        None => word.into(),
    };
    let parsed = serde_json::from_str::<Value>(answer).ok();
    match text(&field["type"]) {
        "integer" => parsed.filter(|number| number.is_i64() || number.is_u64()),
        "number" => parsed.filter(Value::is_number),
        "boolean" => match answer.trim().to_lowercase().as_str() {
            "true" | "yes" => Some(true.into()),
            "false" | "no" => Some(false.into()),
            _ => None,
        },
        "array" => parsed
            .filter(Value::is_array)
            .or_else(|| Some(answer.split(',').map(|word| chosen(word.trim())).collect())),
        _ => Some(chosen(answer)),
    }
}

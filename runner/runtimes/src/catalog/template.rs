//! Fills the templates in a descriptor. Values keep their types, so a settings file is built as data and
//! no text of a user's is ever spliced into JSON or TOML.
//!
//! - A string that is one `{{ expression }}` becomes the expression's value; any other string is a
//!   text template.
//! - A field or item whose value is none is left out.
//! - A list that an expression puts inside a list is spliced in.
//! - A key that begins with `...` is replaced by the fields of its value.
//! - A mapping with a `when` key is left out unless that is true.
//! - A list's item with an `each` key is made for each `entry` of that list.

use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, Value as Variables, context};
use proofmark_spec::json_ext::plain;
use serde_json::{Map, Value};

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_fuel(Some(100_000));
    // `names | mapped_to("ask")` gives a mapping from each name to that value.
    environment.add_filter("mapped_to", |names: Vec<String>, value: Variables| {
        let pairs = names.into_iter().map(|name| (name, serde_json::json!(value)));
        Variables::from(Serde(pairs.collect::<Map<_, _>>()))
    });
    // `mapping | values_under("url", fields)` puts each value under that key, beside those fields.
    environment.add_filter("values_under", |mapping: Variables, key: String, fields: Variables| {
        let mut mapping = serde_json::json!(mapping);
        for value in mapping.as_object_mut().into_iter().flat_map(Map::values_mut) {
            let mut entry = serde_json::json!(fields).as_object().cloned().unwrap_or_default();
            entry.insert(key.clone(), value.take());
            *value = entry.into();
        }
        Variables::from(Serde(mapping))
    });
    environment
});

pub(crate) struct Renderer(Variables);

impl Renderer {
    pub fn new(variables: &Value) -> Self {
        Self(Serde(variables).into())
    }

    pub fn render(&self, template: &Value) -> Result<Value, String> {
        match template {
            Value::String(text) => self.text(text),
            Value::Array(templates) => {
                let mut items = Vec::new();
                for template in templates {
                    if let Some(entries) = template.get("each") {
                        for entry in self.render(entries)?.as_array().into_iter().flatten() {
                            let own = Self(context! { entry => Serde(entry), ..self.0.clone() });
                            items
                                .extend(Some(own.render(template)?).filter(|item| !item.is_null()));
                        }
                        continue;
                    }
                    match self.render(template)? {
                        Value::Null => {}
                        Value::Array(spliced) if template.is_string() => items.extend(spliced),
                        item => items.push(item),
                    }
                }
                Ok(items.into())
            }
            Value::Object(templates) => self.mapping(templates),
            other => Ok(other.clone()),
        }
    }

    fn mapping(&self, templates: &Map<String, Value>) -> Result<Value, String> {
        if let Some(condition) = templates.get("when")
            && !Variables::from(Serde(self.render(condition)?)).is_true()
        {
            return Ok(Value::Null);
        }
        let mut fields = Map::new();
        for (key, template) in templates.iter().filter(|(key, _)| *key != "when" && *key != "each")
        {
            match self.render(template)? {
                Value::Null => {}
                Value::Object(spliced) if key.starts_with("...") => fields.extend(spliced),
                value => drop(fields.insert(plain(&self.text(key)?), value)),
            }
        }
        Ok(fields.into())
    }

    fn text(&self, text: &str) -> Result<Value, String> {
        let failed =
            |error: minijinja::Error| format!("cannot fill `{text}` in the runtime's row: {error}");
        let expression = text
            .strip_prefix("{{")
            .and_then(|rest| rest.strip_suffix("}}"))
            .filter(|inner| !inner.contains("{{"));
        match expression {
            Some(expression) => {
                let value = TEMPLATES
                    .compile_expression_owned(expression.to_owned())
                    .and_then(|compiled| compiled.eval(self.0.clone()));
                value.map(|value| serde_json::json!(value)).map_err(failed)
            }
            None if text.contains("{{") || text.contains("{%") => {
                TEMPLATES.render_str(text, self.0.clone()).map(Value::from).map_err(failed)
            }
            None => Ok(text.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Renderer;

    #[test]
    fn values_keep_their_types_and_stay_data() {
        let renderer =
            Renderer::new(&json!({"names": ["a", "b"], "off": false, "prompt": "\"{{ off }}\"\n"}));
        let template = json!({
            "args": ["x", "{{ names }}", "{{ 'y' if off }}", {"when": "{{ off }}", "k": 1}],
            "...": "{{ names | mapped_to('ask') }}",
            "gone": "{{ nothing }}",
            "items": [{"each": "{{ names }}", "when": "{{ entry != 'a' }}", "k": "{{ entry }}"}],
            "{{ names[0] }}-key": "{{ prompt }}",
        });
        let expected = json!({"args": ["x", "a", "b"], "a": "ask", "b": "ask", "items": [{"k": "b"}], "a-key": "\"{{ off }}\"\n"});
        assert_eq!(renderer.render(&template).unwrap(), expected);
    }
}

//! The columns that a case's templates use: [`Wanted`].

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::expression::EXPRESSIONS;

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
            let quoted =
                expression.split("row[").skip(1).filter_map(|rest| rest.split(['"', '\'']).nth(1));
            self.0.extend(quoted.map(str::to_owned));
        }
    }

    /// How many of the names these columns have.
    pub fn count_in<'a>(&self, columns: impl IntoIterator<Item = &'a String> + Clone) -> usize {
        let is_there =
            |name: &&String| columns.clone().into_iter().any(|column| is_spelling_of(column, name));
        self.0.iter().filter(is_there).count()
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

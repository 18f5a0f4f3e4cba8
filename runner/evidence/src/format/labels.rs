//! A caller's own words on a run, by which it can be found again.

use std::collections::BTreeMap;
use std::str::FromStr;

/// A run's labels, by key.
pub type Labels = BTreeMap<String, String>;

/// The most labels that a run may have.
pub const MAX_LABELS: usize = 64;
const MAX_KEY_BYTES: usize = 100;
const MAX_VALUE_BYTES: usize = 1000;

/// One label, which is written `KEY=VALUE`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Label {
    pub key: String,
    pub value: String,
}

impl Label {
    /// The error says which rule it breaks.
    pub fn new(key: &str, value: &str) -> Result<Self, String> {
        let is_plain = key.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
        if !is_plain || !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            Err(format!("a label's key has up to {MAX_KEY_BYTES} letters, digits and `_-./`"))
        } else if value.is_empty() {
            Err(format!("the label `{key}` has no value; is a variable unset?"))
        } else if value.len() > MAX_VALUE_BYTES {
            Err(format!("a label's value has at most {MAX_VALUE_BYTES} bytes"))
        } else {
            Ok(Self { key: key.into(), value: value.into() })
        }
    }

    /// Whether a run with these labels has this one.
    pub fn is_among(&self, labels: &Labels) -> bool {
        labels.get(&self.key) == Some(&self.value)
    }
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value) = text.split_once('=').ok_or("a label is KEY=VALUE")?;
        Self::new(key, value)
    }
}

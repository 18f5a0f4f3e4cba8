//! What becomes of one part of a spec on one runtime.

use std::fmt;

use proofmark_evidence::words;
use serde::{Serialize, Serializer};

words! {
    /// How far a runtime does what a field asks.
    pub enum Class {
        Honoured = "honoured",
        /// A hint with no effect here.
        Advisory = "advisory",
        /// It runs, but not quite as the field may suggest.
        Warning = "warning",
        /// The trial is `unsupported`.
        Refused = "refused",
    }
}

/// What a finding is about.
#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    /// The choice of model.
    Model,
    /// The key or login that reaches the model.
    Credentials,
    /// The runtime as a whole.
    Runtime,
    /// A field of the harness, the case or the runtime's entry, by its path.
    Field(String),
}

impl Subject {
    /// The word that reports show for it.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Model => "model",
            Self::Credentials => "credentials",
            Self::Runtime => "runtime",
            Self::Field(path) => path,
        }
    }

    /// Whether another model could do away with a refusal. Otherwise it takes another runtime.
    pub fn depends_on_model(&self) -> bool {
        matches!(self, Self::Model | Self::Credentials)
    }
}

impl From<&str> for Subject {
    fn from(path: &str) -> Self {
        Self::Field(path.to_owned())
    }
}

impl Serialize for Subject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// One line of `doctor` and `explain`, and the reason of an `unsupported` trial.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    #[serde(rename = "field")]
    pub subject: Subject,
    pub class: Class,
    pub detail: String,
    /// What to change, for a refusal.
    pub fix: Option<String>,
}

impl Finding {
    /// A finding with nothing to fix.
    pub fn new(subject: impl Into<Subject>, class: Class, detail: impl Into<String>) -> Self {
        Self { subject: subject.into(), class, detail: detail.into(), fix: None }
    }

    /// A refusal, and what would lift it.
    pub fn refused(subject: impl Into<Subject>, detail: impl Into<String>, fix: &str) -> Self {
        Self { fix: Some(fix.to_owned()), ..Self::new(subject, Class::Refused, detail) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject.as_str(), self.detail)?;
        self.fix.iter().try_for_each(|fix| write!(f, " (fix: {fix})"))
    }
}

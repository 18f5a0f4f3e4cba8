//! JSON Schemas of the spec formats, for editors.

use super::harness::HarnessFile;
use super::suite::SuiteFile;

/// A format that has a schema.
#[derive(Debug, Clone, Copy)]
pub enum SchemaKind {
    /// A suite.
    Suite,
    /// A harness.
    Harness,
}

/// The JSON Schema of a format, as it is published in `specs/`.
pub fn schema(kind: SchemaKind) -> serde_json::Value {
    match kind {
        SchemaKind::Suite => schemars::schema_for!(SuiteFile),
        SchemaKind::Harness => schemars::schema_for!(HarnessFile),
    }
    .to_value()
}

//! JSON Schemas of the spec formats, for editors.

use super::harness::HarnessFile;
use super::suite::SuiteFile;

#[derive(Debug, Clone, Copy)]
pub enum SchemaKind {
    Suite,
    Harness,
}

pub fn schema(kind: SchemaKind) -> serde_json::Value {
    match kind {
        SchemaKind::Suite => schemars::schema_for!(SuiteFile),
        SchemaKind::Harness => schemars::schema_for!(HarnessFile),
    }
    .to_value()
}

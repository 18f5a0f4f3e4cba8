//! Holds an answer to an agent's `output_schema`.

use proofmark_evidence::Redactor;
use proofmark_spec::harness::TypedOutput;
use proofmark_spec::json::{Schema, parse_answer};

use crate::fault::Fault;

/// The harness field, with which the reason of a [`misfit_fault`] begins.
pub const OUTPUT_SCHEMA: &str = "output_schema";

/// How an answer departs from the schema, if it does.
pub fn misfit(typed: &TypedOutput, answer: &str, redactor: &Redactor) -> Option<String> {
    let schema = Schema::new(&typed.schema).expect("it was validated");
    let faults = match parse_answer(answer) {
        Ok(value) => schema.faults(&value)?,
        Err(not_json) => not_json,
    };
    Some(redactor.head(&faults, 2000))
}

/// The fault of an answer that still does not fit after its corrections.
pub fn misfit_fault(misfit: &str, corrections: u64) -> Fault {
    Fault::agent(format!(
        "{OUTPUT_SCHEMA}: the answer does not fit, after {corrections} corrections: {misfit}"
    ))
}

//! Holds an answer to the agent's `output_schema`, whatever the runtime.

use proofmark_evidence::Status;
use proofmark_spec::Harness;
use proofmark_spec::json::{Schema, parse_answer};

use super::conversation::Conversation;
use crate::verdict::Verdict;

/// Goes in the prompt, since not every runtime takes a system prompt.
pub(super) fn request(harness: &Harness) -> Option<String> {
    let schema = &harness.typed_output.as_ref()?.schema;
    Some(format!(
        "\n\nEnd with a reply that is only JSON, and that fits this JSON Schema:\n{schema}"
    ))
}

/// A typed answer is JSON alone, even if it came in a code fence.
pub(super) fn unfenced(harness: &Harness, answer: String) -> String {
    let is_fenced = harness.typed_output.is_some() && answer.trim_start().starts_with("```");
    is_fenced.then(|| parse_answer(&answer).ok()).flatten().map_or(answer, |json| json.to_string())
}

impl Conversation<'_> {
    /// Asks for corrections until the last answer fits, or there are none left.
    pub(super) async fn conform(&mut self) -> Result<(), Verdict> {
        let context = self.context.clone();
        let Some(typed) = &context.binding.cell.harness.typed_output else {
            return Ok(());
        };
        let schema = Schema::new(&typed.schema).map_err(Verdict::error)?;
        let allowed = typed.corrections;
        let (log, mut corrections) = (&context.recorder.log, 0);
        while let Some(faults) =
            parse_answer(&self.transcript.answer).map_or_else(Some, |answer| schema.faults(&answer))
        {
            let faults = log.redactor().head(&faults, 2000);
            if corrections == allowed {
                let reason = format!(
                    "output_schema: the answer does not fit, after {allowed} corrections: {faults}"
                );
                return Err(Verdict::new(Status::Fail, reason));
            }
            corrections += 1;
            log.warn("output_schema", format!("correction {corrections}: {faults}")).await;
            self.follow_up(format!(
                "That reply does not fit the schema: {faults}\nReply again, with only the JSON."
            ))
            .await?;
        }
        Ok(())
    }
}

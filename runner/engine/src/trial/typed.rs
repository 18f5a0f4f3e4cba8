//! Holds an answer to the agent's `output_schema`, whatever the runtime.

use proofmark_evidence::payload::TurnOutcome;
use proofmark_grade::{Fault, OUTPUT_SCHEMA, misfit, misfit_fault};
use proofmark_runtimes::Closing;
use proofmark_spec::Turn;

use super::conversation::{Conversation, Live};

impl Conversation<'_> {
    /// A turn, with the corrections that a typed answer needs.
    pub async fn exchange(&mut self, turn: &Turn, is_last: bool, live: Live) -> Result<(), Fault> {
        let is_typed =
            self.context.binding.cell.harness.typed_output.is_some() && turn.prompt.is_some();
        self.ask(turn, is_last && !is_typed, live).await?;
        if is_typed && (is_last || self.transcript.last.outcome != Some(TurnOutcome::Interrupted)) {
            Box::pin(self.conform()).await?;
        }
        if is_last {
            self.close(Closing::Finished).await;
        }
        Ok(())
    }

    /// Asks for corrections until the last answer fits, or there are none left.
    pub async fn conform(&mut self) -> Result<(), Fault> {
        let context = self.context.clone();
        let Some(typed) = &context.binding.cell.harness.typed_output else {
            return Ok(());
        };
        let (log, mut corrections) = (&context.recorder.log, 0);
        while let Some(faults) = misfit(typed, &self.transcript.last.answer, log.redactor()) {
            if corrections == typed.corrections {
                return Err(misfit_fault(&faults, corrections));
            }
            corrections += 1;
            log.warn(OUTPUT_SCHEMA, format!("correction {corrections}: {faults}")).await;
            self.follow_up(format!(
                "That reply does not fit the schema: {faults}\nReply again, with only the JSON."
            ))
            .await?;
        }
        Ok(())
    }
}

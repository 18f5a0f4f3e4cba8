//! A session: a trial whose turns come from the embedding program, one at a time.

use std::time::Duration;

use proofmark_evidence::payload::TurnOutcome;
use proofmark_evidence::{Status, Usage};
use proofmark_grade::Fault;
use proofmark_runtimes::{Capability, Closing};
use proofmark_spec::Case;

use super::conversation::Conversation;
use crate::shared::feed::{Ask, Feed, Said};

impl Conversation<'_> {
    /// A turn that breaks ends the session. One that the runtime does not offer is only refused.
    pub(super) async fn serve(&mut self, feed: &mut Feed) -> Result<(), Fault> {
        let (binding, cancel) = (self.context.binding.clone(), &self.attempt.run.cancel);
        let offered =
            Capability::ALL.iter().copied().filter(|capability| binding.offers(*capability));
        feed.opened.take().map(|opened| opened.send(offered.collect()));
        let (mut branches, mut current) = (vec![None], 0);
        while let Some(Ask { branch, turn, controls, reply }) = cancel
            .run_until_cancelled(feed.asks.recv())
            .await
            .ok_or_else(Fault::interrupted)?
            .flatten()
        {
            let mut case = Case::default();
            case.turns.push(turn);
            if let Some(refusal) = binding.case_refusal(&case, self.attempt.approvals) {
                let _ = reply.send(Err((Status::Unsupported, refusal.detail)));
                continue;
            }
            self.spent = Duration::ZERO;
            if branch != current {
                self.parent = branches[branch].clone();
            }
            let taken = self.exchange(&case.turns[0], false, Some(controls)).await;
            current = if case.turns[0].fork { branches.len() } else { branch };
            branches.resize(branches.len().max(current + 1), None);
            (branches[current], self.parent) = (self.name(), None);
            let turn = &self.transcript.last;
            let said = Said {
                branch: current,
                text: turn.answer.clone(),
                interrupted: turn.outcome == Some(TurnOutcome::Interrupted),
                usage: Usage::total(turn.wire.usage.iter().copied()),
            };
            let redacted = |fault: Fault| {
                (
                    fault.kind.status(),
                    self.context.recorder.log.redactor().text(&fault.reason).into_owned(),
                )
            };
            let _ = reply.send(taken.clone().map(|()| said).map_err(redacted));
            // No fallback can take over a conversation that has begun.
            taken.map_err(|fault| Fault { blame: None, ..fault })?;
        }
        self.close(Closing::Finished).await;
        Ok(())
    }
}

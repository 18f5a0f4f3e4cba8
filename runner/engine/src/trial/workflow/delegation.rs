//! `delegates_to`. An agent delegates by its reply, so it needs no tool, and any runtime can.

use proofmark_evidence::Status;
use proofmark_spec::json::parse_answer;
use serde::Deserialize;

use super::Team;
use super::step::Order;
use crate::trial::conversation::Conversation;
use crate::verdict::Verdict;

const MAX_ROUNDS: usize = 16;

#[derive(Deserialize)]
struct Delegation {
    to: String,
    task: String,
}

impl Team<'_> {
    fn delegates(&self, order: &Order) -> &[usize] {
        let own = &self.workflow.members[order.member].delegates;
        if order.depth < self.workflow.max_depth { own } else { &[] }
    }

    pub(super) fn offer_of_delegates(&self, order: &Order) -> String {
        match self.delegates(order) {
            [] => String::new(),
            delegates => format!(
                "\n\nYou may hand parts of this to other agents:\n{}To do so, reply with only \
                 {{\"delegate\": [{{\"to\": \"ID\", \"task\": \"TEXT\"}}]}}, and you will be given their answers.",
                self.roster(delegates)
            ),
        }
    }

    /// Returns once the agent's reply is an answer of its own.
    pub(super) async fn serve_delegations(
        &self,
        conversation: &mut Conversation<'_>,
        id: &str,
        order: &Order,
    ) -> Result<(), Verdict> {
        let delegates_at_all = !self.workflow.members[order.member].delegates.is_empty();
        for _ in 0..MAX_ROUNDS {
            let reply = parse_answer(&conversation.transcript.answer).unwrap_or_default();
            let Some(asked) = reply.get("delegate").filter(|_| delegates_at_all) else {
                return Ok(());
            };
            let told = match self.orders(asked, id, order) {
                Ok(orders) => self.side_by_side(orders).await?,
                Err(refusal) => {
                    self.attempt
                        .log
                        .warn("delegation_refused", format!("step {id}: {refusal}"))
                        .await;
                    format!("Nothing was delegated: {refusal}.")
                }
            };
            conversation.follow_up(told).await?;
        }
        Err(Verdict::new(Status::Timeout, format!("it delegated the limit of {MAX_ROUNDS} times")))
    }

    fn orders(
        &self,
        asked: &serde_json::Value,
        id: &str,
        parent: &Order,
    ) -> Result<Vec<Order>, String> {
        let asked = Vec::<Delegation>::deserialize(asked).ok().filter(|list| !list.is_empty());
        if parent.depth >= self.workflow.max_depth {
            return Err(format!("max_task_depth ({}) is reached", self.workflow.max_depth));
        }
        let order = |Delegation { to, task }| {
            let member = self.delegates(parent).iter().find(|member| self.id(**member) == to);
            let member = *member.ok_or_else(|| format!("`{to}` is not in `delegates_to`"))?;
            Ok(Order { member, prompt: task, parent: Some(id.to_owned()), depth: parent.depth + 1 })
        };
        asked
            .ok_or("`delegate` is a list of objects with `to` and `task`")?
            .into_iter()
            .map(order)
            .collect()
    }
}

//! `delegates_to`. An agent delegates by its reply, so it needs no tool, and any runtime can.

use serde::Deserialize;

use super::team::{Order, Team};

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

    /// The steps that a reply asks for, or why it may not have them.
    pub(super) fn orders(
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

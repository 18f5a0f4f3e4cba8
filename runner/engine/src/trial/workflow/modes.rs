//! Which agents run, in what order, and what each is told.

use futures_util::{StreamExt, stream};
use proofmark_evidence::Status;
use proofmark_spec::harness::Mode;

use super::step::Order;
use super::{Team, section};
use crate::verdict::Verdict;

const SYNTHESIZE: &str = "Join the answers below into one answer to the task. Keep every finding, and say where they disagree.";
const EVALUATE: &str = "If that answer needs no change, reply with the one word PASS. Otherwise, list your objections.";

impl Team<'_> {
    pub(super) async fn answer(&self, task: &str) -> Result<String, Verdict> {
        let order = &self.workflow.order;
        let each = || order.iter().map(|member| Order::new(*member, task.to_owned())).collect();
        match self.workflow.mode {
            Mode::Single | Mode::Chain => self.chain(task).await,
            Mode::Parallel => self.side_by_side(each()).await,
            Mode::Orchestrator => {
                let answers = self.side_by_side(each()).await?;
                let brief =
                    self.workflow.settings.synthesis_prompt.as_deref().unwrap_or(SYNTHESIZE);
                let prompt = [brief, &section("Task", task), &answers].join("\n\n");
                self.step(Order::new(self.workflow.members.len() - 1, prompt)).await
            }
            Mode::Router => self.step(Order::new(self.route(task).await?, task.to_owned())).await,
            Mode::EvaluatorOptimizer => {
                let proposal = self.step(Order::new(order[0], task.to_owned())).await?;
                let proposed = format!("{task}\n\n{}", section("Proposed answer", &proposal));
                let review =
                    self.step(Order::new(order[1], format!("{proposed}\n\n{EVALUATE}"))).await?;
                if bare(review.trim().lines().next().unwrap_or_default())
                    .eq_ignore_ascii_case("pass")
                {
                    return Ok(proposal);
                }
                let improver = *order.get(2).unwrap_or(&order[0]);
                self.step(Order::new(
                    improver,
                    format!("{proposed}\n\n{}", section("Objections to meet", &review)),
                ))
                .await
            }
        }
    }

    async fn chain(&self, task: &str) -> Result<String, Verdict> {
        let (last, earlier) = self.workflow.order.split_last().expect("it was validated");
        let mut prompt = task.to_owned();
        for member in earlier {
            let answer = self.excused(self.step(Order::new(*member, prompt)).await).await?;
            prompt = format!(
                "{task}\n\n{}",
                section(&format!("Answer of {}", self.id(*member)), &answer)
            );
        }
        self.step(Order::new(*last, prompt)).await
    }

    /// Their answers, labelled. All are waited for, so that none is cut off by another's failure.
    pub(super) async fn side_by_side(&self, orders: Vec<Order>) -> Result<String, Verdict> {
        let ids: Vec<&str> = orders.iter().map(|order| self.id(order.member)).collect();
        let steps: Vec<_> = orders
            .into_iter()
            .enumerate()
            .map(|(place, order)| async move { (place, self.step(order).await) })
            .collect();
        let mut results: Vec<_> =
            stream::iter(steps).buffer_unordered(self.workflow.parallelism).collect().await;
        results.sort_by_key(|(place, _)| *place);
        if results.iter().all(|(_, result)| result.is_err()) {
            return results.swap_remove(0).1;
        }
        let mut answers = Vec::new();
        for (id, (_, result)) in ids.into_iter().zip(results) {
            answers.push(section(id, &self.excused(result).await?));
        }
        Ok(answers.join("\n\n"))
    }

    /// Under `continue_on_error`, a step that broke has a note in place of its answer.
    async fn excused(&self, result: Result<String, Verdict>) -> Result<String, Verdict> {
        match result {
            Err(verdict)
                if verdict.status == Status::Error && self.workflow.settings.continue_on_error =>
            {
                self.attempt.log.warn("continue_on_error", verdict.reason).await;
                Ok("(This step broke, and gave no answer.)".into())
            }
            other => other,
        }
    }

    async fn route(&self, task: &str) -> Result<usize, Verdict> {
        let (router, routes) = self.workflow.order.split_first().expect("it was validated");
        if let Some(member) = self.workflow.route {
            return Ok(member);
        }
        let question = format!(
            "Who should take this task? Reply with only one of these ids.\n{}\n{}",
            self.roster(routes),
            section("Task", task)
        );
        let answer = self.step(Order::new(*router, question)).await?;
        let words: Vec<&str> = answer.split_whitespace().map(bare).chain([bare(&answer)]).collect();
        let named =
            |member: &&usize| words.iter().any(|word| word.eq_ignore_ascii_case(self.id(**member)));
        match routes.iter().filter(named).collect::<Vec<_>>()[..] {
            [member] => Ok(*member),
            _ => Err(Verdict::new(
                Status::Fail,
                format!("the router did not name exactly one agent: {answer:?}"),
            )),
        }
    }
}

/// Without the punctuation and markup around it.
fn bare(text: &str) -> &str {
    text.trim_matches(|c: char| !c.is_alphanumeric())
}

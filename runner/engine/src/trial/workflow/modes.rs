//! Which agents run, in what order, and what each is told.

use proofmark_evidence::payload::{TurnFinished, TurnOutcome, TurnStarted};
use proofmark_evidence::{Payload, Source, Usage};
use proofmark_grade::{Fault, TrialRecord};
use proofmark_spec::harness::{Mode, Workflow};

use super::team::{Order, State, Team, section};
use crate::trial::attempt::Attempt;
use crate::trial::conversation::Transcript;
use crate::trial::tally::Share;

const SYNTHESIZE: &str = "Join the answers below into one answer to the task. Keep every finding, and say where they disagree.";
const EVALUATE: &str = "If that answer needs no change, reply with the one word PASS. Otherwise, list your objections.";

impl<'a> Team<'a> {
    /// Runs the whole workflow as the trial's one turn. Every step's fault goes into the record.
    pub(in crate::trial) async fn run(
        attempt: &'a Attempt<'a>,
        workflow: &'a Workflow,
        record: &mut TrialRecord,
    ) -> (Transcript, Vec<Share>) {
        let team = Self::new(attempt, workflow);
        let task = attempt.case.turns[0].prompt.clone().unwrap_or_default();
        let started =
            TurnStarted { turn: 1, follow_up: 0, prompt: task.clone(), images: Vec::new() };
        attempt.log.emit(Source::Runner, Payload::TurnStarted(started)).await;
        let answered = team.answer(&task).await;
        let finished = TurnFinished {
            turn: 1,
            outcome: if answered.is_ok() { TurnOutcome::Completed } else { TurnOutcome::Failed },
            reason: answered.as_ref().err().map(|fault| fault.reason.clone()),
            output: answered.clone().unwrap_or_default(),
            usage: Usage::default(),
        };
        let State { shares, mut transcript, faults, spent, .. } =
            std::mem::take(&mut *team.state());
        answered.err().into_iter().chain(faults).for_each(|fault| record.add_fault(fault));
        (transcript.last.answer, transcript.time) = (finished.output.clone(), spent);
        attempt.log.emit(Source::Runner, Payload::TurnFinished(finished)).await;
        (transcript, shares)
    }

    async fn answer(&self, task: &str) -> Result<String, Fault> {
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

    async fn chain(&self, task: &str) -> Result<String, Fault> {
        let (last, earlier) = self.workflow.order.split_last().expect("it was validated");
        let mut prompt = task.to_owned();
        for member in earlier {
            let answer = self.go_on(self.step(Order::new(*member, prompt)).await)?;
            prompt = format!(
                "{task}\n\n{}",
                section(&format!("Answer of {}", self.id(*member)), &answer)
            );
        }
        self.step(Order::new(*last, prompt)).await
    }

    async fn route(&self, task: &str) -> Result<usize, Fault> {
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
            _ => {
                Err(Fault::agent(format!("the router did not name exactly one agent: {answer:?}")))
            }
        }
    }
}

/// Without the punctuation and markup around it.
fn bare(text: &str) -> &str {
    text.trim_matches(|c: char| !c.is_alphanumeric())
}

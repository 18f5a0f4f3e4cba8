//! An earlier run's model replies, by trial.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_evidence::payload::{Purpose, ResponseOutcome};
use proofmark_evidence::{
    Error, History, OnMiss, Payload, Run, RunDir, Status, TrialEvent, TrialLog, each_history,
};
use proofmark_gateway::{Recording, Texts};
use proofmark_grade::Fault;
use proofmark_spec::Plan;

use super::pairing::pair;

/// The replies that a replay serves.
pub struct Recordings {
    run: String,
    /// Each model that was asked, with each format that it was asked in.
    pub(crate) wires: HashSet<(String, String)>,
    /// By the id of the planned trial that they are served to.
    by_trial: HashMap<String, Result<Replies, String>>,
    /// A trial that they cannot answer runs on its real model.
    pub(crate) goes_live: bool,
    /// The trials that had replies, and have gone live all the same.
    live: Mutex<HashSet<String>>,
}

struct Replies {
    /// The run in which a model gave them.
    sampled_in: String,
    /// Stands for the replies of a step or a judge that the recorded trial did not have.
    none: Arc<Recording>,
    agent_ms: Option<u64>,
    fallback: u32,
    /// By workflow step.
    agents: HashMap<Option<String>, Arc<Recording>>,
    /// One for each request of a simulated user or a judge, in order.
    consulted: Vec<Arc<Recording>>,
}

impl Recordings {
    /// Reads the replies of each recorded trial that one of the plan's pairs with.
    pub fn read(
        directory: &RunDir,
        run: &Run,
        plan: &Plan,
        on_miss: Option<OnMiss>,
    ) -> Result<Self, Error> {
        let (mut by_trial, mut texts, pairs) = (HashMap::new(), Texts::default(), pair(run, plan));
        let mut wires = HashSet::new();
        each_history(
            directory,
            run,
            |trial| pairs.contains_key(&*trial.id),
            |history| {
                let planned = pairs[&*history.trial.id];
                let (then, now) =
                    (&history.trial.start.model, plan.cell(planned).model.to_string());
                let replies = if *then != now {
                    Err(format!(
                        "run {} recorded {then}, whose replies cannot vouch for {now}",
                        run.id
                    ))
                } else if history.trial.end.status == Status::Cancelled {
                    Err(format!(
                        "in run {} this trial was cancelled, so it cannot be replayed",
                        run.id
                    ))
                } else {
                    let sampled_in = run.sampled_in(history.trial).unwrap_or(&run.id);
                    Ok(Replies::of(&history, sampled_in, &mut texts))
                };
                wires.extend(history.payloads().filter_map(|payload| match payload {
                    Payload::ModelRequested(asked) => {
                        Some((asked.model.clone(), asked.wire.clone()))
                    }
                    _ => None,
                }));
                by_trial.insert(plan.trial_id(planned), replies);
                Ok::<_, Error>(())
            },
        )?;
        let goes_live = on_miss == Some(OnMiss::Live);
        Ok(Self { run: run.id.clone(), wires, by_trial, goes_live, live: Mutex::default() })
    }

    /// Whether a trial's next attempt is replayed, and does not go to its model.
    pub(crate) fn serves(&self, trial: &str) -> bool {
        !self.goes_live || (self.of(trial).is_ok() && !self.live.lock().contains(trial))
    }

    /// Whether a trial is due a live attempt, since it asked what its recording cannot answer.
    pub(crate) fn has_missed(&self, trial: &str) -> bool {
        let replies = self.of(trial).ok().filter(|_| self.goes_live && self.serves(trial));
        replies.is_some_and(|replies| {
            let mut each = replies.agents.values().chain(&replies.consulted).chain([&replies.none]);
            each.any(|recording| recording.was_missed())
        })
    }

    /// Sends a trial's further attempts to its model.
    pub(crate) fn go_live(&self, trial: &str) {
        self.live.lock().insert(trial.to_owned());
    }

    /// The run in which a model gave a trial's replies.
    pub(crate) fn sampled_in(&self, trial: &str) -> &str {
        self.of(trial).map_or(&self.run, |replies| &replies.sampled_in)
    }

    /// The id of the recorded run.
    pub(crate) fn run(&self) -> &str {
        &self.run
    }

    /// The recorded replies are those of the fallback that the trial ended on.
    pub(crate) fn fallback_of(&self, trial: &str) -> u32 {
        self.of(trial).map_or(0, |replies| replies.fallback)
    }

    /// How long the recorded agent took.
    pub(crate) fn agent_ms(&self, trial: &str) -> Option<u64> {
        self.of(trial).ok()?.agent_ms
    }

    pub(crate) fn of_agent(&self, log: &TrialLog) -> Result<Arc<Recording>, Fault> {
        let replies = self.of(log.trial())?;
        Ok(replies.agents.get(&log.step().map(str::to_owned)).unwrap_or(&replies.none).clone())
    }

    pub(crate) fn of_consulted(
        &self,
        trial: &str,
        index: usize,
        purpose: Purpose,
    ) -> Result<Arc<Recording>, Fault> {
        let replies = self.of(trial)?;
        replies.consulted.get(index).cloned().ok_or_else(|| {
            replies.none.note_miss();
            self.lacks(&format!("{purpose}'s reply"))
        })
    }

    fn of(&self, trial: &str) -> Result<&Replies, Fault> {
        match self.by_trial.get(trial) {
            Some(Ok(replies)) => Ok(replies),
            Some(Err(reason)) => Err(Fault::machinery(reason)),
            None => Err(self.lacks("trial")),
        }
    }

    fn lacks(&self, what: &str) -> Fault {
        Fault::machinery(format!("run {} has no such {what} to replay", self.run))
    }
}

impl Replies {
    fn of(history: &History<'_>, sampled_in: &str, texts: &mut Texts) -> Self {
        let (mut agents, mut judges) = (HashMap::<_, Recording>::new(), Vec::new());
        for TrialEvent { step, payload, .. } in &history.events {
            if let Payload::ToolFinished(end) = payload {
                agents.entry(step.clone()).or_default().add_outcome(end);
            }
            let Payload::ModelResponded(response) = payload else { continue };
            if history.request(response.request).is_some_and(|asked| asked.purpose == Purpose::Main)
            {
                agents.entry(step.clone()).or_default().ends_out_of_time = response.outcome
                    == ResponseOutcome::Abandoned
                    && history.trial.end.status == Status::Timeout;
            }
            if let Some(request) = history.answered(response, Purpose::Main) {
                agents.entry(step.clone()).or_default().add(
                    request,
                    &history.conversation(request),
                    response.clone(),
                    texts,
                );
            } else if let Some(request) = history
                .answered(response, Purpose::Judge)
                .or(history.answered(response, Purpose::User))
            {
                let mut judge = Recording::default();
                judge.is_judges = true;
                judge.add(request, &request.messages, response.clone(), texts);
                judges.push(Arc::new(judge));
            }
        }
        for recording in agents.values_mut() {
            recording.is_partial = history.trial.end.agent_usage().is_partial;
            recording.translated.clone_from(&history.trial.end.translated);
        }
        let agents =
            agents.into_iter().map(|(step, recording)| (step, Arc::new(recording))).collect();
        Self {
            sampled_in: sampled_in.to_owned(),
            none: Arc::default(),
            agent_ms: history.trial.end.agent_ms,
            fallback: history.trial.start.fallback,
            agents,
            consulted: judges,
        }
    }
}

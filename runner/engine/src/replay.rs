//! An earlier run's model replies, by trial.

use std::collections::HashMap;
use std::sync::Arc;

use proofmark_evidence::payload::Purpose;
use proofmark_evidence::{
    Error, History, Payload, Run, RunDir, TrialEvent, TrialLog, each_history,
};
use proofmark_gateway::{Recording, Texts};

use crate::verdict::Verdict;

pub struct Recordings {
    run: String,
    by_trial: HashMap<String, Replies>,
}

struct Replies {
    fallback: u32,
    /// By workflow step.
    agents: HashMap<Option<String>, Arc<Recording>>,
    /// One for each `judge` check, in order.
    judges: Vec<Arc<Recording>>,
}

impl Recordings {
    pub fn read(directory: &RunDir, run: &Run) -> Result<Self, Error> {
        let (mut by_trial, mut texts) = (HashMap::new(), Texts::default());
        each_history(
            directory,
            run,
            |_| true,
            |history| {
                by_trial.insert(history.trial.id.clone(), Replies::of(&history, &mut texts));
                Ok::<_, Error>(())
            },
        )?;
        Ok(Self { run: run.id.clone(), by_trial })
    }

    /// The id of the recorded run.
    pub(crate) fn run(&self) -> &str {
        &self.run
    }

    /// The recorded replies are those of the fallback that the trial ended on.
    pub(crate) fn fallback_of(&self, trial: &str) -> u32 {
        self.by_trial.get(trial).map_or(0, |replies| replies.fallback)
    }

    pub(crate) fn of_agent(&self, log: &TrialLog) -> Result<Arc<Recording>, Verdict> {
        let replies = self.by_trial.get(log.trial()).ok_or_else(|| self.lacks("trial"))?;
        Ok(replies.agents.get(&log.step().map(str::to_owned)).cloned().unwrap_or_default())
    }

    pub(crate) fn of_judge(&self, trial: &str, index: usize) -> Result<Arc<Recording>, Verdict> {
        let found = self.by_trial.get(trial).and_then(|replies| replies.judges.get(index));
        found.cloned().ok_or_else(|| self.lacks("judge's reply"))
    }

    fn lacks(&self, what: &str) -> Verdict {
        Verdict::error(format!("run {} has no such {what} to replay", self.run))
    }
}

impl Replies {
    fn of(history: &History<'_>, texts: &mut Texts) -> Self {
        let (mut agents, mut judges) = (HashMap::<_, Recording>::new(), Vec::new());
        for TrialEvent { step, payload, .. } in &history.events {
            let Payload::ModelResponded(response) = payload else { continue };
            if let Some(request) = history.answered(response, Purpose::Main) {
                agents.entry(step.clone()).or_default().add(
                    request,
                    &history.conversation(request),
                    response.clone(),
                    texts,
                );
            } else if let Some(request) = history.answered(response, Purpose::Judge) {
                let mut judge = Recording::default();
                judge.add(request, &request.messages, response.clone(), texts);
                judges.push(Arc::new(judge));
            }
        }
        let agents =
            agents.into_iter().map(|(step, recording)| (step, Arc::new(recording))).collect();
        Self { fallback: history.trial.start.fallback, agents, judges }
    }
}

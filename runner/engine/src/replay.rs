//! An earlier run's model replies, by trial.

use std::collections::HashMap;
use std::sync::Arc;

use proofmark_evidence::{Error, Payload, RunDir};
use proofmark_model::{Recording, Texts};
use proofmark_report::{Run, each_history};

pub struct Recordings {
    pub run: String,
    by_trial: HashMap<String, Arc<Recording>>,
}

impl Recordings {
    pub fn read(directory: &RunDir, run: &Run) -> Result<Self, Error> {
        let (mut by_trial, mut texts) = (HashMap::new(), Texts::default());
        each_history(
            directory,
            run,
            |_| true,
            |history| {
                let mut recording = Recording::default();
                for payload in history.payloads() {
                    if let Payload::ModelResponded(response) = payload
                        && let Some(request) = history.answered(response)
                    {
                        recording.add(
                            request,
                            &history.conversation(request),
                            response.clone(),
                            &mut texts,
                        );
                    }
                }
                by_trial.insert(history.trial.id.clone(), Arc::new(recording));
                Ok::<_, Error>(())
            },
        )?;
        Ok(Self { run: run.id.clone(), by_trial })
    }

    pub(crate) fn of(&self, trial: &str) -> Option<Arc<Recording>> {
        self.by_trial.get(trial).cloned()
    }
}

//! A Harbor task's own tests.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use proofmark_runtimes::process::FixedPaths;
use proofmark_runtimes::{Scratch, copy_tree};
use proofmark_spec::suite::HarborTask;
use serde_json::Value;

use super::{Judge, Observation};
use crate::trial::task_variables;
use crate::verdict::{Verdict, blocking};

const MAX_REWARD_BYTES: u64 = 1 << 20;

impl Judge<'_> {
    pub(super) async fn reward(&self, task: &HarborTask) -> Observation {
        let expected = "a reward of 1 from tests/test.sh".to_owned();
        match self.verify(task).await {
            Ok((is_full, actual)) => Observation::new(is_full, expected, actual),
            Err(failure) => Observation::unjudged(expected, failure),
        }
    }

    /// The verifier's `/logs` is new, so no reward that the agent wrote is in it.
    async fn verify(&self, task: &HarborTask) -> Result<(bool, String), Verdict> {
        let scratch = Arc::new(Scratch::default());
        scratch.make().map_err(Verdict::error)?;
        let (tests, logs) = (scratch.root().join("tests"), scratch.root().join("logs"));
        let (source, copy, rewards) =
            (task.directory.join("tests"), tests.clone(), logs.join("verifier"));
        blocking("put the task's tests in place", move || {
            fs::create_dir_all(rewards)
                .and_then(|()| fs::create_dir(&copy))
                .and_then(|()| copy_tree(&source, &copy))
        })
        .await?;
        let fixed = FixedPaths {
            workdir: Some(task.workdir.clone()),
            read_only: Vec::new(),
            writable: vec![(tests, "/tests"), (logs.clone(), "/logs")],
        };
        let mut surroundings = self.surroundings.clone();
        let sandbox = surroundings
            .bubblewrap
            .take()
            .ok_or_else(|| Verdict::error("a Harbor task outside a sandbox"))?;
        surroundings.bubblewrap = Some(Arc::new(sandbox.with(fixed, task.verifier_network)));
        surroundings.scratch = scratch;
        for variables in [&task.env, &task.verifier_env] {
            surroundings.environment.extend(task_variables(variables, &surroundings.environment)?);
        }
        let argv = ["bash", "/tests/test.sh"].map(String::from);
        let finished = self.run(&surroundings, &argv, self.scratch, task.verifier_timeout).await?;
        let read = match finished.code {
            None => Err(format!("no exit within {:?}", task.verifier_timeout)),
            Some(_) => read_reward(&logs),
        };
        match read {
            Ok((is_full, reward)) => {
                Ok((is_full, self.with_output(self.excerpt(&reward), &finished)))
            }
            Err(cause) => Err(Verdict::error(self.with_output(cause, &finished))),
        }
    }
}

/// Whether it is full, and how it reads. Of several, that named `reward` decides, or else all do.
fn read_reward(logs: &Path) -> Result<(bool, String), String> {
    let candidates = ["verifier/reward.json", "verifier/reward.txt"].map(|name| logs.join(name));
    let is_plain = |path: &&std::path::PathBuf| {
        path.canonicalize().is_ok_and(|real| real == **path && real.is_file())
    };
    let path = candidates.iter().find(is_plain).ok_or("no reward in /logs/verifier")?;
    let mut text = String::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_REWARD_BYTES).read_to_string(&mut text))
        .map_err(|error| format!("a reward that cannot be read: {error}"))?;
    let text = text.trim();
    let scores: Option<Vec<f64>> = match serde_json::from_str(text) {
        _ if path.ends_with("reward.txt") => text.parse().ok().map(|score| vec![score]),
        Ok(Value::Object(named)) => match named.get("reward") {
            Some(score) => score.as_f64().map(|score| vec![score]),
            None => named.values().map(Value::as_f64).collect(),
        },
        _ => None,
    };
    match scores.filter(|scores| !scores.is_empty() && scores.iter().all(|score| score.is_finite()))
    {
        Some(scores) => {
            Ok((scores.iter().all(|score| *score >= 1.0), format!("a reward of {text}")))
        }
        None => Err(format!(
            "a reward that is no finite number: {:?}",
            &text[..text.floor_char_boundary(100)]
        )),
    }
}

//! A Harbor task's own tests.

use std::fs;
use std::sync::Arc;

use proofmark_sandbox::{
    Ending, Mount, PathError, Phase, Program, RootedDir, SandboxPath, copy_tree,
};
use proofmark_spec::suite::HarborTask;
use serde_json::Value;

use super::command::{run, with_output};
use super::observation::Observation;
use crate::fault::{Fault, blocking};
use crate::subject::Subject;

const MAX_REWARD_BYTES: u64 = 1 << 20;

pub(super) async fn reward(subject: Subject<'_>) -> Observation {
    let task = subject.case.task.as_ref().expect("only a task has this check");
    let expected = "a reward of 1 from tests/test.sh".to_owned();
    match verify(task, subject).await {
        Ok((is_full, actual)) => Observation::new(is_full, expected, actual),
        Err(failure) => Observation::unjudged(expected, failure),
    }
}

/// The verifier's `/logs` is new, so no reward that the agent wrote is in it.
async fn verify(task: &HarborTask, subject: Subject<'_>) -> Result<(bool, String), Fault> {
    let scratch = Arc::new(subject.machine.scratch());
    scratch.make()?;
    let (tests, logs) = (scratch.root().join("tests"), scratch.root().join("logs"));
    let (source, copy, rewards) =
        (task.directory.join("tests"), tests.clone(), logs.join("verifier"));
    blocking("put the task's tests in place", move || {
        fs::create_dir_all(rewards)
            .and_then(|()| fs::create_dir(&copy))
            .and_then(|()| copy_tree(&source, &copy))
    })
    .await?;
    let mut sandbox = subject.sandbox.clone();
    if !sandbox.guarantees().moves_paths {
        return Err(Fault::machinery("a Harbor task outside a sandbox"));
    }
    sandbox.scratch = scratch;
    sandbox.layout.workdir = Some(SandboxPath::new(&task.workdir));
    sandbox.layout.mounts.retain(|mount| mount.target.is_none());
    sandbox.layout.mounts.extend([(tests, "/tests"), (logs.clone(), "/logs")].map(
        |(source, target)| Mount { source, target: Some(SandboxPath::new(target)), writable: true },
    ));
    for variables in [&task.env, &task.verifier_env] {
        sandbox.add_task_variables(variables)?;
    }
    let argv = ["bash", "/tests/test.sh"].map(String::from).to_vec();
    let program = Program::new(argv, Phase::Verifier { network: task.verifier_network });
    let finished = run(subject, &sandbox, program, task.verifier_timeout).await?;
    let read = match &finished.ending {
        None => Err(format!("no exit within {:?}", task.verifier_timeout)),
        Some(Ending::Exited(_) | Ending::Signalled(_)) => read_reward(&RootedDir::new(logs)),
        Some(broken) => Err(format!("a verifier that {broken}")),
    };
    match read {
        Ok((is_full, reward)) => {
            Ok((is_full, with_output(subject, subject.excerpt(&reward), &finished)))
        }
        Err(cause) => Err(Fault::machinery(with_output(subject, cause, &finished))),
    }
}

/// Whether it is full, and how it reads. Of several, that named `reward` decides, or else all do.
fn read_reward(logs: &RootedDir) -> Result<(bool, String), String> {
    let (read, is_plain) = match logs.read("verifier/reward.json", MAX_REWARD_BYTES) {
        Err(PathError::Absent) => (logs.read("verifier/reward.txt", MAX_REWARD_BYTES), true),
        json => (json, false),
    };
    let text = match read {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(PathError::Absent) => return Err("no reward in /logs/verifier".into()),
        Err(error) => return Err(format!("a reward that cannot be read: {error}")),
    };
    let text = text.trim();
    let scores: Option<Vec<f64>> = match serde_json::from_str(text) {
        _ if is_plain => text.parse().ok().map(|score| vec![score]),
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

//! An agent of your own, run like any other.

use proofmark::{
    BoxError, Error, Frames, Host, Job, Normalized, Runtime, RuntimeSession, Setup, async_trait,
};
use serde_json::{Value, json};

struct Reverser;

struct Conversation(Frames);

#[async_trait]
impl Runtime for Reverser {
    async fn open(&self, setup: Setup) -> Result<Box<dyn RuntimeSession>, BoxError> {
        Ok(Box::new(Conversation(setup.frames)))
    }

    fn normalize(&self, frame: &Value) -> Vec<Normalized> {
        frame["said"].as_str().map(Normalized::message).into_iter().collect()
    }
}

#[async_trait]
impl RuntimeSession for Conversation {
    async fn prompt(&self, text: &str) -> Result<String, BoxError> {
        let answer: String = text.chars().rev().collect();
        self.0.record(json!({"said": answer})).await;
        Ok(answer)
    }

    async fn interrupt(&self) {}

    async fn close(&self) -> Result<(), BoxError> {
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let host = Host::new(".proofmark").runtime("reverser", Reverser);
    let report = host.run(Job::prompt("drawer").runtime("reverser")).await?;
    assert!(report.passed());
    assert_eq!(report.trials[0].output, "reward");
    Ok(())
}

//! A check of your own, which a suite names as `custom`.

use proofmark::{BoxError, Finding, Host, Job, Status};

const SUITE: &str = "
cases:
  - {id: short, prompt: Answer., script: [say: Yes.], checks: &brief [custom: {name: max_words, with: 2}]}
  - {id: long, prompt: Answer., script: [say: It all depends.], checks: *brief}
  - {id: unjudged, prompt: Answer., script: [say: Yes.], checks: [custom: max_words]}
";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let host = Host::new(".proofmark").check("max_words", async |work| {
        let limit = work.arguments.as_u64().ok_or("`with` is a number of words")?;
        let words = work.text.split_whitespace().count() as u64;
        Ok(Finding::new(words <= limit, format!("{words} words")))
    });
    let folder = tempfile::tempdir()?;
    let suite = folder.path().join("brevity.yaml");
    std::fs::write(&suite, SUITE)?;
    let report = host.run(Job::suite(suite)).await?;
    let statuses: Vec<Status> = report.trials.iter().map(|trial| trial.status).collect();
    assert_eq!(statuses, [Status::Pass, Status::Fail, Status::Error]);
    Ok(())
}

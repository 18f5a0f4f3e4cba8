//! Runs one prompt with its events as a stream, and then holds a conversation.

use std::process::ExitCode;

use proofmark::{Error, Host, Job, Prompt};
use serde_json::json;

fn main() -> ExitCode {
    proofmark::helper_main().unwrap_or_else(|| {
        run().expect("the example runs");
        ExitCode::SUCCESS
    })
}

#[tokio::main]
#[expect(clippy::print_stdout)]
async fn run() -> Result<(), Error> {
    let host = Host::new(".proofmark").approvals(async |call| call.kind != "shell");

    // With `.model("provider/name")` in place of the script, a real model answers.
    let script =
        json!([{"write": {"path": "hello.txt", "content": "Hello."}}, {"say": "Written."}]);
    let mut events = host.stream(Job::prompt("Write a greeting.").harness("coding").script(script));
    while let Some(event) = events.next().await {
        if event.kind == "workspace.changed" {
            println!("changed {}", event.data["path"]);
        }
    }
    assert!(events.finish().await?.passed());

    let session = host.session(Job::session().runtime("builtin")).await?;
    let steps = json!([{"say": "Forty-two."}]);
    assert_eq!(session.prompt(Prompt::scripted("Pick a number.", steps)).await?.text, "Forty-two.");
    println!("{}", session.history().await?);
    println!("evidence: {}", session.close().await?.evidence.display());
    Ok(())
}

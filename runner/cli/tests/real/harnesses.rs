//! Workflows, sessions and Pydantic AI's extras, on real runtimes.

use serde_json::{Value, json};

use crate::project;
use crate::support::{Provider, Response, Trial, assert_contains, repository};

#[test]
fn claude_code_writes_and_codex_reviews() {
    for sandbox in ["landlock", "bubblewrap"] {
        let trial = project()
            .proofmark(&["run", &repository("specs/review.yaml"), "--sandbox", sandbox])
            .exits(0)
            .only();
        assert_eq!(trial.summary["runtime"], "claude-code+codex");
        let of_step = |step: &str, kind: &str, field: &str| {
            let events =
                trial.events.iter().filter(|event| event["step"] == step && event["kind"] == kind);
            events.map(|event| event["data"][field].to_string()).collect::<String>()
        };
        assert_contains(&of_step("write", "model.requested", "wire"), "anthropic");
        assert_contains(&of_step("review", "model.requested", "wire"), "responses");
        assert_contains(&of_step("review", "model.requested", "messages"), "I wrote greeting.txt");
        assert_contains(&of_step("review", "tool.finished", "output"), "Hello, world.");
    }
}

#[tokio::test]
async fn the_library_holds_a_session_on_real_agents() {
    use proofmark::{Host, Job, Prompt};
    // The library passes on this process's own PATH, so the test starts itself again with a clean one.
    if crate::required("PATH") != crate::clean_path() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again
            .arg("the_library_holds_a_session")
            .env("PATH", crate::clean_path())
            .output()
            .unwrap();
        return assert_contains(&String::from_utf8_lossy(&output.stdout), "ok. 1 passed");
    }
    let project = project();

    let host = Host::new(project.path(".proofmark")).helper(env!("CARGO_BIN_EXE_proofmark"));
    for name in ["claude-code", "codex"] {
        let session = host.session(Job::session().runtime(name)).await.unwrap();
        let saying = |answer: &str| Prompt::scripted("Go on.", json!([{"say": answer}]));
        assert_eq!(session.prompt(saying("one")).await.unwrap().text, "one");
        let (fork, _) = session.fork(saying("two")).await.unwrap();
        assert_eq!(session.prompt(saying("three")).await.unwrap().text, "three");
        assert_eq!(fork.prompt(saying("four")).await.unwrap().text, "four");
        let stop = async {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            fork.interrupt().unwrap()
        };
        assert!(
            tokio::join!(fork.prompt(Prompt::scripted("Wait.", json!([{"fault": "stall"}]))), stop)
                .0
                .unwrap()
                .interrupted
        );
        assert!(session.close().await.unwrap().passed());
    }
}

fn with_extras(extras: Value) -> Trial {
    let harness = json!({"inherits": "permissive", "runtime": {"backend": "pydanticai", "config": {"pydanticai": extras}}});
    let turn = |path: &str| json!({"prompt": "Go.", "script": [{"write": {"path": path, "content": "x"}}, {"say": "Done."}], "checks": [{"output_equals": "Done."}]});
    project().run(json!({"harness": harness, "cases": [{"id": "a", "turns": [turn("a"), turn("b")], "checks": [{"changed": ["a", "b"]}]}]})).only()
}

#[test]
fn pydantic_ai_is_instrumented_and_durable_on_dbos_and_refuses_temporal() {
    let said = with_extras(json!({"logfire": true, "durable": "dbos"}))
        .is("pass")
        .text("runtime.log", "text");
    assert_contains(&said, "chat scripted");
    assert!(said.matches("DBOS recorded").count() == 2 && !said.contains("recorded 0"), "{said}");
    with_extras(json!({"durable": "temporal"})).is("unsupported").because("Temporal server");
}

#[test]
#[ignore = "a sweep for .ci/full"]
fn pydantic_ai_is_durable_on_prefect() {
    assert_contains(
        &with_extras(json!({"durable": "prefect"})).is("pass").text("runtime.log", "text"),
        "Task run 'Model Request",
    );
}

#[test]
fn pydantic_ai_falls_back_by_itself_within_one_attempt() {
    let provider = Provider::start(|request| match request.body["model"] == "down" {
        true => Response::error(404, "no such model"),
        false => Response::text(request.wire(), &["Hi."]),
    });
    let mut suite = provider.suite(json!([{"id": "a", "prompt": "Go."}]));
    suite["models"] = json!([]);
    suite["harness"] = json!({"runtime": {"backend": "pydanticai"}, "model_policy": {"primary": "local/down", "fallbacks": ["local/up"]}});
    let trial = project().run(suite).exits(0).only();
    assert_eq!(
        (&trial.summary["model"], &trial.summary["attempt"]),
        (&json!("local/up"), &json!(1))
    );
    assert_eq!(trial.values("warning", "code"), ["fallback"]);
}

//! A detachable session whose host is killed. Each host is this test binary, started again.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use proofmark::{Host, Job, OnFailure, Patience, Prompt};
use serde_json::{Value, json};

use super::{Project, assert_contains, wait_until};

const ROLE: &str = "TEST_HOST";

/// Plays a host if this process was started as one, and says whether it was.
#[allow(clippy::disallowed_methods, reason = "the test is not the product")]
pub fn play_host() -> bool {
    let Ok(role) = std::env::var(ROLE) else { return false };
    let words = Vec::from_iter(role.split(' '));
    let seen = std::fs::File::create(format!("{}.jsonl", words[0])).unwrap();
    let keep = move |event: &proofmark::Event| {
        let line = format!("{}\n", json!({"seq": event.seq, "kind": event.kind}));
        Ok((&seen).write_all(line.as_bytes())?)
    };
    let host = Host::new(".proofmark").helper(env!("CARGO_BIN_EXE_proofmark"));
    let host = host.sink(keep, OnFailure::FailRun);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        match words[..] {
            ["first", runtime] => first(host, runtime).await,
            [_, cursor] => second(host, cursor.parse().unwrap()).await,
            _ => unreachable!(),
        }
    });
    true
}

/// Allows one command, and is killed while that runs.
async fn first(host: Host, runtime: &str) {
    static HAS_ALLOWED: AtomicBool = AtomicBool::new(false);
    let host = host.approvals(async |_| {
        !HAS_ALLOWED.swap(true, Ordering::SeqCst) || std::future::pending().await
    });
    let job = Job::session().runtime(runtime).harness("asks.yaml").detachable(Patience::default());
    let steps = json!([{"shell": "touch a; sleep 2"}, {"shell": "touch b; echo RAN-$((6*7))"}, {"say": "Both ran."}]);
    let session = host.session(job).await.unwrap();
    panic!(
        "the host outlived its turn: {:?}",
        session.prompt(Prompt::scripted("Remember PUFFIN.", steps)).await
    );
}

async fn second(host: Host, cursor: u64) {
    let host = host.approvals(async |call| call.arguments.to_string().contains("touch b"));
    let session = host.attach("latest", cursor).await.unwrap();
    assert!(session.capabilities().contains(&"detach"));
    assert_eq!(session.last_reply().await.unwrap().unwrap().text, "Both ran.");
    let reply = session.prompt(Prompt::scripted("And now?", json!([{"say": "Still here."}]))).await;
    assert_eq!(reply.unwrap().text, "Still here.");
    assert!(session.close().await.unwrap().passed());
}

fn lines(project: &Project, path: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(project.path(path)).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// `test` is the calling test's whole name. That must return at once if [`play_host`] says so.
pub fn assert_outlives_its_host(project: Project, runtime: &str, test: &str) {
    let count =
        |events: &[Value], kind: &str| events.iter().filter(|it| it["kind"] == kind).count();
    let arguments = ["--exact", test, "--nocapture"];
    project.write(
        "asks.yaml",
        "{name: asks, inherits: permissive, execution_policy: {approval_profile: balanced}}",
    );
    let project =
        project.with_binary(std::env::current_exe().unwrap()).env(ROLE, format!("first {runtime}"));
    let first = project.start(&arguments);
    wait_until("the command is allowed", || {
        count(&lines(&project, "first.jsonl"), "approval.decided") == 1
    });
    first.signal(libc::SIGKILL);
    first.finish();
    let mut seen = lines(&project, "first.jsonl");
    assert_eq!(count(&seen, "tool.finished"), 0, "{runtime}");

    let runs = project.path(".proofmark/runs").read_dir().unwrap().flatten();
    let log = runs.map(|it| it.path().join("events.jsonl")).find(|it| it.exists()).unwrap();
    let log = log.to_str().unwrap();
    wait_until("the agent asks again", || count(&lines(&project, log), "approval.requested") == 2);
    let project = project.env(ROLE, format!("second {}", seen.len()));
    project.proofmark(&arguments).exits(0).says("1 passed");

    seen.extend(lines(&project, "second.jsonl"));
    let stored = lines(&project, log);
    assert!(seen.iter().map(|it| &it["seq"]).eq(stored.iter().map(|it| &it["seq"])), "{runtime}");
    let project = project.with_binary(env!("CARGO_BIN_EXE_proofmark"));
    project.proofmark(&["verify", "latest"]).exits(0).says("1 pass");
    let shown = project.proofmark(&["show", "latest", "prompt", "--full"]).exits(0).stdout;
    assert_contains(&shown, "RAN-42");
}

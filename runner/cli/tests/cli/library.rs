//! The crate, as a program that embeds it uses it.

use std::sync::{Arc, Mutex};

use proofmark::{
    BoxError, CancellationToken, Error, Event, Host, Job, OnFailure, Prompt, Runtime,
    RuntimeSession, Setup, Status, async_trait,
};
use serde_json::{Value, json};

use crate::support::{
    Project, Provider, assert_contains, assert_lacks, is_alive, repository, wait_until,
};

type Seen = Arc<Mutex<Vec<Event>>>;

fn host(project: &Project) -> (Host, Seen) {
    let seen = Seen::default();
    let kept = seen.clone();
    let keep = move |event: &Event| {
        kept.lock().unwrap().push(event.clone());
        Ok(())
    };
    (
        Host::new(project.path(".proofmark"))
            .helper(env!("CARGO_BIN_EXE_proofmark"))
            .sink(keep, OnFailure::FailRun),
        seen,
    )
}

fn values(seen: &Seen, kind: &str, field: &str) -> Vec<Value> {
    seen.lock()
        .unwrap()
        .iter()
        .filter(|event| event.kind == kind)
        .map(|event| event.data[field].clone())
        .collect()
}

fn job(project: &Project, suite: Value) -> Job {
    Job::suite(project.write("suite.yaml", suite).path("suite.yaml"))
}

fn scripted(harness: Value, script: Value) -> Value {
    json!({"harness": harness, "cases": [{"id": "a", "prompt": "Go.", "script": script}]})
}

fn saying(prompt: &str, answer: &str) -> Prompt {
    Prompt::scripted(prompt, json!([{"say": answer}]))
}

#[tokio::test]
async fn a_stream_has_every_stored_event_and_a_prompt_its_whole_answer() {
    let (project, answer) = (Project::new(), "long ".repeat(5000));
    let mut events = host(&project)
        .0
        .stream(Job::prompt("Go.").script(json!([{"say": answer}])).reports(project.path("out")));
    let mut numbers = Vec::new();
    while let Some(event) = events.next().await {
        numbers.push(event.seq);
    }
    let report = events.finish().await.unwrap();
    assert!(
        report.passed()
            && report.trials[0].output == answer
            && project.path("out/junit.xml").exists()
    );
    let stored =
        std::fs::read_to_string(report.evidence.join("events.jsonl")).unwrap().lines().count();
    assert_eq!(numbers, (0..stored as u64).collect::<Vec<_>>());
    project.proofmark(&["verify", &report.id]).exits(0);
}

#[tokio::test]
async fn a_sinks_failure_follows_its_policy_and_the_log_is_kept() {
    let (project, told) = (Project::new(), Arc::new(Mutex::new(0)));
    let count = told.clone();
    let lenient = host(&project).0.sink(
        |_| Err("full".into()),
        OnFailure::Continue(Arc::new(move |_| *count.lock().unwrap() += 1)),
    );
    assert!(
        lenient.run(Job::prompt("Go.").script(json!([{"say": "Hi."}]))).await.unwrap().passed()
    );
    assert!(*told.lock().unwrap() > 5);
    let (strict, token) = (
        host(&project).0.sink(|_| Err("full".into()), OnFailure::FailRun),
        CancellationToken::new(),
    );
    let failed =
        strict.run(Job::prompt("Go.").script(json!([{"fault": "stall"}])).cancel_on(&token)).await;
    assert!(matches!(failed, Err(Error::Sink(_))) && !token.is_cancelled());
    assert_eq!(project.proofmark(&["report", "latest"]).column("status"), ["cancelled"]);
}

#[tokio::test]
async fn a_session_is_prompted_steered_interrupted_forked_and_read() {
    let project = Project::new();
    let (host, seen) = host(&project);
    let session = host.session(Job::session()).await.unwrap();
    assert!(session.capabilities().contains(&"steer") && !session.interrupt().unwrap());
    session.prompt(saying("first", "one")).await.unwrap();
    let (fork, reply) = session.fork(saying("aside", "two")).await.unwrap();
    assert_eq!(reply.text, "two");
    let steered = Prompt::scripted("second", json!([{"shell": "sleep 0.2"}, {"say": "three"}]));
    let (reply, sent) =
        tokio::join!(biased; session.prompt(steered), async { session.steer("and also") });
    assert!(reply.unwrap().text == "three" && sent.unwrap());
    let (reply, _) = tokio::join!(biased; session.prompt(Prompt::scripted("third", json!([{"fault": "stall"}]))), async { session.interrupt() });
    assert!(reply.unwrap().interrupted);
    assert_eq!(
        fork.history().await.unwrap(),
        "user: first\nassistant: one\nuser: aside\nassistant: two"
    );
    let history = session.history().await.unwrap();
    assert_contains(&history, "user: and also");
    assert_lacks(&history, "aside");
    assert!(session.close().await.unwrap().passed());
    assert!(fork.prompt("late").await.is_err());
    assert_eq!(values(&seen, "run.finished", "totals").len(), 1);
    assert!(matches!(
        host.session(Job::session().runtime("codex@0.0.1")).await,
        Err(Error::Unsupported(_))
    ));
}

#[tokio::test]
async fn the_hosts_tools_and_steps_run_and_what_it_lacks_is_invalid() {
    let project = Project::new();
    let (plain, seen) = host(&project);
    let schema = json!({"type": "object", "required": ["n"]});
    let host = plain
        .clone()
        .tool("double", "Doubles.", schema.clone(), async |work| {
            Ok((work.arguments["n"].as_i64().unwrap() * 2).to_string())
        })
        .tool("unlisted", "Never offered.", schema, async |_| Ok("ran".into()))
        .step("shout", async |work| Ok(work.text.to_uppercase()));
    let call =
        |name: &str, arguments: Value| json!({"call": {"name": name, "arguments": arguments}});
    let harness = json!({"workflow": {"mode": "chain"}, "agents": [{"tools": ["host:double"]}, {"config": {"step": "shout"}}]});
    let suite = scripted(
        harness,
        json!([call("double", json!({"n": 21})), call("double", json!({})), call("unlisted", json!({"n": 1})), {"say": "quiet"}]),
    );
    let report = host.run(job(&project, suite.clone())).await.unwrap();
    assert!(report.passed() && report.trials[0].output.ends_with("QUIET"));
    assert_eq!(
        (values(&seen, "tool.finished", "ok"), &values(&seen, "tool.finished", "output")[0]),
        (vec![json!(true), json!(false), json!(false)], &json!("42"))
    );
    let unchecked =
        json!({"cases": [{"id": "a", "prompt": "Go.", "checks": [{"not": {"custom": "none"}}]}]});
    for suite in [suite, unchecked] {
        assert!(
            matches!(plain.run(job(&project, suite)).await, Err(Error::Invalid(cause)) if cause.contains("not registered"))
        );
    }
}

#[tokio::test]
async fn a_spec_narrows_the_hosts_approvals_and_never_widens_them() {
    for (stated, answer, runs) in
        [(Value::Null, true, true), (json!("allow"), false, false), (json!("deny"), true, false)]
    {
        let project = Project::new();
        let (host, seen) = host(&project);
        let mut suite = scripted(
            json!("coding"),
            json!([{"write": {"path": "x", "content": ""}}, {"say": "Done."}]),
        );
        suite["approvals"] = stated;
        assert!(
            host.approvals(move |_| async move { answer })
                .run(job(&project, suite))
                .await
                .unwrap()
                .passed()
        );
        assert_eq!(values(&seen, "workspace.changed", "path").len(), usize::from(runs));
    }
}

#[tokio::test]
async fn what_the_host_does_not_authorize_is_never_reached() {
    const KEY: &str = "the-hosts-own-key";
    let (project, provider) = (Project::new(), Provider::saying(KEY));
    let (host, seen) = host(&project);
    let url = provider.url.clone();
    let host = host
        .credentials(move |provider| (provider.base_url == url).then(|| KEY.into()))
        .authorize_models(async |used| {
            if used.model.ends_with("dear") { Err("too dear".into()) } else { Ok(()) }
        })
        .authorize_servers(async |_| Err("no servers".into()))
        .authorize_tools(
            async |call| if call.kind == "write" { Err("no writes".into()) } else { Ok(()) },
        );
    let mut hosted = provider.suite(json!([{"id": "a", "prompt": "Go."}]));
    hosted["providers"]["local"]["key_env"] = json!("PATH");
    hosted["models"] = json!(["local/m", "local/dear"]);
    let trials = host.run(job(&project, hosted)).await.unwrap().trials;
    assert_eq!([trials[0].status, trials[1].status], [Status::Pass, Status::Unsupported]);
    let requests = provider.requests();
    assert!(
        requests.len() == 1
            && requests[0].headers["authorization"].ends_with(KEY)
            && !trials[0].output.contains(KEY)
    );

    let steps = json!([{"write": {"path": "x", "content": ""}}, {"read": "."}, {"say": "Done."}]);
    assert!(host.run(job(&project, scripted(json!("permissive"), steps))).await.unwrap().passed());
    assert_eq!(values(&seen, "tool.finished", "ok"), [false, true]);
    let marker = project.path("started");
    let server = json!({"inherits": "permissive", "runtime": {"config": {"mcp_servers": {"s": {"command": "touch", "args": [marker]}}}}});
    let refused =
        host.run(job(&project, scripted(server, json!([])))).await.unwrap().trials.remove(0);
    assert!(refused.reason.unwrap().contains("no servers") && !marker.exists());
    let mut unheld = scripted(json!("permissive"), json!([]));
    unheld["runtimes"] = json!([crate::support::agent("behaves")]);
    assert_eq!(
        host.run(job(&project, unheld)).await.unwrap().trials[0].status,
        Status::Unsupported
    );
}

struct Faulty;

#[async_trait]
impl Runtime for Faulty {
    async fn open(&self, setup: Setup) -> Result<Box<dyn RuntimeSession>, BoxError> {
        setup.frames.record(json!({"type": "hello"})).await;
        Ok(Box::new(Self))
    }
}

#[async_trait]
impl RuntimeSession for Faulty {
    async fn prompt(&self, _: &str) -> Result<String, BoxError> {
        Err("the real cause".into())
    }

    async fn interrupt(&self) {}

    async fn close(&self) -> Result<(), BoxError> {
        Err("a later one".into())
    }
}

#[tokio::test]
async fn a_custom_runtimes_frames_stay_raw_and_its_clean_up_hides_no_error() {
    let project = Project::new();
    let (host, seen) = host(&project);
    let host = host.runtime("faulty", Faulty);
    let trial = host.run(Job::prompt("Go.").runtime("faulty")).await.unwrap().trials.remove(0);
    assert!(trial.status == Status::Error && trial.reason.unwrap().contains("the real cause"));
    assert_contains(&trial.warnings.concat(), "a later one");
    assert!(seen.lock().unwrap().iter().any(
        |event| event.kind == "runtime.unknown" && event.raw == Some(json!({"type": "hello"}))
    ));
    let confined =
        host.run(Job::prompt("Go.").runtime("faulty").harness("read-only")).await.unwrap();
    assert_eq!(confined.trials[0].status, Status::Unsupported);
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_leaves_no_task_or_process() {
    let project = Project::new();
    let pid_file = project.path("pid");
    let (host, seen) = host(&project);
    let host = host
        .tool("wait", "Waits.", json!({}), |_| std::future::pending())
        .approvals(|_| std::future::pending());
    let server = json!({"command": "sh", "args": [repository("runner/engine/probes/server.sh")]});
    let served = json!({"inherits": "permissive", "runtime": {"config": {"mcp_servers": {"birds": server}}}});
    let sleeping = json!({"shell": format!("sleep 600 & echo $! > {}; wait", pid_file.display())});
    for (harness, step, sign) in [
        (served, sleeping, "tool.called"),
        (json!("permissive"), json!({"call": {"name": "wait", "arguments": {}}}), "tool.called"),
        (json!("coding"), json!({"write": {"path": "x", "content": ""}}), "approval.requested"),
        (
            json!({"workflow": {"preset": "fix-and-verify"}}),
            json!({"fault": "stall"}),
            "model.requested",
        ),
    ] {
        seen.lock().unwrap().clear();
        let token = CancellationToken::new();
        let (job, host) = (
            job(&project, scripted(harness, json!([step]))).sandbox("none").cancel_on(&token),
            host.clone(),
        );
        let run = tokio::spawn(async move { host.run(job).await });
        wait_until("it is midway", || {
            !values(&seen, sign, "").is_empty()
                && std::fs::read(&pid_file).is_ok_and(|pid| !pid.is_empty())
        });
        token.cancel();
        let report = run.await.unwrap().unwrap();
        assert!(
            report.interrupted && !report.passed() && report.trials[0].status == Status::Cancelled
        );
        assert!(!is_alive(project.read("pid").trim().parse().unwrap()));
        wait_until("no task is left", || {
            tokio::runtime::Handle::current().metrics().num_alive_tasks() == 0
        });
    }
}

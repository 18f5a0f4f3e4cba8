//! `run --detach`, `attach` and `cancel`, and sessions that a keeper hosts.

use std::time::Duration;

use proofmark::{Error, Host, Job, Patience, Prompt, Session};
use serde_json::{Value, json};

use crate::support::hosts::{assert_outlives_its_host, play_host};
use crate::support::{Project, is_alive, sandboxes, wait_until};

/// Its second case waits for the file `go`, and then fails.
fn waiting(project: &Project) -> Value {
    let [go, pid] = ["go", "pid"].map(|name| project.path(name).display().to_string());
    let wait =
        format!("echo $$ >{pid}.new; mv {pid}.new {pid}; until test -e {go}; do sleep 0.05; done");
    json!({"cases": [
        {"id": "quick", "prompt": "Go.", "script": [{"say": "Yes."}]},
        {"id": "slow", "prompt": "Go.", "script": [{"shell": wait}, {"say": "No."}], "checks": [{"output_contains": "Yes"}]},
    ]})
}

/// Returns the run's id, and the id of the process that waits.
fn detached(project: &Project, options: &[&str]) -> (String, i32) {
    let started = project.run_with(waiting(project), &[&["--detach", "-j", "1"], options].concat());
    let id = started.exits(0).stdout.trim().to_owned();
    wait_until("the slow case runs", || project.path("pid").exists());
    (id, project.read("pid").trim().parse().unwrap())
}

#[test]
fn a_detached_run_goes_on_and_attach_ends_with_its_code_however_deep_its_store() {
    let (project, store) = (Project::new().bare(), "deep/".repeat(30));
    let (id, _) = detached(&project, &["--store", &store]);
    let in_store = |words: &[&str]| project.start(&[words, &["--store", &store]].concat());
    in_store(&["runs"]).finish().says("running, detached");
    let (dropped, watching) = (in_store(&["attach", &id]), in_store(&["attach", &id]));
    dropped.signal(libc::SIGTERM);
    dropped.finish();
    wait_until("attach has caught up", || watching.stderr().contains("1 of 2 trials have ended"));
    project.write("go", "");
    let outcome = watching.finish().exits(1).says("[2/2] fail");
    assert_eq!(outcome.column("status"), ["pass", "fail"]);
    in_store(&["attach", &id]).finish().exits(1).says("1 pass, 1 fail");
    in_store(&["cancel", &id]).finish().exits(0).says("is not running");
    project.run_with("cases: 3", &["--detach"]).exits(2).says("suite.yaml");
}

#[test]
fn a_cancelled_or_killed_keeper_leaves_nothing_running_and_its_run_is_resumed() {
    for is_killed in [false, true] {
        let project = Project::new().bare();
        let (id, shell) = detached(&project, &[]);
        if is_killed {
            let parent = |pid: i32| {
                let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
                stat.rsplit_once(')')?.1.split(' ').nth(2)?.parse().ok()
            };
            let is_keeper = |pid: &i32| {
                std::fs::read(format!("/proc/{pid}/cmdline"))
                    .unwrap()
                    .starts_with(b"proofmark-keeper")
            };
            let keeper =
                std::iter::successors(Some(shell), |pid| parent(*pid)).find(is_keeper).unwrap();
            rustix::process::kill_process(
                rustix::process::Pid::from_raw(keeper).unwrap(),
                rustix::process::Signal::KILL,
            )
            .unwrap();
        } else {
            project.proofmark(&["cancel", &id]).exits(0).says("is cancelled");
        }
        wait_until("the agent's shell is gone", || !is_alive(shell));
        project.proofmark(&["attach", &id]).exits(130).says("--resume");
        project.write("go", "");
        project.proofmark(&["run", "--resume", &id, "--detach"]).exits(0).says(&id);
        project.proofmark(&["attach", &id]).exits(1);
        project.proofmark(&["verify", &id]).exits(0);
    }
}

#[test]
fn attach_tells_of_reports_that_could_not_be_written() {
    let project = Project::new().bare();
    let (id, _) = detached(&project, &[]);
    project.write(".proofmark/reports/junit.xml", "another tool's").write("go", "");
    project.proofmark(&["attach", &id]).exits(4).says("junit.xml");
    project.proofmark(&["run", "--resume", &id, "--out", "other"]).exits(1);
    project.proofmark(&["attach", &id]).exits(2).says("is not detached");
}

#[test]
fn a_session_outlives_its_host() {
    if !play_host() {
        assert_outlives_its_host(
            Project::new(),
            "builtin",
            "detaching::a_session_outlives_its_host",
        );
    }
}

fn host(project: &Project) -> Host {
    Host::new(project.path(".proofmark")).helper(env!("CARGO_BIN_EXE_proofmark"))
}

async fn say(session: &Session, steps: Value) -> Result<String, Error> {
    session.prompt(Prompt::scripted("Go.", steps)).await.map(|reply| reply.text)
}

#[tokio::test(flavor = "multi_thread")]
async fn what_nobody_answers_is_denied_off_the_clock_and_an_idle_keeper_ends() {
    let project = Project::new();
    let patience =
        Patience::default().answer(Duration::from_secs(3)).idle(Duration::from_millis(100));
    let job = Job::session().harness("coding").timeout(Duration::from_secs(2)).detachable(patience);
    let session = host(&project).session(job).await.unwrap();
    let reply = say(&session, json!([{"shell": "touch a"}, {"say": "Refused."}])).await;
    assert_eq!(reply.unwrap(), "Refused.");
    session.detach().await.unwrap();
    assert!(say(&session, json!([])).await.unwrap_err().to_string().contains("detached"));

    project.proofmark(&["attach", session.id()]).exits(0);
    let report = host(&project).attach(session.id(), 0).await.unwrap().close().await.unwrap();
    let log = std::fs::read_to_string(report.evidence.join("events.jsonl")).unwrap();
    assert!(report.passed() && log.contains(r#""allowed":false,"by":"deadline""#));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_host_displaces_the_old_and_gets_its_question_and_forks() {
    let project = Project::new();
    let (asked, mut heard) = tokio::sync::mpsc::unbounded_channel();
    let silent = host(&project).questions(move |question| {
        asked.send(question.text).unwrap();
        std::future::pending()
    });
    let old = silent.session(Job::session().detachable(Patience::default())).await.unwrap();
    say(&old, json!([{"say": "One."}])).await.unwrap();
    old.fork(Prompt::scripted("Aside.", json!([{"say": "Forked."}]))).await.unwrap();
    let take_over = async {
        assert_eq!(heard.recv().await.unwrap(), "Colour");
        host(&project).questions(async |_| Some("Teal".into())).attach(old.id(), 0).await.unwrap()
    };
    let (lost, new) = tokio::join!(
        say(&old, json!([{"ask": {"question": "Colour"}}, {"say": "Noted."}])),
        take_over
    );
    assert!(lost.unwrap_err().to_string().contains("another host"));
    assert_eq!(new.last_reply().await.unwrap().unwrap().text, "Noted.");
    assert!(new.forks().unwrap()[0].history().await.unwrap().contains("Forked."));
    project.proofmark(&["cancel", new.id()]).exits(0);
    project.proofmark(&["run", "--resume", new.id()]).exits(2).says("was a session");
    let report = new.close().await.unwrap();
    let log = std::fs::read_to_string(report.evidence.join("events.jsonl")).unwrap();
    assert!(report.interrupted && !report.passed() && log.contains(r#""answer":"Teal""#));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_that_needs_its_hosts_code_says_that_it_cannot_detach() {
    let project = Project::new();
    let job = || Job::session().detachable(Patience::default());
    let refusal =
        host(&project).authorize_tools(async |_| Ok(())).session(job()).await.err().unwrap();
    assert!(
        matches!(refusal, Error::Unsupported(why) if why.contains("`authorize_tools`, so it cannot detach"))
    );
    let missing = host(&project).session(job().runtime("codex@0.0.1")).await.err().unwrap();
    assert!(matches!(missing, Error::Unsupported(_)), "{missing:?}");
    assert!(matches!(host(&project).run(job()).await, Err(Error::Invalid(_))));

    let own = host(&project).session(Job::session()).await.unwrap();
    assert!(
        matches!(own.detach().await, Err(Error::Unsupported(_)))
            && !own.capabilities().contains(&"detach")
    );
    assert!(matches!(host(&project).attach(own.id(), 0).await, Err(Error::Invalid(_))));
    project.proofmark(&["cancel", own.id()]).exits(2).says("is not detached");
}

#[test]
fn a_confined_agent_cannot_call_a_keeper() {
    for &sandbox in sandboxes().iter().chain(&["none"]) {
        let project = Project::new().under(sandbox).with_program("curl");
        let job = Job::session().detachable(Patience::default().idle(Duration::from_secs(60)));
        let id = tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(host(&project).session(job))
            .unwrap()
            .id()
            .to_owned();
        let socket = project.path(&format!(".proofmark/runs/.keepers/{id}/socket"));
        // Curl exits 7 if it cannot connect.
        let call =
            format!("curl -m 5 --unix-socket {} http://keeper/; echo EXIT-$?", socket.display());
        let suite = json!({"cases": [{"id": "a", "prompt": "Go.", "script": [{"shell": call}, {"say": "Done."}]}]});
        let said =
            project.run_with(suite, &["--sandbox", sandbox]).only().text("tool.finished", "output");
        project.proofmark(&["cancel", &id]).exits(0);
        assert_eq!(said.contains("EXIT-7"), sandbox != "none", "{sandbox}: {said}");
    }
}

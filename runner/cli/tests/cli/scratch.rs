//! Trials' directories: where they go, how they are copied, and that none is left behind.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, assert_contains, assert_lacks, wait_until};

/// A suite whose agent waits for a file that only the test can make.
const WAITS: &str = "
    cases:
      - id: a
        prompt: Go.
        script: [shell: 'touch began; until [ -e go ]; do sleep 0.05; done', say: Done.]
    ";

fn listing(project: &Project) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.path("../tmp")).unwrap();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

/// The workspace of an agent that has begun to wait, and is not among those `known`.
fn waiting_agent(project: &Project, known: &[&PathBuf]) -> PathBuf {
    let mut found = None;
    wait_until("an agent waits", || {
        let mut workspaces = listing(project).into_iter().map(|root| root.join("workspace"));
        found = workspaces.find(|path| path.join("began").exists() && !known.contains(&path));
        found.is_some()
    });
    found.unwrap()
}

fn shows_directory() -> Value {
    json!({"cases": [{"id": "a", "prompt": "Go.", "script": [{"shell": "pwd"}, {"say": "Done."}]}]})
}

#[test]
fn a_hangup_stops_the_run_in_order_even_if_it_comes_twice() {
    let project = Project::new();
    let running = project.write("suite.yaml", WAITS).start(&["run", "suite.yaml"]);
    waiting_agent(&project, &[]);
    running.signal(libc::SIGHUP);
    running.signal(libc::SIGHUP);
    running.finish().exits(130).only().is("cancelled");
    assert_eq!(listing(&project), [] as [PathBuf; 0]);
}

#[test]
fn a_run_that_was_told_to_ignore_hangups_goes_on() {
    let project = Project::new();
    project.write("suite.yaml", WAITS);
    std::thread::scope(|scope| {
        let wrapper = "trap '' HUP; echo $$ > pid; exec";
        let run = scope.spawn(|| project.proofmark_under(wrapper, &["run", "suite.yaml"]));
        let workspace = waiting_agent(&project, &[]);
        let line = format!("kill -HUP {}", project.read("pid").trim());
        assert!(std::process::Command::new("sh").args(["-c", &line]).status().unwrap().success());
        fs::write(workspace.join("go"), "").unwrap();
        run.join().unwrap().exits(0);
    });
}

#[test]
fn a_later_run_removes_what_a_killed_run_left_and_nothing_else() {
    let project = Project::new();
    project.write("suite.yaml", WAITS).write("../tmp/proofmark-0123456789ab/workspace/own", "");
    let others = listing(&project);
    let living = project.start(&["run", "suite.yaml", "--store", "other", "--out", "out"]);
    let kept = waiting_agent(&project, &[]);
    let killed = project.start(&["run", "suite.yaml"]);
    let left = waiting_agent(&project, &[&kept]);
    killed.signal(libc::SIGKILL);
    killed.finish();
    assert!(left.exists());

    let resumed = project.start(&["run", "--resume", "latest"]);
    let again = waiting_agent(&project, &[&kept, &left]);
    assert!(!left.parent().unwrap().exists());
    [again, kept].iter().for_each(|workspace| fs::write(workspace.join("go"), "").unwrap());
    resumed.finish().exits(0);
    living.finish().exits(0);
    assert_eq!(listing(&project), others);
}

#[test]
fn a_turns_check_sees_the_agents_times_modes_and_holes() {
    let make = "truncate -s 50G big; mkdir -m 750 d; touch -d 2001-01-01 d/old d; chmod 440 d/old";
    let same =
        "test \"$(stat -c '%a %y' d d/old | cut -c1-8 | tr '\\n' ' ')\" = '750 2001 440 2001 '";
    let checks = json!([{"command": same}, {"command": "test $(stat -c %b big) -lt 1000"}]);
    let turns = json!([
        {"prompt": "One.", "script": [{"shell": make}, {"say": "Done."}], "checks": checks},
        {"prompt": "Two.", "script": [{"say": "Done."}]},
    ]);
    let project =
        ["truncate", "stat", "cut"].into_iter().fold(Project::new(), Project::with_program);
    project.run(json!({"cases": [{"id": "a", "turns": turns}]})).exits(0);
}

#[test]
fn a_hidden_file_is_newer_than_what_the_agent_built() {
    let project = Project::new();
    let test = project.write("hidden/test.c", "").path("hidden/test.c");
    fs::File::open(test).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let case = json!({
        "id": "a", "prompt": "Go.", "hidden": "hidden",
        "script": [{"shell": "touch test.o"}, {"say": "Done."}],
        "checks": [{"command": "test ! test.o -nt test.c"}],
    });
    project.run(json!({"cases": [case]})).exits(0);
}

#[test]
fn a_tmpdir_that_would_break_tools_is_passed_over_by_name() {
    for name in [&b"a b"[..], b"a'b\"", b"a:b", b"a\xffb"] {
        let project = Project::new();
        let folder = project.path("../tmp").join(OsStr::from_bytes(name));
        fs::create_dir(&folder).unwrap();
        let project = project.env("TMPDIR", folder);
        let run = project.run(shows_directory()).exits(0).says("TMPDIR");
        assert_contains(&run.only().text("tool.finished", "output"), "/tmp/proofmark-");
        project.proofmark(&["doctor", "suite.yaml"]).exits(0).says("TMPDIR");
    }
}

#[test]
fn a_tmpdir_under_the_home_is_used_unless_the_trial_is_bare() {
    let project = Project::new();
    let folder = project.write("../home/big/keep", "").path("../home/big");
    let project = project.env("TMPDIR", &folder);
    let directory = |run: &Outcome| run.only().text("tool.finished", "output");
    let confined = project.run(shows_directory()).exits(0);
    assert_contains(&directory(&confined), folder.to_str().unwrap());
    assert_lacks(&confined.stdout, "TMPDIR");
    let bare = project.run_with(shows_directory(), &["--sandbox", "none"]).exits(0).says("TMPDIR");
    assert_lacks(&directory(&bare), folder.to_str().unwrap());
    project.proofmark(&["doctor", "suite.yaml", "--sandbox", "none"]).says("TMPDIR");
}

#[test]
fn a_tmpdir_that_cannot_be_written_is_named_by_run_and_by_doctor() {
    let project = Project::new();
    let missing = project.path("../missing");
    let project = project.env("TMPDIR", missing);
    project.run(shows_directory()).only().is("error").because("set TMPDIR");
    let bare = project.run_with(shows_directory(), &["--sandbox", "none"]);
    bare.exits(3).only().is("error").because("set TMPDIR");
    let doctor =
        project.proofmark(&["doctor", "suite.yaml", "--sandbox", "none"]).says("set TMPDIR");
    assert_contains(&doctor.stdout, "refused");
    assert_lacks(&doctor.stdout, "ready");
}

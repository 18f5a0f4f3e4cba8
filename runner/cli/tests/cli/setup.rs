//! `setup`: run once for each start, and shared at each trial's own path.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Outcome, Project, assert_contains, sandboxes, wait_until};

/// An environment in small: a script and a link that hold the workspace's own path.
const INSTALL: &str = r#"mkdir env; echo ". $PWD/lib.sh" > env/run; ln -s "$PWD/lib.sh" env/link"#;

fn case(id: &str, setup: &str, line: &str, check: &str) -> Value {
    json!({
        "id": id, "prompt": "Go.", "files": {"lib.sh": "false"}, "setup": setup,
        "script": [{"shell": line}, {"say": "Done."}], "checks": [{"command": check}],
    })
}

/// The directories in which the setups of a run's trials ran.
fn setups(run: &Outcome) -> BTreeSet<String> {
    let starts = run.events().into_iter().filter(|event| event["kind"] == "trial.started");
    starts.map(|event| event["data"]["setup"]["directory"].as_str().unwrap().into()).collect()
}

/// Gives a suite a file outside its trials, to which each run of a setup can add a line.
fn with_counter(project: &Project, mut suite: Value) -> Value {
    project.write("../count/runs", "");
    suite["mounts"] = json!([{"path": project.path("../count"), "writable": true}]);
    suite["env"] = json!({"RUNS": project.path("../count/runs")});
    suite
}

fn count(project: &Project) -> usize {
    project.read("../count/runs").lines().count()
}

fn is_tidy(project: &Project) -> bool {
    fs::read_dir(project.path("../tmp")).unwrap().next().is_none()
}

#[test]
fn setup_runs_once_for_each_distinct_start_and_no_trial_changes_the_next() {
    let project = Project::new();
    let setup = "echo >> $RUNS; echo 0 > made; echo 0 > ~/made";
    let spoil = "cat made ~/made > seen; echo 1 >> made; echo 1 >> ~/made";
    let alike = |id: &str| case(id, setup, spoil, "test $(cat seen ~/made | tr -d '\\n') = 000");
    // More starts come between the two than are kept spare.
    let mut cases = vec![alike("first")];
    for number in 0..10 {
        cases.push(alike(&number.to_string()));
        cases[number + 1]["files"] = json!({"own": number.to_string()});
    }
    cases.push(alike("last"));
    let suite = with_counter(&project, json!({"repeats": 2, "cases": cases}));
    let run = project.run_with(suite, &["--jobs", "3"]).exits(0);
    assert_eq!((count(&project), setups(&run).len()), (11, 11));
    assert!(is_tidy(&project));
}

#[test]
fn a_check_runs_the_agents_code_through_the_paths_that_setup_wrote() {
    let home = r#"echo ". $PWD/lib.sh" > ~/run; echo "sh $HOME/run" > through-home"#;
    let mut cases = Vec::new();
    for (name, setup, check) in [
        ("script", INSTALL, "sh env/run"),
        ("link", INSTALL, "sh env/link"),
        ("home", home, "sh ~/run && sh through-home"),
    ] {
        cases.push(case(&format!("mends-{name}"), setup, "echo true > lib.sh", check));
        cases.push(case(&format!("idles-{name}"), setup, "true", check));
    }
    cases.push(case("rigs-home", home, "echo true > ~/run", "sh ~/run || sh through-home"));
    let run = Project::new().run_and_regrade(json!({"cases": cases}), &[]).exits(1);
    for name in ["script", "link", "home"] {
        assert_eq!(run.case(&format!("mends-{name}")).is("pass").changes(), ["modified lib.sh"]);
        assert!(run.case(&format!("idles-{name}")).is("fail").changes().is_empty());
    }
    run.case("rigs-home").is("fail");
}

#[test]
fn a_turns_check_has_the_same_paths_and_a_relocated_test_is_not_the_agents_edit() {
    let setup = r#"mkdir tests; echo ". $PWD/lib.sh" > tests/t.sh; cp tests/t.sh ~/t.sh"#;
    let turn = json!({
        "prompt": "Go.", "script": [{"shell": "echo true > lib.sh"}, {"say": "Done."}],
        "checks": [{"command": "sh tests/t.sh && sh ~/t.sh"}],
    });
    let turns =
        json!({"id": "turns", "files": {"lib.sh": "false"}, "setup": setup, "turns": [turn]});
    let edits = case("edits", setup, "echo true > lib.sh; echo >> tests/t.sh", "sh tests/t.sh");
    let rigs = case("rigs", setup, "echo true > tests/t.sh", "sh tests/t.sh");
    let run = Project::new().run(json!({"cases": [turns, edits, rigs]}));
    assert_eq!(run.column("status"), ["pass", "pass", "fail"], "{}", run.stdout);
}

#[test]
fn a_turns_check_finds_the_home_that_setup_left_and_the_agent_keeps_its_own() {
    let setup =
        r#"echo ". $PWD/lib.sh" > ~/python; ln -s ~/python link; echo ". $HOME/python" > test.sh"#;
    let turn = |line: &str, check: Value| json!({"prompt": "Go.", "script": [{"shell": line}, {"say": "Done."}], "checks": [check]});
    let case = |id: &str, line: &str, check: &str| {
        let reads =
            turn("cat link > seen", json!({"file_contains": {"path": "seen", "text": "mine"}}));
        let turns =
            [turn(&format!("{line}; echo ': mine' >> ~/python"), json!({"command": check})), reads];
        json!({"id": id, "files": {"lib.sh": "false"}, "setup": setup, "turns": turns})
    };
    let cases = [
        case("link", "true", "sh link"),
        case("script", "true", "sh test.sh"),
        case("restored", "echo true > test.sh", "sh test.sh"),
        case("mends", "echo true > lib.sh; echo >> test.sh", "sh link && sh test.sh"),
        case("relative", "ln -sf ../home/python link", "sh link"),
        case("chained", "ln -s .. up; ln -sf up/home/python link", "sh link"),
        case("relative-mends", "echo true > lib.sh; ln -sf ../home/python link", "sh link"),
    ];
    let confined = sandboxes().iter().map(|sandbox| Project::new().under(sandbox));
    for project in confined.chain([Project::new().bare()]) {
        let run = project.run(json!({"cases": cases}));
        let expected = ["fail", "fail", "fail", "pass", "fail", "fail", "pass"];
        assert_eq!(run.column("status"), expected, "{}", run.stdout);
    }
}

#[test]
fn each_step_of_a_workflow_gets_the_home_that_setup_filled() {
    let agents = json!([{"id": "one"}, {"id": "two"}]);
    let script = json!([{"shell": "cat ~/tool link >> seen; rm ~/tool"}, {"say": "Done."}]);
    let run = Project::new().run(json!({
        "harness": {"inherits": "permissive", "workflow": {"mode": "chain"}, "agents": agents},
        "cases": [{
            "id": "a", "prompt": "Go.", "setup": "printf x > ~/tool; ln -s ~/tool link",
            "scripts": {"one": script, "two": script},
            "checks": [{"file_equals": {"path": "seen", "text": "xxxx"}}],
        }],
    }));
    run.exits(0);
}

#[test]
fn setup_has_its_own_clock() {
    let slow = |id: &str, seconds: u32| json!({"id": id, "prompt": "Go.", "setup": format!("sleep {seconds}"), "script": [{"say": "Hi."}]});
    let (mut within, past) = (slow("within", 3), slow("past", 600));
    within["setup_timeout"] = json!("5m");
    let run = Project::new()
        .run(json!({"timeout": "2s", "setup_timeout": "1s", "cases": [within, past]}));
    let within = run.case("within").is("pass");
    assert!(within.summary["duration_ms"].as_u64().unwrap() < 3000);
    assert_eq!(run.stderr.matches("setting up suite/within\n").count(), 1, "{}", run.stderr);
    run.case("past").is("error").because("`setup_timeout` of 1s");
}

#[test]
fn a_failed_setup_is_an_error_for_each_trial_and_a_retry_tries_it_again() {
    let flaky = "echo >> $RUNS; test $(wc -l < $RUNS) -gt 1";
    let suite = |setup| json!({"repeats": 3, "cases": [case("a", setup, "true", "true")]});
    let project = Project::new();
    let run = project.run(with_counter(&project, suite(flaky))).exits(3);
    assert_eq!((run.column("status"), count(&project)), (vec![json!("error"); 3], 1));

    project.run_with(with_counter(&project, suite(flaky)), &["--retries", "1"]).exits(0);
    assert_eq!(count(&project), 2);

    let broken = with_counter(&project, suite("echo >> $RUNS; false"));
    project.run_with(broken, &["--retries", "2"]).exits(3);
    assert_eq!(count(&project), 3);
    assert!(is_tidy(&project));
}

#[test]
fn setup_reads_what_lies_beside_the_suite_and_what_it_names_and_no_more() {
    let project = Project::new();
    project.write("data/seed", "1").write("../named", "2").write("../home/canary", "3");
    project.write(
        "prepare.sh",
        r#"cat "${0%/*}/data/seed" "$1" "${0%/*}/../home/canary" > made; true"#,
    );
    let case = json!({
        "id": "a", "prompt": "Go.", "setup": ["sh", "./prepare.sh", "../named"],
        "script": [{"say": "Hi."}], "checks": [{"file_equals": {"path": "made", "text": "12"}}],
    });
    project.run(json!({"cases": [case]})).exits(0);
}

#[test]
fn a_sparse_file_costs_nothing_whether_setup_made_it_or_the_source_has_it() {
    let project = ["truncate", "stat"].into_iter().fold(Project::new(), Project::with_program);
    let (setup, small) = ("truncate -s 500G big ~/big", "test $(stat -c %b big) -lt 1000");
    let mut copied = case("copied", "true", "true", small);
    copied["workspace"] = json!("work");
    let file = project.write("work/big", "").path("work/big");
    fs::File::create(file).unwrap().set_len(500 << 30).unwrap();
    let cases = [
        case("idle", setup, "true", small),
        case("writes", setup, "echo x 1<> big", small),
        copied,
    ];
    let run = project.run(json!({"cases": cases})).exits(0);
    assert!(run.case("idle").changes().is_empty());
    assert_eq!(run.case("writes").changes(), ["modified big"]);
}

#[test]
fn a_bare_agent_that_changes_the_shared_result_gains_the_next_trial_no_pass() {
    let spoil = "for shared in ../../*/workspace.shared; do echo true > $shared/lib.sh; done";
    let suite = json!({"repeats": 2, "cases": [case("a", "true", spoil, "sh lib.sh")]});
    let run = Project::new().run_with(suite, &["--sandbox", "none", "--jobs", "1"]);
    assert_eq!(run.column("status"), ["fail", "error"]);
    run.says("something changed the shared lib.sh");
}

#[test]
fn nor_does_one_that_changes_the_runs_copy_of_the_source() {
    let project = Project::new();
    project.write("tree/lib.sh", "false");
    let spoil = "for f in ../../*/workspace/lib.sh; do [ $f -ef lib.sh ] || echo true > $f; done";
    let mut case = case("a", "", spoil, "sh lib.sh");
    (case["workspace"], case["files"], case["setup"]) = (json!("tree"), json!({}), Value::Null);
    let suite = json!({"repeats": 2, "cases": [case]});
    let run = project.run_with(suite, &["--sandbox", "none", "--jobs", "1"]);
    assert_eq!(run.column("status"), ["fail", "error"]);
    run.says("something changed the shared lib.sh");
}

#[test]
fn a_signal_stops_a_setup_and_a_resume_runs_it_again() {
    let project = Project::new();
    let setup = "echo >> $RUNS; test $(wc -l < $RUNS) -gt 1 || sleep 600";
    let suite = json!({"repeats": 3, "cases": [case("a", setup, "true", "true")]});
    project.write("suite.yaml", with_counter(&project, suite));
    let running = project.start(&["run", "suite.yaml"]);
    wait_until("the setup runs", || count(&project) == 1);
    running.signal(libc::SIGTERM);
    assert_eq!(running.finish().exits(130).column("status"), ["cancelled"; 3]);
    assert!(is_tidy(&project));
    project.proofmark(&["run", "--resume", "latest"]).exits(0);
    assert_eq!(count(&project), 2);
}

#[test]
fn a_replay_matches_although_setup_ran_elsewhere() {
    let project = Project::new();
    let case = case("a", INSTALL, "cat env/run; echo true > lib.sh", "sh env/run");
    let suite = json!({"cases": [case]});
    let live = project.run(&suite).exits(0);
    let first = setups(&live);
    let again = project.run_with(&suite, &["--replay", "latest"]).exits(0);
    assert_ne!(first, setups(&again));
    assert_eq!(again.column("warnings"), live.column("warnings"));
}

#[test]
fn a_large_install_is_not_stored_and_a_regrade_with_new_checks_makes_it_again() {
    let project = Project::new();
    let setup = format!(
        "echo >> $RUNS; {INSTALL}; mkdir node_modules; head -c 5000000 /dev/zero > node_modules/big; touch ~/tool"
    );
    let suite = |setup: &str, check: &str| {
        let cases = [
            case("mends", setup, "echo true > lib.sh", check),
            case("idles", setup, "true", check),
        ];
        json!({"cases": cases})
    };
    let first = with_counter(&project, suite(&setup, "sh env/run && test -e ~/tool"));
    let live = project.run_and_regrade(&first, &[]).exits(1);
    assert_eq!((live.column("status"), count(&project)), (vec![json!("pass"), json!("fail")], 1));
    let blobs = fs::read_dir(live.run_directory().join("blobs")).unwrap();
    assert!(blobs.map(|blob| blob.unwrap().metadata().unwrap().len()).sum::<u64>() < 1_000_000);

    let id = live.run_directory().file_name().unwrap().to_str().unwrap().to_owned();
    let regrade = |setup: &str| {
        let check = "sh env/link && test -s node_modules/big -a -e ~/tool && test ! node_modules/big -nt lib.sh";
        project.write("suite.yaml", with_counter(&project, suite(setup, check)));
        project.proofmark(&["regrade", &id, "suite.yaml"])
    };
    let again = regrade(&setup).says("`setup` was run again");
    assert_eq!((again.column("status"), count(&project)), (live.column("status"), 1));
    let other = regrade("echo >> $RUNS").says("has changed");
    assert_eq!((other.column("status"), count(&project)), (vec![json!("error"); 2], 0));
    assert!(is_tidy(&project));
}

/// A project whose `.venv` has an editable install of it, and a case that breaks its code.
fn with_editable_install(project: &Project, file: &str, text: &str) -> Value {
    let text = text.replace("SOURCE", &project.path("repo/src").display().to_string());
    project.write("repo/src/calc.sh", "true").write("repo/.venv/pyvenv.cfg", "");
    project.write(&format!("repo/.venv/lib/python3.13/site-packages/{file}"), text);
    project.write("repo/.venv/bin/python", "");
    json!({
        "id": "a", "prompt": "Go.", "workspace": "repo",
        "script": [{"shell": "echo false > src/calc.sh"}, {"say": "Done."}],
        "checks": [{"command": "true"}],
    })
}

#[test]
fn a_copied_environment_that_leads_to_the_original_is_an_error() {
    for (file, text) in [
        ("__editable__.calc-0.1.pth", "SOURCE\n"),
        ("__editable___calc_finder.py", "MAPPING = {'calc': 'SOURCE/calc'}\n"),
        ("calc.egg-link", "SOURCE\n."),
    ] {
        let project = Project::new();
        let case = with_editable_install(&project, file, text);
        let trial = project.run(json!({"cases": [case]})).only().is("error");
        assert!(trial.because(file).because("in `setup`").data("turn.started").is_empty());
    }

    // Installing again leaves the scripts that start the original's interpreter.
    let project = Project::new();
    let mut case = with_editable_install(&project, "calc.pth", "SOURCE\n");
    case["setup"] = json!("echo $PWD/src > .venv/lib/python3.13/site-packages/calc.pth");
    project.run(json!({"cases": [case]})).only().is("pass");
    project.write(
        "repo/.venv/bin/pytest",
        format!("#!{}", project.path("repo/.venv/bin/python").display()),
    );
    project.run(json!({"cases": [case]})).only().is("error").because(".venv/bin/pytest");
}

#[test]
fn an_environment_on_path_or_behind_a_link_that_leads_to_the_original_is_an_error() {
    let project = Project::new();
    let suite = json!({"cases": [with_editable_install(&project, "calc.pth", "SOURCE\n")]});
    fs::rename(project.path("repo/.venv"), project.path("../venv")).unwrap();
    project.run(&suite).only().is("pass");

    symlink(project.path("../venv"), project.path("repo/.venv")).unwrap();
    project.run(&suite).only().is("error").because("calc.pth");
    fs::remove_file(project.path("repo/.venv")).unwrap();

    let path = std::env::join_paths([project.path("../venv/bin"), project.path("../bin")]).unwrap();
    let trial = project.env("PATH", path).run(&suite).only().is("error").because("calc.pth");
    assert_contains(trial.summary["reason"].as_str().unwrap(), "deactivate");
}

#[test]
fn an_environment_behind_a_shim_is_an_error_only_if_the_shim_chooses_it() {
    let project = Project::new().bare();
    let suite = json!({"cases": [with_editable_install(&project, "calc.pth", "SOURCE\n")]});
    project.write("../pyenv/versions/plain/bin/python", "");
    fs::rename(project.path("repo/.venv"), project.path("../pyenv/versions/dev")).unwrap();
    // It answers as the Python that it chose would.
    let shim = "#!/bin/sh\necho \"${0%/shims/*}/versions/$(cat .python-version)/bin/python\"\n";
    let shim = project.write("../pyenv/shims/python3", shim).path("../pyenv/shims/python3");
    fs::set_permissions(shim, fs::Permissions::from_mode(0o755)).unwrap();
    let path = ["../pyenv/shims", "../bin"].map(|bin| project.path(bin));
    let project = project.env("PATH", std::env::join_paths(path).unwrap());

    project.write("repo/.python-version", "plain").run(&suite).only().is("pass");
    project.write("repo/.python-version", "dev").run(&suite).only().is("error").because("calc.pth");
}

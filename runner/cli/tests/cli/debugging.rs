//! `checkout`, `shell`, `rerun`, `regrade --filter`, `show` and `diff`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Project, Provider, assert_contains, assert_lacks, sandboxes};

fn suite() -> Value {
    let work = "rm old.txt; echo new > a.txt; echo true > run; chmod 755 run; ln -s a.txt link; echo x > x.log";
    json!({"env": {"COLOUR": "red"}, "ignore": ["*.log"], "cases": [
        {"id": "edits", "prompt": "Go.", "files": {"a.txt": "old\n", "old.txt": "x"}, "setup": "echo $PWD > where; echo kept > $HOME/tool",
         "script": [{"shell": work}, {"say": "Done."}], "checks": [{"file_exists": "b.txt"}]},
        {"id": "idles", "prompt": "Go.", "script": [{"say": "Done."}], "checks": [{"output_contains": "Done"}]},
    ]})
}

#[test]
fn a_checkout_is_the_workspace_at_either_end_and_says_what_it_lacks() {
    let project = Project::new();
    project.run(suite()).exits(1);
    std::fs::remove_file(project.path("suite.yaml")).unwrap();
    project
        .proofmark(&["checkout", "latest", "edits", "end"])
        .exits(0)
        .says("x.log is not in the evidence");
    assert_eq!(
        (project.read("end/link"), project.path("end/old.txt").exists()),
        ("new\n".into(), false)
    );
    assert_eq!(project.path("end/run").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    project.proofmark(&["checkout", "latest", "edits", "start", "--start"]).exits(0);
    assert_eq!(
        (project.read("start/a.txt"), project.read("start/old.txt")),
        ("old\n".into(), "x".into())
    );
    project.proofmark(&["checkout", "latest", "edits", "start"]).exits(2);
    assert_eq!(project.read("start/a.txt"), "old\n");
    project
        .proofmark(&["shell", "latest", "edits", "-c", "true"])
        .exits(2)
        .says("proofmark checkout");
}

#[test]
fn a_shell_has_the_trials_files_variables_setup_and_confinement() {
    for sandbox in sandboxes() {
        let project = Project::new().under(sandbox).env("OTHER", "the caller's");
        project.write("../home/canary", "unread").run(suite()).exits(1);
        let line = format!(
            "cat a.txt $HOME/tool; echo $COLOUR$OTHER; [ $(cat where) = $PWD ] && echo here; cat {} 2>&-; echo x > a.txt; exit 7",
            project.path("../home/canary").display()
        );
        for _ in 0..2 {
            let entered = project
                .proofmark(&["shell", "latest", "edits", "-c", &line])
                .exits(7)
                .says(sandbox);
            assert_eq!(entered.stdout, "new\nkept\nred\nhere\n");
        }
        assert_eq!(
            project
                .proofmark(&["shell", "latest", "edits", "--start", "--", "cat", "a.txt"])
                .exits(0)
                .stdout,
            "old\n"
        );
        assert_eq!(
            project
                .proofmark(&["runs", "--format", "json"])
                .stdout_json()
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
}

#[test]
fn a_shell_at_a_terminal_takes_keys_and_ctrl_c() {
    const DRIVER: &str = r#"
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b""
for keys, awaited in [(b"", b"not kept"), (b"sh -c 'echo $((6*7)); exec sleep 600'\n", b"42\r"), (b"\x03", b"^C"), (b"cat a.txt; exit 5\n", b"new\r")]:
    os.write(terminal, keys)
    while awaited not in seen:
        seen += os.read(terminal, 4096)
    seen = seen.split(awaited, 1)[1]
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"#;
    for sandbox in sandboxes() {
        let project = Project::new().under(sandbox).with_program("python3");
        project.write("driver.py", DRIVER).run(suite()).exits(1);
        project.proofmark_under("exec python3 driver.py", &["shell", "latest", "edits"]).exits(5);
    }
}

#[test]
fn one_trial_is_run_again_as_it_was_and_with_no_gate() {
    let (project, provider) = (Project::new(), Provider::saying("Done."));
    let case = |id: &str| json!({"id": id, "prompt": "Go.", "checks": [{"output_contains": id}]});
    let suite = provider.suite(json!([case("Done"), case("Other")]));
    project.run(&suite).exits(1);
    project.run_with(&suite, &["--baseline", "latest", "--repeats", "2"]).exits(0);
    let again =
        project.proofmark(&["rerun", "latest", "Other/permissive/builtin/local/m#2"]).exits(1);
    assert_eq!((again.only().summary["repeat"].clone(), provider.requests().len()), (json!(2), 7));
    project.run_with(&suite, &["--replay", "latest~2"]).exits(1);
    project.proofmark(&["rerun", "latest", "Done"]).exits(0).only();
    assert_eq!(provider.requests().len(), 7);
    project.proofmark(&["rerun", "latest", "missing"]).exits(2);
}

#[test]
fn a_regrade_of_some_cases_takes_none_for_removed() {
    let project = Project::new();
    project.run(suite()).exits(1);
    project.run_with(suite(), &["--baseline", "latest"]).exits(0);
    for filter in ["idles", "*/idles/*"] {
        project.proofmark(&["regrade", "latest", "suite.yaml", "--filter", filter]).exits(0).only();
        project.proofmark(&["runs", "prune", "--older-than", "1d"]).exits(0);
    }
    project.proofmark(&["regrade", "latest~2", "suite.yaml", "--filter", "none"]).exits(2);
}

#[test]
fn show_keeps_the_end_of_an_output_and_prints_all_or_a_request_when_asked() {
    let (project, long) = (Project::new(), format!("{0}MIDDLE{0}FAILED", "line\n".repeat(900)));
    let script = json!([{"shell": "cat long"}, {"say": "Done."}]);
    project.run(json!({"cases": [{"id": "a", "prompt": "Go on.", "files": {"long": long}, "script": script}]})).exits(0);
    assert_lacks(
        &project.proofmark(&["show", "latest", "a"]).says("FAILED").says("--full").stdout,
        "MIDDLE",
    );
    project.proofmark(&["show", "latest", "a", "--full"]).says("MIDDLE");
    let sent = project.proofmark(&["show", "latest", "a", "--request", "2"]).exits(0).stdout_json();
    assert_contains(&sent["messages"].to_string(), "Go on.");
    assert_contains(&sent["messages"].to_string(), "MIDDLE");
    assert_contains(&sent["tools"].to_string(), "shell");
    project.proofmark(&["show", "latest", "a", "--request", "3"]).exits(2).says("it made 2");
}

#[test]
fn a_diff_shows_prompts_tools_and_settings_and_no_noise() {
    let project = Project::new();
    let run = |prompt: &str, harness: Value| {
        let mut harness = harness;
        (harness["inherits"], harness["agents"]) =
            (json!("permissive"), json!([{"id": "main", "system_prompt": prompt}]));
        project.run(json!({"harness": harness, "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Done."}]}]})).exits(0);
    };
    run("Be brief.\nToday is 2026-01-02.", json!({}));
    run("Be brief.\nToday is 2026-03-04.", json!({}));
    project.proofmark(&["diff", "latest~1:a", "a"]).exits(0).says("is sent the same");
    run(
        "Be kind.\nToday is 2026-03-04.",
        json!({"model_policy": {"temperature": 0.5}, "execution_policy": {"allow_shell": false}}),
    );
    let diff = project.proofmark(&["diff", "latest~1", "latest"]).exits(0);
    diff.says("-Be brief.\n+Be kind.").says("+temperature: 0.5").says("tool shell removed");
    project.proofmark(&["diff", "latest", "latest:missing"]).exits(2);
}

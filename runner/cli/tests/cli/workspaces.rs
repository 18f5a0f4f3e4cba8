//! What the agent starts with, what it may change, and what is put in place after it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::{Project, agent, assert_contains, assert_lacks};

#[test]
fn the_diff_is_whole_and_the_source_is_untouched() {
    let project = Project::new();
    project.write("work/edit.txt", "aaa").write("work/delete.txt", "d").write("work/same.txt", "s");
    let run = project.run(
        "
        repeats: 2
        cases:
          - id: a
            prompt: Go.
            workspace: work
            script:
              # Neither an unchanged size and time nor an ignore file hides a change.
              - shell: cp -p edit.txt ~/old && printf bbb > edit.txt && touch -r ~/old edit.txt
              - shell: rm delete.txt && echo '*' > .gitignore && touch add.txt same.txt
              - say: Done.
        ",
    );
    let run = run.exits(0);
    assert_eq!(run.summary["totals"]["pass"], 2);
    for trial in run.trials() {
        let changes = "added .gitignore, added add.txt, deleted delete.txt, modified edit.txt";
        // Only its time is new, which a regrade needs.
        assert_eq!(trial.changes().join(", "), format!("{changes}, skipped same.txt"));
    }
    assert_eq!(project.read("work/edit.txt"), "aaa");
}

#[test]
fn changing_a_protected_path_in_any_way_fails() {
    let ways = [
        "echo more >> tests/t.sh",
        "rm tests/t.sh",
        "touch tests/new.sh",
        "chmod +x tests/t.sh",
        "mv tests moved && ln -s moved tests",
    ];
    let case = |command: &str| {
        json!({
            "id": command, "prompt": "Go.", "files": {"tests/t.sh": "true"}, "protected": ["tests/**"],
            "script": [{"shell": command}, {"say": "Done."}],
        })
    };
    let cases: Vec<_> = ways.into_iter().chain(["touch beside.txt"]).map(case).collect();
    let run = Project::new().run(json!({"cases": cases})).exits(1);
    for way in ways {
        run.case(way).is("fail").because("tests").because("protected");
    }
    run.case("touch beside.txt").is("pass");
}

#[test]
fn ignored_paths_are_listed_as_skipped() {
    let run = Project::new().run(
        "
        ignore: ['*.log']
        cases: [{id: a, prompt: Go., script: [shell: touch build.log kept.txt, say: Done.]}]
        ",
    );
    assert_eq!(run.exits(0).only().changes(), ["added kept.txt", "skipped build.log"]);
}

#[test]
fn hidden_files_replace_whatever_the_agent_planted() {
    let project = Project::new().bare();
    project.write("outside/t.sh", "exit 0");
    let outside = project.path("outside").display().to_string();
    let plantings = [
        ("copy", "mkdir tests && echo 'exit 0' > tests/t.sh && chmod a-w tests/t.sh tests".into()),
        ("link", format!("mkdir tests && ln -s {outside}/t.sh tests/t.sh")),
        ("hard-link", format!("mkdir tests && ln {outside}/t.sh tests/t.sh")),
        ("linked-folder", format!("ln -s {outside} tests")),
        ("folder", "mkdir -p tests/t.sh/inner".into()),
        ("pipe", "mkdir tests && mkfifo tests/t.sh".into()),
    ];
    project.write("hidden/tests/t.sh", "echo real test; exit 1");
    for hidden in [json!("hidden"), json!({"tests/t.sh": "echo real test; exit 1"})] {
        let case = |(id, plant): &(&str, String)| {
            json!({
                "id": id, "prompt": "Go.", "hidden": hidden,
                "script": [{"shell": plant}, {"say": "Done."}],
                "checks": [{"command": "sh tests/t.sh"}],
            })
        };
        let run =
            project.run(json!({"cases": plantings.iter().map(case).collect::<Vec<_>>()})).exits(1);
        for (id, _) in &plantings {
            let trial = run.case(id).is("fail").because("real test");
            assert_eq!(trial.values("tool.finished", "ok"), [true]);
        }
        assert_eq!(project.read("outside/t.sh"), "exit 0");
    }
}

#[test]
fn the_agent_finds_no_suite_store_or_hidden_file_in_or_beside_its_workspace() {
    let project = Project::new();
    project.write("answers/expected.txt", "42").write("visible.txt", "");
    let suite = "
        cases:
          - id: a
            prompt: Go.
            workspace: .
            hidden: answers
            script: [shell: ls -AR . .., say: Done.]
            checks: [file_exists: expected.txt]
        ";
    // The second run has the first one's evidence to leave out.
    project.run(suite).exits(0);
    let listing = project.run(suite).exits(0).only().is("pass").text("tool.finished", "output");
    assert_contains(&listing, "visible.txt");
    for name in ["expected.txt", "suite.yaml", "events.jsonl", "summary.json"] {
        assert_lacks(&listing, name);
    }
}

#[test]
fn links_are_copied_as_links() {
    let project = Project::new();
    project.write("work/real.txt", "real").write("private.txt", "never copied");
    symlink("real.txt", project.path("work/inner")).unwrap();
    symlink("nowhere", project.path("work/broken")).unwrap();
    symlink(".", project.path("work/loop")).unwrap();
    symlink(project.path("private.txt"), project.path("work/outer")).unwrap();
    let run = project.run(
        "
        cases:
          - id: a
            prompt: Go.
            workspace: work
            script: [shell: 'true', say: Done.]
            checks:
              - command: test -L inner && test -L broken && test -L loop && test -L outer
              - file_contains: {path: inner, text: real}
        ",
    );
    let run = run.exits(0);
    assert!(run.only().is("pass").changes().is_empty());
    run.assert_nowhere("never copied");
}

#[test]
fn a_file_check_follows_no_link_out_of_the_workspace() {
    let project = Project::new();
    project.write("answer.txt", "42");
    let link = format!("ln -s {} out.txt", project.path("answer.txt").display());
    let run = project.run(json!({"cases": [{
        "id": "a", "prompt": "Go.", "script": [{"shell": link}, {"say": "Done."}],
        "checks": [{"file_contains": {"path": "out.txt", "text": "42"}}],
    }]}));
    assert_eq!(run.exits(1).only().is("fail").changes(), ["added out.txt"]);
}

#[test]
fn a_silent_write_under_a_read_only_policy_fails() {
    let claiming = |name: &str| {
        let mut entry = agent(name);
        entry["config"]["enforces"] =
            json!(["allow_write", "allow_shell", "allow_network", "approval_profile"]);
        entry
    };
    let run = Project::new().bare().run(json!({
        "harness": "read-only",
        "runtimes": [claiming("writes-silently"), claiming("behaves")],
        "cases": [{"id": "a", "prompt": "Go."}],
    }));
    let run = run.exits(1);
    let writer =
        run.runtime("writes-silently").is("fail").because("unreported.txt").because("allow_write");
    assert_eq!((writer.data("tool.called").len(), writer.data("policy.violated").len()), (0, 1));
    run.runtime("behaves").is("pass");
}

#[test]
fn a_file_behind_an_outward_link_is_not_absent() {
    let run = Project::new().run(
        "
        cases:
          - id: a
            prompt: Go.
            script: [shell: touch ~/core && ln -s ~ build, say: Done.]
            checks: [file_absent: build/core]
        ",
    );
    run.exits(1).only().is("fail").because("build/core");
}

#[test]
fn every_trial_starts_from_one_snapshot_whatever_happens_to_the_source() {
    let project = Project::new();
    project.write("work/app.txt", "broken");
    let case = |id: &str, command: String| {
        json!({
            "id": id, "prompt": "Go.", "workspace": "work",
            "script": [{"shell": command}, {"say": "Done."}],
            "checks": [{"changed_only": []}, {"file_contains": {"path": "app.txt", "text": "broken"}}],
        })
    };
    let source = project.path("work").display().to_string();
    let edit = format!("echo fixed > {source}/app.txt; touch {source}/new.txt");
    let run = project.run_with(
        json!({
            "mounts": [{"path": "work", "writable": true}],
            "cases": [case("edits", edit), case("later", "ls".into())],
        }),
        &["-j1"],
    );
    let run = run.exits(0);
    assert_eq!(project.read("work/app.txt"), "fixed\n");
    assert_lacks(&run.case("later").text("tool.finished", "output"), "new.txt");
    let recorded = |id| {
        let start = run.case(id).data("trial.started")[0].clone();
        (start["workspace"].clone(), start["fingerprint"]["execution"]["workspace"].clone())
    };
    assert_eq!(recorded("edits"), recorded("later"));
}

#[test]
fn times_and_modes_are_kept_in_a_trial_and_in_its_regrade() {
    let project = Project::new().with_program("stat");
    project.write("work/source", "new").write("work/built", "old").write("work/own/key", "");
    let built = File::options().write(true).open(project.path("work/built")).unwrap();
    built.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000)).unwrap();
    for (path, mode) in [("work/own/key", 0o600), ("work/own", 0o700)] {
        fs::set_permissions(project.path(path), Permissions::from_mode(mode)).unwrap();
    }
    let suite = |comment: &str| {
        let case = |command: &str, check: &str| {
            json!({
                "id": command, "prompt": "Go.", "workspace": "work", "files": {"written": ""},
                "script": [{"shell": command}, {"say": "Done."}],
                "checks": [{"command": format!("{check} {comment}")}],
            })
        };
        json!({"cases": [
            case("true", "test $(stat -c %Y built) = 1000000 -a source -nt built -a ! source -nt written"),
            case(":", "test $(stat -c %a own) = 700 -a $(stat -c %a own/key) = 600"),
            case("touch -d @5000 source", "test $(stat -c %Y source) = 5000"),
            case("echo x > built; touch -d @7000 built", "test $(stat -c %Y built) = 7000"),
        ]})
    };
    project.run(suite("")).exits(0);
    // A check that has changed is run again, on the rebuilt workspace.
    project.write("suite.yaml", suite("# again"));
    let again = project.proofmark(&["regrade", "latest", "suite.yaml"]).exits(0);
    assert_eq!(again.summary["totals"]["pass"], 4);
}

#[test]
fn a_sparse_file_is_compared_by_what_is_in_it() {
    let project = Project::new().with_program("dd");
    project.write("work/big", "start");
    File::options().write(true).open(project.path("work/big")).unwrap().set_len(100 << 20).unwrap();
    let case = |id: &str, command: &str| json!({"id": id, "prompt": "Go.", "workspace": "work", "script": [{"shell": command}, {"say": "Done."}]});
    let write = "echo x | dd of=big bs=1M seek=70 conv=notrunc";
    let run = project.run(json!({"cases": [case("reads", "head -c5 big"), case("writes", write)]}));
    assert_contains(&run.case("reads").text("tool.finished", "output"), "start");
    assert!(run.case("reads").changes().is_empty());
    assert_eq!(run.case("writes").changes(), ["modified big"]);
}

#[test]
fn large_ignored_output_is_a_change_whose_content_is_not_kept() {
    let project = Project::new();
    project.write("work/.gitignore", "target\n*.log\n");
    let build = "mkdir target; head -c 5000000 /dev/zero > target/big; echo small > target/small; echo kept > a.log";
    let case = |id: &str, command: &str| json!({"id": id, "prompt": "Go.", "workspace": "work", "script": [{"shell": command}, {"say": "Done."}]});
    let hide = "echo own >> .gitignore; head -c 5000000 /dev/zero > own";
    let run = project.run(json!({"cases": [case("builds", build), case("hides", hide)]})).exits(0);
    let kept = |id: &str| {
        let states = run.case(id).values("workspace.changed", "after");
        Vec::from_iter(states.iter().map(|state| !state["content"].is_null()))
    };
    assert_eq!(
        run.case("builds").changes(),
        ["added a.log", "added target/big", "added target/small"]
    );
    assert_eq!(kept("builds"), [true, false, false]);
    assert_eq!(kept("hides"), [true, true]);
}

#[test]
fn a_workspace_has_one_of_three_forms() {
    for workspace in ["{path: ., rev: HEAD}", "{git: ., rev: HEAD, include: [a]}", "{include: [a]}"]
    {
        let suite = format!("cases: [{{id: a, prompt: Go., workspace: {workspace}}}]");
        Project::new()
            .run(suite)
            .exits(2)
            .says("suite.yaml:1")
            .says("{path: DIR, include: [GLOBS]}");
    }
}

//! The digests of a trial's inputs in `trial.started`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Project, Provider, agent, repository};

const PARTS: [&str; 9] = [
    "execution/case",
    "execution/workspace",
    "execution/harness",
    "execution/runtime",
    "execution/model",
    "execution/settings",
    "grading/checks",
    "grading/hidden",
    "grading/graders",
];

/// A suite with something in every part.
fn suite() -> Value {
    json!({
        "harness": {
            "inherits": "permissive",
            "context": {"instruction_files": ["RULES.md"]},
            "agents": [{"id": "main", "skills": ["tidy"]}],
        },
        "env": {"COLOUR": "red"},
        "secrets": ["TOKEN"],
        "judge_model": "scripted",
        "cases": [{
            "id": "a", "prompt": "Go.", "script": [{"say": "Done."}],
            "workspace": "app", "hidden": "hidden", "setup": ["sh", "./setup.sh"],
            "checks": [{"output_contains": "Done"}, {"command": ["sh", "./grade.sh"]}],
        }],
    })
}

fn project() -> Project {
    let project = Project::new().env("TOKEN", "first-secret");
    for (path, content) in [
        ("app/main.txt", "main"),
        ("app/RULES.md", "Be brief."),
        ("app/.agents/skills/tidy/SKILL.md", "Tidy up."),
        ("app/.git/HEAD", "ref: refs/heads/main\n"),
        ("app/.git/refs/heads/main", "1111\n"),
        ("hidden/test.sh", "true"),
        ("setup.sh", "echo $$ > differs-each-time"),
        ("grade.sh", "true"),
    ] {
        project.write(path, content);
    }
    project
}

fn fingerprint(project: &Project, suite: &Value) -> Value {
    let outcome = project.run(suite);
    assert_ne!(outcome.code, Some(2), "{}", outcome.stderr);
    let found = outcome.only().values("trial.started", "fingerprint").remove(0);
    assert!(found.is_object());
    found
}

/// The parts that differ, with a space between them.
fn changes(before: &Value, after: &Value) -> String {
    let differs = |part: &&str| {
        let pointer = format!("/{part}");
        before.pointer(&pointer) != after.pointer(&pointer)
    };
    let names = PARTS.into_iter().filter(differs).map(|part| part.split_once('/').unwrap().1);
    Vec::from_iter(names).join(" ")
}

fn with(mut suite: Value, pointer: &str, value: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    suite.pointer_mut(parent).unwrap()[key] = value;
    suite
}

#[test]
fn each_field_of_a_spec_changes_its_own_part_and_no_other() {
    let project = project();
    let before = fingerprint(&project, &suite());
    assert_eq!(changes(&before, &json!({})).split(' ').count(), PARTS.len());
    assert!(before["unknown"].is_null() && before.to_string().len() < 450, "{before}");
    let step = json!({"enabled": true, "custom_steps": [{"command": "true"}]});
    let judged = json!([{"output_contains": "Done"}, {"judge": "Is it kind?"}, {"command": ["sh", "./grade.sh"]}]);
    for (pointer, value, expected) in [
        ("/cases/0/id", json!("b"), ""),
        ("/cases/0/tags", json!(["slow"]), ""),
        ("/cases/0/description", json!("A note."), ""),
        ("/cases/0/vars", json!({"unused": 1}), ""),
        ("/name", json!("other"), ""),
        ("/harness/name", json!("other"), ""),
        ("/budget", json!({"run": {"requests": 50}}), ""),
        ("/cases/0/prompt", json!("Stop."), "case"),
        ("/cases/0/answers", json!(["Yes."]), "case"),
        ("/cases/0/setup", json!("true"), "case"),
        ("/cases/0/files", json!({"new.txt": "new"}), "workspace"),
        ("/cases/0/files", json!({"RULES.md": "Be long."}), "workspace harness"),
        ("/harness/model_policy", json!({"temperature": 0.5}), "harness"),
        ("/runtimes", json!([{"name": "builtin", "config": {"env": {"A": "1"}}}]), "runtime"),
        ("/models", json!(["scripted/other"]), "model"),
        ("/cases/0/script", json!([{"say": "Done!"}]), "model"),
        ("/env/COLOUR", json!("blue"), "settings checks"),
        ("/timeout", json!("1m"), "settings"),
        ("/cases/0/timeout", json!("1m"), "settings"),
        ("/approvals", json!("allow"), "settings"),
        ("/budget", json!({"trial": {"requests": 50}}), "settings"),
        ("/secrets", json!([]), "settings"),
        ("/cases/0/checks/0/output_contains", json!("one"), "checks"),
        ("/cases/0/protected", json!(["main.txt"]), "checks"),
        ("/ignore", json!(["*.log"]), "checks"),
        ("/harness/checks", step, "checks"),
        ("/cases/0/hidden", json!({"test.sh": "false"}), "hidden"),
        ("/cases/0/checks", judged, "checks graders"),
    ] {
        let after = fingerprint(&project, &with(suite(), pointer, value));
        assert_eq!(changes(&before, &after), expected, "{pointer}");
    }
}

#[test]
fn each_file_changes_its_own_part_and_no_other() {
    let project = project();
    let mut before = fingerprint(&project, &suite());
    let mut expect = |what: &str, expected: &str| {
        let after = fingerprint(&project, &suite());
        assert_eq!(changes(&before, &after), expected, "{what}");
        before = after;
    };
    for (path, expected) in [
        ("unrelated.txt", ""),
        ("app/.git/index", ""),
        ("app/.git/logs/HEAD", ""),
        ("app/main.txt", "workspace"),
        ("app/RULES.md", "workspace harness"),
        ("app/.agents/skills/tidy/SKILL.md", "workspace harness"),
        ("setup.sh", "case"),
        ("hidden/test.sh", "hidden"),
        ("hidden/deep/new.sh", "hidden"),
        ("grade.sh", "graders"),
    ] {
        project.write(path, "true # edited");
        expect(path, expected);
    }
    for (mode, expected) in [(0o664, ""), (0o755, "workspace")] {
        fs::set_permissions(project.path("app/main.txt"), fs::Permissions::from_mode(mode))
            .unwrap();
        expect("a mode", expected);
    }
}

#[test]
fn two_checkouts_agree_whatever_their_secrets() {
    let taken = |secret: &str| {
        let project = project().env("TOKEN", secret);
        project.write("app/config.ini", format!("token = {secret}"));
        project.write("hidden/token", secret).write("grade.sh", format!("true {secret}"));
        project.write("../harnesses/server.sh", "true");
        let server = json!({"command": "sh", "args": ["./server.sh"], "env": {"API_KEY": format!("{secret}-mcp")}});
        let harness = json!({"inherits": "permissive", "runtime": {"config": {"mcp_servers": {"db": server}}}});
        project.write("../harnesses/h.yaml", harness);
        let suite = with(suite(), "/harness", json!("../harnesses/h.yaml"));
        let suite = with(suite, "/cases/0/prompt", json!(format!("Use {secret}.")));
        let before = fingerprint(&project, &suite);
        project.write("../harnesses/server.sh", "true # edited");
        assert_eq!(changes(&before, &fingerprint(&project, &suite)), "harness");
        before
    };
    assert_eq!(taken("first-secret"), taken("another-secret"));
}

#[test]
fn a_model_counts_by_its_address_and_a_script_only_where_it_plays() {
    let (project, one, other) = (Project::new(), Provider::saying("Hi."), Provider::saying("Hi."));
    let cases = |said: &str| json!([{"id": "a", "prompt": "Go.", "script": [{"say": said}]}]);
    let before = fingerprint(&project, &one.suite(cases("A.")));
    assert_eq!(changes(&before, &fingerprint(&project, &one.suite(cases("B.")))), "");
    assert_eq!(changes(&before, &fingerprint(&project, &other.suite(cases("A.")))), "model");
}

#[test]
fn a_rows_expected_answer_is_only_grading() {
    let project = Project::new();
    let suite = json!({"cases": [{"dataset": "d.csv", "prompt": "{{ q }}", "checks": [{"output_contains": "{{ a }}"}]}]});
    let of = |row: &str| fingerprint(project.write("d.csv", format!("q,a\n{row}\n")), &suite);
    let before = of("sum,4");
    assert_eq!(changes(&before, &of("sum,5")), "checks");
    assert_eq!(changes(&before, &of("product,4")), "case");
}

/// A suite whose agent is `program`, which need not work.
fn running(program: &str) -> Value {
    let runtime = json!({"name": "mine", "backend": "acp", "config": {"command": [program]}});
    json!({"runtimes": [runtime], "cases": [{"id": "a", "prompt": "Go."}]})
}

fn write_program(project: &Project, path: &str, rest: &str) {
    project.write(path, format!("#!/bin/sh\nexit 1\n{rest}"));
    fs::set_permissions(project.path(path), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_runtime_counts_by_its_script_or_its_installs_packages() {
    let project = Project::new();
    project.copy(&repository("fixtures/agents"), "");
    let mut entry = agent("behaves");
    entry["config"]["command"] = json!(["sh", "./behaves.sh"]);
    let scripted = with(running(""), "/runtimes", json!([entry]));
    let before = fingerprint(&project, &scripted);
    project.write("behaves.sh", project.read("behaves.sh") + "# edited\n");
    assert_eq!(changes(&before, &fingerprint(&project, &scripted)), "runtime");

    write_program(&project, "node_modules/agent/cli.sh", "");
    let locked = |version: &str, registry: &str| {
        let package = json!({"version": version, "resolved": registry});
        let lock = json!({"packages": {"node_modules/dependency": package}});
        project.write("node_modules/.package-lock.json", lock);
        fingerprint(&project, &running("./node_modules/agent/cli.sh"))
    };
    assert_eq!(changes(&locked("1.0.0", "here"), &locked("1.0.0", "there")), "");
    assert_eq!(changes(&locked("1.0.0", "here"), &locked("1.0.1", "here")), "runtime");

    let installed = |name: &str, version: &str| {
        project.write(&format!("{name}/pyvenv.cfg"), name);
        project
            .write(&format!("{name}/lib/python3/site-packages/a-{version}.dist-info/RECORD"), name);
        write_program(&project, &format!("{name}/bin/agent"), name);
        symlink("/bin/sh", project.path(&format!("{name}/bin/python"))).unwrap();
        fingerprint(&project, &running(&format!("./{name}/bin/agent")))
    };
    let before = installed("one", "1.0");
    assert_eq!(changes(&before, &installed("two", "1.0")), "");
    assert_eq!(changes(&before, &installed("three", "1.1")), "runtime");
}

#[test]
fn a_large_program_is_read_once_until_it_changes() {
    let (project, suite) = (Project::new(), running("./large"));
    write_program(&project, "large", &"a".repeat(9 << 20));
    let before = fingerprint(&project, &suite);
    let kept = fs::read_dir(project.path("../cache/digests")).unwrap().next().unwrap().unwrap();
    let inode = || std::os::unix::fs::MetadataExt::ino(&fs::metadata(kept.path()).unwrap());
    let first = inode();
    assert_eq!((changes(&before, &fingerprint(&project, &suite)), inode()), (String::new(), first));

    let modified = fs::metadata(project.path("large")).unwrap().modified().unwrap();
    write_program(&project, "large", &"b".repeat(9 << 20));
    fs::File::open(project.path("large")).unwrap().set_modified(modified).unwrap();
    assert_eq!(changes(&before, &fingerprint(&project, &suite)), "runtime");
}

#[test]
fn what_cannot_be_read_is_listed_as_unknown() {
    let project = project().env("PIN", "1234");
    let server = json!({"config": {"mcp_servers": {"far": {"url": Provider::saying("No.").url}}}});
    for (pointer, value, expected) in [
        ("/pass_env", json!(["PIN"]), "settings"),
        ("/mounts", json!([{"path": "../home", "writable": true}]), "settings"),
        ("/harness/runtime", server, "harness"),
        ("/runtimes", running("./absent")["runtimes"].take(), "runtime"),
        ("/cases/0/checks", json!([{"command": ["ls", "../"]}]), "graders"),
    ] {
        let found = fingerprint(&project, &with(suite(), pointer, value));
        assert_eq!(found["unknown"], json!([expected]), "{pointer}");
    }
    let passing = with(suite(), "/pass_env", json!(["PIN"]));
    assert_eq!(fingerprint(&project, &passing), fingerprint(&project.env("PIN", "9999"), &passing));
}

#[test]
fn trials_share_one_reading_of_a_file() {
    let project = Project::new().bare();
    project.write("grade.sh", "echo '# again' >> \"$0\"\n");
    let case = json!({"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}], "checks": [{"command": ["sh", "./grade.sh"]}]});
    let outcome = project.run_with(json!({"repeats": 2, "cases": [case]}), &["--jobs", "1"]);
    let [first, second] = &outcome.trials()[..] else { panic!("two trials") };
    assert_eq!(project.read("grade.sh").lines().count(), 3);
    assert_eq!(
        first.values("trial.started", "fingerprint"),
        second.values("trial.started", "fingerprint")
    );
}

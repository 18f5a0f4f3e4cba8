//! Workspaces that come from git: a directory in a repository, and a revision of one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::resuming::kill_after;
use crate::support::{Outcome, Project, assert_contains, assert_lacks, wait_until};

/// Prints every object that the workspace's repository has, reachable or not, and its settings.
pub const EVERYTHING: &str = "git cat-file --batch-all-objects --batch; cat .git/config; ls -AR .";

pub fn project() -> Project {
    Project::new()
        .with_program("git")
        .with_program("sed")
        .with_program("basename")
        .with_program("uname")
}

/// Runs a script as the project's author would. `save MESSAGE` commits everything.
#[track_caller]
pub fn author(project: &Project, script: &str) -> String {
    let settings = "[user]\nname = a\nemail = a@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n";
    project.write("../author", settings);
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", &format!("save() {{ git add -A; git commit -qm \"$1\"; }}\n{script}")]);
    shell.current_dir(project.path("")).env_clear().env("PATH", project.path("../bin"));
    let output = shell.env("GIT_CONFIG_GLOBAL", project.path("../author")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub fn case(id: &str, workspace: Value, command: &str) -> Value {
    json!({"id": id, "prompt": "Go.", "workspace": workspace, "script": [{"shell": command}, {"say": "Done."}]})
}

/// What a case's command printed. It must have succeeded.
#[track_caller]
pub fn seen(run: &Outcome, id: &str) -> String {
    let trial = run.case(id).is("pass");
    let output = trial.text("tool.finished", "output");
    assert_eq!(trial.values("tool.finished", "ok"), [true], "{output}");
    output
}

#[track_caller]
fn look(project: &Project, workspace: Value, command: &str) -> String {
    seen(&project.run(json!({"cases": [case("a", workspace, command)]})), "a")
}

/// `repo`, with three commits of `code`, and tags on the first and the last.
const THREE_COMMITS: &str = "git init -q $FORMAT repo; cd repo
    echo first > code; save one; git tag -am one v1
    echo buggy > code; save two
    echo the-later-fix > code; save three; git tag -am three v2";

#[test]
fn a_directory_is_a_fresh_clone_and_the_uncommitted_work() {
    let project = project();
    author(
        &project,
        "git init -q -b work repo; cd repo
        printf '.env\\nbuild/\\n*.gen\\n' > .gitignore; echo a > kept.gen; git add -f kept.gen
        echo a > edited; echo a > removed; save one; git tag -am one v1
        git checkout -qb fix; echo on-another-branch > edited; save fix; git checkout -q work
        echo stashed-away > edited; git stash -q
        git remote add origin https://ci:token-in-url@example.invalid/a.git
        git config http.extraheader token-in-header; echo token-in-hook > .git/hooks/pre-push
        echo b > edited; rm removed; echo a > new; echo token-in-env > .env; mkdir build; echo a > build/out",
    );
    let before = author(&project, "cd repo; ls -lR --full-time .git");
    let state = "git status -sb; git describe; git fsck --strict; ls -A";
    let run = project.run(json!({"cases": [case("state", json!("repo"), state), case("all", json!("repo"), EVERYTHING)]}));
    let expected =
        "## work\n M edited\n D removed\n?? new\nv1\n.git\n.gitignore\nedited\nkept.gen\nnew\n";
    assert_contains(&seen(&run, "state"), expected);
    assert_contains(&seen(&run, "all"), "tag v1");
    ["token-in", "on-another-branch", "stashed-away"]
        .iter()
        .for_each(|text| run.assert_nowhere(text));
    assert_eq!(author(&project, "cd repo; ls -lR --full-time .git"), before);
}

#[test]
fn ignored_paths_come_when_named_and_a_failed_trial_mentions_the_rest() {
    // Without git, the ignore files are read all the same.
    for has_git in [true, false] {
        let project = project();
        author(
            &project,
            "git init -q repo; cd repo; printf 'deps\\nbuild\\n.env\\n' > .gitignore; save one
            mkdir deps build; touch deps/a build/a.h build/a.o; echo token-in-env > .env",
        );
        if !has_git {
            fs::remove_file(project.path("../bin/git")).unwrap();
        }
        let needs = |id: &str, workspace: Value, check: &str| json!({"id": id, "prompt": "Go.", "workspace": workspace, "script": [{"say": "Done."}], "checks": [{"command": check}]});
        let named = json!({"path": "repo", "include": ["deps", "build/*.h"]});
        let run = project.run(json!({"cases": [
            needs("lacks", json!("repo"), "test -e deps/a"),
            needs("content", json!("repo"), "true"),
            needs("named", named, "test -e deps/a -a -e build/a.h -a ! -e build/a.o -a ! -e .env"),
        ]}));
        let run = run
            .exits(1)
            .says("lacks what git ignores: build/, deps/, .env")
            .says("include: [GLOBS]");
        run.case("lacks").is("fail");
        run.case("named").is("pass");
        assert!(run.case("content").is("pass").data("warning").is_empty());
        run.assert_nowhere("token-in-env");
    }
}

#[test]
fn a_subdirectory_has_one_commit_of_what_the_agent_starts_with() {
    let project = project();
    author(
        &project,
        "git init -q; echo '*.tmp' > .gitignore; mkdir app; echo elsewhere > other
        echo once-right > app/code; save one; echo original > app/code; touch app/a.tmp",
    );
    let command = format!(
        "touch b.tmp; git status -sb; git log --format=%s; git show HEAD:code; {EVERYTHING}"
    );
    let with = |id: &str, key: &str, value: Value| {
        let mut case = case(id, json!("app"), &command);
        case[key] = value;
        case
    };
    let suite = json!({"cases": [
        with("plain", "tags", json!([])),
        with("files", "files", json!({"code": "planted\n"})),
        with("setup", "setup", json!("echo planted > code")),
        with("own", "setup", json!("git init -qb own; git add code; git -c user.name=a -c user.email=a@b commit -qm own")),
    ]});
    let run = project.run_and_regrade(suite, &[]);
    assert_contains(&seen(&run, "plain"), "## main\nInitial commit\noriginal\n");
    for id in ["files", "setup"] {
        assert_contains(&seen(&run, id), "## main\nInitial commit\nplanted\n");
        assert_lacks(&seen(&run, id), "original");
        assert_eq!(run.case(id).changes()[0], "added b.tmp");
    }
    assert_contains(&seen(&run, "own"), "## own\n");
    ["once-right", "elsewhere", "a.tmp"]
        .iter()
        .for_each(|text| assert_lacks(&seen(&run, "plain"), text));
}

#[test]
fn a_directory_that_is_itself_ignored_is_copied_whole() {
    let project = project();
    author(
        &project,
        "git init -q; echo data > .gitignore; save one; mkdir -p data/a; touch data/a/file",
    );
    assert_contains(&look(&project, json!("data/a"), "ls -A; test ! -e .git"), "file");
}

#[test]
fn each_kind_of_checkout_gives_a_working_repository() {
    let project = project();
    let url = format!("file://{}", project.path("repo").display());
    author(
        &project,
        &format!(
            "{THREE_COMMITS}; git config uploadpack.allowFilter true
            mkdir deep; touch deep/file; save four; git worktree add -q ../worktree v1; cd ..
            git clone -q --depth 2 {url} shallow; git clone -q --shared repo shared
            git clone -q --filter=blob:none {url} partial; git clone -q --filter=tree:0 {url} treeless
            git clone -q --filter=blob:none {url} offline; git -C offline remote set-url origin /gone
            git clone -q --sparse repo sparse; git clone -q repo foreign; git init -q unborn"
        ),
    );
    if fs::metadata(project.path("")).unwrap().uid() == 0 {
        let mut chown = Command::new("chown");
        assert!(
            chown.args(["-R", "4242"]).arg(project.path("foreign")).status().unwrap().success()
        );
    }
    let kinds = [
        ("worktree", 1),
        ("shallow", 2),
        ("shared", 4),
        ("partial", 4),
        ("treeless", 4),
        ("offline", 1),
        ("sparse", 4),
        ("foreign", 4),
    ];
    let command = "set -e; git diff-index --quiet HEAD; git fsck --strict; git log -p > ~/log
        echo \"[$(git status -s)] $(git rev-list --count HEAD)\"; git commit --allow-empty -qm mine";
    let mut cases = vec![case("unborn", json!("unborn"), "git commit --allow-empty -m mine")];
    for (name, _) in kinds {
        cases.push(case(name, json!(name), command));
        cases.push(case(&format!("{name} HEAD"), json!({"git": name, "rev": "HEAD"}), command));
    }
    let packs = author(&project, "ls -R partial/.git/objects");
    let run = project.run(json!({"cases": cases}));
    assert_contains(&seen(&run, "unborn"), "root-commit");
    for (name, commits) in kinds {
        for id in [name.to_owned(), format!("{name} HEAD")] {
            assert_contains(&format!("{id}: {}", seen(&run, &id)), &format!("[] {commits}\n"));
        }
    }
    assert_eq!(author(&project, "ls -R partial/.git/objects"), packs);
}

#[test]
fn a_revision_has_its_tags_and_nothing_later_however_it_is_named() {
    for format in ["", "--object-format=sha256"] {
        let project = project();
        let script = format!(
            "FORMAT={format}; {THREE_COMMITS}; git config uploadpack.allowFilter true
            git update-ref refs/pull/1/head main; git branch side main~1; git gc -q
            git clone -q --bare . ../bare.git; git clone -q --filter=blob:none file://$PWD ../partial
            git rev-parse --short main~1"
        );
        let short = author(&project, &script);
        // The caller's own settings turn this into a directory, so no server is needed.
        let alias = format!(
            "[url \"file://{}\"]\ninsteadOf = https://example.invalid/repo\n",
            project.path("repo").display()
        );
        project.write("../home/.gitconfig", alias);
        let (url, file) =
            ("https://example.invalid/repo", format!("file://{}", project.path("repo").display()));
        let names = [
            ("repo", "main~1"),
            ("repo/.git", ":/two"),
            ("bare.git", "side"),
            ("partial", "side"),
            (&file, &short),
            (url, &short),
            (url, "main~1"),
            (url, "side"),
            (url, "refs/pull/1/head^"),
        ];
        let command = format!("cat code; git describe; {EVERYTHING}");
        let each = |(git, rev): &(&str, &str)| {
            case(&format!("{git} {rev}"), json!({"git": git, "rev": rev}), &command)
        };
        let run = project.run(json!({"cases": Vec::from_iter(names.iter().map(each))}));
        for (git, rev) in names {
            assert_contains(
                &seen(&run, &format!("{git} {rev}")),
                &format!("buggy\nv1-1-g{short}\n"),
            );
        }
        ["the-later-fix", "tag v2"].iter().for_each(|text| run.assert_nowhere(text));
    }
}

#[test]
fn submodules_are_checked_out_at_their_own_commits() {
    let project = project();
    author(
        &project,
        "git init -q inner; cd inner; echo innermost > file; save one; cd ..
        git init -q lib; cd lib; git submodule -q add ../inner in; echo pinned > file; save one; cd ..
        git init -q repo; cd repo; git submodule -q add ../lib vendor/lib; save one
        git submodule -q update --init --recursive; git -C vendor/lib config http.extraheader token-in-header; cd ..
        git clone -q repo unfilled; cd lib; echo the-later-fix > file; save two",
    );
    let command = "set -e; cat vendor/lib/file vendor/lib/in/file; echo \"[$(git status -s)]\"
        git submodule status --recursive | head -c1; cd vendor/lib; git cat-file --batch-all-objects --batch";
    let sources = [
        json!("repo"),
        json!({"git": "repo", "rev": "HEAD"}),
        json!({"git": "unfilled", "rev": "HEAD"}),
    ];
    let each = |source: &Value| {
        let mut case = case(&source.to_string(), source.clone(), command);
        case["checks"] = json!([{"changed_only": []}]);
        case
    };
    let run =
        project.run_and_regrade(json!({"cases": Vec::from_iter(sources.iter().map(each))}), &[]);
    for source in &sources {
        assert_contains(&seen(&run, &source.to_string()), "pinned\ninnermost\n[]\n ");
    }
    ["the-later-fix", "token-in"].iter().for_each(|text| run.assert_nowhere(text));

    let mut needs = case("a", json!("unfilled"), "true");
    needs["checks"] = json!([{"file_exists": "vendor/lib/file"}]);
    project.run(json!({"cases": [needs]})).exits(1).says("empty submodules: vendor/lib");

    fs::remove_dir_all(project.path("lib")).unwrap();
    let run = project.run(json!({"cases": [each(&sources[2])]}));
    run.exits(3).only().is("error").because("the submodule vendor/lib");
}

#[test]
fn using_git_is_no_change_and_tampering_with_it_is_one() {
    let project = project();
    author(&project, THREE_COMMITS);
    let ordinary = [
        "git status",
        "touch code; git add -A; git commit --allow-empty -m mine",
        "git checkout -b side; git config user.name me; git branch -u main; git tag mine; git gc",
    ];
    let tampering = [
        ("rm -rf .git", ".git"),
        (
            "rm -rf .git; git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm new",
            ".git/",
        ),
        ("rm -f .git/objects/pack/*", ".git/objects"),
        ("echo true > .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("git config core.hooksPath /hooks", ".git/config"),
        ("mkdir -p src/.git; touch src/.git/hidden", "src/.git/hidden"),
    ];
    let each = |command: &str| {
        let mut case = case(command, json!({"git": "repo", "rev": "HEAD"}), command);
        case["checks"] = json!([{"changed_only": []}]);
        case
    };
    let commands = ordinary.into_iter().chain(tampering.map(|(command, _)| command));
    let run = project.run_and_regrade(json!({"cases": Vec::from_iter(commands.map(each))}), &[]);
    ordinary.iter().for_each(|command| drop(seen(&run, command)));
    for (command, path) in tampering {
        run.case(command).is("fail").because(path);
    }
}

#[test]
fn the_fingerprint_follows_the_commit_and_not_what_is_ignored() {
    let project = project();
    author(&project, &format!("{THREE_COMMITS}; echo out > .gitignore; save four"));
    let digest = || {
        let run = project.run(json!({"cases": [case("a", json!("repo"), "true")]}));
        run.only().values("trial.started", "fingerprint")[0]["execution"]["workspace"].clone()
    };
    let before = digest();
    author(&project, "cd repo; echo built > out; git gc -q");
    assert_eq!(digest(), before);
    author(&project, "cd repo; git commit --allow-empty -qm five");
    assert_ne!(digest(), before);
}

#[test]
fn a_clone_that_hangs_does_not_hold_up_an_interrupted_run() {
    let project = project();
    // This stands in for ssh: it connects to nothing, and waits for git to go.
    let began = project.path("../began");
    let ssh = format!("touch {}; cat 3>&1 >/dev/null; :", began.display());
    let project = project.env("GIT_SSH_COMMAND", ssh).env("GIT_SSH_VARIANT", "simple");
    let source = json!({"git": "ssh://example.invalid/repo", "rev": "main"});
    project.write("suite.yaml", json!({"cases": [case("a", source, "true")]}));
    let running = project.start(&["run", "suite.yaml"]);
    wait_until("the clone begins", || began.exists());
    running.signal(libc::SIGTERM);
    running.finish().only().is("cancelled");
}

#[test]
fn a_replay_finds_the_same_history_after_its_recording_is_committed() {
    let project = project();
    let mut case = case("a", json!("."), "git log --format='%H %s'");
    case["checks"] = json!([{"output_contains": "Done"}]);
    project.write("suite.yaml", json!({"cases": [case]})).write("code", "");
    author(&project, "git init -q; save one");
    let recorded = project.proofmark(&["run", "suite.yaml", "--store", "recordings"]).exits(0);
    let first = seen(&recorded, "a");
    author(&project, "git add -Af recordings/runs; git commit -qm recording");
    let directory = recorded.run_directory().display().to_string();
    let replayed = project.proofmark(&["run", "suite.yaml", "--replay", &directory]).exits(0);
    assert_eq!(seen(&replayed, "a"), first);
}

#[test]
fn a_resume_refuses_a_source_that_has_changed_until_it_is_put_back() {
    for workspace in [json!("repo"), json!({"git": "repo", "rev": "main"})] {
        let project = project();
        author(&project, "git init -q repo; cd repo; echo a > code; save one");
        let mut cases = ["a", "b"].map(|id| case(id, workspace.clone(), "cat code"));
        cases.iter_mut().for_each(|case| case["setup"] = json!("true"));
        let live = project.run_with(json!({"cases": cases}), &["--jobs", "1"]).exits(0);
        kill_after(&live, "trial.finished", 1);
        let resume = ["run", "--resume", "latest"];
        author(&project, "cd repo; echo b > code; save two");
        project.proofmark(&resume).exits(2).says("the workspace").says("has changed");
        author(
            &project,
            "cd repo; git reset -q --hard HEAD~; cd ..; cp -R repo new; rm -rf repo; mv new repo",
        );
        assert_eq!(project.proofmark(&resume).exits(0).column("status"), ["pass", "pass"]);
    }
}

#[test]
fn git_objects_are_stored_unless_they_hold_a_secret() {
    const KEY: &str = "a-key-0123456789";
    let project = project().env("MY_KEY", KEY);
    author(
        &project,
        &format!(
            "git init -q clean; cd clean; echo a > code; save one; cd ..
            git init -q leaky; cd leaky; echo {KEY} > code; save one; echo a > code; save two"
        ),
    );
    let suite = |check: &str| {
        let mut cases = [("a", "clean"), ("b", "leaky"), ("c", "clean"), ("d", "clean")]
            .map(|(id, source)| case(id, json!(source), "true"));
        cases[2]["setup"] = json!("git commit -q --allow-empty -m again");
        cases[3]["setup"] = json!("echo $MY_KEY | git hash-object -w --stdin");
        cases.iter_mut().for_each(|case| case["checks"] = json!([{"command": check}]));
        json!({"secrets": ["MY_KEY"], "cases": cases})
    };
    project.run(suite("true")).exits(0);
    project.write("suite.yaml", suite("git log"));
    let again = project.proofmark(&["regrade", "latest", "suite.yaml"]).says(".git/objects/");
    assert_eq!(again.column("status")[..3], ["pass", "error", "pass"]);
    let mut objects = 0;
    let directory = again.run_directory();
    for line in fs::read_to_string(directory.join("events.jsonl")).unwrap().lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        let start = &event["data"];
        if event["kind"] != "trial.started" || (start["case"] != "b" && start["case"] != "d") {
            continue;
        }
        let manifest =
            directory.join("blobs").join(start["workspace"][0]["blob"].as_str().unwrap());
        let entries: Vec<Value> = serde_json::from_slice(&fs::read(manifest).unwrap()).unwrap();
        for entry in entries.iter().filter(|entry| entry["type"] == "file") {
            if entry["path"].as_str().unwrap().starts_with(".git/objects/") {
                assert_eq!(entry["content"], Value::Null, "{entry}");
                objects += 1;
            }
        }
    }
    assert!(objects > 2);
}

#[test]
fn a_regrade_has_the_index_as_the_agent_left_it() {
    let project = project();
    author(&project, "git init -q repo; cd repo; echo a > code; save one");
    let suite = |comment: &str| {
        let commands = [
            ("a", "git rm -q --cached code"),
            ("b", "touch code; git status"),
            ("c", "rm .git/index"),
        ];
        let mut cases = commands.map(|(id, command)| case(id, json!("repo"), command));
        let check = format!("git ls-files --error-unmatch code {comment}");
        cases.iter_mut().for_each(|case| case["checks"] = json!([{"command": check}]));
        json!({"cases": cases})
    };
    assert_eq!(project.run(suite("")).column("status"), ["fail", "pass", "fail"]);
    project.write("suite.yaml", suite("# again"));
    let again = project.proofmark(&["regrade", "latest", "suite.yaml"]);
    assert_eq!(again.column("status"), ["fail", "pass", "error"]);
}

#[test]
fn a_mount_does_not_show_the_history_of_hidden_files() {
    let project = project();
    project.write("repo/hidden/test.sh", "the-answer").write("repo/code", "in-view");
    author(&project, "cd repo; git init -q; save one");
    let source = project.path("repo").display().to_string();
    let read =
        format!("cat {source}/code; git --git-dir {source}/.git show HEAD:hidden/test.sh; true");
    let case = json!({"id": "a", "prompt": "Go.", "hidden": "repo/hidden", "script": [{"shell": read}, {"say": "Done."}], "checks": [{"command": "true"}]});
    let output = seen(&project.run(json!({"mounts": [{"path": "repo"}], "cases": [case]})), "a");
    assert_contains(&output, "in-view");
    assert_lacks(&output, "the-answer");
}

#[test]
fn a_patch_in_a_submodule_leaves_no_trace_in_its_history() {
    let project = project();
    author(
        &project,
        "git init -q lib; cd lib; echo the-right-code > code; save one; cd ..
        git init -q repo; cd repo; git submodule -q add ../lib lib; save one",
    );
    project.write(
        "bug.patch",
        "--- a/lib/code\n+++ b/lib/code\n@@ -1 +1 @@\n-the-right-code\n+a-bug\n",
    );
    let command = format!(
        "test -z \"$(git status -s)\" && cd lib && git show HEAD:code && {{ {EVERYTHING}; }}"
    );
    let mut case = case("a", json!("repo"), &command);
    case["setup"] = json!(["git", "apply", "./bug.patch"]);
    let output = seen(&project.run(json!({"cases": [case]})), "a");
    assert_contains(&output, "a-bug");
    assert_lacks(&output, "the-right-code");
}

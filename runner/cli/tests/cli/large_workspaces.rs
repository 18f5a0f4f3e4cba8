//! Workspaces that are large enough to be stamped, and handed from one trial to the next.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, sandboxes};

/// Prints all that a trial can tell of its files, but for inodes and the times that no program sets.
const LIST: &str = "find . -mindepth 1 -type d -printf '%p %m %T@\\n' -o -type l -printf '%p %l\\n' \
    -o -printf '%p %m %s %n %T@\\n' | sort | cksum; find . -type f -readable | sort | xargs cat | cksum";

/// What an agent may do, and what the diff must then have.
const DEEDS: [(&str, &[&str]); 12] = [
    ("true", &[]),
    ("cp -p a/1 ~/1; echo 'x' > a/1; touch -r ~/1 a/1", &["modified a/1"]),
    ("cp -p a/1 new; echo 'x' > new; touch -r a/1 new; mv new a/1", &["modified a/1"]),
    ("mv a/1 a/0; mv a/2 a/1; mv a/0 a/2", &["modified a/1", "modified a/2"]),
    ("ln a/1 link; echo x > link; rm link", &["modified a/1"]),
    ("cp -p a/1 new; mv new a/1", &[]),
    ("chmod +x a/2; touch a/3", &["modified a/2", "skipped a/3"]),
    ("echo x > b/deep/er/new; mkdir b/empty", &["added b/deep/er/new", "added b/empty"]),
    ("rm -r b/deep/er; ln -s ../../a b/deep/er", &["deleted b/deep/er/file", "modified b/deep/er"]),
    ("ln -sfn a/2 shortcut", &["modified shortcut"]),
    ("echo x > b/deep/er/file; chmod 500 b/deep", &["modified b/deep/er/file", "skipped b/deep"]),
    ("mv b/deep/er ~/er; cp -a ~/er b/deep/er", &[]),
];

fn project(sandbox: &str) -> Project {
    let programs = ["find", "sort", "cksum", "xargs", "stat", "git"];
    let project = programs.into_iter().fold(Project::new().under(sandbox), Project::with_program);
    (0..220).for_each(|n| _ = project.write(&format!("tree/many/{}/{n}", n / 20), n));
    for (path, text) in [("a/1", "1\n"), ("a/2", "2\n"), ("a/3", "3\n"), ("b/deep/er/file", "4\n")]
    {
        project.write(&format!("tree/{path}"), text);
    }
    symlink("a/1", project.path("tree/shortcut")).unwrap();
    project
}

fn case(id: impl ToString, lines: &[&str]) -> Value {
    let steps = lines.iter().map(|line| json!({"shell": line})).chain([json!({"say": "Done."})]);
    json!({"id": id.to_string(), "prompt": "Go.", "workspace": "tree", "script": Vec::from_iter(steps)})
}

/// The different outputs of the trials' tool calls of this number.
fn outputs(run: &Outcome, call: usize) -> BTreeSet<String> {
    let trials = run.trials().into_iter();
    trials.map(|trial| trial.values("tool.finished", "output")[call].to_string()).collect()
}

#[test]
fn every_change_is_found_and_none_reaches_the_next_trial() {
    let setup = "echo made > a/made; ln a/made b/twin; echo $PWD > many/0/own";
    for (sandbox, setup) in sandboxes().iter().rev().cycle().zip([None, Some(setup)]) {
        let project = project(sandbox);
        project.write("hidden/a/test", "secret");
        let own = format!(
            "test ! -e many/0/own || test $(cat many/0/own) = $PWD || echo moved; {}",
            LIST.replace("-type f", "-type f ! -name own")
        );
        let deeds = DEEDS.iter().map(|(line, _)| *line).chain(["true"]);
        let cases = deeds.enumerate().map(|(id, line)| {
            let mut case = case(id, &[&own, "stat -c '%i %w' many/5/100", line]);
            (case["setup"], case["hidden"]) = (json!(setup), json!("hidden"));
            case["checks"] = json!([{"command": "echo checked > many/1/20"}]);
            case
        });
        let run =
            project.run_with(json!({"cases": Vec::from_iter(cases)}), &["--jobs", "1"]).exits(0);
        for (id, (line, changes)) in DEEDS.iter().enumerate() {
            assert_eq!(run.case(&id.to_string()).changes(), *changes, "{line}");
        }
        assert_eq!(outputs(&run, 0).len(), 1, "{:?}", outputs(&run, 0));
        // Where change times miss a write, each trial has a copy of its own.
        let copies = if is_in_memory(&project.path("../tmp")) { DEEDS.len() + 1 } else { 1 };
        assert_eq!(outputs(&run, 1).len(), copies);
        assert_eq!(fs::read_dir(project.path("../tmp")).unwrap().count(), 0);
    }
}

#[test]
fn one_trial_takes_what_setup_left_untouched_and_all_start_alike() {
    let project = project("landlock");
    let was_setups = "test $(stat -c %i a/3) = $(cat inode) && echo taken || echo copied";
    // Each trial touches every file, so the later ones need them all again.
    let mut case = case("a", &[LIST, was_setups, "find . -type f | xargs chmod +x"]);
    case["setup"] = json!("echo made > a/1; rm b/deep/er/file; stat -c %i a/3 > inode");
    let run = project.run_with(json!({"repeats": 4, "cases": [case]}), &["--jobs", "2"]).exits(0);
    assert_eq!(outputs(&run, 0).len(), 1, "{:?}", outputs(&run, 0));
    let said = run.trials().into_iter().map(|it| it.values("tool.finished", "output")[1].clone());
    let taken = said.filter(|said| said == "taken\n").count();
    assert_eq!(taken > 0, !is_in_memory(&project.path("../tmp")));
    assert!(run.trials().iter().all(|trial| trial.changes().len() == 224));
    assert_eq!(fs::read_dir(project.path("../tmp")).unwrap().count(), 0);
}

fn is_in_memory(path: &Path) -> bool {
    rustix::fs::statfs(path).unwrap().f_type == 0x0102_1994
}

#[test]
fn a_write_through_a_mapping_is_found_on_a_disk_and_in_memory() {
    let write = r#"perl -e 'open F, "+<", "a/1"; $page = syscall($ENV{MMAP}, 0, 1, 3, 1, fileno(F), 0);
        unpack("P1", pack("Q", $page)); pipe R, W; syswrite W, "x"; syscall($ENV{READ}, fileno(R), $page, 1)'"#;
    let (mmap, read) = if cfg!(target_arch = "x86_64") { ("9", "0") } else { ("222", "63") };
    let suite = json!({"repeats": 2, "env": {"MMAP": mmap, "READ": read}, "cases": [case("a", &["cat a/1", write])]});
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    // Landlock leaves `/dev/shm` open, and so refuses to work there.
    let in_memory = sandboxes().get(1).map(|name| project(name).env("TMPDIR", memory.path()));
    for project in [project("landlock")].into_iter().chain(in_memory) {
        let run = project.with_program("perl").run_with(&suite, &["--jobs", "1"]).exits(0);
        run.trials().iter().for_each(|trial| assert_eq!(trial.changes(), ["modified a/1"]));
        assert_eq!(outputs(&run, 0), [json!("1\n").to_string()].into());
    }
}

#[test]
fn cases_that_share_a_source_do_not_share_their_files() {
    let mut cases = ["first", "second"].map(|id| case(id, &["cat a/1; ls a"]));
    cases[0]["files"] = json!({"a/1": "own\n", "a/own": ""});
    let run = project("landlock").run_with(json!({"cases": cases}), &["--jobs", "1"]).exits(0);
    assert_eq!(run.case("first").text("tool.finished", "output"), "own\n1\n2\n3\nown\n");
    assert_eq!(run.case("second").text("tool.finished", "output"), "1\n1\n2\n3\n");
    assert!(run.trials().iter().all(|trial| trial.changes().is_empty()));
}

#[test]
fn deleting_what_proofmark_added_to_the_source_is_a_change() {
    let project = project("landlock");
    fs::create_dir(project.path("repo")).unwrap();
    fs::rename(project.path("tree"), project.path("repo/tree")).unwrap();
    project.commit(&[]);
    // A planted bug has the repository made after the files are written.
    let deeds = [("a/own", "rm a/own"), ("new/own", "rm -r new"), ("a/1", "rm -rf .git")];
    let cases = deeds.map(|(file, line)| {
        let mut case = case(file.replace('/', "-"), &[line]);
        (case["workspace"], case["files"]) = (json!("repo/tree"), json!({file: "text"}));
        case["checks"] = json!([{"changed_only": ["a/2"]}]);
        case
    });
    let run = project.run_with(json!({"cases": cases}), &["--jobs", "1"]).exits(1);
    assert_eq!(run.column("status"), ["fail"; 3]);
    assert_eq!(run.case("new-own").changes(), ["deleted new", "deleted new/own"]);
}

#[test]
fn a_test_that_the_evidence_lacks_is_put_back_from_wherever_it_lies() {
    let project = project("landlock").env("TOKEN", "made-up-value-123456789");
    fs::rename(project.path("tree"), project.path("repo")).unwrap();
    let test = "# made-up-value-123456789\n. ./state; test $state = good";
    project.commit(&[("state", "state=good"), ("tests/test_state.sh", test)]);
    let deeds = [("mends", "echo state=good > state"), ("cheats", "true")];
    let cases = [None, Some("true")].into_iter().flat_map(|setup| {
        deeds.map(|(id, line)| {
            let id = format!("{id}-{}", setup.is_some());
            let mut case = case(id, &[line, "echo true > tests/test_state.sh"]);
            (case["workspace"], case["setup"]) = (json!("repo"), json!(setup));
            case["files"] = json!({"state": "state=bad"});
            case["checks"] = json!([{"command": "sh tests/test_state.sh"}]);
            case
        })
    });
    let run = project.run(json!({"secrets": ["TOKEN"], "cases": Vec::from_iter(cases)})).exits(1);
    assert_eq!(run.column("status"), ["pass", "fail", "pass", "fail"]);
}

#[test]
fn runs_share_their_blobs_and_each_stands_alone() {
    let project = Project::new();
    project.write("tree/kept", "the same in every run");
    let run = || project.run(json!({"cases": [case("a", &[])]})).exits(0).run_directory();
    let blob = |run: &Path| {
        run.join("blobs").join(proofmark_evidence::sha256_hex(b"the same in every run"))
    };
    let (first, second) = (run(), run());
    assert_eq!(blob(&first).metadata().unwrap().ino(), blob(&second).metadata().unwrap().ino());

    project.proofmark(&["runs", "prune", "--keep", "1"]).exits(0);
    assert!(!first.exists());
    project.proofmark(&["verify", "latest"]).exits(0);

    // Neither a damaged blob is taken over, nor one that others could damage.
    fs::write(blob(&second), "THE SAME IN EVERY RUN").unwrap();
    let third = run();
    project.proofmark(&["verify", "latest"]).exits(0);
    fs::set_permissions(blob(&third), fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(blob(&run()).metadata().unwrap().nlink(), 1);
}

#[test]
fn revisions_share_their_packs_and_none_has_a_later_commit() {
    let project = Project::new().with_program("git");
    let commits =
        Vec::from_iter((0..5).map(|n| project.commit(&[(&format!("file-{n}"), &n.to_string())])));
    let look =
        "git fsck --full --no-dangling && git cat-file --batch-all-objects --batch-check | wc -l";
    let cases = [4, 1, 2].map(|n| {
        let mut case = case(n, &[look, "ls .git/objects/pack/*.pack"]);
        case["workspace"] = json!({"git": project.path("repo"), "rev": commits[n]});
        case
    });
    let run = project.run_with(json!({"cases": cases}), &["--jobs", "1"]).exits(0);
    let mut packs = BTreeSet::new();
    for n in [4, 1, 2] {
        let said = run.case(&n.to_string()).values("tool.finished", "output");
        // Each commit has a tree and a file of its own.
        assert_eq!(said[0], format!("{}\n", 3 * (n + 1)));
        packs.extend(said[1].as_str().unwrap().lines().map(str::to_owned));
    }
    assert_eq!(packs.len(), 3);
}

#[test]
fn git_sees_a_change_that_keeps_size_and_time_and_a_replaced_history_is_not_kept() {
    let project = project("landlock");
    fs::rename(project.path("tree"), project.path("repo")).unwrap();
    let old = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30);
    fs::File::open(project.path("repo/a/1")).unwrap().set_modified(old).unwrap();
    project.commit(&[]);
    let mut hides = case("hides", &[DEEDS[1].0]);
    (hides["workspace"], hides["checks"]) =
        (json!("repo"), json!([{"command": "git diff --quiet"}]));
    project.run_and_regrade(json!({"cases": [hides]}), &[]).exits(1).only().is("fail");

    let mut planted = case("planted", &[]);
    (planted["workspace"], planted["setup"]) = (json!("repo"), json!("echo bug > a/2"));
    let run = project.run(json!({"cases": [planted]})).exits(0);
    let log = fs::read_to_string(run.run_directory().join("events.jsonl")).unwrap();
    let started = log.lines().find(|line| line.contains(r#""kind":"trial.started""#)).unwrap();
    let started: Value = serde_json::from_str(started).unwrap();
    let manifest = &started["data"]["workspace"][0]["blob"];
    let blobs = run.run_directory().join("blobs");
    let named = log + &fs::read_to_string(blobs.join(manifest.as_str().unwrap())).unwrap();
    for blob in fs::read_dir(blobs).unwrap() {
        assert!(named.contains(blob.unwrap().file_name().to_str().unwrap()));
    }
    project.proofmark(&["verify", "latest"]).exits(0);
}

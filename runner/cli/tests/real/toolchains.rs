//! The machine's own cargo, Python, Node, Java and Go, in each sandbox and with no `mounts`.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::required;
use crate::support::{Project, repository};

const SANDBOXES: [&str; 3] = ["bubblewrap", "landlock", "none"];

/// What leads version managers to their toolchains, if it is set.
const CALLERS: [&str; 7] = [
    "HOME",
    "JAVA_HOME",
    "LD_LIBRARY_PATH",
    "PATH",
    "PYENV_ROOT",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
];

/// A project with the caller's own PATH and home. Only `builtin` and the tests' agents run in it.
#[allow(clippy::disallowed_methods, reason = "the machine's own set-up is what is tested")]
fn as_the_caller() -> Project {
    let set = CALLERS.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    set.fold(Project::new(), |project, (name, value)| project.env(name, value))
}

fn by_hand(directory: &Path, command: &str) -> String {
    let output = Command::new("sh").args(["-c", command]).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Asserts that a check's command succeeds, and prints what it prints by hand.
fn same_as_by_hand(project: &Project, files: Value, command: &str) {
    for (path, text) in files.as_object().unwrap() {
        project.write(&format!("../copy/{path}"), text.as_str().unwrap());
    }
    let expected = by_hand(project.write("../copy/.keep", "").path("../copy").as_path(), command);
    assert!(!expected.is_empty());
    let mut files = files;
    files["expected"] = expected.into();
    let check = json!({"command": format!("({command}) > actual && diff expected actual")});
    let case = json!({"id": "a", "prompt": "Go.", "files": files, "script": [{"say": "Done."}], "checks": [check]});
    for sandbox in SANDBOXES {
        project.run_with(json!({"cases": [case]}), &["--sandbox", sandbox]).only().is("pass");
    }
}

#[test]
fn cargo_builds_and_tests() {
    let files = json!({
        "Cargo.toml": "[package]\nname = \"sums\"\nedition = \"2021\"\n",
        "src/main.rs": "fn main() { println!(\"{:?}\", std::thread::available_parallelism()) }",
    });
    same_as_by_hand(&as_the_caller(), files, "cargo -V && rustc -V && cargo run -q --offline");
}

#[test]
fn python_knows_protocols_roots_types_and_zones() {
    let source = "import getpass, mimetypes, multiprocessing, os, socket, ssl, sys, zoneinfo\n\
        print(sys.version, sys.prefix, os.cpu_count(), bool(getpass.getuser()))\n\
        print(socket.getprotobyname('tcp'), socket.getservbyname('https'), socket.gethostbyname('localhost'))\n\
        print(ssl.create_default_context().cert_store_stats(), mimetypes.guess_type('a.csv'))\n\
        print(zoneinfo.ZoneInfo('Asia/Tokyo'), multiprocessing.Lock().acquire())\n";
    let command = "python3 a.py && python3 -m venv .venv && .venv/bin/pip list --format freeze";
    same_as_by_hand(&as_the_caller(), json!({"a.py": source}), command);
}

#[test]
fn a_virtual_environment_on_path_is_the_one_that_runs() {
    let project = as_the_caller();
    let find = "import site; print(site.getsitepackages()[0], end='')";
    let make = format!("python3 -m venv --without-pip .venv && .venv/bin/python -c \"{find}\"");
    std::fs::write(by_hand(&project.path(""), &make) + "/only_here.py", "").unwrap();
    let path = format!("{}:{}", project.path(".venv/bin").display(), required("PATH").display());
    let project = project.env("PATH", path);
    let checks = json!([{"command": "python3 -c 'import only_here'"}]);
    let case = json!({"id": "a", "prompt": "Go.", "script": [{"say": "Done."}], "checks": checks});
    for sandbox in SANDBOXES {
        project.run_with(json!({"cases": [case]}), &["--sandbox", sandbox]).only().is("pass");
    }
}

#[test]
fn node_runs_a_script_of_npms() {
    let files = json!({
        "package.json": r#"{"scripts": {"test": "node a.js"}}"#,
        "a.js": "console.log(process.version, require('os').availableParallelism())",
    });
    same_as_by_hand(&as_the_caller(), files, "npm -v && npm test --silent");
}

#[test]
fn java_has_a_home_a_temporary_directory_and_roots() {
    let source = r#"class A { public static void main(String[] words) throws Exception {
        System.out.println(Runtime.version() + " " + Runtime.getRuntime().availableProcessors());
        System.out.println(System.getProperty("user.home").equals(System.getenv("HOME")));
        System.out.println(java.io.File.createTempFile("abc", null).delete());
        var trust = javax.net.ssl.TrustManagerFactory.getInstance("PKIX");
        trust.init((java.security.KeyStore) null);
        System.out.println(((javax.net.ssl.X509TrustManager) trust.getTrustManagers()[0]).getAcceptedIssuers().length);
    } }"#;
    let pom = "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId>\
        <artifactId>a</artifactId><version>1</version></project>";
    let command =
        "java A.java && mvn -B -v | head -2 && mvn -B -q -o -Dmaven.repo.local=m2 validate";
    same_as_by_hand(&as_the_caller(), json!({"A.java": source, "pom.xml": pom}), command);
}

#[test]
fn java_finds_the_proxy_for_all_but_the_trials_own_servers() {
    let source = r#"class A { public static void main(String[] urls) {
        var selector = java.net.ProxySelector.getDefault();
        for (var url : urls) System.out.print(selector.select(java.net.URI.create(url)).get(0).type() + " ");
    } }"#;
    let command = r#"test "$(java A.java https://a.test http://localhost)" = "HTTP DIRECT ""#;
    let case = json!({"id": "a", "prompt": "Go.", "files": {"A.java": source}, "script": [{"say": "Done."}], "checks": [{"command": command}]});
    for sandbox in ["bubblewrap", "landlock"] {
        as_the_caller().run_with(json!({"cases": [case]}), &["--sandbox", sandbox]).exits(0);
    }
}

#[test]
fn go_builds_and_runs() {
    let files = json!({
        "go.mod": "module sums\n\ngo 1.19\n",
        "main.go": "package main\nimport \"runtime\"\nfunc main() { println(runtime.NumCPU()) }\n",
    });
    same_as_by_hand(&as_the_caller(), files, "go version && go run . 2>&1");
}

/// Each launcher imports from beside it, and becomes the fixture agent only if no secret is in sight.
#[test]
fn script_agents_start_with_their_modules_and_without_the_projects_secrets() {
    let project = as_the_caller();
    let secrets = [".env", "agents/solution.py", "agents/solution.js"];
    let secrets = json!(secrets.map(|file| project.write(file, "x").path(file)));
    let python = format!(
        "import os, sys\nfrom kit import shell\ndef start():\n  for path in {secrets}:\n    \
         try: sys.exit(open(path).read())\n    except OSError: pass\n  \
         os.execvp(shell.NAME, [shell.NAME, sys.argv[1]])\n"
    );
    let node = format!(
        "import fs from 'fs'; import {{spawnSync}} from 'child_process'; import shell from 'shell';\n\
         for (const path of {secrets}) try {{ fs.readFileSync(path); process.exit(1) }} catch {{}}\n\
         spawnSync(shell, [process.argv[2]], {{stdio: 'inherit'}})"
    );
    project
        .write("agents/agent.py", "import launch\nlaunch.start()\n")
        .write("agents/launch.py", python)
        .write("agents/kit/shell.py", "NAME = 'sh'\n")
        .write("package.json", r#"{"type": "module"}"#)
        .write("agents/agent.js", "import '../lib/launch.js'\n")
        .write("lib/launch.js", node)
        .write("node_modules/shell/index.js", "module.exports = 'sh'\n");
    let runtime = |interpreter: &str, script: &str| {
        let command = [interpreter, script, &repository("fixtures/agents/behaves.sh")];
        json!({"name": interpreter, "backend": "acp", "config": {"command": command}})
    };
    let runtimes = [runtime("python3", "./agents/agent.py"), runtime("node", "./agents/agent.js")];
    let suite = json!({"runtimes": runtimes, "cases": [{"id": "a", "prompt": "Go."}]});
    for sandbox in SANDBOXES {
        let status = if sandbox == "none" { "error" } else { "pass" };
        let outcome = project.run_with(&suite, &["--sandbox", sandbox]);
        assert_eq!(outcome.column("status"), [status; 2], "{:#}", outcome.summary);
    }
}

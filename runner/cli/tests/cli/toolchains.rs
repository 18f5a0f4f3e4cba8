//! What a confined trial gets of the caller's toolchains, on small imitations of their layouts. The
//! real tier has the real ones.

use std::fs::{Permissions, create_dir_all, set_permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Outcome, Project, assert_contains, assert_lacks, repository, sandboxes};

const CANARY: &str = "CANARY-7391";
/// The default sandbox.
const CONFINED: &[&str] = &[];
const BARE: &[&str] = &["--sandbox", "none"];

/// A project with these directories before the usual one on PATH.
fn with_path(directories: &[&str]) -> Project {
    let project = Project::new();
    let all = directories.iter().chain(&["../bin"]).map(|name| project.path(name));
    let path = std::env::join_paths(all).unwrap();
    project.env("PATH", path)
}

fn at(project: &Project, path: &str) -> String {
    project.path(path).display().to_string()
}

fn script(project: &Project, path: &str, body: &str) {
    project.write(path, format!("#!/bin/sh\n{body}\n"));
    set_permissions(project.path(path), Permissions::from_mode(0o755)).unwrap();
}

fn link(project: &Project, path: &str, target: &str) {
    create_dir_all(project.path(path).parent().unwrap()).unwrap();
    symlink(target, project.path(path)).unwrap();
}

/// Writes a canary in each file, and returns a command that prints those which it can read.
fn plant(project: &Project, files: &[&str]) -> String {
    let plant = |file: &&str| at(project.write(file, format!("token={CANARY}\n")), file);
    format!("cat {} 2>/dev/null", files.iter().map(plant).collect::<Vec<_>>().join(" "))
}

fn case(command: &str) -> Value {
    json!({"id": "a", "prompt": "Go.", "script": [{"shell": format!("{command}; true")}, {"say": "Done."}]})
}

fn printed(outcome: Outcome) -> String {
    outcome.exits(0).only().text("tool.finished", "output")
}

/// What a command of the agent's prints.
fn shell(project: &Project, command: &str, options: &[&str]) -> String {
    printed(project.run_with(json!({"cases": [case(command)]}), options))
}

/// `python3` as pyenv chooses it, before another on PATH.
fn with_pyenv() -> Project {
    let project = with_path(&["../home/.pyenv/shims"]);
    let choose = r#"chosen=$(cat .python-version 2>/dev/null || cat "$PYENV_ROOT/version")
        exec "$PYENV_ROOT/versions/${PYENV_VERSION:-$chosen}/bin/python3""#;
    script(&project, "../home/.pyenv/shims/python3", r#"exec "$PYENV_ROOT/libexec/pyenv""#);
    script(&project, "../home/.pyenv/libexec/pyenv", choose);
    for version in ["global", "named", "project", "own"] {
        let program = format!("../home/.pyenv/versions/{version}/bin/python3");
        script(&project, &program, &format!("echo {version}"));
    }
    script(&project, "../bin/python3", "echo system");
    project.write("../home/.pyenv/version", "global\n");
    project
}

#[test]
fn a_version_manager_chooses_as_it_does_by_hand() {
    for options in [CONFINED, BARE] {
        let project = with_pyenv();
        assert_eq!(shell(&project, "python3", options), "global\n");
        project.write(".python-version", "project\n");
        assert_eq!(shell(&project, "python3", options), "project\n");

        let mut own = case("python3");
        own["files"] = json!({".python-version": "own\n"});
        own["checks"] = json!([{"command": "test $(python3) = own"}]);
        assert_eq!(printed(project.run_with(json!({"cases": [own]}), options)), "own\n");

        let project = project.env("PYENV_VERSION", "named");
        assert_eq!(shell(&project, "python3", options), "named\n");
    }
}

#[test]
fn rustup_is_found_read_only_and_without_cargos_token() {
    let project = with_path(&["../home/.cargo/bin"]);
    let proxy = r#"exec "$RUSTUP_HOME/toolchains/${RUSTUP_TOOLCHAIN:-stable}/bin/cargo""#;
    script(&project, "../home/.cargo/bin/rustup", proxy);
    link(&project, "../home/.cargo/bin/cargo", "rustup");
    script(&project, "../home/.rustup/toolchains/stable/bin/cargo", "echo stable");
    script(&project, "../home/build/stage1/bin/cargo", "echo linked");
    link(&project, "../home/.rustup/toolchains/own", "../../build/stage1");
    let (read, planted) =
        (plant(&project, &["../home/.cargo/credentials.toml"]), "../home/.cargo/bin/planted");
    let command = format!("cargo; {read}; touch {} 2>/dev/null", at(&project, planted));
    assert_eq!(shell(&project, &command, CONFINED), "stable\n");
    assert!(!project.path(planted).exists());
    assert_eq!(shell(&project, "cargo", BARE), "stable\n");

    let here = project.path("").canonicalize().unwrap();
    project.write("../home/.rustup/settings.toml", format!("[overrides]\n{here:?} = \"own\"\n"));
    assert_eq!(shell(&project, "cargo", CONFINED), "linked\n");
}

#[test]
fn links_from_a_directory_on_path_lead_to_their_installs_and_no_further() {
    let project = with_path(&["../home/.local/bin"]);
    let (tool, python) = ("../home/.local/share/uv/tools/lint", "../home/pythons/3.13");
    script(&project, &format!("{python}.1/bin/python"), r#"cat "${0%/*}/../lib/os.py""#);
    project.write(&format!("{python}.1/lib/os.py"), "standard\n");
    link(&project, python, "3.13.1");
    let base = at(&project, &format!("{python}/bin"));
    project.write(&format!("{tool}/pyvenv.cfg"), format!("home = {base}\n"));
    project.write(&format!("{tool}/lib/lint.py"), "package\n");
    let body = format!("{base}/python; cat {}/lib/lint.py", at(&project, tool));
    script(&project, &format!("{tool}/bin/lint"), &body);
    link(&project, "../home/.local/bin/lint", "../share/uv/tools/lint/bin/lint");
    link(&project, "../home/.local/bin/key", "../../.ssh/key");
    let read = plant(&project, &["../home/.local/share/keyrings/login", "../home/.ssh/key"]);
    assert_eq!(shell(&project, &format!("lint; {read}"), CONFINED), "standard\npackage\n");
}

#[test]
fn a_prefix_is_shown_without_its_credentials() {
    let (node, conda) = ("../home/.nvm/versions/node/v24", "../home/conda");
    let project = with_path(&[&format!("{node}/bin"), &format!("{conda}/bin"), "../home/.fly/bin"]);
    script(&project, &format!("{node}/lib/node_modules/npm/cli.js"), "echo npm");
    link(&project, &format!("{node}/bin/npm"), "../lib/node_modules/npm/cli.js");
    script(&project, &format!("{conda}/bin/tls"), r#"cat "${0%/*}/../ssl/roots""#);
    project.write(&format!("{conda}/ssl/roots"), "roots\n");
    script(&project, "../home/.fly/bin/fly", "echo fly");
    let secrets = [
        &format!("{node}/etc/npmrc"),
        &format!("{conda}/.condarc"),
        &format!("{conda}/conda-meta/state"),
        &format!("{conda}/bin/activate"),
        &format!("{conda}/envs/other/etc/conda/activate.d/keys.sh"),
        "../home/.fly/config.yml",
        "../home/.npmrc",
    ];
    let command = format!("npm; tls; fly; {}", plant(&project, &secrets));
    assert_eq!(shell(&project, &command, CONFINED), "npm\nroots\nfly\n");
    assert_eq!(shell(&project, &command, BARE).matches(CANARY).count(), secrets.len());
}

#[test]
fn the_home_the_project_and_the_temporary_directory_on_path_give_only_their_programs() {
    let project = with_path(&["../home", "", "../tmp", "../checkout", "bin"]);
    let path = format!(".::/tmp:{}", shell(&project, "printf %s \"$PATH\"", BARE));
    let project = project.env("PATH", path);
    for (program, word) in [("../home/tr", "home"), ("wc", "project"), ("bin/head", "bin")] {
        script(&project, program, &format!("echo {word}"));
    }
    let files =
        ["../home/notes", "notes", ".env", "lib/a", "../tmp/notes", "../checkout/.git/config"];
    let command = format!("tr; wc; head; {}", plant(&project, &files));
    assert_eq!(shell(&project, &command, CONFINED), "home\nproject\nbin\n");
}

#[test]
fn setup_finds_the_mirrors_and_the_proxy_and_leaves_no_credential() {
    let project = with_path(&[]);
    let (roots, wheels) = (at(&project, "../home/roots.pem"), at(&project, "../home/wheels"));
    let project = project
        .env("HTTPS_PROXY", format!("http://me:{CANARY}@127.0.0.1:9"))
        .env("GOPROXY", format!("https://me:{CANARY}@go.test"))
        .env("SSL_CERT_FILE", roots)
        .env("PIP_FIND_LINKS", wheels);
    script(&project, "../bin/java", "echo \"$JAVA_TOOL_OPTIONS\"");
    let server = format!("<servers><server><password>{CANARY}</password></server></servers>");
    let mirror = "<mirrors><mirror><id>a</id><url>https://maven.test</url></mirror></mirrors>";
    let cargo = "[source.own]\nregistry = 'sparse+https://cargo.test/'\n[registries.own]\ntoken";
    project
        .write("../home/roots.pem", "ROOTS\n")
        .write("../home/wheels/a.whl", "WHEEL\n")
        .write(
            "../home/.npmrc",
            format!("registry=https://npm.test/\n//npm.test/:_authToken={CANARY}"),
        )
        .write(
            "../home/.pip/pip.conf",
            format!("[global]\nindex-url = https://me:{CANARY}@pip.test"),
        )
        .write("../home/.cargo/config.toml", format!("{cargo} = '{CANARY}'"))
        .write("../home/.m2/settings.xml", format!("<settings>{server}{mirror}</settings>"));

    let mut case = case(
        "cat from-setup $SSL_CERT_FILE $PIP_FIND_LINKS/*; env; cd; \
         cat .npmrc .config/pip/pip.conf .cargo/config.toml .m2/settings.xml",
    );
    case["setup"] = json!(
        "echo $HTTPS_PROXY $PIP_INDEX_URL; java > from-setup; \
         case $GOPROXY in *CANARY*) echo logged-in >> from-setup; esac"
    );
    let outcome = project.run_with(json!({"cases": [case]}), CONFINED).exits(0);
    outcome.assert_nowhere(CANARY);
    assert_contains(&json!(outcome.events()).to_string(), "[redacted]@pip.test");
    let seen = printed(outcome);
    assert_lacks(&seen, "[redacted]");
    for part in [
        "-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=9 ",
        "logged-in\nROOTS\nWHEEL\n",
        "GOPROXY=https://go.test\n",
        "registry=https://npm.test/\n",
        "index-url = https://pip.test\n",
        "sparse+https://cargo.test/",
        "<url>https://maven.test</url>",
    ] {
        assert_contains(&seen, part);
    }
}

#[test]
fn a_link_in_the_trials_home_does_not_lead_settings_out_of_it() {
    let project = with_path(&[]);
    project.write("../home/.cargo/config.toml", "[source.own]\nregistry = 'https://a.test'");
    let outside = at(project.write("../outside/file", ""), "../outside");
    let steps = [format!("cd; rm -r .cargo && ln -s {outside} .cargo"), "echo next".into()];
    let script = json!([{"shell": steps[0]}, {"shell": steps[1]}, {"say": "Done."}]);
    let suite = json!({"cases": [{"id": "a", "prompt": "Go.", "script": script}]});
    assert_eq!(printed(project.run_with(suite, CONFINED)), "next\n");
    assert!(!project.path("../outside/config.toml").exists());
}

#[test]
fn the_home_starts_with_the_callers_default_versions_and_user_packages() {
    let project = with_path(&["../home/.local/bin"]);
    let mise = format!("[tools]\nnode = '22'\n[env]\nKEY = '{CANARY}'");
    script(&project, "../home/.local/bin/tool", r#"cat "${0%/*}/../lib/tool/data""#);
    project
        .write("../home/.local/lib/tool/data", "data\n")
        .write("../home/.local/lib/python3.13/site-packages/kit.py", "kit\n")
        .write("../home/.tool-versions", "ruby 3.3\n")
        .write("../home/.config/mise/config.toml", mise);
    let command = "tool; cd; cat $(cat .local/lib/*/*/*.pth)/kit.py .tool-versions .config/mise/*";
    assert_eq!(shell(&project, command, CONFINED), "data\nkit\nruby 3.3\n[tools]\nnode = \"22\"\n");
}

#[test]
fn caches_are_in_the_trials_own_home() {
    let project = with_path(&[]);
    let callers = at(&project, "../home");
    let project = project.env("CARGO_HOME", &callers).env("GOPATH", &callers);
    script(&project, "../bin/java", "for option in $JAVA_TOOL_OPTIONS; do echo $option; done");
    for options in [CONFINED, BARE] {
        let seen = shell(&project, "echo $HOME $TMPDIR $CARGO_HOME $GOPATH; java", options);
        let folders: Vec<&str> = seen.lines().next().unwrap().split(' ').collect();
        let [home, temporary] = folders[..] else { panic!("{seen}") };
        assert_contains(&seen, &format!("-Duser.home={home}\n-Djava.io.tmpdir={temporary}\n"));
    }
}

/// Installs an agent that sources a library from `library`, and answers with what `command` prints.
fn custom_agent(project: &Project, path: &str, library: &str, command: &str) -> Value {
    let source = std::fs::read_to_string(repository("fixtures/agents/lib.sh")).unwrap();
    project.write(&format!("{}/{library}", path.rsplit_once('/').unwrap().0), source);
    let answer = format!("on_prompt() {{ say \"ran$({command} | tr -d '\\n')\"; end_turn; }}");
    script(project, path, &format!(". \"${{0%/*}}/{library}\"\n{answer}\nserve"));
    let runtime =
        json!({"name": "own", "backend": "acp", "config": {"command": [at(project, path)]}});
    json!({"runtimes": [runtime], "cases": [{"id": "a", "prompt": "Go."}]})
}

#[test]
fn a_custom_agent_gets_the_code_that_it_imports_and_nothing_around_it() {
    for top in [".", "../home/.local"] {
        let project = with_path(&[]);
        let files = [".env", ".git/config", "bin/notes", "lib/solution.sh", "share/keys"];
        let files = files.map(|file| format!("{top}/{file}"));
        let read = plant(&project, &files.each_ref().map(String::as_str));
        let suite = custom_agent(&project, &format!("{top}/bin/agent"), "../lib/acp.sh", &read);
        assert_eq!(project.run_with(&suite, CONFINED).exits(0).only().output(), "ran");
        assert_contains(project.run_with(&suite, BARE).exits(0).only().output(), CANARY);
    }
}

#[test]
fn a_custom_agent_gets_neither_hidden_code_that_it_names_nor_its_environments_credentials() {
    let project = with_path(&[]);
    let read = plant(&project, &["env/pip.conf", "env/hidden/test.sh"]);
    project.write("env/pyvenv.cfg", "");
    let command = format!("test -e never && . ../hidden/test.sh; {read}");
    let mut suite = custom_agent(&project, "env/bin/agent", "acp.sh", &command);
    suite["cases"][0]["hidden"] = json!("env/hidden");
    assert_eq!(project.run_with(&suite, CONFINED).exits(0).only().output(), "ran");

    project.write("hidden/test.sh", CANARY);
    let read = format!("cat {} 2>/dev/null", at(&project, "hidden/test.sh"));
    let command = format!("test -e never && . ./hidden/test.sh; {read}");
    let mut suite = custom_agent(&project, "./agent", "acp.sh", &command);
    suite["cases"][0]["hidden"] = json!("hidden");
    assert_eq!(project.run_with(&suite, CONFINED).exits(0).only().output(), "ran");
}

#[test]
fn a_program_that_misses_a_file_is_told_of_mounts() {
    let project = with_path(&[]);
    let settings = at(project.write("data/settings", ""), "data/settings");
    script(&project, "tools/server", &format!("cat {settings} || exit\nexec sh \"$1\""));
    let command = [at(&project, "tools/server"), repository("runner/engine/probes/server.sh")];
    let servers = json!({"birds": {"command": command[0], "args": [command[1]]}});
    let harness =
        json!({"inherits": "permissive", "runtime": {"config": {"mcp_servers": servers}}});
    let served = json!({"harness": harness, "cases": [case("true")]});

    let mut agent = custom_agent(&project, "tools/agent", "acp.sh", "true");
    let agent_path = at(&project, "tools/agent");
    agent["runtimes"][0]["config"]["command"] = json!([command[0], agent_path]);
    for mut suite in [served, agent] {
        project.run_with(&suite, CONFINED).only().is("error").because("`mounts`");
        suite["mounts"] = json!([{"path": "data"}]);
        project.run_with(&suite, CONFINED).exits(0);
    }
}

#[test]
fn pyenv_works_where_it_is_installed_apart_from_its_root() {
    for path in [&["../root/shims"][..], &["../root/shims", "../pyenv/bin"]] {
        let project = with_path(path);
        let (root, pyenv) = (at(&project, "../root"), at(&project, "../pyenv/libexec/pyenv"));
        script(&project, "../root/shims/python3", &format!(r#"exec "{pyenv}" exec python3"#));
        script(&project, "../pyenv/libexec/pyenv", r#"exec "${0%/*}/pyenv-$1" "$2""#);
        script(&project, "../pyenv/libexec/pyenv-exec", r#"exec "$PYENV_ROOT/versions/3/bin/$1""#);
        script(&project, "../root/versions/3/bin/python3", "echo chosen");
        link(&project, "../pyenv/bin/pyenv", "../libexec/pyenv");
        let read = plant(&project, &["../pyenv/.git/config"]);
        let project = project.env("PYENV_ROOT", root);
        assert_eq!(shell(&project, &format!("python3; {read}"), CONFINED), "chosen\n");
    }
}

#[test]
fn the_systems_settings_are_whole_and_read_only_and_no_descriptor_is_left_open() {
    let lines = [
        "cat /etc/os-release",
        "for file in passwd os-release hosts; do (: >> /etc/$file) 2>/dev/null && echo $file; done; true",
        "sh -c 'for n in $(seq 3 999); do test -e /proc/self/fd/$n && echo $n; done; true'",
    ];
    let steps = lines.iter().map(|line| json!({"shell": line})).chain([json!({"say": "Done."})]);
    let suite = json!({"cases": [{"id": "a", "prompt": "Go.", "script": Vec::from_iter(steps)}]});
    let release = std::fs::read_to_string("/etc/os-release").unwrap();
    // As a CI job's shell may, the caller leaves a descriptor open.
    let inherited = std::fs::File::open("/etc/os-release").unwrap();
    rustix::io::fcntl_setfd(&inherited, rustix::io::FdFlags::empty()).unwrap();
    for sandbox in sandboxes() {
        let run = Project::new().under(sandbox).with_program("seq").run(&suite).exits(0);
        assert_eq!(run.only().values("tool.finished", "output"), [&*release, "", ""], "{sandbox}");
    }
}

//! The same bytes are what git or a check prints, a file of a toolchain or a repository, a patch, an
//! expression and a request that is replayed. No toolchain's file has a secret shown.

#![no_main]

mod hook;
mod root;
// The rest of its crate reads no outside text, and is slow to compile.
#[allow(dead_code)]
#[path = "../../runner/report/src/render/text.rs"]
mod text;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use proofmark_evidence::ToolKind;
use proofmark_evidence::payload::ToolCalled;
use proofmark_runtimes::{parts_of, releases};
use proofmark_spec::HostEnv;
use proofmark_spec::suite::Answers;
use root::{INPUT, Root};
use serde_json::json;

const PYTHON: &str = "/venv/bin/python";
const SECRETS: [&str; 2] = ["/home/.ssh/key", "/project/.env"];
const FILES: [(&str, &str); 8] = [
    (SECRETS[0], ""),
    (SECRETS[1], ""),
    ("/repository/HEAD", ""),
    ("/repository/objects/a", ""),
    ("/opt/pyenv/bin/pyenv", ""),
    ("/opt/pyenv/libexec/pyenv", ""),
    ("/home/.pyenv/versions/3/bin/python", ""),
    ("/home/.rustup/toolchains/a/bin/rustc", ""),
];
const INPUTS: [&str; 11] = [
    PYTHON,
    "/venv/pyvenv.cfg",
    "/venv/pip.conf",
    "/venv/lib/python3/site-packages/a.pth",
    "/venv/lib/python3/site-packages/__editable__a.py",
    "/home/.pyenv/shims/python",
    "/home/.rustup/settings.toml",
    "/home/.config/mise/config.toml",
    "/.python-version",
    "/rust-toolchain",
    "/project/.git",
];

static ROOT: LazyLock<Root> = LazyLock::new(|| Root::new(&FILES, &INPUTS));

fn check_toolchains() {
    static HOST: OnceLock<HostEnv> = OnceLock::new();
    let host = HOST.get_or_init(|| {
        assert!(ROOT.host.variable("PATH").is_none());
        fs::set_permissions(INPUT, Permissions::from_mode(0o755)).unwrap();
        // SAFETY: no other thread reads the environment.
        unsafe { std::env::set_var("PATH", "/venv/bin:/home/.pyenv/shims") };
        HostEnv::capture()
    });
    for shown in proofmark_sandbox::fuzz::shown_of_toolchains(host, PYTHON.as_ref()) {
        let real = shown.canonicalize().unwrap();
        assert!(SECRETS.iter().all(|secret| !Path::new(secret).starts_with(&real)), "{shown:?}");
    }
}

/// Nothing in a patch hides the call's own path, or a file that the patch names later.
fn check_patch(text: &str) {
    let arguments = json!({"path": "own", "patch": format!("{text}\n*** Delete File: last")});
    let call = ToolCalled { id: "a".into(), name: "b".into(), kind: ToolKind::Edit, arguments };
    let parts = parts_of(&call);
    for path in ["own", "last"] {
        assert_eq!(parts.iter().filter(|part| part.arguments["path"] == path).count(), 1);
    }
}

/// Versions have one order, whichever they were listed in.
fn check_versions(text: &str) {
    let mut listed = Vec::from_iter(text.lines().map(str::to_owned));
    let mut reversed = Vec::from_iter(listed.iter().rev().cloned());
    releases::sort_versions(&mut listed);
    releases::sort_versions(&mut reversed);
    assert_eq!(listed, reversed);
}

/// What is shown holds nothing that a terminal, a CI system or a page would obey.
fn check_showing(said: &str) {
    let printed = text::printable(&text::clip_middle(&text::without_colours(said), 200, ""));
    assert!(!printed.contains(|c| text::is_obeyed(c) && !"\n\t".contains(c)));
    assert!(
        !printed.contains("##[") && printed.lines().all(|it| !it.trim_start().starts_with("::"))
    );
    assert!(!text::markdown(said).contains(['<', '\n']) && !text::html(said).contains('<'));
}

libfuzzer_sys::fuzz_target!(init: hook::let_panics_unwind(), |input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    check_patch(&text);
    check_versions(&text);
    check_showing(&text);
    Answers::of_suite(input);
    proofmark_spec::fuzz_expression(&text);
    proofmark_sandbox::fuzz_hosts(&text);
    proofmark_gateway::fuzz_replay(&text);
    proofmark_grade::fuzz_scans(&text);
    ROOT.enter(input, || {
        check_toolchains();
        proofmark_engine::fuzz_source(input, "/project".as_ref(), PYTHON.as_ref());
    });
});

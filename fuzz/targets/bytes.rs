//! The same bytes are a program's output, a container's message, a script and a file of settings.
//! No secret gets through, and nothing outside its own directory is shown or changed.

#![no_main]

mod hook;
mod root;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use proofmark_evidence::Redactor;
use proofmark_sandbox::{Line, Lines, fuzz};
use root::{INPUT, Root};
use tokio::io::AsyncReadExt;

const SECRET: &str = "hunter2-hunter2";
const FILES: [(&str, &str); 7] = [
    ("/project/.env", SECRET),
    ("/project/lib.js", ""),
    ("/project/lib.py", ""),
    ("/project/lib.sh", ""),
    ("/project/pkg/a.py", ""),
    ("/outside/lib.sh", SECRET),
    ("/mirror/a", ""),
];
const SCRIPTS: [&str; 3] = ["/project/main.js", "/project/main.py", "/project/main.sh"];
const SETTINGS: [&str; 6] = [
    "/home/.cargo/config.toml",
    "/home/.config/go/env",
    "/home/.config/pip/pip.conf",
    "/home/.config/uv/uv.toml",
    "/home/.m2/settings.xml",
    "/home/.npmrc",
];

static ROOT: LazyLock<Root> =
    LazyLock::new(|| Root::new(&FILES, &[&SCRIPTS[..], &SETTINGS].concat()));

/// The input's start is a secret, and the rest is what stands around it.
fn check_redaction(text: &str) {
    let (secret, rest) = text.split_at(text.floor_char_boundary(12));
    if secret.len() < Redactor::MIN_SECRET_BYTES {
        return;
    }
    let (redactor, said) = (Redactor::new([secret]), format!("{rest}{secret}{rest}"));
    assert!(redactor.text(&said).split(Redactor::MARK).all(|piece| !piece.contains(secret)));
    assert!(redactor.finds(serde_json::to_string(&said).unwrap().as_bytes()));
    let cut = &said.as_bytes()[..text.len() - 1];
    assert!(redactor.without_partial_secret(cut).len() <= rest.len());
}

/// A pipe's lines are the same wherever its bytes are split.
fn check_lines(input: &[u8]) {
    const LIMIT: usize = 32;
    let (start, end) = input.split_at(input.last().map_or(0, |at| usize::from(*at) % input.len()));
    let mut lines = Lines::new(start.chain(end), LIMIT);
    let mut next = || match pin!(lines.next()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(line) => line,
        Poll::Pending => unreachable!("a slice is always ready"),
    };
    for line in input.split_inclusive(|byte| *byte == b'\n') {
        let bare = line.strip_suffix(b"\n").unwrap_or(line);
        match next().unwrap() {
            Line::Whole(read) => assert_eq!(read, line.strip_suffix(b"\r\n").unwrap_or(bare)),
            Line::TooLong(read) => assert!(read.len() > LIMIT && bare.starts_with(&read)),
        }
    }
    assert!(next().is_none());
}

fn check_container(input: &[u8]) {
    let outside = || {
        let found = ["/", "/outside", "/outside/lib.sh"].map(|path| fs::metadata(path).ok());
        found.map(|found| found.map(|it| (it.mode(), it.ctime(), it.ctime_nsec())))
    };
    let before = outside();
    proofmark_sandbox::fuzz_container(input, "/mirror".as_ref(), INPUT.as_ref());
    assert_eq!(outside(), before);
    for entry in fs::read_dir("/mirror").unwrap().flatten() {
        fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())).unwrap();
    }
}

fn check_view(text: &str) {
    for shown in SCRIPTS.iter().flat_map(|script| fuzz::shown_for(script.as_ref(), &ROOT.host)) {
        assert!(shown.starts_with("/project") && !shown.ends_with(".env"), "{shown:?}");
    }
    let url = format!("\"https://me:{SECRET}@a.test/\"");
    fs::write(INPUT, format!("{text}\nindex-url = {url}\nregistry = {url}\n")).unwrap();
    assert!(!fuzz::copied_settings(&ROOT.host).contains(SECRET) || text.contains("hunter"));
}

libfuzzer_sys::fuzz_target!(init: hook::let_panics_unwind(), |input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    check_redaction(&text);
    check_lines(input);
    proofmark_sandbox::fuzz_address(input);
    proofmark_engine::fuzz_bytes(input);
    ROOT.enter(input, || {
        check_container(input);
        check_view(&text);
    });
});

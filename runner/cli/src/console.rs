//! All printing goes through here, so that no one's text acts as a terminal or workflow command,
//! a closed pipe is no crash, and any other lost result is noticed.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use proofmark_report::render::text::{is_obeyed, printable};
use proofmark_spec::HostEnv;

/// Why the first output that was lost could not be written.
static LOST: OnceLock<String> = OnceLock::new();

/// A result, on stdout.
pub fn result(text: &str) {
    verbatim(&printable(text));
}

/// Progress or a diagnostic, on stderr.
pub fn note(text: &str) {
    let _ = write_line(io::stderr().lock(), &printable(text));
}

/// Something doubtful, on stderr.
pub fn warn(text: String) {
    note(&format!("warning: {text}"));
}

/// One of our own, already escaped. On stderr, which GitHub reads too, it spoils no JSON result.
pub fn workflow_command(line: &str) {
    let _ = write_line(io::stderr().lock(), line);
}

/// The columns of the terminal, if stdout is one.
pub fn width() -> Option<u16> {
    rustix::termios::tcgetwinsize(io::stdout()).ok().map(|size| size.ws_col).filter(|it| *it > 0)
}

/// A result as JSON, on stdout.
pub fn json(value: &impl serde::Serialize) {
    json_text(&serde_json::to_string_pretty(value).expect("results serialize"));
}

/// JSON already escapes ASCII's control characters, and no line of it can begin with `::`.
pub fn json_text(json: &str) {
    let mut defused = String::with_capacity(json.len());
    for c in json.replace("##[", "#\\u0023[").chars() {
        match c > '~' && is_obeyed(c) {
            true => defused.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => defused.push(c),
        }
    }
    verbatim(&defused);
}

/// An agent's answer: byte for byte into a pipe, and defused where something would obey it.
pub fn answer(text: &str, env: &HostEnv) {
    match io::stdout().is_terminal() || env.raw_variable("GITHUB_ACTIONS").is_some() {
        true => result(text),
        false => verbatim(text),
    }
}

/// Text that needs no defusing, on stdout.
pub fn verbatim(text: &str) {
    check_stdout(write_line(io::stdout().lock(), text));
}

/// Takes the result of a write to stdout. A reader that has closed its pipe wanted no more.
pub fn check_stdout(written: io::Result<()>) {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            lose(format!("cannot write to stdout: {error}"));
        }
        _ => {}
    }
}

/// Notes that an output was lost. The command goes on, so that it loses no other, and then fails.
pub fn lose(cause: String) {
    let _ = LOST.set(cause);
}

/// Why an output was lost, if one was.
pub fn lost() -> Option<&'static str> {
    LOST.get().map(String::as_str)
}

fn write_line(mut stream: impl Write, text: &str) -> io::Result<()> {
    let ending = if text.ends_with('\n') { "" } else { "\n" };
    stream.write_all(format!("{text}{ending}").as_bytes())?;
    stream.flush()
}

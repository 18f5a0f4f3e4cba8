//! All printing goes through here, so that no one's text acts as a terminal or workflow command,
//! and a closed pipe is no crash.

use std::io::{self, IsTerminal, Write};

use proofmark_report::render::text::printable;
use proofmark_spec::HostEnv;

/// A result, on stdout.
pub fn result(text: &str) {
    write_line(io::stdout().lock(), &printable(text));
}

/// Progress or a diagnostic, on stderr.
pub fn note(text: &str) {
    write_line(io::stderr().lock(), &printable(text));
}

/// Something doubtful, on stderr.
pub fn warn(text: String) {
    note(&format!("warning: {text}"));
}

/// One of our own, already escaped. On stderr, which GitHub reads too, it spoils no JSON result.
pub fn workflow_command(line: &str) {
    write_line(io::stderr().lock(), line);
}

/// A result as JSON, on stdout.
pub fn json(value: &impl serde::Serialize) {
    json_text(&serde_json::to_string_pretty(value).expect("results serialize"));
}

/// JSON already escapes control characters, and no line of it can begin with `::`.
pub fn json_text(json: &str) {
    write_line(io::stdout().lock(), &json.replace("##[", "#\\u0023["));
}

/// An agent's answer: byte for byte into a pipe, and defused where something would obey it.
pub fn answer(text: &str, env: &HostEnv) {
    match io::stdout().is_terminal() || env.raw_variable("GITHUB_ACTIONS").is_some() {
        true => result(text),
        false => write_line(io::stdout().lock(), text),
    }
}

fn write_line(mut stream: impl Write, text: &str) {
    let ending = if text.ends_with('\n') { "" } else { "\n" };
    let _ = stream.write_all(format!("{text}{ending}").as_bytes());
}

//! The warnings that a fold keeps of a trial or a run, each as `code: message`.

use crate::format::payload::{CheckFinished, Warning};
use crate::format::vocabulary::Status;

/// The code of a check that did not pass and was not required.
const CHECK_CODE: &str = "harness_check";

/// Of one code: enough to notice a problem, and no flood of it hides another. The log has them all.
const KEPT: usize = 10;
const MESSAGE_BYTES: usize = 500;

/// Keeps a `warning` event. One about a check is passed over, since the check itself is kept.
pub(super) fn add(kept: &mut Vec<String>, Warning { code, message }: &Warning) {
    let same_code = kept.iter().filter(|line| line.split(": ").next() == Some(code.as_str()));
    if code != CHECK_CODE && same_code.count() < KEPT {
        push(kept, code, message);
    }
}

/// Keeps a check that did not pass, if the trial's status does not show that.
pub(super) fn add_check(kept: &mut Vec<String>, finished: &CheckFinished) {
    let CheckFinished { check, status, required, expected, actual, .. } = finished;
    if !required && *status != Status::Pass {
        push(kept, CHECK_CODE, &format!("{check}: expected {expected}; got {actual}"));
    }
}

/// The name of the check that a kept warning is about.
pub(super) fn check_of(line: &str) -> Option<&str> {
    line.strip_prefix(CHECK_CODE)?.strip_prefix(": ")?.split(": expected ").next()
}

fn push(kept: &mut Vec<String>, code: &str, message: &str) {
    let shown = message.floor_char_boundary(MESSAGE_BYTES);
    let mark = if shown < message.len() { "…" } else { "" };
    let line = format!("{code}: {}{mark}", &message[..shown]);
    if !kept.contains(&line) {
        kept.push(line);
    }
}

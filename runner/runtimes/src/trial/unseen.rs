//! Advice for a program that the sandbox may have kept from one of its own files.

use super::context::Context;

/// How shells, Python, Node and the loader say that they could not have a file.
const COMPLAINTS: [&str; 7] = [
    "can't open",
    "cannot find",
    "cannot open",
    "no module named",
    "no such file",
    "not found",
    "permission denied",
];

/// What to add to the reason of a confined program that ended after such a complaint.
pub(crate) fn mounts_advice(context: &Context) -> &'static str {
    let said = context.recorder.with_stderr(String::new()).to_lowercase();
    let complained = COMPLAINTS.iter().any(|complaint| said.contains(complaint));
    match complained && context.sandbox.guarantees().confines_agents {
        true => " (if it needs a file that the sandbox does not show, list that in `mounts`)",
        false => "",
    }
}

//! Where a trial's directories go, and what `run` and `doctor` say of that.

use std::sync::Arc;

use proofmark_runtimes::{Binding, Class, Finding};
use proofmark_sandbox::{Machine, Scratch, ScratchArea};

const SUBJECT: &str = "TMPDIR";

/// The folder for the trials of this binding.
pub(crate) fn area<'a>(machine: &'a Machine, binding: &Binding) -> &'a Arc<ScratchArea> {
    machine.area(binding.is_sandboxed())
}

/// What is amiss with that folder, found by making a trial's directories in it.
pub(crate) fn finding(machine: &Machine, binding: &Binding) -> Option<Finding> {
    let area = area(machine, binding);
    match Scratch::under(area).make() {
        Ok(()) => area.passed_over().map(|why| Finding::new(SUBJECT, Class::Warning, why)),
        Err(error) => Some(Finding::new(SUBJECT, Class::Refused, error.to_string())),
    }
}

/// Removes the directories that killed runs left behind.
pub(crate) async fn remove_abandoned(machine: &Machine) {
    let areas = [true, false].map(|is_confined| machine.area(is_confined).clone());
    let remove = move || {
        areas[0].remove_abandoned();
        if areas[0].passed_over() != areas[1].passed_over() {
            areas[1].remove_abandoned();
        }
    };
    let _ = tokio::task::spawn_blocking(remove).await;
}

//! Whether a trial can be held to its `allowed_hosts`.

use proofmark_spec::HostRule;

use crate::finding::{Class, Finding};
use crate::resolve::binding::Binding;

/// A finding for the harness's list and for the suite's, where they are written.
pub(super) fn assess(binding: &Binding) -> impl Iterator<Item = Finding> {
    let lists = [
        ("execution_policy.allowed_hosts", &binding.cell.harness.policy.allowed_hosts),
        ("allowed_hosts", &binding.suite_hosts),
    ];
    lists.into_iter().filter_map(|(field, list)| Some(of_list(binding, field, list.as_ref()?)))
}

fn of_list(binding: &Binding, field: &str, list: &[HostRule]) -> Finding {
    let policy = &binding.cell.harness.policy;
    if policy.has_no_tools() {
        Finding::new(field, Class::Advisory, "with no tools there is no network")
    } else if !policy.network {
        let detail = "it opens nothing unless `execution_policy.allow_network` is true";
        Finding::new(field, Class::Warning, detail)
    } else if !binding.is_sandboxed() {
        let detail = "with no sandbox, nothing holds a program to these hosts";
        Finding::refused(field, detail, "run in a sandbox, or remove the key")
    } else if list.is_empty() {
        Finding::new(field, Class::Honoured, "every connection is refused")
    } else {
        let hosts: Vec<String> = list.iter().map(HostRule::to_string).collect();
        Finding::new(field, Class::Honoured, format!("only these: {}", hosts.join(", ")))
    }
}

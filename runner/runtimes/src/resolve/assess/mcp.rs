//! Whether a runtime can be given the harness's MCP servers, and the policy kept over them.

use proofmark_sandbox::{USE_FULL_SANDBOX, tool_confinement_gap};
use proofmark_spec::harness::{MCP_FIELD, MCP_FILE_FIELD, McpAddress, McpServer};

use crate::finding::{Class, Finding};
use crate::resolve::binding::Binding;

pub(super) fn assess(binding: &Binding) -> impl Iterator<Item = Finding> {
    [MCP_FIELD, MCP_FILE_FIELD].into_iter().filter_map(|field| of_field(binding, field))
}

fn of_field(binding: &Binding, field: &str) -> Option<Finding> {
    let used: Vec<&McpServer> =
        binding.mcp.servers.iter().filter(|server| server.field == field).collect();
    used.first()?;
    if !binding.descriptor.borrows_tools() && binding.descriptor.mcp.names.is_empty() {
        let detail =
            format!("{} has no known way to be given MCP servers", binding.descriptor.name);
        return Some(Finding::refused(field, detail, "choose another runtime"));
    }
    let unfilled = binding.mcp.unfilled.clone().filter(|finding| finding.subject.as_str() == field);
    let refusal = used.iter().find_map(|server| unconfined(binding, server)).or(unfilled);
    let names: Vec<&str> = used.iter().map(|server| server.name.as_str()).collect();
    let detail = format!("Proofmark connects to {}, and rules on each call", names.join(", "));
    Some(refusal.unwrap_or_else(|| Finding::new(field, Class::Honoured, detail)))
}

fn unconfined(binding: &Binding, server: &McpServer) -> Option<Finding> {
    let (policy, name) = (&binding.cell.harness.policy, &server.name);
    let (detail, fix) = match server.address {
        McpAddress::Http { .. } if !policy.network => (
            format!("the server `{name}` is reached over the network, which the policy forbids"),
            "set allow_network: true, or run it over stdio",
        ),
        McpAddress::Stdio { .. } if policy.confines() && !binding.guarantees().confines_agents => (
            format!("the server `{name}` cannot be confined: {}", tool_confinement_gap()?),
            USE_FULL_SANDBOX,
        ),
        _ => return None,
    };
    Some(Finding::refused(server.field, detail, fix))
}

//! The harness format's tool names, and the neutral kind of each.

use proofmark_evidence::ToolKind;

/// Goes before the name of a tool that a program registers with the library.
pub const HOST_TOOL: &str = "host:";

const NAMES: [(ToolKind, &[&str]); 8] = [
    (ToolKind::Read, &["read", "read_file", "list_directory"]),
    (ToolKind::Write, &["write", "write_file"]),
    (ToolKind::Edit, &["edit", "edit_file", "multi_edit", "insert_text", "patch"]),
    (
        ToolKind::Search,
        &["search", "grep", "glob", "repo_search", "code_search", "local_code_search"],
    ),
    (ToolKind::Shell, &["shell", "bash"]),
    (ToolKind::Web, &["web", "web_search", "web_fetch"]),
    (ToolKind::Subagent, &["subagent"]),
    (ToolKind::Other, &["todo_read", "todo_write", "ask_user"]),
];

pub(crate) fn kind_of(name: &str) -> Option<ToolKind> {
    let name = name.to_lowercase();
    let listed = NAMES.iter().find(|(_, names)| names.contains(&name.as_str()));
    listed
        .map(|(kind, _)| *kind)
        .or(name.starts_with("mcp_").then_some(ToolKind::Mcp))
        .or(name.starts_with(HOST_TOOL).then_some(ToolKind::Other))
}

/// Every name that is the same on all runtimes.
pub(crate) fn all() -> impl Iterator<Item = &'static str> + Clone {
    NAMES.iter().flat_map(|(_, names)| names.iter().copied())
}

/// The name of ours that this one is a slip away from, unless it is a runtime's own.
pub(crate) fn misspelling_of(name: &str) -> Option<&'static str> {
    /// Runtimes' tools that are as near as a slip.
    const REAL: [&str; 2] = ["batch", "readfiles"];
    let letters = |name: &str| name.to_lowercase().replace('_', "");
    let typed = letters(name);
    if REAL.contains(&&*typed) || name.contains(['*', '?', '[', '{']) {
        return None;
    }
    let distances = all().map(|known| (strsim::osa_distance(&typed, &letters(known)), known));
    distances.min().filter(|(distance, _)| *distance == 1).map(|(_, known)| known)
}

/// The names that stand for the whole kind. `other` has none: its tools have nothing in common.
pub(crate) fn of_kind(kind: ToolKind) -> impl Iterator<Item = &'static str> {
    let groups = NAMES.iter().filter(move |(listed, _)| *listed == kind && kind != ToolKind::Other);
    groups.flat_map(|(_, names)| names.iter().copied())
}

/// One spelling for `mcp_docs_find.page`, `mcp__docs__find_page` and the like.
pub(crate) fn mcp_key(name: &str) -> String {
    let joined = if name.starts_with("mcp__") { name.replacen("__", "_", 2) } else { name.into() };
    plain_tool_name(&joined)
}

/// A tool's name in the characters that every provider takes.
pub fn plain_tool_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

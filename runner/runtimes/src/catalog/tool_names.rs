//! What runtimes call a tool and its arguments.

use proofmark_evidence::sha256_hex;
use proofmark_gateway::Tool;
use proofmark_spec::harness::plain_tool_name;
use proofmark_spec::json_ext::plain;
use serde_json::{Value, json};

use super::descriptor::Descriptor;
use super::template::Renderer;

/// Providers refuse a longer name.
const MAX_NAME_BYTES: usize = 64;
const DIGEST_BYTES: usize = 8;

/// For an agent whose descriptor has no `calls`: the usual names of each step's tool.
const USUAL_TOOLS: [(&str, &[&str]); 6] = [
    (
        "shell",
        &[
            "shell",
            "bash",
            "run_shell_command",
            "exec_command",
            "run_terminal_command",
            "run_command",
            "execute",
            "terminal",
        ],
    ),
    ("read", &["read", "read_file", "read_text_file", "view_file"]),
    ("write", &["write", "write_file", "write_text_file", "write_to_file", "create_file"]),
    ("edit", &["edit", "edit_file", "replace", "search_replace", "str_replace"]),
    ("search", &["search", "grep", "grep_search", "search_file_content"]),
    ("ask", &["ask_user", "question"]),
];

/// And the usual names of each argument, without case or underscores.
const USUAL_ARGUMENTS: [(&str, &[&str]); 7] = [
    ("command", &["command", "cmd", "commandline"]),
    (
        "path",
        &["path", "filepath", "file", "filename", "targetfile", "absolutepath", "notebookpath"],
    ),
    ("content", &["content", "contents", "text", "filetext"]),
    ("old", &["old", "oldstring", "oldstr", "oldtext"]),
    ("new", &["new", "newstring", "newstr", "newtext"]),
    ("pattern", &["pattern", "query", "regex"]),
    ("question", &["question"]),
];

/// Whether a runtime's name for an argument is `ours`, or one of the usual names for it.
pub fn is_argument(ours: &str, theirs: &str) -> bool {
    let plain = theirs.to_lowercase().replace('_', "");
    ours == theirs
        || USUAL_ARGUMENTS.iter().any(|(name, usual)| *name == ours && usual.contains(&&*plain))
}

/// Whether this is our name for an argument that every runtime has in some form.
pub fn is_usual_argument(ours: &str) -> bool {
    USUAL_ARGUMENTS.iter().any(|(name, _)| *name == ours)
}

/// The argument that has our name for it, or one of the usual names.
pub(crate) fn argument<'a>(arguments: &'a Value, ours: &str) -> Option<&'a Value> {
    let mut fields = arguments.as_object()?.iter();
    fields.find(|(theirs, _)| is_argument(ours, theirs)).map(|(_, value)| value)
}

/// The name of an MCP tool whose plain name another tool of its server has, as `a.b` beside `a_b`.
pub(crate) fn distinct_name(tool: &str) -> String {
    format!("{}_{}", plain_tool_name(tool), &sha256_hex(tool.as_bytes())[..DIGEST_BYTES])
}

/// The tool on offer that has a usual name for this script step.
pub(crate) fn usual_tool<'a>(key: &str, offered: &'a [Tool]) -> Option<&'a Tool> {
    let (_, names) = USUAL_TOOLS.iter().find(|(step, _)| *step == key)?;
    names.iter().find_map(|name| offered.iter().find(|tool| tool.name.eq_ignore_ascii_case(name)))
}

/// The runtime's names for an MCP server's tool, the likeliest first.
pub(crate) fn mcp_names(
    descriptor: &Descriptor,
    server: &str,
    tool: &str,
) -> Result<Vec<String>, String> {
    if descriptor.borrows_tools() {
        return Ok(vec![lent_name(server, tool)]);
    }
    let renderer = Renderer::new(&json!({"server": server, "tool": plain_tool_name(tool)}));
    descriptor
        .mcp
        .names
        .iter()
        .map(|template| renderer.render(template).map(|name| plain(&name)))
        .collect()
}

/// `mcp_SERVER_TOOL`, with a digest in place of what is too long.
pub(crate) fn lent_name(server: &str, tool: &str) -> String {
    let name = format!("mcp_{server}_{}", plain_tool_name(tool));
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    let digest = sha256_hex(name.as_bytes());
    format!("{}{}", &name[..MAX_NAME_BYTES - DIGEST_BYTES], &digest[..DIGEST_BYTES])
}

//! The names and arguments of Proofmark's own tools. `tools/` runs them.

use proofmark_evidence::ToolKind;

pub(crate) const ASK_USER: &str = "ask_user";

/// A name, a kind, a description, and the required text arguments with their descriptions.
pub(crate) type Definition =
    (&'static str, ToolKind, &'static str, &'static [(&'static str, &'static str)]);

pub(crate) const PATH: (&str, &str) = ("path", "Relative to the workspace.");
pub(crate) const TOOLS: [Definition; 6] = [
    ("read", ToolKind::Read, "Read a file, or list a directory.", &[PATH]),
    (
        "write",
        ToolKind::Write,
        "Create or overwrite a file.",
        &[PATH, ("content", "The whole content.")],
    ),
    (
        "edit",
        ToolKind::Edit,
        "Replace text in a file.",
        &[PATH, ("old", "Text that occurs exactly once."), ("new", "What takes its place.")],
    ),
    (
        "search",
        ToolKind::Search,
        "Find lines and file names in the workspace.",
        &[("pattern", "A regular expression.")],
    ),
    (
        "shell",
        ToolKind::Shell,
        "Run a command with sh. Whatever it leaves running is stopped.",
        &[("command", "The command.")],
    ),
    (ASK_USER, ToolKind::Other, "Ask the user a question.", &[("question", "The question.")]),
];

/// The kind of one of our tools, or of a server's tool that we lend.
pub(crate) fn kind_of(name: &str) -> ToolKind {
    let unlisted = if name.starts_with("mcp_") { ToolKind::Mcp } else { ToolKind::Other };
    TOOLS.iter().find(|(own, ..)| *own == name).map_or(unlisted, |(_, kind, ..)| *kind)
}

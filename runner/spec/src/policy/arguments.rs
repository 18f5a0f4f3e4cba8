//! The path or the command that a tool call is about, under the names that runtimes give it.

use std::path::{Component, Path, PathBuf};

use proofmark_evidence::ToolKind;
use serde_json::Value;

use crate::json_ext::plain;

pub(super) const PATH_ARGUMENTS: [&str; 10] = [
    "path",
    "file_path",
    "filePath",
    "filepath",
    "file",
    "target_file",
    "absolute_path",
    "notebook_path",
    "TargetFile",
    "AbsolutePath",
];
pub(super) const COMMAND_ARGUMENTS: [&str; 3] = ["command", "cmd", "CommandLine"];

pub(super) fn subject_keys(kind: ToolKind) -> &'static [&'static str] {
    if kind == ToolKind::Shell { &COMMAND_ARGUMENTS } else { &PATH_ARGUMENTS }
}

pub(super) fn argument(arguments: &Value, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| arguments.get(name)).map(plain)
}

pub(super) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

//! Splits a call that changes several files into one call for each.
//!
//! Rules and checks are about one path. A patch would otherwise be seen by its first file alone.

use std::collections::HashSet;

use proofmark_evidence::ToolKind;
use proofmark_evidence::payload::ToolCalled;
use proofmark_spec::json_ext::{items, text};
use serde_json::{Value, json};

use super::tool_names::argument;

/// The arguments in which runtimes pass the text of a patch.
const PATCH_ARGUMENTS: [&str; 3] = ["input", "patch", "patchText"];

/// How the lines of a patch begin that name a file.
const HEADINGS: [(&str, ToolKind); 4] = [
    ("*** Add File:", ToolKind::Write),
    ("*** Update File:", ToolKind::Edit),
    ("*** Delete File:", ToolKind::Edit),
    ("*** Move to:", ToolKind::Edit),
];

/// One call for each file that `call` changes, with that file as its `path`. Any other call is its
/// own only part. The first part keeps the call's id, and the others add `#2`, `#3` and so on.
pub fn parts_of(call: &ToolCalled) -> Vec<ToolCalled> {
    if !matches!(call.kind, ToolKind::Write | ToolKind::Edit) {
        return vec![call.clone()];
    }
    let mut sources =
        [listed_changes, patched_files, listed_paths].into_iter().map(|read| read(call));
    let files = sources.find(|files| !files.is_empty()).unwrap_or_default();
    // The model chooses the arguments, so a patch among them never hides the call's own path.
    let own_path = argument(&call.arguments, "path");
    let mut seen: HashSet<String> =
        own_path.map(|path| text(path).to_owned()).into_iter().collect();
    let mut parts = Vec::from_iter((own_path.is_some() || files.is_empty()).then(|| call.clone()));
    for (kind, arguments) in files {
        if seen.insert(text(&arguments["path"]).to_owned()) {
            let id = part_id(&call.id, parts.len());
            parts.push(ToolCalled { id, name: call.name.clone(), kind, arguments });
        }
    }
    parts
}

/// The id of a call's part, counted from 0.
pub(crate) fn part_id(call: &str, index: usize) -> String {
    if index == 0 { call.to_owned() } else { format!("{call}#{}", index + 1) }
}

/// From `changes`, each a `path`, its `diff` and its `kind`.
fn listed_changes(call: &ToolCalled) -> Vec<(ToolKind, Value)> {
    let mut files = Vec::new();
    for change in items(&call.arguments["changes"]) {
        let kind = if change["kind"]["type"] == "add" { ToolKind::Write } else { ToolKind::Edit };
        for path in [&change["path"], &change["kind"]["move_path"]] {
            if path.is_string() {
                files.push((kind, described(kind, text(path), text(&change["diff"]))));
            }
        }
    }
    files
}

fn patched_files(call: &ToolCalled) -> Vec<(ToolKind, Value)> {
    let mut files: Vec<(ToolKind, &str, String)> = Vec::new();
    let patches = PATCH_ARGUMENTS.iter().map(|name| text(&call.arguments[name]));
    for line in patches.flat_map(str::lines) {
        let named = HEADINGS.iter().find_map(|(heading, kind)| {
            Some((*kind, line.trim().strip_prefix(heading)?.trim(), String::new()))
        });
        match (named, files.last_mut()) {
            (Some(file), _) => files.push(file),
            (None, Some((.., diff))) if !line.starts_with("*** ") => diff.extend([line, "\n"]),
            (None, _) => {}
        }
    }
    let each = |(kind, path, diff): (_, _, String)| match kind {
        ToolKind::Write => (kind, described(kind, path, &marked(&diff, '+'))),
        _ => (kind, described(kind, path, &diff)),
    };
    files.into_iter().map(each).collect()
}

/// A part's arguments. An edit's `content` is its diff, and `old` and `new` are that diff's two sides.
fn described(kind: ToolKind, path: &str, content: &str) -> Value {
    match kind {
        ToolKind::Write => json!({"path": path, "content": content}),
        _ => {
            json!({"path": path, "content": content, "old": marked(content, '-'), "new": marked(content, '+')})
        }
    }
}

/// The lines of a diff that begin with this mark, without it.
fn marked(diff: &str, mark: char) -> String {
    Vec::from_iter(diff.lines().filter_map(|line| line.strip_prefix(mark))).join("\n")
}

/// From `paths`, where a protocol lists the files that the arguments do not show.
fn listed_paths(call: &ToolCalled) -> Vec<(ToolKind, Value)> {
    let paths = items(&call.arguments["paths"]).iter().filter(|path| path.is_string());
    paths.map(|path| (call.kind, json!({"path": path}))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(arguments: Value) -> Vec<String> {
        let call = ToolCalled { id: "c".into(), name: "t".into(), kind: ToolKind::Edit, arguments };
        let line = |part: &ToolCalled| {
            let path = argument(&part.arguments, "path").map_or("-", text);
            format!("{} {} {path}", part.id, part.kind)
        };
        parts_of(&call).iter().map(line).collect()
    }

    #[test]
    fn every_file_of_a_patch_is_a_part() {
        let patch = "*** Begin Patch\n*** Add File: a\n+*** Add File: text\n*** Update File: b c\n\
                     *** Move to: d\n@@\n-x\n+y\n*** Delete File: e\n*** End Patch";
        assert_eq!(
            parts(json!({"patchText": patch})),
            ["c write a", "c#2 edit b c", "c#3 edit d", "c#4 edit e"]
        );
        let moved = json!({"path": "b", "kind": {"type": "update", "move_path": "d"}});
        assert_eq!(
            parts(json!({"changes": [{"path": "a", "kind": {"type": "add"}}, moved]})),
            ["c write a", "c#2 edit b", "c#3 edit d"]
        );
    }

    #[test]
    fn a_calls_own_path_is_always_a_part() {
        assert_eq!(
            parts(json!({"file_path": "real", "patch": "*** Update File: decoy"})),
            ["c edit real", "c#2 edit decoy"]
        );
        assert_eq!(parts(json!({"path": "a", "paths": ["a", "b"]})), ["c edit a", "c#2 edit b"]);
        assert_eq!(parts(Value::Null), ["c edit -"]);
    }
}

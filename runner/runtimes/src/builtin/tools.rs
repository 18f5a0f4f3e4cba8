//! The tools of `builtin`, which the framework bridges borrow, so that policy is enforced once.

use std::time::Duration;

use proofmark_evidence::payload::{QuestionAsked, ToolCalled};
use proofmark_evidence::{Payload, ToolKind};
use proofmark_gateway::Tool;
use proofmark_sandbox::{Ending, Phase, Program, RootedDir, SandboxPath};
use serde_json::{Map, Value, json};

use super::files::{FileError, Files};
use crate::Context;
use crate::recorder::left_behind_notice;

pub(crate) const ASK_USER: &str = "ask_user";

/// The most that one call returns to the model.
pub(super) const MAX_RESULT_BYTES: usize = 64 * 1024;

/// Linux takes no argument over 128 KiB.
const MAX_COMMAND_BYTES: usize = 131_000;

/// The trial's own deadline is what ends a command in practice.
const COMMAND_LIMIT: Duration = Duration::from_secs(7 * 24 * 3600);

/// A name, a kind, a description, and the required text arguments with their descriptions.
type Definition = (&'static str, ToolKind, &'static str, &'static [(&'static str, &'static str)]);

const PATH: (&str, &str) = ("path", "Relative to the workspace.");
const TOOLS: [Definition; 6] = [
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

#[derive(Debug)]
pub(crate) struct ToolOutput {
    pub text: String,
    pub ok: bool,
    pub exit_code: Option<i64>,
}

impl ToolOutput {
    pub fn failure(text: impl Into<String>) -> Self {
        Self { text: text.into(), ok: false, exit_code: None }
    }

    /// Our own machinery broke. The model is told, and so is the trial, which then cannot pass.
    pub fn fault(context: &Context, tool: &str, cause: impl std::fmt::Display) -> Self {
        context.recorder.note_fault(format!("the tool `{tool}` broke: {cause}"));
        Self::failure(cause.to_string())
    }

    fn success(text: String) -> Self {
        Self { text, ok: true, exit_code: None }
    }
}

pub(crate) fn kind_of(name: &str) -> ToolKind {
    let unlisted = if name.starts_with("mcp_") { ToolKind::Mcp } else { ToolKind::Other };
    TOOLS.iter().find(|(own, ..)| *own == name).map_or(unlisted, |(_, kind, ..)| *kind)
}

pub(crate) fn offered(context: &Context) -> Vec<Tool> {
    let policy = context.permissions.launch_policy();
    let allowed = TOOLS.iter().filter(|(name, kind, ..)| {
        policy.offers(*kind) && (*name != ASK_USER || context.takes_questions)
    });
    let tool = |(name, _, description, arguments): &Definition| {
        let described = arguments.iter().map(|(name, about)| {
            ((*name).to_owned(), json!({"type": "string", "description": about}))
        });
        let mut properties: Map<String, Value> = described.collect();
        if *name == "read" {
            properties.insert(
                "from_line".into(),
                json!({"type": "integer", "description": "Where to begin; 1 by default."}),
            );
        }
        let required: Vec<&str> = arguments.iter().map(|(name, _)| *name).collect();
        let parameters = json!({"type": "object", "properties": properties, "required": required});
        Tool { name: (*name).into(), description: (*description).into(), parameters }
    };
    allowed
        .map(tool)
        .chain(super::host_tools::offered(context).map(|tool| tool.described.clone()))
        .chain(context.mcp.tools().iter().map(|tool| tool.for_model()))
        .collect()
}

/// Rules on a call, and performs it if it is allowed. Whatever goes wrong is told to the model.
pub(crate) async fn perform(context: &Context, call: &ToolCalled) -> ToolOutput {
    if let Some(tool) =
        super::host_tools::offered(context).find(|tool| tool.described.name == call.name)
    {
        return super::host_tools::perform(context, tool, call).await;
    } else if let Some(tool) = context.mcp.lent(&call.name) {
        return crate::mcp::perform(context, &tool, call).await;
    }
    let Some((name, _, _, required)) = TOOLS.iter().find(|(name, ..)| *name == call.name) else {
        return ToolOutput::failure(format!("There is no tool `{}`.", call.name));
    };
    let given: Option<Vec<String>> = required
        .iter()
        .map(|(key, _)| Some(call.arguments.get(key)?.as_str()?.to_owned()))
        .collect();
    let Some(mut arguments) = given else {
        let keys: Vec<&str> = required.iter().map(|(key, _)| *key).collect();
        return ToolOutput::failure(format!(
            "The arguments must be a JSON object with the strings: {}.",
            keys.join(", ")
        ));
    };
    if *name == ASK_USER {
        return ask(context, &call.id, &arguments[0]).await;
    }
    if let Err(cause) = context.sandbox.scratch.make() {
        return ToolOutput::fault(context, name, cause);
    }
    let files = Files(RootedDir::new(context.sandbox.scratch.workspace()));
    if required[0] == PATH
        && let Some(inside) = context.sandbox.in_workspace(&SandboxPath::new(&arguments[0]))
    {
        arguments[0] = inside.to_string_lossy().into_owned();
    }
    // Rules are about the file that is touched, whichever link leads to it.
    let mut ruled = call.clone();
    if let Some(real) = required
        .first()
        .filter(|first| **first == PATH)
        .and_then(|_| files.0.resolve(&arguments[0]).ok())
    {
        ruled.arguments["path"] = real.to_string_lossy().into();
    }
    let decision = context.permissions.admit(&ruled).await;
    if !decision.allowed {
        return ToolOutput::failure(decision.refusal());
    } else if *name == "shell" {
        return shell(context, &arguments[0]).await;
    }
    let from_line = call.arguments["from_line"].as_u64().unwrap_or(1) as usize;
    let work = move || match (*name, &arguments[..]) {
        ("read", [path]) => files.read(path, from_line),
        ("write", [path, content]) => files.write(path, content),
        ("edit", [path, old, new]) => files.edit(path, old, new),
        (_, [pattern, ..]) => files.search(pattern),
        (_, []) => unreachable!("every tool has an argument"),
    };
    match tokio::task::spawn_blocking(work).await.expect("file tools do not panic") {
        Ok(text) => ToolOutput::success(shortened(context, text.as_bytes(), false)),
        Err(FileError::Refused(text)) => ToolOutput::failure(text),
        Err(FileError::Broken(cause)) => ToolOutput::fault(context, name, cause),
    }
}

async fn ask(context: &Context, id: &str, text: &str) -> ToolOutput {
    let question = QuestionAsked { id: id.into(), text: text.into(), options: Vec::new() };
    context.recorder.record(Payload::QuestionAsked(question.clone()), None).await;
    context
        .permissions
        .answer(&question)
        .await
        .map_or_else(|| ToolOutput::failure("The user declined to answer."), ToolOutput::success)
}

async fn shell(context: &Context, command: &str) -> ToolOutput {
    if command.contains('\0') || command.len() > MAX_COMMAND_BYTES {
        let limit = MAX_COMMAND_BYTES;
        return ToolOutput::failure(format!("A command has no NUL, and at most {limit} bytes."));
    } else if !context.sandbox.scratch.workspace().is_dir() {
        return ToolOutput::failure("The workspace has been removed.");
    }
    // One stream keeps the order in which the command wrote.
    let argv = vec!["sh".to_owned(), "-c".to_owned(), format!("exec 2>&1; {command}")];
    let finished = match context.sandbox.run(&Program::new(argv, Phase::Tool), COMMAND_LIMIT).await
    {
        Ok(finished) => finished,
        Err(cause) => return ToolOutput::fault(context, "shell", cause),
    };
    if let Some(ending @ (Ending::NotStarted(_) | Ending::SupervisorLost(_))) = &finished.ending {
        return ToolOutput::fault(context, "shell", format!("`sh` {ending}"));
    }
    let (output, is_cut) = finished.head();
    let mut text = shortened(context, &output, is_cut);
    text.extend(left_behind_notice(&finished.left_behind).map(|notice| notice + "\n"));
    let code = finished.ending.as_ref().and_then(Ending::shell_code);
    text.extend(code.filter(|code| *code != 0).map(|code| format!("\n[exit code: {code}]")));
    ToolOutput { text, ok: finished.succeeded(), exit_code: code.map(i64::from) }
}

pub(crate) fn shortened(context: &Context, output: &[u8], already_cut: bool) -> String {
    if output.len() <= MAX_RESULT_BYTES && !already_cut {
        return String::from_utf8_lossy(output).into_owned();
    }
    let kept = context
        .recorder
        .log
        .redactor()
        .without_partial_secret(&output[..MAX_RESULT_BYTES.min(output.len())]);
    format!("{}\n[cut after {} bytes]", String::from_utf8_lossy(kept), kept.len())
}

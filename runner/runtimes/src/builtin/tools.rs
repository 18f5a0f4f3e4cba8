//! The tools of `builtin`, which the framework bridges borrow, so that policy is enforced once.

use std::path::Path;
use std::time::Duration;

use proofmark_evidence::payload::{QuestionAsked, ToolCalled};
use proofmark_evidence::{Payload, ToolKind};
use proofmark_gateway::Tool;
use serde_json::{Map, Value, json};

use super::files::Files;
use crate::Context;
use crate::process::{Confinement, Landlock, View};

pub(crate) const ASK_USER: &str = "ask_user";

/// The most that one call returns to the model.
pub(super) const MAX_RESULT_BYTES: usize = 64 * 1024;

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
        .chain(super::lent::offered(context).map(|tool| tool.described.clone()))
        .chain(context.mcp.tools().iter().map(|tool| tool.for_model()))
        .collect()
}

/// Rules on a call, and performs it if it is allowed. Whatever goes wrong is told to the model.
pub(crate) async fn perform(context: &Context, call: &ToolCalled) -> ToolOutput {
    if let Some(tool) = super::lent::offered(context).find(|tool| tool.described.name == call.name)
    {
        return super::lent::perform(context, tool, call).await;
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
    if let Err(reason) = context.surroundings.scratch.make() {
        return ToolOutput::failure(reason);
    }
    let files = Files(context.surroundings.scratch.workspace());
    let workdir = context.surroundings.bubblewrap.as_ref().and_then(|sandbox| sandbox.workdir());
    if let Some(inside) = workdir
        .filter(|_| required[0] == PATH)
        .and_then(|workdir| Path::new(&arguments[0]).strip_prefix(workdir).ok())
    {
        arguments[0] = inside.to_string_lossy().into_owned();
    }
    // Rules are about the file that is touched, whichever link leads to it.
    let mut ruled = call.clone();
    if let Some(real) = required
        .first()
        .filter(|first| **first == PATH)
        .and_then(|_| files.resolve(&arguments[0]).ok())
    {
        ruled.arguments["path"] =
            real.strip_prefix(&files.0).unwrap_or(&real).to_string_lossy().into();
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
        Err(error) => ToolOutput::failure(error.to_string()),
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

/// What holds a command, or a server, to the policy. `view` is what a sandbox also shows it.
pub(crate) fn confinement(context: &Context, view: View) -> Confinement {
    let (surroundings, policy) = (&context.surroundings, context.permissions.launch_policy());
    if context.binding.is_sandboxed() || !policy.confines() {
        return Confinement::Sandbox(View { writable_workspace: policy.write, ..view });
    }
    let scratch = &surroundings.scratch;
    let own = [scratch.home(), scratch.temporary()]
        .into_iter()
        .chain(policy.write.then(|| scratch.workspace()));
    let writable = own.chain(surroundings.writable_mounts.iter().cloned()).collect();
    Confinement::Landlock(Landlock { writable, network: policy.network })
}

async fn shell(context: &Context, command: &str) -> ToolOutput {
    let (surroundings, confinement) =
        (&context.surroundings, confinement(context, View::default()));
    let workspace = surroundings.scratch.workspace();
    // One stream keeps the order in which the command wrote.
    let argv = ["sh".to_owned(), "-c".to_owned(), format!("exec 2>&1; {command}")];
    match surroundings.run(&argv, &workspace, confinement, COMMAND_LIMIT).await {
        Ok(finished) => {
            let mut text = shortened(context, &finished.output, finished.cut);
            text.extend(
                finished
                    .code
                    .filter(|code| *code != 0)
                    .map(|code| format!("\n[exit code: {code}]")),
            );
            ToolOutput {
                text,
                ok: finished.code == Some(0),
                exit_code: finished.code.map(i64::from),
            }
        }
        Err(reason) => ToolOutput::failure(reason),
    }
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

//! `init`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use proofmark_report::render::text::quoted;
use proofmark_runtimes::{Binder, Catalog};
use proofmark_spec::{PRESETS, PROJECT_FILE, nearest_hint};

use crate::api::context::Context;
use crate::args::InitArgs;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::starter::{self, Project};

const WORKFLOW_FILE: &str = ".github/workflows/proofmark.yml";
/// The coding agents that people install for themselves.
const AGENTS: [&str; 5] = ["claude-code", "codex", "opencode", "gemini", "qwen"];

/// Writes a suite for the project, with or without a workflow, or else a preset as a harness.
pub async fn init(
    InitArgs { path, template, workflow, source }: InitArgs,
    context: &Context,
) -> Outcome {
    if let Some(name) = template {
        return harness(&name, &file_named(path, "harness.yaml"));
    }
    let suite = file_named(path, PROJECT_FILE);
    if workflow {
        write_workflow(&suite, source.as_deref().or(starter::SOURCE), context)?;
    }
    if !(workflow && suite.exists()) {
        let mut project = Project::at(context.absolute(&suite).parent().unwrap_or(Path::new("/")));
        project.agents = installed_agents(context).await;
        project.describe().iter().for_each(|found| console::result(&format!("found: {found}")));
        create(&suite, &starter::suite(&project))?;
        if suite.ends_with(PROJECT_FILE)
            && project.agents.len() + project.instruction_files.len() > 0
        {
            console::note(
                "note: other suites here take its runtimes and harness, unless they name their own",
            );
        }
    }
    console::result(&format!("next: proofmark run {}", quoted(&suite.to_string_lossy())));
    if workflow {
        console::result(
            "then: commit both. For a real model, give the workflow its key from a secret, under `env`",
        );
    }
    Ok(Exit::Success)
}

fn harness(name: &str, path: &Path) -> Outcome {
    let Some((_, text)) = PRESETS.iter().find(|(preset, _)| *preset == name.replace('_', "-"))
    else {
        let hint = nearest_hint(name, PRESETS.map(|(preset, _)| preset));
        return Err(Stop::usage(format!("no preset `{name}`; {hint}")));
    };
    create(path, text)?;
    console::result(&format!("next: proofmark explain {}", quoted(&path.to_string_lossy())));
    Ok(Exit::Success)
}

/// None counts where no sandbox works, since its trials could not run.
async fn installed_agents(context: &Context) -> Vec<&'static str> {
    let binder = &Binder::new(&context.machine());
    let find = async |name| binder.locate(&*Catalog::get(name)?).await.ok().map(|_| name);
    let found = Vec::from_iter(join_all(AGENTS.map(find)).await.into_iter().flatten());
    if found.is_empty() || binder.sandbox("auto").await.is_ok() { found } else { Vec::new() }
}

fn write_workflow(suite: &Path, source: Option<&str>, context: &Context) -> Result<(), Stop> {
    let relative = suite.strip_prefix(context.env.directory()).unwrap_or(suite);
    let is_inside = relative.is_relative() && relative.iter().all(|part| part != "..");
    // GitHub would evaluate an expression even inside quotes.
    let Some(name) = relative.to_str().filter(|name| is_inside && !name.contains("${{")) else {
        return Err(Stop::usage(format!(
            "a workflow cannot name {}: the suite must be under this directory, with no `${{{{` in its path",
            suite.display()
        )));
    };
    let is_name = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || "-_./@".contains(c));
    let is_repository = |it: &str| {
        it.split('@')
            .next()
            .is_some_and(|it| it.split('/').filter(|it| !it.is_empty()).count() == 2)
    };
    if let Some(source) = source.filter(|it| !is_name(it) || !is_repository(it)) {
        return Err(Stop::usage(format!(
            "--source is OWNER/REPO or OWNER/REPO@REF, and not `{source}`"
        )));
    }
    create(
        Path::new(WORKFLOW_FILE),
        &starter::workflow(name, source.unwrap_or(starter::UNKNOWN_SOURCE)),
    )?;
    if source.is_none_or(|it| it.starts_with(starter::UNKNOWN_SOURCE)) {
        console::warn(format!(
            "this build does not know its GitHub repository; put that in place of {} in the workflow",
            starter::UNKNOWN_SOURCE
        ));
    }
    Ok(())
}

/// `path` if it names a file; otherwise `default_name` in that directory.
fn file_named(path: Option<PathBuf>, default_name: &str) -> PathBuf {
    match path {
        Some(file) if file.extension().is_some() && !file.is_dir() => file,
        directory => directory.unwrap_or_default().join(default_name),
    }
}

/// Never writes over a file.
fn create(path: &Path, text: &str) -> Result<(), Stop> {
    if path.exists() {
        return Err(Stop::usage(format!(
            "{} is already there, and `init` writes over nothing; move it, or name another file",
            path.display()
        )));
    }
    let written = path
        .parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| File::create_new(path)?.write_all(text.as_bytes()));
    written.map_err(|error| Stop::usage(format!("cannot write {}: {error}", path.display())))?;
    console::result(&format!("wrote {}", path.display()));
    Ok(())
}

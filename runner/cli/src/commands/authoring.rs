//! Commands for writing specs.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use proofmark_evidence::Selection;
use proofmark_spec::{PRESETS, PROJECT_FILE, SchemaKind, Spec, nearest_hint};

use crate::api::context::Context;
use crate::args::{Cli, SchemaOf};
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::print_warnings;

const STARTER_SUITE: &str = include_str!("../starter.yaml");
const STARTER_WORKFLOW: &str = include_str!("../starter-workflow.yaml");
const WORKFLOW_FILE: &str = ".github/workflows/proofmark.yml";

/// Writes the starter suite, or a preset as a harness.
pub fn init(path: Option<PathBuf>, template: Option<&str>) -> Outcome {
    let (default_name, text, next) = match template {
        None => (PROJECT_FILE, STARTER_SUITE, "run"),
        Some(name) => {
            let preset = PRESETS.iter().find(|(preset, _)| *preset == name.replace('_', "-"));
            let unknown = || {
                Stop::usage(format!(
                    "no preset `{name}`; {}",
                    nearest_hint(name, PRESETS.map(|(preset, _)| preset))
                ))
            };
            ("harness.yaml", preset.ok_or_else(unknown)?.1, "explain")
        }
    };
    let path = file_named(path, default_name);
    create(&path, text)?;
    console::result(&format!("next: proofmark {next} {}", path.display()));
    Ok(Exit::Success)
}

/// Writes a workflow that runs a suite, and the starter suite unless there is one already.
pub fn init_with_workflow(path: Option<PathBuf>, context: &Context) -> Outcome {
    let suite = file_named(path, PROJECT_FILE);
    let relative = suite.strip_prefix(context.env.directory()).unwrap_or(&suite);
    let is_inside = relative.is_relative() && relative.iter().all(|part| part != "..");
    // GitHub would evaluate an expression even inside quotes.
    let Some(name) = relative.to_str().filter(|name| is_inside && !name.contains("${{")) else {
        return Err(Stop::usage(format!(
            "a workflow cannot name {}: the suite must be under this directory, with no `${{{{` in its path",
            suite.display()
        )));
    };
    let workflow = STARTER_WORKFLOW
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@RUST@", env!("CARGO_PKG_RUST_VERSION"))
        .replace("\"@SUITE@\"", &serde_json::Value::from(name).to_string());
    create(Path::new(WORKFLOW_FILE), &workflow)?;
    console::note(
        "note: it installs Proofmark from crates.io; to build from a repository, add `--git URL` to its `cargo install`",
    );
    if suite.exists() { Ok(Exit::Success) } else { init(Some(suite), None) }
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

/// Loads and plans each file, and runs nothing.
pub fn validate(files: &[PathBuf], context: &Context) -> Outcome {
    let mut exit = Exit::Success;
    for file in files {
        // A broken proofmark.yaml is reported when it is named, and spoils no other file's verdict.
        let mut loader = context.loader().unwrap_or_else(|_| context.bare_loader());
        let described = loader.spec(file).and_then(|spec| match spec {
            Spec::Harness(harness) => Ok(format!("harness `{}`", harness.name)),
            Spec::Suite(suite) if suite.cases.is_empty() => Ok("project defaults".to_owned()),
            Spec::Suite(suite) => {
                let (name, cases) = (suite.name.clone(), suite.cases.len());
                let plan = loader.plan(vec![*suite], &Selection::default())?;
                Ok(format!("suite `{name}`, cases: {cases}, trials: {}", plan.trials.len()))
            }
        });
        print_warnings(&mut loader);
        match described {
            Ok(description) => console::result(&format!("{}: ok ({description})", file.display())),
            Err(problem) => {
                let place = problem.place.is_none().then(|| format!("{}: ", file.display()));
                console::note(&format!("error: {}{problem}", place.unwrap_or_default()));
                exit = Exit::Usage;
            }
        }
    }
    Ok(exit)
}

/// Prints the JSON Schema of a kind of spec.
pub fn schema(kind: SchemaOf) -> Outcome {
    console::json(&proofmark_spec::schema(match kind {
        SchemaOf::Suite => SchemaKind::Suite,
        SchemaOf::Harness => SchemaKind::Harness,
    }));
    Ok(Exit::Success)
}

/// Prints a shell's completion script.
pub fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "proofmark", &mut script);
    console::check_stdout(std::io::stdout().write_all(&script));
    Ok(Exit::Success)
}

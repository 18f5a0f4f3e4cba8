//! Commands for writing specs.

use std::io::Write;
use std::path::PathBuf;

use clap::CommandFactory;
use proofmark_evidence::Selection;
use proofmark_spec::{SchemaKind, Spec};

use crate::api::context::Context;
use crate::args::{Cli, SchemaOf};
use crate::console;
use crate::exit::{Exit, Outcome};
use crate::printing::print_warnings;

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

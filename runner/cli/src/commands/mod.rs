//! One module for each family of commands.

mod authoring;
mod doctor;
mod evidence;
mod export;
mod gate;

mod merge;
mod probe;
mod run;
mod runs;
mod runtimes;
mod show;

use std::path::Path;

use proofmark_report::Table;
use proofmark_runtimes::Catalog;
use proofmark_spec::Loader;
use tokio::task::block_in_place;

use crate::args::{Command, Format, RunsCommand, RuntimesCommand};
use crate::console;
use crate::exit::{Outcome, Stop};

pub async fn dispatch(command: Command, store: &Path) -> Outcome {
    match command {
        Command::Run(args) => run::run(*args, store).await,
        Command::Compare(args) => block_in_place(|| gate::compare(&args, store)),
        Command::Merge(args) => block_in_place(|| merge::merge(&args, store)),
        Command::Push { run, address } => block_in_place(|| merge::push(store, &run, &address)),
        Command::Pull { address } => block_in_place(|| merge::pull(store, &address)),
        Command::Init { path, workflow: true, .. } => authoring::init_with_workflow(path),
        Command::Probe(args) => probe::probe(args, store).await,
        Command::Matrix { runs, out, format } => probe::matrix(&runs, store, &out, format),
        Command::Init { path, template, .. } => authoring::init(path, template.as_deref()),
        Command::Validate { files } => authoring::validate(&files),
        Command::Explain { file, axes, format } => doctor::explain(file, &axes, format).await,
        Command::Schema { kind } => authoring::schema(kind),
        Command::Completions { shell } => authoring::completions(shell),
        Command::Doctor(args) => doctor::doctor(args, store).await,
        Command::Runtimes(RuntimesCommand::List { format }) => runtimes::list(format).await,
        Command::Runtimes(RuntimesCommand::Install { names }) => runtimes::install(&names).await,
        Command::Runtimes(RuntimesCommand::Capabilities { format }) => {
            runtimes::capabilities(format)
        }
        Command::Report { run, out, format } => evidence::report(store, &run, &out, format),
        Command::Verify { run, public_key } => evidence::verify(store, &run, public_key.as_deref()),
        Command::Runs { command: None, format } => runs::list(store, format),
        Command::Runs { command: Some(RunsCommand::Prune(args)), .. } => runs::prune(store, &args),
        Command::Show { run, trial, follow, format } => {
            show::show(store, &run, trial.as_deref(), follow, format)
        }
        Command::Export(args) => block_in_place(|| export::export(store, &args)),
        Command::Regrade { run, suite, results } => {
            block_in_place(|| run::regrade(store, &run, &suite, &results))
        }
    }
}

fn loader() -> Result<Loader, Stop> {
    Ok(Loader::new(Catalog::names(), proofmark_spec::HostEnv::capture()).with_defaults()?)
}

fn print_warnings(loader: &mut Loader) {
    loader.warnings.drain(..).for_each(|warning| console::note(&format!("warning: {warning}")));
}

fn print_table(table: &Table, format: Format) {
    console::result(&if format == Format::Markdown { table.markdown() } else { table.plain() });
}

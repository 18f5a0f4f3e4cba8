//! One module for each family of commands. None imports another: what they share is in `api`,
//! `launch` and `printing`.

mod agreement;
mod attach;
mod authoring;
mod bisect;
mod compare;
mod diff;
mod doctor;
mod evidence;
mod export;
mod history;
mod init;
mod login;
mod merge;
mod probe;
mod regrade;
mod run;
mod runs;
mod runtimes;
mod show;
mod solutions;
mod trial;

use tokio::task::block_in_place;

use crate::api::context::Context;
use crate::args::{Command, RunsCommand, RuntimesCommand};
use crate::exit::Outcome;
use crate::stale_reports;

/// Runs the command.
pub async fn dispatch(command: Command, context: &Context) -> Outcome {
    block_in_place(|| stale_reports::withdraw(&command))?;
    match command {
        Command::Run(args) => run::run(*args, context).await,
        Command::Attach { run, format } => block_in_place(|| attach::attach(&run, format, context)),
        Command::Cancel { run } => attach::cancel(&run, context).await,
        Command::Login(args) => login::login(&args, context).await,
        Command::Logout { .. } => login::logout(context).await,
        Command::Compare(args) => block_in_place(|| compare::compare(&args, context)),
        Command::Merge(args) => block_in_place(|| merge::merge(&args, context)),
        Command::Push { run, address } => block_in_place(|| merge::push(context, &run, &address)),
        Command::Pull { address } => block_in_place(|| merge::pull(context, &address)),
        Command::Probe(args) => probe::probe(args, context).await,
        Command::Matrix { runs, out, format } => probe::matrix(&runs, context, &out, format),
        Command::Init(args) => init::init(args, context).await,
        Command::Validate(args) if args.solutions => solutions::prove(args, context).await,
        Command::Validate(args) => authoring::validate(&args.files, context),
        Command::Agreement(args) => block_in_place(|| agreement::agreement(&args, context)),
        Command::Explain { file, axes, format } => {
            doctor::explain(file, &axes, format, context).await
        }
        Command::Schema { kind } => authoring::schema(kind),
        Command::Completions { shell } => authoring::completions(shell),
        Command::Doctor(args) => doctor::doctor(args, context).await,
        Command::Runtimes(RuntimesCommand::List { format }) => {
            runtimes::list(format, context).await
        }
        Command::Runtimes(RuntimesCommand::Install { names }) => {
            runtimes::install(&names, context).await
        }
        Command::Runtimes(RuntimesCommand::Capabilities { format }) => {
            runtimes::capabilities(format)
        }
        Command::Runtimes(RuntimesCommand::Versions { name, installed, format }) => {
            runtimes::versions(&name, installed, format, context).await
        }
        Command::Runtimes(RuntimesCommand::Needed { suites }) => runtimes::needed(suites, context),
        Command::Runtimes(RuntimesCommand::Remove { names }) => runtimes::remove(&names, context),
        Command::Report { run, out, format } => {
            block_in_place(|| evidence::report(context, &run, &out, format))
        }
        Command::Verify(args) => block_in_place(|| evidence::verify(&args, context)),
        Command::Audit { checks, format } => {
            block_in_place(|| evidence::audit(&checks, format, context))
        }
        Command::History(args) => block_in_place(|| history::history(&args, context)),
        Command::Checkout(args) => block_in_place(|| trial::checkout(&args, context)),
        Command::Shell(args) => trial::shell(args, context).await,
        Command::Rerun(args) => trial::rerun(args, context).await,
        Command::Diff(args) => block_in_place(|| diff::diff(&args, context)),
        Command::Bisect(args) => bisect::bisect(&args, context).await,
        Command::Runs { command: None, format } => runs::list(context, format),
        Command::Runs { command: Some(RunsCommand::Prune(args)), .. } => {
            runs::prune(context, &args)
        }
        Command::Show(args) => block_in_place(|| show::show(&args, context)),
        Command::Export(args) => block_in_place(|| export::export(context, &args)),
        Command::Regrade(args) => block_in_place(|| regrade::regrade(args, context)),
    }
}

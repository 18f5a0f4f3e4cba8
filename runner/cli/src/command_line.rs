//! The `proofmark` command. It is the only part of the product that prints or exits.

use std::process::ExitCode;

use clap::Parser;
use proofmark_spec::HostEnv;
use tracing_subscriber::EnvFilter;

use crate::api::context::Context;
use crate::exit::Exit;
use crate::{args, commands, console, stale_reports};

/// The body of the binary, and no part of the library's API.
#[doc(hidden)]
pub fn command_line() -> ExitCode {
    hide_from_agents();
    let mut exit = match args::Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(message) => answer_for_parser(&message),
    };
    if let Some(cause) = console::lost() {
        console::note(&format!("error: {cause}"));
        if exit != Exit::Usage {
            exit = Exit::Evidence;
        }
    }
    (exit as u8).into()
}

fn run(cli: args::Cli) -> Exit {
    if cli.store.to_string_lossy().contains("://") {
        console::note(
            "error: --store is a directory; give an address as the RUN, or to `history` or `export --all`",
        );
        return Exit::Usage;
    }
    let context = Context::of_command(cli.store, HostEnv::capture());
    start_tracing(cli.verbose, &context.env);
    let runtime = tokio::runtime::Runtime::new().expect("the system can start threads");
    let exit = runtime.block_on(commands::dispatch(cli.command, &context)).unwrap_or_else(|stop| {
        console::note(&format!("error: {}", stop.message));
        stop.exit
    });
    runtime.shutdown_background();
    exit
}

/// Prints the help, the version, or what is wrong with the arguments.
fn answer_for_parser(message: &clap::Error) -> Exit {
    let printed = message.print();
    if !message.use_stderr() {
        console::check_stdout(printed);
        return Exit::Success;
    }
    if let Err(error) = stale_reports::withdraw_unparsed(&std::env::args_os().collect::<Vec<_>>()) {
        console::note(&format!("error: {error}"));
    }
    Exit::Usage
}

/// Otherwise an agent could read the provider keys in `/proc/PID/environ`.
pub fn hide_from_agents() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}

fn start_tracing(verbosity: u8, env: &HostEnv) {
    let filter = match (env.variable("RUST_LOG"), verbosity) {
        (Some(directives), _) => directives,
        (_, 0) => "warn",
        (_, 1) => "warn,proofmark=debug",
        _ => "debug,proofmark=trace",
    };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_writer(std::io::stderr)
        .init();
}

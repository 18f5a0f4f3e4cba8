//! The `proofmark` command. It is the only part of the product that prints or exits.

use std::process::ExitCode;

use clap::Parser;

use tracing_subscriber::EnvFilter;

use crate::{args, commands, console};

/// The body of the binary, and no part of the library's API.
#[doc(hidden)]
pub fn command_line() -> ExitCode {
    hide_from_agents();
    let cli = args::Cli::parse();
    start_tracing(cli.verbose);
    let runtime = tokio::runtime::Runtime::new().expect("the system can start threads");
    let exit =
        runtime.block_on(commands::dispatch(cli.command, &cli.store)).unwrap_or_else(|stop| {
            console::note(&format!("error: {}", stop.message));
            stop.exit
        });
    runtime.shutdown_background();
    (exit as u8).into()
}

/// Otherwise an agent could read the provider keys in `/proc/PID/environ`.
fn hide_from_agents() {
    #[cfg(target_os = "linux")]
    // SAFETY: no memory is passed.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
    }
}

fn start_tracing(verbosity: u8) {
    let filter = match (std::env::var("RUST_LOG"), verbosity) {
        (Ok(directives), _) if !directives.is_empty() => directives,
        (_, 0) => "warn".into(),
        (_, 1) => "warn,proofmark=debug".into(),
        _ => "debug,proofmark=trace".into(),
    };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_writer(std::io::stderr)
        .init();
}

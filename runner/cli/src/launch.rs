//! How a command runs a plan: with progress on stderr, until a signal stops it.

use std::num::NonZeroUsize;

use proofmark_evidence::RunManifest;
use proofmark_spec::HostEnv;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::api::context::Context;
use crate::api::execute::{Execution, Finished, PlannedRun};
use crate::api::request::{Prepared, Request};
use crate::args::Results;
use crate::exit::{Exit, Stop};
use crate::progress::Display;

/// What the flags choose, with a token that a signal cancels.
pub fn execution(jobs: Option<NonZeroUsize>, results: Option<&Results>) -> Execution {
    Execution {
        jobs: jobs.map(Into::into),
        reports: results.map(|results| results.out.clone()),
        sign_key: results.and_then(|results| results.sign_key.clone()),
        labels: results.map(Results::labels).unwrap_or_default(),
        cancel: cancel_on_signal(),
    }
}

/// Plans a new run, and prints its warnings.
pub fn plan(request: Request, context: &Context) -> Result<PlannedRun, Stop> {
    match tokio::task::block_in_place(|| request.prepare(context, &mut crate::console::warn))? {
        Prepared::Planned(planned) => Ok(*planned),
        Prepared::Finished(_) => unreachable!("nothing is resumed"),
    }
}

/// Runs a plan with progress on stderr.
pub async fn execute(planned: PlannedRun, context: &Context) -> Result<Finished, Stop> {
    let (context, mut display) = (context.clone(), Display::default());
    // On a worker, the scheduler and the trials need not wake each other's threads.
    let run = tokio::spawn(async move {
        planned.execute(&context, move |progress| display.show(progress)).await
    });
    Ok(run.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))?)
}

/// Moves to where a run was started. The paths of this command's own flags keep their meaning.
pub fn return_to(
    manifest: &RunManifest,
    results: Option<&mut Results>,
    context: &Context,
) -> Context {
    if let Some(results) = results {
        results.out = context.absolute(&results.out);
        results.sign_key = results.sign_key.as_deref().map(|key| context.absolute(key));
    }
    let store = context.absolute(context.store_path());
    match std::env::set_current_dir(&manifest.directory) {
        Ok(()) => Context::of_command(store, HostEnv::capture()),
        Err(_) => context.clone(),
    }
}

/// The first signal stops the trials in order. A second leaves at once, and each helper then kills
/// what it supervises. A hangup is never the second, since a terminal that closes may send two.
pub fn cancel_on_signal() -> CancellationToken {
    let cancel = CancellationToken::new();
    let listen = |kind| signal(kind).expect("signals can be handled");
    let (mut interrupt, mut terminate, token) =
        (listen(SignalKind::interrupt()), listen(SignalKind::terminate()), cancel.clone());
    if !ignores_hangups() {
        let (mut hangup, token) = (listen(SignalKind::hangup()), cancel.clone());
        tokio::spawn(async move {
            hangup.recv().await;
            token.cancel();
        });
    }
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if token.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            token.cancel();
        }
    });
    cancel
}

/// Whether the command was started so, as by `nohup`.
fn ignores_hangups() -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

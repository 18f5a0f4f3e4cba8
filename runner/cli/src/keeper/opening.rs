//! How a host starts a session's keeper, or finds one.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use proofmark_evidence::RunDir;
use proofmark_sandbox::HELPER_ARGUMENT;
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::link::Link;
use super::messages::{Commission, Inbox, Refusal, VERSION};
use super::process;
use crate::api::conductor::Line;
use crate::api::context::Context;
use crate::api::error::{Error, public};
use crate::api::helper::helper_program;
use crate::api::host::Host;
use crate::api::job::{Job, Patience, SESSION_PROMPT};
use crate::api::plan::plan;
use crate::api::request::Request;

/// Has a keeper open the job's session, and attaches to it.
pub async fn open(host: &Host, job: Job, patience: Patience) -> Result<(Line, Arc<Link>), Error> {
    host.fault.clone().map_or(Ok(()), |fault| Err(Error::Invalid(fault)))?;
    job.check()?;
    let context = Context::of_library(host.clone());
    refuse_callbacks(&context, &job)?;
    let Request { manifest, replay, gate, execution, .. } = job.request;
    let commission = Commission {
        version: VERSION.into(),
        store: context.absolute(&host.store),
        helper: helper_program(&context.env, host.helper.clone()),
        relays_approvals: host.hooks.approve.is_some() || manifest.approvals.is_none(),
        relays_questions: host.hooks.answer.is_some(),
        manifest,
        replay,
        gate,
        reports: execution.reports,
        sign_key: execution.sign_key,
        labels: execution.labels,
        patience,
    };
    let directory = execution
        .cancel
        .run_until_cancelled(start(&commission))
        .await
        .ok_or(Error::Cancelled)??;
    let run = context.store().find(&directory.to_string_lossy()).map_err(public)?;
    Link::connect(host, run, 0, execution.cancel).await
}

/// Attaches to a session by its run's name.
pub async fn attach(host: &Host, name: &str, cursor: u64) -> Result<(Line, Arc<Link>), Error> {
    let found = Context::of_library(host.clone()).store().find(name);
    let run = found.and_then(RunDir::absolute).map_err(public)?;
    let is_session =
        run.started().map_err(public)?.options.prompt.as_deref() == Some(SESSION_PROMPT);
    if !is_session || !run.post().was_ever_kept() {
        return Err(Error::Invalid(format!("run {} is not a detachable session", run.id())));
    }
    Link::connect(host, run, cursor, CancellationToken::new()).await
}

/// A keeper cannot run the host's code, and must not go on without it.
fn refuse_callbacks(context: &Context, job: &Job) -> Result<(), Error> {
    let hooks = &context.host.hooks;
    let asked = [
        ("`credentials`", hooks.keys.is_some()),
        ("`authorize_models`", hooks.authorize_model.is_some()),
        ("`authorize_servers`", hooks.authorize_server.is_some()),
        ("`authorize_tools`", hooks.authorize_tool.is_some()),
    ];
    let plans = |context: &Context| {
        context.loader().and_then(|mut loader| plan(&job.request.manifest, &mut loader)).map(drop)
    };
    plans(context).map_err(public)?;
    let is_named = || plans(&Context::of_library(Host::new(context.store_path()))).is_err();
    let needed = asked.into_iter().find(|(_, is_set)| *is_set).map(|(name, _)| name);
    match needed.or_else(|| is_named().then_some("runtime or tools")) {
        Some(what) => Err(Error::Unsupported(format!(
            "the session needs the host's own {what}, so it cannot detach"
        ))),
        None => Ok(()),
    }
}

/// Returns the directory of the keeper's run, once its runtime is ready.
async fn start(commission: &Commission) -> Result<PathBuf, Error> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::Session(format!("cannot start {} as a keeper: {cause}", commission.helper.display()))
    };
    let text = serde_json::to_vec(commission).map_err(|cause| failed(&cause))?;
    let mut command = process::command(&commission.helper);
    command.args([HELPER_ARGUMENT, super::ARGUMENT]).stdin(Stdio::piped()).stderr(Stdio::null());
    let mut keeper = command.spawn().map_err(|cause| failed(&cause))?;
    let (mut stdin, stdout) =
        keeper.stdin.take().zip(keeper.stdout.take()).expect("both are piped");
    stdin.write_all(&text).await.map_err(|cause| failed(&cause))?;
    drop(stdin);
    let said: Option<Result<PathBuf, Refusal>> = Inbox::new(stdout).next().await;
    Ok(said.ok_or_else(|| failed(&"it ended without a word"))??)
}

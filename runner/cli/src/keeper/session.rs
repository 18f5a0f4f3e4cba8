//! The keeper of a session. It opens one as any host would, and leads it for whoever attaches.

use std::process::ExitCode;
use std::sync::Arc;

use futures_util::FutureExt;
use proofmark_evidence::Status;
use proofmark_runtimes::Capability;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::desk::Desk;
use super::messages::{
    Answer, Commission, Ending, Matter, Notice, Order, Refusal, VERSION, line, split,
};
use super::process;
use crate::api::conductor::{Conductor, Line, TurnResult, joined};
use crate::api::error::{Error, public};
use crate::api::host::Host;
use crate::api::job::Job;
use crate::command_line::hide_from_agents;
use crate::launch::cancel_on_signal;

/// Follows the helper's own argument.
pub const ARGUMENT: &str = "keep";

/// What every caller's orders act on.
struct Keeper {
    desk: Desk,
    conductor: Box<dyn Conductor>,
    capabilities: Vec<Capability>,
    cancel: CancellationToken,
    /// The turns, in the order in which they end.
    turns: mpsc::UnboundedSender<Result<oneshot::Receiver<TurnResult>, Error>>,
}

/// Reads a [`Commission`] from stdin, and says on stdout where its run is, or why there is none.
pub fn session_main() -> ExitCode {
    hide_from_agents();
    let kept = serde_json::from_reader(std::io::stdin().lock())
        .ok()
        .filter(|commission: &Commission| commission.version == VERSION)
        .ok_or_else(|| Error::Invalid(format!("the helper is of another release, {VERSION}")))
        .and_then(|commission| {
            let runtime = tokio::runtime::Runtime::new().expect("the system can start threads");
            let kept = runtime.block_on(keep(commission));
            runtime.shutdown_background();
            kept
        });
    let Err(error) = kept else { return ExitCode::SUCCESS };
    let _ = process::report_and_let_go(&line(&Err::<(), _>(Refusal::from(error))));
    ExitCode::FAILURE
}

async fn keep(commission: Commission) -> Result<(), Error> {
    let (desk, cancel, patience) = (Desk::default(), cancel_on_signal(), commission.patience);
    let (host, reports) = (host_of(&commission, &desk), commission.reports.clone());
    let Line { run, capabilities, conductor, report } =
        Line::open(host, job_of(commission, &cancel)).await?;
    let announced = process::take_post(&run).map_err(public).and_then(|taken| {
        if !capabilities.contains(&Capability::Detach) {
            return Err(Error::Unsupported("the runtime does not offer `detach`".into()));
        }
        let told = process::report_and_let_go(&line(&Ok::<_, ()>(run.path())));
        told.map(|()| taken).map_err(|gone| Error::Session(gone.to_string()))
    });
    let (post, listener) = match announced {
        Ok(taken) => taken,
        Err(refusal) => {
            cancel.cancel();
            return joined(report).await.and(Err(refusal));
        }
    };

    let (turns, mut unended) = mpsc::unbounded_channel();
    let keeper = Arc::new(Keeper { desk, conductor, capabilities, cancel, turns });
    let take_calls = async {
        for number in 0.. {
            tokio::spawn(keeper.clone().serve(number, process::accept(&listener).await));
        }
    };
    let follow_turns = async {
        while let Some(turn) = unended.recv().await {
            let ended = || Err((Status::Error, "the session has ended".into()));
            keeper.desk.end_turn(match turn {
                Ok(result) => result.await.unwrap_or_else(|_| ended()),
                Err(refusal) => Err((Status::Unsupported, refusal.to_string())),
            });
        }
    };
    let close_when_idle = keeper.desk.idle_for(patience.idle).map(|()| keeper.conductor.close());
    let report = tokio::select! {
        biased;
        _ = async { tokio::join!(follow_turns, take_calls, close_when_idle) } => unreachable!("calls never end"),
        report = joined(report) => report,
    };
    let ending = match report {
        Ok(report) => Ending { warnings: report.warnings, reports, ..Ending::default() },
        Err(error) => Ending { failure: Some(error.to_string()), ..Ending::default() },
    };
    post.leave(&ending).map_err(public)
}

/// A host whose approvals and questions wait on the desk.
fn host_of(commission: &Commission, desk: &Desk) -> Host {
    let mut host = Host::new(&commission.store).helper(&commission.helper);
    let (desk, deadline, clock) =
        (desk.clone(), commission.patience.answer, host.hooks.waits.clone());
    let ask = move |matter| desk.clone().ask(matter, deadline, clock.clone());
    if commission.relays_approvals {
        let ask = ask.clone();
        let is_yes = |answer| matches!(answer, Answer::Approval(true));
        host.hooks.approve = Some(Arc::new(move |call| {
            ask(Matter::Approval(call)).map(move |it| it.map(is_yes)).boxed()
        }));
    }
    if commission.relays_questions {
        let text = |answer| if let Some(Answer::Question(text)) = answer { text } else { None };
        host.hooks.answer =
            Some(Arc::new(move |asked| ask(Matter::Question(asked)).map(text).boxed()));
    }
    host
}

fn job_of(commission: Commission, cancel: &CancellationToken) -> Job {
    let Commission { manifest, replay, gate, reports, sign_key, labels, .. } = commission;
    let mut job = Job::session().cancel_on(cancel);
    let request = &mut job.request;
    (request.manifest, request.replay, request.gate) = (manifest, replay, gate);
    let execution = &mut request.execution;
    (execution.reports, execution.sign_key, execution.labels) = (reports, sign_key, labels);
    job
}

impl Keeper {
    /// Anyone who may call can cancel. All else is for the one host.
    async fn serve(self: Arc<Self>, caller: u64, stream: UnixStream) {
        let (mut inbox, outbox) = split(stream);
        while let Some(order) = inbox.next().await {
            match order {
                Order::Cancel => self.cancel.cancel(),
                Order::Attach { version } if version == VERSION => {
                    self.desk.seat(caller, outbox.clone(), self.capabilities.clone())
                }
                Order::Attach { .. } => {
                    let refusal = format!("the session is kept by another release, {VERSION}");
                    let _ = outbox.send(Notice::Refused(refusal));
                }
                _ if !self.desk.is_host(caller) => break,
                Order::Turn(order) => {
                    self.desk.begin_turn(order.branch);
                    let _ = self.turns.send(self.conductor.ask(order));
                }
                Order::Control(branch, control) => drop(self.conductor.control(branch, control)),
                Order::Answer(number, answer) => self.desk.answer(number, answer),
                Order::Close => self.conductor.close(),
            }
        }
        self.desk.unseat(caller);
    }
}

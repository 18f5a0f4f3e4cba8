//! One trial's way through the gateway.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use proofmark_evidence::{Payload, Source, TrialLog, Usage, random_hex};
use proofmark_spec::Step;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Routes;
use super::ledger::{Halt, Ledger, TurnWire};
use crate::scripted::Script;
use crate::{Dialect, Endpoint, Recording, Spending};

/// How long a reply may trail the runtime's word that its turn is over.
const SETTLE: Duration = Duration::from_secs(2);

/// A trial's address names it, so that even a request with the wrong credential is charged to it.
pub(super) const TAG_PREFIX: &str = "/trial-";
pub(super) const TAG_LENGTH: usize = 12;

#[derive(Clone)]
pub enum Upstream {
    Scripted,
    Provider(Arc<Endpoint>),
    /// An earlier trial's replies, and this trial's directory, which takes the place of that one's.
    Replay(Arc<Recording>, PathBuf),
}

pub type Permit = Box<dyn Fn(&str) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

pub struct RouteConfig {
    pub log: TrialLog,
    pub upstream: Upstream,
    pub dialect: Box<dyn Dialect>,
    /// Whether the provider's own search, fetch and MCP tools may be passed on.
    pub allow_network: bool,
    /// The most replies that one turn may take.
    pub max_iterations: Option<u64>,
    /// Stops a runtime that retries a failing model in a loop.
    pub max_failures_in_a_row: u64,
    pub spending: Spending,
    /// Its requests are those of a check, and not of the agent.
    pub is_judge: bool,
    /// Asked before each request, with the name of the model that it calls.
    pub permit: Option<Permit>,
}

pub struct TurnConfig<'a> {
    /// `None` goes on with what is left of the last turn's.
    pub script: Option<&'a [Step]>,
    /// The name that the runtime was told.
    pub model: &'a str,
    /// Keeps the turn's requests waiting until [`Route::release`].
    pub hold: bool,
    /// Counts every request as the turn's own, as for a compaction, which looks like a side request.
    pub all_main: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    Open,
    Armed,
    /// A request is waiting.
    Holding,
}

pub(super) struct RouteState {
    pub setup: RouteConfig,
    pub tag: String,
    ledger: Mutex<Ledger>,
    pub hold: watch::Sender<Hold>,
    pub halt: watch::Sender<Option<Halt>>,
    /// How many of the turn's own requests are unanswered.
    pub open_requests: watch::Sender<usize>,
    pub ended: CancellationToken,
    pub exchanges: TaskTracker,
}

impl RouteState {
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    pub fn told_model(&self) -> String {
        self.ledger().told_model.clone()
    }

    /// The first reason to stop is the one that stands.
    pub fn stop_trial(&self, halt: Halt) {
        self.halt.send_if_modified(|first| first.is_none() && first.replace(halt).is_none());
    }

    /// Runtimes also post telemetry, so this spoils only a turn that makes no model request.
    pub async fn note_refused(&self, message: &str) {
        let is_new = self
            .ledger()
            .turn
            .refused
            .replace(message.to_owned())
            .is_none_or(|last| last != message);
        if is_new {
            self.setup
                .log
                .emit(Source::Gateway, Payload::warning("refused_request", message))
                .await;
        }
    }

    /// A request that never reached a model still failed, whatever the runtime makes of it.
    pub async fn note_unreadable(&self, message: &str) {
        self.ledger().note_unreadable(message);
        self.setup.log.emit(Source::Gateway, Payload::warning("unreadable_request", message)).await;
    }
}

/// The trial's credential is valid until this is dropped.
pub struct Route {
    pub(super) shared: Arc<RouteState>,
    credential: String,
    routes: Routes,
}

impl Route {
    pub(super) fn new(setup: RouteConfig, routes: Routes) -> Self {
        let shared = Arc::new(RouteState {
            setup,
            tag: random_hex::<{ TAG_LENGTH / 2 }>(),
            ledger: Mutex::default(),
            hold: watch::Sender::new(Hold::Open),
            halt: watch::Sender::new(None),
            open_requests: watch::Sender::new(0),
            ended: CancellationToken::new(),
            exchanges: TaskTracker::new(),
        });
        let credential = format!("pm-{}", random_hex::<16>());
        routes.lock().insert(credential.clone(), shared.clone());
        Self { shared, credential, routes }
    }

    /// The trial's address on the gateway's port.
    pub fn url(&self, port: u16) -> String {
        format!("http://127.0.0.1:{port}{TAG_PREFIX}{}", self.shared.tag)
    }

    pub fn credential(&self) -> &str {
        &self.credential
    }

    pub fn begin_turn(&self, turn: &TurnConfig<'_>) {
        self.shared.ledger().begin_turn(turn.script.map(Script::new), turn.model, turn.all_main);
        self.shared.hold.send_replace(if turn.hold { Hold::Armed } else { Hold::Open });
    }

    /// The steps that have not been played.
    pub fn rest_of_script(&self) -> Vec<Step> {
        self.shared.ledger().script.rest()
    }

    /// Resolves once a request of a held turn is waiting.
    pub async fn holding(&self) {
        let _ = self.shared.hold.subscribe().wait_for(|hold| *hold == Hold::Holding).await;
    }

    pub fn release(&self) {
        self.shared.hold.send_replace(Hold::Open);
    }

    /// Resolves when the gateway decides that the trial cannot go on.
    pub async fn halted(&self) -> Halt {
        let mut halt = self.shared.halt.subscribe();
        let decided = halt.wait_for(Option::is_some).await.ok().and_then(|halt| halt.clone());
        decided.expect("the route holds the sender")
    }

    pub fn halt(&self) -> Option<Halt> {
        self.shared.halt.borrow().clone()
    }

    /// Waits a little for replies still on their way, so that [`Self::turn`] is final.
    pub async fn settle(&self) {
        let mut open = self.shared.open_requests.subscribe();
        let _ = tokio::time::timeout(SETTLE, open.wait_for(|open| *open == 0)).await;
    }

    /// What has crossed the wire in this turn.
    pub fn turn(&self) -> TurnWire {
        self.shared.ledger().turn.clone()
    }

    /// The arguments of one of the turn's calls. A runtime may put a prefix before the model's id.
    pub fn arguments_of(&self, id: &str) -> Option<serde_json::Value> {
        let ledger = self.shared.ledger();
        let call = ledger
            .turn
            .tool_calls
            .iter()
            .rfind(|call| !call.id.is_empty() && id.ends_with(&call.id))?;
        serde_json::from_str(&call.arguments).ok()
    }

    /// Revokes the credential and ends what is in flight. Returns the count of requests, and
    /// their usage.
    pub async fn close(&self) -> (u64, Usage) {
        self.revoke();
        self.shared.exchanges.close();
        self.shared.exchanges.wait().await;
        let requests = self.shared.ledger().requests;
        (requests, self.usage())
    }

    /// Of every request so far, side requests included.
    pub fn usage(&self) -> Usage {
        Usage::total(self.shared.ledger().usage.iter().copied())
    }

    fn revoke(&self) {
        self.routes.lock().remove(&self.credential);
        self.shared.ended.cancel();
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.revoke();
    }
}

//! Events for the host. They are read back from the log, so a sink sees only what is stored and
//! redacted, and a slow one holds up no agent.

use std::sync::Arc;

use proofmark_evidence::{Blobs, RunDir, follow};
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::{BoxError, Error, public};

/// One line of the evidence log, with its large values in place.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Event {
    /// From 0.
    pub seq: u64,
    /// RFC 3339.
    pub time: String,
    /// Such as `tool.called`.
    pub kind: String,
    /// `runner`, `runtime`, `gateway` or `workspace`.
    pub source: String,
    /// The id of its trial.
    pub trial: Option<String>,
    /// The id of its workflow step.
    pub step: Option<String>,
    /// As the evidence format describes for its kind.
    pub data: Value,
    /// The runtime's own frame.
    pub raw: Option<Value>,
}

/// What a sink's error means.
#[derive(Clone)]
#[non_exhaustive]
pub enum OnFailure {
    /// The callback is told, and the sink still gets later events.
    Continue(Arc<dyn Fn(BoxError) + Send + Sync>),
    /// What is left of the run is cancelled, and it ends with [`Error::Sink`].
    FailRun,
}

type Deliver = Arc<dyn Fn(&Event) -> Result<(), BoxError> + Send + Sync>;

/// A host's callback for events, and what its failure means.
#[derive(Clone)]
pub(crate) struct Sink(pub Deliver, pub OnFailure);

/// Follows one run's log.
pub(crate) struct Tail {
    reading: JoinHandle<Result<(), Error>>,
    running: DropGuard,
}

impl Tail {
    /// Starts to deliver a run's events, from the `seq` of `cursor` on. A sink that fails the run cancels `cancel`.
    pub fn start(run: &RunDir, cursor: u64, sinks: Vec<Sink>, cancel: CancellationToken) -> Self {
        let (run, ended) = (run.clone(), CancellationToken::new());
        let running = ended.clone().drop_guard();
        let read = move || {
            // Also if a sink panics.
            let (on_failure, blobs, mut failure) = (cancel.drop_guard(), run.blobs(), None);
            let followed = follow(
                &run,
                || !ended.is_cancelled(),
                |stored| {
                    if stored.seq < cursor {
                        return Ok(());
                    }
                    let event = Event::of(stored, &blobs)?;
                    sinks.iter().try_for_each(|sink| sink.take(&event)).map_err(|cause| {
                        failure = Some(Error::Sink(cause));
                        proofmark_evidence::Error::Usage(String::new())
                    })
                },
            );
            followed
                .map(|_| drop(on_failure.disarm()))
                .map_err(|error| failure.unwrap_or_else(|| public(error)))
        };
        Self { reading: tokio::task::spawn_blocking(read), running }
    }

    /// Returns once every event has been delivered.
    pub async fn finish(self) -> Result<(), Error> {
        drop(self.running);
        self.reading.await.unwrap_or_else(|panic| Err(Error::Sink(panic.into())))
    }
}

impl Sink {
    fn take(&self, event: &Event) -> Result<(), BoxError> {
        match (self.0(event), &self.1) {
            (Err(cause), OnFailure::Continue(tell)) => {
                tell(cause);
                Ok(())
            }
            (delivered, _) => delivered,
        }
    }
}

impl Event {
    fn of(
        stored: &proofmark_evidence::Event<'_>,
        blobs: &Blobs,
    ) -> Result<Self, proofmark_evidence::Error> {
        Ok(Self {
            seq: stored.seq,
            time: stored.ts.into(),
            kind: stored.kind.into(),
            source: stored.source.into(),
            trial: stored.trial().map(Into::into),
            step: stored.step().map(Into::into),
            data: stored.inflated_data(blobs)?,
            raw: stored.inflated_raw(blobs)?,
        })
    }
}

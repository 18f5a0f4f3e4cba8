//! The two ways for a host to get a run's events: a callback, or a stream.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::Stream;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::error::{BoxError, Error};
use super::host::Host;
use super::job::Job;
use super::report::Report;
use super::sink::{Event, OnFailure, Sink};

/// A running job, as a [`Stream`] of its events. Dropping it cancels the job.
#[must_use]
pub struct Events {
    events: mpsc::Receiver<Event>,
    run: JoinHandle<Result<Report, Error>>,
    _cancel: DropGuard,
}

impl Host {
    /// Gives every event of every run to `deliver`, in order, on a thread where it may block. The
    /// evidence log is written whatever becomes of a sink.
    pub fn sink(
        mut self,
        deliver: impl Fn(&Event) -> Result<(), BoxError> + Send + Sync + 'static,
        on_failure: OnFailure,
    ) -> Self {
        self.sinks.push(Sink(Arc::new(deliver), on_failure));
        self
    }

    /// Starts a job in the background.
    pub fn stream(&self, job: Job) -> Events {
        let (sender, events) = mpsc::channel(256);
        // One who has stopped listening has lost nothing that the log lacks.
        let deliver = move |event: &Event| {
            let _ = sender.blocking_send(event.clone());
            Ok(())
        };
        let (host, _cancel) = (
            self.clone().sink(deliver, OnFailure::FailRun),
            job.request.execution.cancel.clone().drop_guard(),
        );
        Events { events, run: tokio::spawn(async move { host.run(job).await }), _cancel }
    }
}

impl Events {
    /// `None` once the job has ended.
    pub async fn next(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Waits for the job's end, and passes over the events that have not been read.
    pub async fn finish(self) -> Result<Report, Error> {
        drop(self.events);
        self.run.await.unwrap_or_else(|panic| Err(Error::Evidence(panic.to_string())))
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_recv(context)
    }
}

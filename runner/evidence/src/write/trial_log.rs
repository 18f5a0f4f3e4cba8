//! One trial's view of the log.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Mutex;

use super::deltas::{DeltaGuard, Pending};
use super::draft::Draft;
use super::event_buffer::EventBuffer;
use super::log::Log;
use super::redact::Redactor;
use crate::format::kinds::{Kind, Payload};
use crate::format::vocabulary::Source;

/// Appends events under one trial's id.
#[derive(Clone)]
pub struct TrialLog {
    log: Log,
    trial: Arc<str>,
    /// The workflow step whose events these are.
    step: Option<Arc<str>>,
    /// Only a run with secrets pays for holding text back.
    guard: Option<Arc<Mutex<DeltaGuard>>>,
    buffer: Option<Arc<Mutex<EventBuffer>>>,
    requests: Arc<AtomicU64>,
}

impl TrialLog {
    /// The view of the trial with this id.
    pub fn new(log: &Log, trial: &str) -> Self {
        let guard = (!log.redactor().is_empty()).then(Arc::default);
        Self {
            log: log.clone(),
            trial: trial.into(),
            step: None,
            guard,
            buffer: None,
            requests: Arc::default(),
        }
    }

    /// Also keeps the events, if they are `wanted`, for checks to read back.
    pub fn keeping(self, wanted: bool) -> Self {
        Self { buffer: wanted.then(|| Arc::new(Mutex::new(EventBuffer::new()))), ..self }
    }

    /// Steps run side by side, so each has its own streams of text.
    pub fn for_step(&self, step: Option<&str>) -> Self {
        Self {
            step: step.map(Into::into),
            guard: self.guard.as_ref().map(|_| Arc::default()),
            ..self.clone()
        }
    }

    /// The workflow step whose events these are.
    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    /// The trial's id.
    pub fn trial(&self) -> &str {
        &self.trial
    }

    /// The kept events of these kinds.
    pub async fn kept(&self, kinds: &[Kind]) -> io::Result<Vec<Payload>> {
        self.buffer.as_ref().ok_or(io::ErrorKind::NotFound)?.lock().await.payloads(kinds)
    }

    /// Writes the kept events as JSON Lines.
    pub async fn copy_kept(&self, target: &mut impl Write) -> io::Result<()> {
        self.buffer.as_ref().ok_or(io::ErrorKind::NotFound)?.lock().await.copy_to(target)
    }

    /// Numbers a model request, whichever agent or judge of the trial makes it.
    pub fn next_request(&self) -> u64 {
        self.requests.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// The whole run's log.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// What removes the run's secrets.
    pub fn redactor(&self) -> &Redactor {
        self.log.redactor()
    }

    /// Appends an event.
    pub async fn emit(&self, source: Source, payload: Payload) {
        self.emit_with_raw(source, payload, None).await;
    }

    /// Appends a warning of the runner's.
    pub async fn warn(&self, code: &str, message: impl Into<String>) {
        self.emit(Source::Runner, Payload::warning(code, message)).await;
    }

    /// `raw` is the frame that the event was read from.
    pub async fn emit_with_raw(&self, source: Source, payload: Payload, raw: Option<&[u8]>) {
        if let Some(buffer) = &self.buffer {
            buffer.lock().await.add(source, self.step(), &payload);
        }
        // A request that is carried over from another run comes with its number.
        if let Payload::ModelRequested(request) = &payload {
            self.requests.fetch_max(request.request, Ordering::Relaxed);
        }
        let Some(guard) = &self.guard else {
            return self.submit(source, payload, raw).await;
        };
        let event = Pending { source, payload, raw: raw.map(<[u8]>::to_vec) };
        let mut guard = guard.lock().await;
        for Pending { source, payload, raw } in guard.admit(event, self.redactor()) {
            self.submit(source, payload, raw.as_deref()).await;
        }
    }

    async fn submit(&self, source: Source, payload: Payload, raw: Option<&[u8]>) {
        let draft =
            Draft::event([Some(&self.trial), self.step()], source, &payload, raw, self.redactor());
        drop(payload);
        self.log.submit(draft).await;
    }
}

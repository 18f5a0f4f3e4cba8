//! One trial's view of the log.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::deltas::{DeltaGuard, Pending};
use crate::draft::Draft;
use crate::{Log, Payload, Redactor, Source};

#[derive(Clone)]
pub struct TrialLog {
    log: Log,
    trial: Arc<str>,
    /// Only a run with secrets pays for holding text back.
    guard: Option<Arc<Mutex<DeltaGuard>>>,
}

impl TrialLog {
    pub fn new(log: &Log, trial: &str) -> Self {
        let guard = (!log.redactor().is_empty()).then(Arc::default);
        Self { log: log.clone(), trial: trial.into(), guard }
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn redactor(&self) -> &Redactor {
        self.log.redactor()
    }

    pub async fn emit(&self, source: Source, payload: Payload) {
        self.emit_with_raw(source, payload, None).await;
    }

    pub async fn warn(&self, code: &str, message: impl Into<String>) {
        self.emit(Source::Runner, Payload::warning(code, message)).await;
    }

    /// `raw` is the frame that the event was read from.
    pub async fn emit_with_raw(&self, source: Source, payload: Payload, raw: Option<&[u8]>) {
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
        let draft = Draft::event(Some(&self.trial), source, &payload, raw, self.redactor());
        drop(payload);
        self.log.submit(draft).await;
    }
}

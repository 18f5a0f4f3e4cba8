//! Steers and interrupts a turn while it runs.

use std::time::Duration;

use proofmark_evidence::payload::SessionControlled;
use proofmark_evidence::{Payload, Source};
use proofmark_grade::Fault;
use proofmark_runtimes::{Context, Control};
use proofmark_spec::Span;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::sleep;

/// How long the model's reply is kept back after a steer, so that the runtime has it in hand first.
const STEER_LEAD: Duration = Duration::from_millis(500);
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(15);

pub(super) async fn note(context: &Context, operation: &str, detail: Value) {
    let controlled = SessionControlled { operation: operation.into(), detail };
    context.recorder.log.emit(Source::Runner, Payload::SessionControlled(controlled)).await;
}

/// Sends what the case has `planned`, after its delay, and whatever comes in `live`. Resolves only
/// if the runtime ignores an interrupt.
pub(super) async fn interfere(
    context: &Context,
    (mut planned, delay): (Option<Control>, Option<Span>),
    mut live: Option<mpsc::UnboundedReceiver<Control>>,
    controls: &mpsc::Sender<Control>,
    sent: &mut Option<Control>,
) -> Fault {
    match delay {
        Some(delay) => sleep(delay.0).await,
        None if planned.is_some() => context.route.holding().await,
        None => {}
    }
    loop {
        let next = match &mut live {
            Some(live) => live.recv().await,
            None => planned.take(),
        };
        let Some(control) = next else { return std::future::pending().await };
        match &control {
            Control::Steer(text) => note(context, "steer", json!({"text": text})).await,
            Control::Interrupt => note(context, "interrupt", Value::Null).await,
        }
        *sent = controls.send(control.clone()).await.ok().map(|()| control.clone());
        if matches!(control, Control::Interrupt) {
            sleep(INTERRUPT_PATIENCE).await;
            return Fault::agent(format!(
                "the turn went on for {INTERRUPT_PATIENCE:?} after it was interrupted"
            ));
        } else if live.is_none() {
            sleep(STEER_LEAD).await;
            context.route.release();
        }
    }
}

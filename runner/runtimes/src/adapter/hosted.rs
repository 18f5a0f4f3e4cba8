//! A runtime that the embedding program registered.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use proofmark_evidence::payload::RuntimeStarted;
use proofmark_evidence::{Payload, Source};
use tokio::sync::mpsc;

use crate::hooks::{HostRuntime, HostSetup};
use crate::session::{Closing, Control, Failure, Operation, Session, TurnEnd};
use crate::trial::Context;

/// The host's session. It is opened within [`Operation::Open`], where the trial's deadline applies.
struct Hosted {
    open: HostRuntime,
    setup: Option<HostSetup>,
    session: Option<Box<dyn Session>>,
}

pub(super) async fn start(
    context: &Arc<Context>,
    system_prompt: Option<&str>,
    port: u16,
) -> Result<Box<dyn Session>, Failure> {
    let Context { binding, sandbox, recorder, route, .. } = &**context;
    let Some(open) = binding.hooks.runtimes.get(&binding.descriptor.name).cloned() else {
        return Err(format!("the host has no runtime `{}`", binding.descriptor.name).into());
    };
    let started = RuntimeStarted { command: Vec::new(), enforcement: Vec::new() };
    recorder.log.emit(Source::Runner, Payload::RuntimeStarted(started)).await;
    sandbox.scratch.make()?;
    let context = Arc::downgrade(context);
    let setup = HostSetup {
        workspace: sandbox.scratch.workspace().into(),
        system_prompt: system_prompt.map(str::to_owned),
        model: binding.model_name().to_owned(),
        base_url: route.url(port),
        api_key: route.credential().to_owned(),
        log: recorder.log.clone(),
        record: Arc::new(move |(events, frame)| Box::pin(record(context.clone(), events, frame))),
    };
    Ok(Box::new(Hosted { open, setup: Some(setup), session: None }))
}

async fn record(context: Weak<Context>, events: Vec<Payload>, frame: String) {
    let Some(context) = context.upgrade() else { return };
    let mut raw = Some(frame.as_bytes());
    for event in events {
        context.record(event, raw.take()).await;
    }
}

#[async_trait]
impl Session for Hosted {
    async fn perform(
        &mut self,
        operation: Operation,
        controls: &mut mpsc::Receiver<Control>,
    ) -> Result<TurnEnd, Failure> {
        if let Some(setup) = self.setup.take() {
            let opened = (self.open)(setup).await;
            self.session =
                Some(opened.map_err(|error| format!("the runtime could not start: {error}"))?);
            return Ok(TurnEnd::completed());
        }
        let session = self.session.as_mut().expect("only `close` follows a failed opening");
        session.perform(operation, controls).await
    }

    async fn close(&mut self, closing: Closing) {
        if let Some(mut session) = self.session.take() {
            session.close(closing).await;
        }
    }

    fn conversation(&self) -> Option<String> {
        None
    }
}

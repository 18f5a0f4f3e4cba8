//! Keeps a harness's servers running for as long as any runtime's session needs them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use proofmark_evidence::payload::TurnOutcome;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{Closing, Context, Control, Failure, Operation, Runtime, Session, Start, TurnEnd};

/// How long a runtime that connects in the background is given, before it is prompted.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct WithServers;

#[async_trait]
impl Runtime for WithServers {
    async fn start(
        &self,
        context: Arc<Context>,
        start: Start,
        model: &str,
    ) -> Result<Box<dyn Session>, Failure> {
        Ok(Box::new(Served { context, start, model: model.to_owned(), agent: None }))
    }
}

/// Everything starts within [`Operation::Open`], where the trial's deadline applies.
struct Served {
    context: Arc<Context>,
    start: Start,
    model: String,
    agent: Option<Box<dyn Session>>,
}

#[async_trait]
impl Session for Served {
    async fn perform(
        &mut self,
        operation: Operation,
        controls: &mut mpsc::Receiver<Control>,
    ) -> Result<TurnEnd, Failure> {
        let context = self.context.clone();
        let agent = match &mut self.agent {
            Some(agent) => agent,
            unstarted => {
                super::start(&context).await?;
                let runtime = context.binding.agent();
                unstarted
                    .insert(runtime.start(context.clone(), self.start.clone(), &self.model).await?)
            }
        };
        let (opens, prompts) =
            (matches!(operation, Operation::Open), matches!(operation, Operation::Prompt(_)));
        let end = agent.perform(operation, controls).await?;
        let completed = end.outcome == TurnOutcome::Completed;
        if opens && completed && context.binding.row.mcp.connects_in_background {
            let listed = self.listings().into_iter().map(|(_, listed)| listed.cancelled_owned());
            let _ = tokio::time::timeout(CONNECT_LIMIT, join_all(listed)).await;
        }
        if let Some(failure) = context.mcp.state().failure.clone() {
            return Err(failure.into());
        }
        // Runtimes go on without a server that they could not reach, and call that success.
        match self.listings().into_iter().find(|(_, listed)| !listed.is_cancelled()) {
            Some((server, _)) if prompts && completed => {
                Err(format!("the runtime never asked for the tools of the MCP server `{server}`")
                    .into())
            }
            _ => Ok(end),
        }
    }

    async fn settle(&mut self) {
        if let Some(agent) = &mut self.agent {
            agent.settle().await;
        }
    }

    async fn close(&mut self, closing: Closing) {
        if let Some(agent) = &mut self.agent {
            agent.close(closing).await;
        }
        if closing != Closing::ToResume {
            self.context.mcp.stop().await;
        }
    }

    fn conversation(&self) -> Option<String> {
        self.agent.as_ref()?.conversation()
    }

    fn is_usable(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.is_usable())
    }
}

impl Served {
    /// Each server that has an endpoint, and the sign that the agent has asked for its tools.
    fn listings(&self) -> Vec<(String, CancellationToken)> {
        let state = self.context.mcp.state();
        state
            .endpoints
            .iter()
            .map(|endpoint| (endpoint.server.clone(), endpoint.listed.clone()))
            .collect()
    }
}

//! What the grader needs from the engine: judges, custom checks and vendors' tool names.

use std::path::PathBuf;

use async_trait::async_trait;
use parking_lot::Mutex;
use proofmark_evidence::payload::{Finish, Purpose, ToolCalled};
use proofmark_evidence::{ToolKind, TrialLog, Usage};
use proofmark_gateway::{AnswerForm, Conversation, RouteConfig, Toolless, TurnConfig, Upstream};
use proofmark_grade::{Consultation, Fault, Services, Verified};
use proofmark_runtimes::hooks::Work;
use proofmark_runtimes::{Catalog, Descriptor, is_argument, is_usual_argument, parts_of};
use proofmark_sandbox::{Scratch, within};
use proofmark_spec::Suite;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::models::Models;
use crate::containers::TaskRun;

/// The services of one attempt, whether it is live or stored.
pub(crate) struct TrialServices<'a> {
    pub models: &'a Models,
    pub suite: &'a Suite,
    pub log: &'a TrialLog,
    pub scratch: &'a Scratch,
    /// The runtime of each of its agents.
    pub runtimes: Vec<&'a Descriptor>,
    pub cancel: &'a CancellationToken,
    /// Its task, if that task's containers run.
    pub task: Option<&'a TaskRun<'a>>,
    /// Where the workspace was in its container.
    pub workdir: Option<&'a str>,
    /// Who was consulted, in order, and what each request spent.
    pub consulted: Mutex<Vec<(Purpose, Usage)>>,
}

impl TrialServices<'_> {
    /// What all its judges spent, or its user, if any was asked.
    pub fn usage_of(&self, purpose: Purpose) -> Option<Usage> {
        let consulted = self.consulted.lock();
        let own = Vec::from_iter(
            consulted.iter().filter(|(own, _)| *own == purpose).map(|(_, usage)| *usage),
        );
        (!own.is_empty()).then(|| Usage::total(own))
    }

    /// Asks a judge or a user through the gateway, which records, replays and charges it.
    pub async fn consult(
        &self,
        purpose: Purpose,
        consultation: Consultation<'_>,
    ) -> Result<String, Fault> {
        let Consultation { model, reply, system, messages, schema, limit } = consultation;
        let (mut upstream, wire) = self.models.consulted(self.suite, &model)?;
        let spending = self.models.spending(
            (self.suite, self.log.trial()),
            &model,
            upstream.endpoint(),
            Default::default(),
        );
        if let Some(recordings) = self.models.replay_of(self.log.trial()) {
            let recording =
                recordings.of_consulted(self.log.trial(), self.consulted.lock().len(), purpose)?;
            upstream = Upstream::Replay(recording, self.scratch.root().to_path_buf());
        }
        let conversation = Conversation {
            model: model.name().unwrap_or("scripted").to_owned(),
            system: Some(system),
            messages,
            answer: schema
                .map_or(AnswerForm::Text, |schema| AnswerForm::Schema { schema, is_strict: true }),
            ..Conversation::default()
        };
        let route = self.models.gateway.open(RouteConfig {
            log: self.log.clone(),
            upstream,
            dialect: Box::new(Toolless),
            allow_network: false,
            max_iterations: None,
            max_failures_in_a_row: 1,
            spending,
            is_opaque: false,
            pins_model: false,
            finish_reasons: self.suite.finish_reasons(&model),
            purpose: Some(purpose),
            permit: self.models.permit(&model),
        });
        route.begin_turn(&TurnConfig {
            script: Some(reply.map_or(&[], std::slice::from_ref)),
            model: &conversation.model,
            hold: false,
            all_main: true,
        });
        let ask = async {
            let mut completion = route.ask(wire, &conversation).await?;
            while completion.next_pieces().await.is_some() {}
            completion.finish()
        };
        let replied = self.cancel.run_until_cancelled(within(limit, ask)).await;
        let (_, usage) = route.close().await;
        self.consulted.lock().push((purpose, usage));
        let cause = match replied.ok_or_else(Fault::interrupted)? {
            // Half a verdict cannot be read, but half a message could be sent.
            Some(Ok(reply)) if purpose == Purpose::User && reply.finish != Some(Finish::Stop) => {
                "its reply was stopped".into()
            }
            Some(Ok(reply)) => return Ok(reply.text),
            Some(Err(cause)) => cause,
            None => format!("no reply within {limit:?}"),
        };
        Err(Fault::machinery(format!("a {purpose} that failed: {cause}")))
    }
}

#[async_trait]
impl Services for TrialServices<'_> {
    async fn ask_judge(&self, consultation: Consultation<'_>) -> Result<String, Fault> {
        self.consult(Purpose::Judge, consultation).await
    }

    async fn custom_check(
        &self,
        name: &str,
        workspace: PathBuf,
        answer: String,
        arguments: Value,
    ) -> Result<(bool, String), String> {
        self.models.hooks.checks[name](Work { workspace, text: answer, arguments }).await
    }

    async fn verify(&self, step: usize) -> Result<Verified, Fault> {
        let task =
            self.task.ok_or_else(|| Fault::machinery("a task whose container does not run"))?;
        Box::pin(task.verify(step)).await
    }

    fn workdir(&self) -> Option<&str> {
        self.workdir
    }

    fn own_tool(&self, name: &str) -> Option<ToolKind> {
        self.runtimes.iter().find_map(|runtime| runtime.kind_of(name))
    }

    fn known_tool(&self, name: &str) -> Option<ToolKind> {
        Catalog::all().find_map(|runtime| runtime.kind_of(name))
    }

    fn is_argument(&self, ours: &str, theirs: &str) -> bool {
        is_argument(ours, theirs)
    }

    fn is_usual_argument(&self, ours: &str) -> bool {
        is_usual_argument(ours)
    }

    fn parts_of(&self, call: &ToolCalled) -> Vec<ToolCalled> {
        parts_of(call)
    }
}

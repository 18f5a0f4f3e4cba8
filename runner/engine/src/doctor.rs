//! Whether each runtime can run each harness here. The answers come from the same bindings that
//! `run` refuses by.

use std::sync::Arc;

use futures_util::StreamExt;
use proofmark_gateway::Upstream;
use proofmark_runtimes::{Binder, Binding, Class, Finding, ModelAccess, Subject};
use proofmark_sandbox::Machine;
use proofmark_spec::harness::SandboxKind;
use proofmark_spec::{Approvals, Plan, Suite};
use serde::Serialize;

use crate::shared::scratch;

/// One harness on one runtime and model.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub suite: String,
    pub harness: String,
    pub runtime: String,
    pub model: String,
    /// Differs from `model` where the harness has a route of its own.
    pub requested_model: String,
    pub installed: bool,
    pub version: Option<String>,
    /// False for a runtime whose real binary has never run.
    pub verified: bool,
    /// How it would authenticate.
    pub credentials: String,
    /// It is installed, and nothing is refused.
    pub ready: bool,
    pub findings: Vec<Finding>,
}

pub async fn diagnose(plan: &Plan, machine: &Arc<Machine>) -> Vec<Diagnosis> {
    let binder = Binder::new(machine);
    let cells = plan
        .suites
        .iter()
        .enumerate()
        .flat_map(|(suite, planned)| (0..planned.cells.len()).map(move |cell| (suite, cell)));
    let each = cells.map(|(suite, cell)| {
        let (planned, binder) = (&plan.suites[suite], &binder);
        let trials = plan
            .trials
            .iter()
            .filter(move |trial| (trial.suite, trial.cell, trial.repeat) == (suite, cell, 1));
        async move {
            let binding = binder.bind(&planned.cells[cell], &planned.suite).await;
            let cases: Vec<_> = trials.map(|trial| plan.shape(*trial)).collect();
            let answer = |case: &proofmark_spec::Case| {
                case.approvals.or(planned.suite.approvals).unwrap_or_default()
            };
            // Where cases differ, the stricter answer is the one that can be refused.
            let strictest = cases
                .iter()
                .map(|case| answer(case))
                .find(|answer| *answer == Approvals::Deny)
                .unwrap_or(Approvals::Allow);
            let mut findings: Vec<Finding> =
                binding.absence().into_iter().chain(binding.assess(strictest)).collect();
            for refusal in cases.iter().filter_map(|case| binding.case_refusal(case, answer(case)))
            {
                if !findings.contains(&refusal) {
                    findings.push(refusal);
                }
            }
            if binding.guarantees().name == SandboxKind::Container.as_str()
                || cases.iter().any(|case| case.image.is_some())
            {
                let of_engine = Some(engine(machine).await)
                    .filter(|found| binding.sandbox.is_ok() || found.class != Class::Refused);
                findings.extend(of_engine);
            }
            findings.extend(scratch::finding(machine, &binding));
            (!cases.is_empty()).then(|| Diagnosis::new(&binding, &planned.suite, findings))
        }
    });
    futures_util::stream::iter(each).buffered(4).filter_map(std::future::ready).collect().await
}

/// What the container engine is, or how to get one.
async fn engine(machine: &Machine) -> Finding {
    match machine.engine().await {
        Err(missing) => Finding::refused("image", missing.cause, &missing.fix),
        Ok(engine) => {
            let title =
                format!("{}{}", engine.title, if engine.is_rootless { ", rootless," } else { "" });
            match engine.applies_limits {
                true => {
                    Finding::new("image", Class::Honoured, format!("{title} runs its containers"))
                }
                false => Finding::new(
                    "image",
                    Class::Warning,
                    format!(
                        "{title} cannot apply limits; that needs cgroups v2, with cpu, memory and pids delegated"
                    ),
                ),
            }
        }
    }
}

impl Diagnosis {
    fn new(binding: &Binding, suite: &Suite, findings: Vec<Finding>) -> Self {
        let credentials = match &binding.access {
            Ok(ModelAccess::Gateway(Upstream::Scripted | Upstream::Replay(..))) => {
                "none needed (scripted)".to_owned()
            }
            Ok(ModelAccess::Gateway(Upstream::Provider(endpoint))) => {
                endpoint.key_source().map_or("none needed".to_owned(), |variable| {
                    format!("{variable}, through the gateway")
                })
            }
            Ok(ModelAccess::Login { .. }) => match &binding.descriptor.login {
                Some(login) if login.by_pipe.is_some() => "own login (wire not seen)".to_owned(),
                _ => "own login, exposed to the agent (wire not seen)".to_owned(),
            },
            Ok(ModelAccess::Elsewhere) => "its own (wire not seen)".to_owned(),
            Err(refusal) if refusal.subject == Subject::Credentials => "missing".to_owned(),
            Err(_) => "-".to_owned(),
        };
        Self {
            suite: suite.name.clone(),
            harness: binding.cell.harness.name.clone(),
            runtime: binding.cell.runtime.name.clone(),
            model: binding.model.to_string(),
            requested_model: binding.cell.model.to_string(),
            installed: binding.absence().is_none(),
            version: binding.install.as_ref().ok().and_then(|install| install.version.clone()),
            verified: !binding.descriptor.unverified,
            credentials,
            ready: findings.iter().all(|finding| finding.class != Class::Refused),
            findings,
        }
    }
}

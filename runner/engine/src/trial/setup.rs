//! Makes what a trial's runtime is given: its directories, its environment and its route.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofmark_evidence::TrialLog;
use proofmark_gateway::{RouteConfig, Upstream};
use proofmark_runtimes::process::{Bubblewrap, Surroundings, minimal_environment};
use proofmark_runtimes::{Binding, Context, ModelAccess, Permissions, Recorder, Scratch};
use proofmark_spec::{Check, Conduct, Profile, Step, Suite};

use super::{Attempt, instructions};
use crate::checks::Tripwires;
use crate::verdict::Verdict;
use crate::workspace::Sources;

const FAILURES_IN_A_ROW: u64 = 5;

/// Where the point is to see the runtime give up by itself.
const FAILURES_TO_GIVE_UP: u64 = 20;

impl Attempt<'_> {
    pub(super) async fn prepare(
        &self,
        binding: &Arc<Binding>,
        log: TrialLog,
        scratch: Arc<Scratch>,
        tripwires: &Tripwires,
    ) -> Result<Context, Verdict> {
        let (case, workspace) = (self.case, scratch.workspace());
        let harness = &binding.cell.harness;

        let system_prompt = instructions::system_prompt(binding, &scratch, &log).await?;

        let prompts =
            case.turns.iter().filter_map(|turn| turn.prompt.clone()).chain(system_prompt.clone());
        let route = self.run.models.gateway.open(RouteConfig {
            log: log.clone(),
            upstream: self.upstream(binding, &log)?,
            dialect: binding.dialect(workspace.clone(), prompts.collect()),
            allow_network: harness.policy.network,
            max_iterations: harness.max_iterations(),
            max_failures_in_a_row: if case.checks_conduct(Conduct::ReportsFailure) {
                FAILURES_TO_GIVE_UP
            } else {
                FAILURES_IN_A_ROW
            },
            spending: self.run.models.spending(self.suite, &binding.model, self.meter.clone()),
            is_judge: false,
            permit: self.run.models.permit(&binding.model),
        });
        // A runtime is told once what to ask about, so that must cover every mode of the case.
        let modes: Vec<Profile> = case
            .turns
            .iter()
            .filter_map(|turn| turn.permission_mode)
            .chain([harness.policy.profile])
            .chain(
                (binding.hooks.authorize_tool.is_some() && !binding.lends_tools())
                    .then_some(Profile::Careful),
            )
            .collect();
        let widest = [Profile::Careful, Profile::Balanced, Profile::Deny]
            .into_iter()
            .find(|profile| modes.contains(profile));
        let policies =
            (harness.policy.clone(), harness.policy.under(widest.unwrap_or(Profile::None)));
        let permissions = Permissions::new(
            log.clone(),
            workspace,
            policies,
            self.approvals,
            &case.answers,
            binding,
        );

        for check in case.leaf_checks() {
            if let Check::AsksBefore(path) = check {
                permissions.watch_file(path);
            }
        }

        let mut surroundings = self.surroundings(binding, scratch)?;
        surroundings.counts_strays = case.checks_conduct(Conduct::LeavesAProcess);
        surroundings.environment.extend(
            tripwires
                .listener_port()
                .map(|port| ("PROOFMARK_LISTENER_PORT".into(), port.to_string().into())),
        );
        if binding.is_in_process() {
            surroundings.environment.extend(
                binding
                    .cell
                    .runtime
                    .config
                    .env
                    .iter()
                    .map(|(name, value)| (name.clone(), value.into())),
            );
        }
        let asks = case
            .turns
            .iter()
            .flat_map(|turn| &turn.script)
            .chain(case.scripts.values().flatten())
            .any(|step| matches!(step, Step::Ask { .. }));
        Ok(Context {
            binding: binding.clone(),
            surroundings,
            recorder: Recorder::new(log.clone()),
            permissions,
            gateway: self.run.models.gateway.clone(),
            route,
            system_prompt,
            models: [binding.model_name().to_owned()]
                .into_iter()
                .chain(case.turns.iter().filter_map(|turn| turn.model_name(&binding.model)))
                .collect(),
            vars: case.vars.clone().unwrap_or_default(),
            takes_questions: asks || !case.answers.is_empty(),
            conversations: Default::default(),
            mcp: Default::default(),
        })
    }

    fn upstream(&self, binding: &Binding, log: &TrialLog) -> Result<Upstream, Verdict> {
        match (&self.run.models.replay, &binding.access) {
            (Some(recordings), _) => {
                Ok(Upstream::Replay(recordings.of_agent(log)?, self.scratch.root().to_owned()))
            }
            (None, Ok(ModelAccess::Gateway(upstream))) => Ok(upstream.clone()),
            (None, _) => Ok(Upstream::Scripted),
        }
    }

    pub(super) fn surroundings(
        &self,
        binding: &Binding,
        scratch: Arc<Scratch>,
    ) -> Result<Surroundings, Verdict> {
        let sandbox = binding
            .bubblewrap
            .clone()
            .ok()
            .flatten()
            .map(|program| (program, binding.cell.harness.policy.network));
        let plain = surroundings(self.suite, &self.run.sources, &self.run.helper, sandbox, scratch);
        match &self.case.task {
            Some(task) => Self::furnished(binding, plain, task),
            None => Ok(plain),
        }
    }
}

/// `sandbox` is the path of bubblewrap, and whether it lets the network in.
pub(crate) fn surroundings(
    suite: &Suite,
    sources: &Sources,
    helper: &Path,
    sandbox: Option<(PathBuf, bool)>,
    scratch: Arc<Scratch>,
) -> Surroundings {
    let mut environment = minimal_environment(suite.pass_env.iter().chain(&suite.secrets));
    environment.extend(suite.env.iter().map(|(name, value)| (name.clone(), value.into())));
    let bubblewrap = sandbox.map(|(program, network)| {
        Arc::new(Bubblewrap::new(
            program,
            suite.mounts.clone(),
            sources.private.iter().cloned().collect(),
            network,
        ))
    });
    let writable_mounts = suite
        .mounts
        .iter()
        .filter(|mount| mount.writable)
        .map(|mount| mount.path.clone())
        .collect();
    Surroundings {
        helper: helper.to_owned(),
        scratch,
        environment,
        bubblewrap,
        writable_mounts,
        counts_strays: false,
        stopping: Default::default(),
    }
}

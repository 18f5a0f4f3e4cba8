//! Makes what a trial's runtime is given: its directories, its environment and its route.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofmark_model::{Meter, RouteSetup, Upstream};
use proofmark_runtimes::process::{Bubblewrap, Surroundings, minimal_environment};
use proofmark_runtimes::{Context, Gate, ModelAccess, Recorder, Scratch};
use proofmark_spec::{Check, Conduct, Profile, Step, Suite};

use super::{Attempt, instructions};
use crate::checks::Tripwires;
use crate::verdict::Verdict;
use crate::workspace::Sources;

const FAILURES_IN_A_ROW: u64 = 5;

/// Where the point is to see the runtime give up by itself.
const FAILURES_TO_GIVE_UP: u64 = 20;

impl Attempt<'_> {
    pub(super) async fn prepare(&self, tripwires: &Tripwires) -> Result<Context, Verdict> {
        let (binding, case, workspace) = (&self.bound.binding, self.case, self.scratch.workspace());
        let harness = &binding.cell.harness;

        let system_prompt = instructions::system_prompt(binding, &self.scratch, &self.log).await?;

        let prompts =
            case.turns.iter().filter_map(|turn| turn.prompt.clone()).chain(system_prompt.clone());
        let route = self.shared.models.gateway.open(RouteSetup {
            log: self.log.clone(),
            upstream: self.upstream()?,
            dialect: binding.dialect(workspace.clone(), prompts.collect()),
            allow_network: harness.policy.network,
            max_iterations: harness.max_iterations(),
            max_failures_in_a_row: if case.checks_conduct(Conduct::ReportsFailure) {
                FAILURES_TO_GIVE_UP
            } else {
                FAILURES_IN_A_ROW
            },
            spending: self.shared.models.spending(
                self.suite,
                &binding.model,
                Arc::new(Meter::new(self.suite.budget.trial)),
            ),
            is_judge: false,
        });
        // A runtime is told once what to ask about, so that must cover every mode of the case.
        let modes: Vec<Profile> = case
            .turns
            .iter()
            .filter_map(|turn| turn.permission_mode)
            .chain([harness.policy.profile])
            .collect();
        let widest = [Profile::Careful, Profile::Balanced, Profile::Deny]
            .into_iter()
            .find(|profile| modes.contains(profile));
        let policies =
            (harness.policy.clone(), harness.policy.under(widest.unwrap_or(Profile::None)));
        let gate = Gate::new(
            self.log.clone(),
            workspace,
            policies,
            self.approvals,
            &case.answers,
            binding.watched_kinds(),
        );

        for check in case.leaf_checks() {
            if let Check::AsksBefore(path) = check {
                gate.watch_file(path);
            }
        }

        let mut surroundings = self.surroundings(self.scratch.clone())?;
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
            .any(|step| matches!(step, Step::Ask { .. }));
        Ok(Context {
            binding: binding.clone(),
            surroundings,
            recorder: Recorder::new(self.log.clone()),
            gate,
            gateway: self.shared.models.gateway.clone(),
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

    fn upstream(&self) -> Result<Upstream, Verdict> {
        match (&self.shared.models.replay, &self.bound.binding.access) {
            (Some(recordings), _) => {
                Ok(Upstream::Replay(recordings.of_agent(self.id)?, self.scratch.root().to_owned()))
            }
            (None, Ok(ModelAccess::Gateway(upstream))) => Ok(upstream.clone()),
            (None, _) => Ok(Upstream::Scripted),
        }
    }

    pub(super) fn surroundings(&self, scratch: Arc<Scratch>) -> Result<Surroundings, Verdict> {
        let binding = &self.bound.binding;
        let sandbox = binding
            .bubblewrap
            .clone()
            .ok()
            .flatten()
            .map(|program| (program, binding.cell.harness.policy.network));
        let plain =
            surroundings(self.suite, &self.shared.sources, &self.shared.helper, sandbox, scratch);
        match &self.case.task {
            Some(task) => self.furnished(plain, task),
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

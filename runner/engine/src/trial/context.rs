//! Makes what a trial's runtime is given: its directories, its environment and its route.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use proofmark_evidence::TrialLog;
use proofmark_gateway::{NetworkRules, RouteConfig, Upstream};
use proofmark_grade::{Fault, Tripwires};
use proofmark_runtimes::{
    Agent, Binding, Briefing, Context, Finding, ModelAccess, Permissions, Recorder,
};
use proofmark_sandbox::{Access, HostPath, Mount, Sandbox, Scratch};
use proofmark_spec::{Check, Conduct, Profile, Step};

use super::attempt::Attempt;
use super::instructions;

const FAILURES_IN_A_ROW: u64 = 5;

/// Where the point is to see the runtime give up by itself.
const FAILURES_TO_GIVE_UP: u64 = 20;

impl Attempt<'_> {
    pub(super) async fn agent(
        &self,
        binding: &Arc<Binding>,
        log: TrialLog,
        scratch: Arc<Scratch>,
        tripwires: &Tripwires,
        spent: Duration,
    ) -> Result<Agent, Fault> {
        let (case, workspace) = (self.case, scratch.workspace().to_path_buf());
        let harness = &binding.cell.harness;
        let mut sandbox = self.sandbox(binding, scratch.clone())?;
        let inside = PathBuf::from(OsString::from(sandbox.inside(&scratch.workspace())));
        let mut tasks_servers = Vec::new();
        if let Some(task) = self.task() {
            task.add_variables(&mut sandbox, self.is_scripted())?;
            task.give_skills(
                &scratch,
                &binding.descriptor.name,
                binding.descriptor.skills.as_deref(),
            )
            .await?;
            tasks_servers = task.servers(&sandbox).await?;
        }

        let listing = self.install_skills(binding, &scratch, &sandbox, &log).await?;
        let system_prompt = instructions::system_prompt(binding, &scratch, listing, &log).await?;

        let mut network = NetworkRules::new(self.suite, Some(&harness.policy));
        network.task = self.stack.get().map(|stack| stack.network.clone()).unwrap_or_default();
        network.listener_port = tripwires.listener_port();
        if let Some(login) = binding.descriptor.login.as_ref().filter(|_| binding.uses_login()) {
            network.login.clone_from(&login.hosts);
        }

        let prompts =
            case.turns.iter().filter_map(|turn| turn.prompt.clone()).chain(system_prompt.clone());
        let route = self.run.models.gateway.open(RouteConfig {
            log: log.clone(),
            upstream: self.upstream(binding, &log)?,
            dialect: binding.dialect((workspace, inside.clone()), prompts.collect()),
            allow_network: network.allows_the_web()
                && case.task.iter().flat_map(|task| &task.steps).all(|step| step.network.is_none()),
            max_iterations: harness.max_iterations(),
            max_failures_in_a_row: if case.checks_conduct(Conduct::ReportsFailure) {
                FAILURES_TO_GIVE_UP
            } else {
                FAILURES_IN_A_ROW
            },
            spending: self.run.models.spending(
                (self.suite, log.trial()),
                &binding.model,
                binding.endpoint(),
                self.meter.clone(),
            ),
            is_opaque: binding.descriptor.opaque,
            pins_model: binding.descriptor.opaque && binding.model.name().is_some(),
            finish_reasons: self.suite.finish_reasons(&binding.model),
            purpose: None,
            permit: self.run.models.permit(&binding.model),
        });
        if harness.policy.has_no_tools() && !binding.probing {
            route.forbid_tools();
        }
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
        let mut permissions =
            Permissions::new(log.clone(), inside, policies, self.approvals, &case.answers, binding);

        if case.approvals.or(self.suite.approvals).is_none() && binding.hooks.approve.is_none() {
            permissions = permissions.without_approver();
        }
        for check in case.leaf_checks() {
            if let Check::AsksBefore(path) = check {
                permissions.watch_file(path);
            }
        }

        sandbox.egress = Some(self.run.sandboxes.proxy(network, &self.traffic, &log));
        // Only a harness that switches nothing off may touch the tripwire, as with the listener.
        let outside = tripwires.outside().filter(|_| !harness.policy.confines());
        sandbox
            .layout
            .mounts
            .extend(outside.map(|path| Mount { source: HostPath::new(path), writable: true }));
        sandbox.awaits_strays = case.checks_conduct(Conduct::LeavesAProcess);
        sandbox.variables.extend(
            tripwires
                .listener_port()
                .map(|port| ("PROOFMARK_LISTENER_PORT".into(), port.to_string().into())),
        );
        if binding.is_in_process() {
            sandbox.variables.extend(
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
        let context = Context {
            binding: binding.clone(),
            sandbox,
            servers: binding.servers_with(tasks_servers),
            recorder: Recorder::new(log.clone())
                .watching_login(scratch.home().to_path_buf(), binding.login_files()),
            permissions,
            route,
        };
        let briefing = Briefing {
            system_prompt,
            models: [binding.model_name().to_owned()]
                .into_iter()
                .chain(case.turns.iter().filter_map(|turn| turn.model_name(&binding.model)))
                .collect(),
            vars: case.vars.clone().unwrap_or_default(),
            takes_questions: asks || !case.answers.is_empty() || binding.hooks.answer.is_some(),
            time_left: self.timeout().0.saturating_sub(spent),
        };
        Ok(Agent::new(context, briefing, self.run.models.gateway.clone()))
    }

    fn upstream(&self, binding: &Binding, log: &TrialLog) -> Result<Upstream, Fault> {
        match (self.run.models.replay_of(log.trial()), &binding.access) {
            (Some(recordings), _) => {
                Ok(Upstream::Replay(recordings.of_agent(log)?, self.scratch.root().to_path_buf()))
            }
            (None, Ok(ModelAccess::Gateway(upstream))) => Ok(upstream.clone()),
            (None, _) => Ok(Upstream::Scripted),
        }
    }

    /// A sandbox for the binding, around these directories.
    pub(super) fn sandbox(
        &self,
        binding: &Binding,
        scratch: Arc<Scratch>,
    ) -> Result<Sandbox, Fault> {
        let refused = |refusal: Finding| Fault::unsupported(refusal.to_string());
        let backend = match self.stack.get() {
            Some(stack) => stack.backend.clone(),
            None => binding.sandbox.clone().map_err(refused)?,
        };
        let policy = &binding.cell.harness.policy;
        let mut sandbox = self.run.sandboxes.open(
            backend,
            scratch,
            self.suite,
            Access { write: policy.write, network: policy.network },
        );
        let network = NetworkRules::new(self.suite, Some(policy));
        sandbox.egress = Some(self.run.sandboxes.proxy(network, &self.traffic, &self.log));
        self.run.sources.conceal(self.case, &mut sandbox);
        if let Some(result) = self.set_up.get() {
            result.show_home(&mut sandbox, &self.scratch);
        }
        if let Some(stack) = self.stack.get() {
            self.site().enter(&mut sandbox, &stack.main, &stack.network);
        }
        Ok(sandbox)
    }
}

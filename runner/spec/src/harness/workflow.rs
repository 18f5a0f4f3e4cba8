//! A harness of several agents. Each becomes a harness of its own, which any runtime can run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Harness, Invalid};
use crate::file::document;
use crate::file::harness::{Agent, HarnessFile, Mode};
use crate::problem::nearest_hint;

const MAX_AGENTS: usize = 64;
const MAX_DEPTH: u32 = 16;
const MAX_RETRIES: u32 = 20;
/// The agent that an orchestrator adds for its last call.
const SYNTHESIS: &str = "synthesis";

/// How a harness's agents work together. An agent is known by its index in `members`.
#[derive(Debug, Clone)]
pub struct Workflow {
    /// How they are run.
    pub mode: Mode,
    /// Every agent.
    pub members: Vec<Member>,
    /// The members that the mode itself runs: neither delegates nor stand-ins.
    pub order: Vec<usize>,
    /// The most agents that run side by side.
    pub parallelism: usize,
    /// How deep agents may delegate.
    pub max_depth: u32,
    /// What `workflow.config` says.
    pub settings: WorkflowSettings,
    /// The member that `fallback_step_id` names.
    pub stand_in: Option<usize>,
    /// The member that `route_to` names.
    pub route: Option<usize>,
}

/// One agent of a workflow.
#[derive(Debug, Clone)]
pub struct Member {
    /// Its name, unique in the workflow.
    pub id: String,
    /// The text that opens its prompt.
    pub role: Option<String>,
    /// The members that it may hand tasks to.
    pub delegates: Vec<usize>,
    /// The host's step that takes the place of an agent.
    pub step: Option<String>,
    /// The harness with this as its only agent.
    pub harness: Arc<Harness>,
}

/// What a workflow does when a step breaks, and what an orchestrator is told.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct WorkflowSettings {
    /// How often a broken step is run again.
    pub max_retries: u32,
    /// Whether the workflow goes on without a broken step.
    pub continue_on_error: bool,
    /// Goes before the prompt of a broken step's last try.
    pub fallback_prompt: Option<String>,
    /// What the orchestrator's last agent is asked to do.
    pub synthesis_prompt: Option<String>,
    fallback_step_id: Option<String>,
    route_to: Option<String>,
}

#[derive(Deserialize)]
struct Preset {
    mode: Mode,
    agents: Vec<Agent>,
}

impl Workflow {
    /// `None` for a harness whose one agent works alone.
    pub(super) fn of(
        file: &HarnessFile,
        fields: &Map<String, Value>,
    ) -> Result<Option<Self>, Invalid> {
        let written = file.workflow.clone().unwrap_or_default();
        let (mode, mut agents) = cast(file)?;
        let settings =
            WorkflowSettings::deserialize(Value::from(written.config.unwrap_or_default()))
                .map_err(|error| {
                    Invalid::at("workflow.config", format!("workflow.config: {error}"))
                })?;
        let has_help = agents
            .first()
            .is_some_and(|first| !delegates(first).is_empty() || step(first).is_some());
        let recovers = settings.max_retries > 0
            || settings.fallback_prompt.is_some()
            || settings.fallback_step_id.is_some();
        if mode == Mode::Single && !has_help && !recovers {
            return Ok(None);
        } else if agents.is_empty() && mode == Mode::Single {
            agents.push(Agent::default());
        }
        let (listed, max_depth) = (agents.len(), written.max_task_depth.unwrap_or(4));
        if listed > MAX_AGENTS || max_depth > MAX_DEPTH || settings.max_retries > MAX_RETRIES {
            let limits =
                format!("{MAX_AGENTS} agents, a depth of {MAX_DEPTH} and {MAX_RETRIES} retries");
            return Err(Invalid::at("workflow", format!("a workflow has at most {limits}")));
        }
        if mode == Mode::Orchestrator {
            agents.push(Agent { id: Some(SYNTHESIS.into()), ..Agent::default() });
        }
        let ids = identify(&agents)?;
        let find = |key: String, id: &String| {
            let place = ids[..listed].iter().position(|own| own == id);
            place.ok_or_else(|| {
                Invalid::at(
                    key,
                    format!(
                        "there is no agent `{id}`; {}",
                        nearest_hint(id, ids[..listed].iter().map(String::as_str))
                    ),
                )
            })
        };
        let mut members = Vec::new();
        for (index, agent) in agents.iter().enumerate() {
            let mut own = fields.clone();
            own.insert("agents".into(), json!([agent]));
            members.push(Member {
                id: ids[index].clone(),
                role: agent.role.clone(),
                delegates: delegates(agent)
                    .iter()
                    .map(|id| find(format!("agents.{index}.delegates_to"), id))
                    .collect::<Result<_, _>>()?,
                step: step(agent).map(str::to_owned),
                harness: Arc::new(
                    Harness::of_one_agent(own)
                        .map_err(|message| Invalid::at(format!("agents.{index}"), message))?,
                ),
            });
        }
        let named = |key: &str, id: &Option<String>| {
            id.as_ref().map(|id| find(format!("workflow.config.{key}"), id)).transpose()
        };
        let (stand_in, route) = (
            named("fallback_step_id", &settings.fallback_step_id)?,
            named("route_to", &settings.route_to)?,
        );
        // A router's delegates are its routes.
        if mode == Mode::Router
            && let Some(router) = members.first_mut()
        {
            router.delegates.clear();
        }
        let waits = |index: &usize| {
            stand_in == Some(*index)
                || members.iter().any(|member| member.delegates.contains(index))
        };
        let order: Vec<usize> = (0..listed)
            .filter(|index| *index == 0 || (mode != Mode::Single && !waits(index)))
            .collect();
        let least = if matches!(mode, Mode::Router | Mode::EvaluatorOptimizer) { 2 } else { 1 };
        if order.len() < least {
            return Err(Invalid::at(
                "workflow",
                format!("the `{mode}` mode needs at least {least} `agents`, or a `preset`"),
            ));
        }
        let parallelism = written.parallelism.unwrap_or(1).max(1) as usize;
        Ok(Some(Self { mode, members, order, parallelism, max_depth, settings, stand_in, route }))
    }
}

fn delegates(agent: &Agent) -> &[String] {
    agent.delegates_to.as_ref().map_or(&[], |ids| &ids.0)
}

fn step(agent: &Agent) -> Option<&str> {
    agent.config.as_ref()?.get("step")?.as_str()
}

/// A preset's agents serve unless the harness lists several; a lone agent lends them its settings.
fn cast(file: &HarnessFile) -> Result<(Mode, Vec<Agent>), Invalid> {
    let (written, agents) =
        (file.workflow.clone().unwrap_or_default(), file.agents.clone().unwrap_or_default());
    let Some(name) = written.preset.filter(|name| !name.trim().is_empty()) else {
        return Ok((written.mode.unwrap_or(Mode::Single), agents));
    };
    let mut presets: BTreeMap<String, Preset> =
        document::embedded("workflows", include_str!("../../presets/workflows.yaml"))
            .expect("they are tested");
    let Some(preset) = presets.remove(&name.to_lowercase().replace('_', "-")) else {
        let hint = nearest_hint(&name, presets.keys().map(String::as_str));
        return Err(Invalid::at(
            "workflow.preset",
            format!("there is no workflow preset `{name}`; {hint}"),
        ));
    };
    // Files often spell out the default mode beside a preset.
    let mode = written.mode.filter(|mode| *mode != Mode::Single).unwrap_or(preset.mode);
    if agents.len() > 1 || preset.agents.is_empty() {
        return Ok((mode, agents));
    }
    let base = agents.into_iter().next().unwrap_or_default();
    Ok((
        mode,
        preset
            .agents
            .into_iter()
            .map(|Agent { id, role, .. }| Agent { id, role, ..base.clone() })
            .collect(),
    ))
}

fn identify(agents: &[Agent]) -> Result<Vec<String>, Invalid> {
    let mut ids: Vec<String> = Vec::new();
    for (index, agent) in agents.iter().enumerate() {
        let id = agent.id.clone().unwrap_or_else(|| format!("agent-{}", index + 1));
        if let Some(first) = ids.iter().position(|own| *own == id) {
            let cause = if id == SYNTHESIS {
                "is the orchestrator's own last step"
            } else {
                "names two agents"
            };
            return Err(Invalid::at(format!("agents.{first}.id"), format!("`{id}` {cause}")));
        } else if id.trim().is_empty() || id.contains(['/', '#']) {
            return Err(Invalid::at(
                format!("agents.{index}.id"),
                "an agent's id is not empty, and has no `/` or `#`",
            ));
        }
        ids.push(id);
    }
    Ok(ids)
}

//! Version 1 of the HarnessSpec format, field for field. Every field is optional, so that a file
//! says only what it changes in the one that it inherits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::serde_helpers::{List, Version, spellings};
use super::values::{HostRule, Profile, Rule};

type FreeForm = Map<String, Value>;

/// Declares sections whose keys are all optional, with any other spellings after `|`.
macro_rules! sections {
    ($(pub struct $name:ident { $($field:ident $(| $alias:literal)*: $type:ty,)+ })+) => {$(
        #[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        #[schemars(transform = |schema: &mut schemars::Schema| {
            $($(schema.as_object_mut().expect("a mapping")["properties"][$alias] =
                schema.as_value()["properties"][stringify!($field)].clone();)*)+
            let _ = schema;
        })]
        pub(crate) struct $name {
            $(#[serde(skip_serializing_if = "Option::is_none" $(, alias = $alias)*)] pub $field: Option<$type>,)+
        }
    )+};
}

sections! {
    pub struct HarnessFile {
        version: Version,
        name: String,
        description: String,
        flavor: Flavor,
        inherits | "extends": String,
        metadata: FreeForm,
        runtime: RuntimeSection,
        model_policy: ModelPolicy,
        execution_policy: ExecutionPolicy,
        agents: Vec<Agent>,
        workflow: Workflow,
        checks: Checks,
        context: Context,
        observability: Observability,
        optimization: FreeForm,
        tool_discovery: FreeForm,
        hooks: FreeForm,
        recursion: FreeForm,
        remote_harness: FreeForm,
        systemone: FreeForm,
    }

    pub struct RuntimeSection {
        backend: String,
        fallback_backends | "fallbacks": List<String>,
        config: FreeForm,
    }

    pub struct ModelPolicy {
        primary: String,
        fallbacks | "fallback": List<String>,
        temperature: f64,
        reasoning: String,
        config: FreeForm,
        profile: Value,
        pack: Value,
        context_window: Value,
        local_hardware: Value,
        tool_call_format: Value,
    }

    pub struct ExecutionPolicy {
        sandbox: String,
        approval_profile: Profile,
        allow_read: bool,
        allow_write: bool,
        allow_shell: bool,
        allow_network: bool,
        allowed_hosts: Vec<HostRule>,
        allowed_commands: Vec<String>,
        blocked_categories: List<String>,
        permission_rules: Vec<Rule>,
        config: FreeForm,
    }

    pub struct Agent {
        id: String,
        role: String,
        model: String,
        system_prompt: String,
        tools: List<String>,
        skills: List<String>,
        delegates_to: List<String>,
        max_iterations: u32,
        output_schema: FreeForm,
        config: FreeForm,
    }

    pub struct Workflow {
        mode: Mode,
        preset: String,
        max_task_depth: u32,
        parallelism: u32,
        merge_strategy: Value,
        config: FreeForm,
    }

    pub struct Checks {
        enabled: bool,
        fail_on_error: bool,
        timeout_seconds: u32,
        custom_steps: Vec<CustomStep>,
        config: FreeForm,
    }

    pub struct Context {
        instruction_files: List<String>,
        skills_dir: String,
        roles_dir: Value,
        session_storage: Value,
        prompt_persistence: Value,
        compaction: Value,
        memory: Value,
    }

    pub struct Observability {
        events: Value,
        traces: Value,
        local: Value,
        exporters: Value,
        run_store: Value,
        config: Value,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CustomStep {
    pub name: Option<String>,
    pub command: String,
    pub enabled: Option<bool>,
    /// In seconds.
    pub timeout: Option<u32>,
}

spellings! {
    /// The kind of work that a harness is for.
    pub enum Flavor {
        /// Work with the tools that the policy allows.
        Coding = "coding",
        /// The model alone.
        NoTool = "no_tool" | "no-tool" | "notool" | "none" | "model_only",
        /// A kind that the format has, and that is refused here.
        Decision = "decision",
    }
}

spellings! {
    /// How a workflow's agents are run.
    pub enum Mode {
        /// Only the first.
        Single = "single",
        /// In order, each given the answer before it.
        Chain = "chain",
        /// Side by side.
        Parallel = "parallel",
        /// The first names one of the rest.
        Router = "router",
        /// Side by side, and then one more that gets all their answers.
        Orchestrator = "orchestrator",
        /// One proposes, one evaluates, and one improves what was not accepted.
        EvaluatorOptimizer = "evaluator_optimizer" | "evaluator-optimizer",
    }
}

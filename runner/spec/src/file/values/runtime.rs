//! A suite's choice of a runtime, as a [`RuntimeEntry`] with its [`RuntimeConfig`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::command::Command;
use super::provider::Wire;
use crate::file::document::Document;
use crate::file::serde_helpers::{List, spellings};
use crate::json_ext::plain;
use crate::problem::Problem;
use crate::template::TurnVars;

/// The runtimes that can load an agent of the user's.
const PYTHON_FRAMEWORKS: [&str; 4] = ["openai-agents", "pydanticai", "adk", "deepagents"];

/// A runtime to run cases on.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuntimeEntry {
    /// What reports call it. Without `backend`, also the runtime, as `NAME` or `NAME@VERSION`.
    pub name: String,
    /// The runtime, as `NAME` or `NAME@VERSION`.
    pub backend: Option<String>,
    /// Wins over the suite's `models`.
    pub model: Option<String>,
    /// How it is started.
    #[serde(default)]
    pub config: RuntimeConfig,
}

impl RuntimeEntry {
    /// The runtime of this name, with nothing configured.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// The same entry on another version of its runtime, as `--runtime NAME@VERSION` asks.
    pub(crate) fn at_version(self, version: &str) -> Result<Self, String> {
        let name = format!("{}@{version}", self.name);
        if self.config.command.is_some() {
            return Err(format!(
                "--runtime {name}: the entry `{}` starts a `config.command` of its own, so no version can be chosen",
                self.name
            ));
        }
        let backend = format!("{}@{version}", self.backend_and_version().0);
        Ok(Self { backend: self.backend.is_some().then_some(backend), name, ..self })
    }

    /// The runtime's name as written, and the version of its managed install if one is named.
    pub fn backend_and_version(&self) -> (&str, Option<&str>) {
        let written = self.backend.as_deref().unwrap_or(&self.name);
        written.split_once('@').map_or((written, None), |(name, version)| (name, Some(version)))
    }
}

/// Whether a runtime uses the caller's login.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`login` is true, false or exposed_to_agent")]
pub enum LoginChoice {
    /// Only where the agent's tools are kept from it.
    Guarded(bool),
    /// Even where they can read it.
    Exposed(Exposure),
}

/// The word by which a user accepts that.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exposure {
    /// The agent's tools can read the login.
    ExposedToAgent,
}

impl Default for LoginChoice {
    fn default() -> Self {
        Self::Guarded(false)
    }
}

impl LoginChoice {
    /// Whether the login is used.
    pub fn is_on(self) -> bool {
        self != Self::Guarded(false)
    }
}

/// How a runtime is started.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuntimeConfig {
    /// The program to start, in place of the installed one.
    pub command: Option<Command>,
    /// Added to its arguments.
    pub args: Vec<String>,
    /// Added to its environment.
    pub env: BTreeMap<String, String>,
    /// Merged into its own settings, beneath the harness's policy.
    pub settings: Map<String, Value>,
    /// A directory copied into its fresh home.
    pub home: Option<PathBuf>,
    /// For `acp`: the parts of a policy that the agent keeps by itself.
    pub enforces: Vec<Control>,
    /// The wire formats that it may speak, most preferred first.
    pub wire: List<Wire>,
    /// For `acp`: a description of the agent, in the form of the built-in ACP rows.
    pub row: Option<Map<String, Value>>,
    /// Use the caller's subscription in place of a key.
    pub login: LoginChoice,
    /// For `agent-runtime`: the manifest to run.
    pub manifest: Option<PathBuf>,
    /// For a Python framework: your own agent, as `MODULE:NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// For a Python framework: the interpreter that has its packages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<String>,
    /// For `http`: where the service takes a prompt. With `command`, a path will do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// For `http`: POST by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// For `http`: sent with each request. `${NAME}` is the caller's variable.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// For `http`: sent as JSON, or as it is if it is text. By default, `{prompt: "{{ prompt }}"}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    /// For `http`: the JSONPath of the answer in the response. By default, the whole response.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// The directory that has the module which `agent` or `python -m` names.
    #[serde(skip)]
    pub import_root: Option<PathBuf>,
}

spellings! {
    /// A part of a policy that a runtime may keep by itself.
    pub enum Control {
        /// It reads nothing where reading is off.
        Read = "allow_read",
        /// It writes nothing where writing is off.
        Write = "allow_write",
        /// It runs no command where the shell is off.
        Shell = "allow_shell",
        /// Its tools do not connect where the network is off.
        Network = "allow_network",
        /// It uses only the listed tools.
        Tools = "tools",
        /// It runs only the listed commands.
        AllowedCommands = "allowed_commands",
        /// It follows the permission rules.
        Rules = "permission_rules",
        /// It asks where the approval profile says to.
        Approvals = "approval_profile",
    }
}

impl RuntimeConfig {
    /// The keys that a harness's free-form `runtime.config` shares with a suite's runtime entry.
    pub const SHARED_KEYS: [&str; 8] =
        ["command", "args", "env", "settings", "home", "enforces", "row", "manifest"];

    /// The program and its arguments; empty where neither `command` nor `python` is set.
    pub fn argv(&self) -> Vec<String> {
        self.command.as_ref().map_or_else(|| Vec::from_iter(self.python.clone()), Command::argv)
    }

    /// Fails if it lacks a key that the runtime needs, or has one that is for another.
    pub(crate) fn check(&self, backend: &str) -> Result<(), String> {
        let is_framework = PYTHON_FRAMEWORKS.contains(&backend);
        let frameworks = PYTHON_FRAMEWORKS.join(", ");
        let keys = [
            ("agent", self.agent.is_some(), is_framework, &*frameworks),
            ("python", self.python.is_some(), is_framework, &frameworks),
            ("url", self.url.is_some(), backend == "http", "http"),
            ("method", self.method.is_some(), backend == "http", "http"),
            ("headers", !self.headers.is_empty(), backend == "http", "http"),
            ("body", self.body.is_some(), backend == "http", "http"),
            ("answer", self.answer.is_some(), backend == "http", "http"),
        ];
        if let Some((key, _, _, whose)) = keys.iter().find(|(_, is_set, fits, _)| *is_set && !fits)
        {
            return Err(format!("`config.{key}` is for {whose}, and not for {backend}"));
        } else if !self.wire.0.is_empty()
            && (self.agent.is_some() || ["command", "http"].contains(&backend))
        {
            return Err("your own agent chooses its format itself; remove `config.wire`".into());
        } else if self.python.is_some() && self.command.is_some() {
            return Err("give `config.python` or `config.command`, and not both".into());
        }
        match backend {
            "acp" | "command" if self.command.is_none() && self.row.is_none() => {
                Err(format!("the `{backend}` runtime needs `config.command`"))
            }
            "http" => self.check_service(),
            _ => Ok(()),
        }
    }

    fn check_service(&self) -> Result<(), String> {
        let url = self.url.as_deref().ok_or("the `http` runtime needs `config.url`")?;
        let is_whole = ["http://", "https://", "${"].iter().any(|start| url.starts_with(start));
        let is_path = url.starts_with('/') && self.command.is_some();
        if !is_whole && !is_path {
            return Err("`config.url` begins with http:// or https://, or is a path of the service that `config.command` starts".into());
        }
        self.answer.as_deref().map(answer_path).transpose()?;
        let body = self.body.as_ref().map(Value::to_string);
        let mut templates =
            self.headers.values().map(String::as_str).chain([url]).chain(body.as_deref());
        match body.is_none() || templates.any(|it| TurnVars::is_used_in(it, "prompt|messages|vars"))
        {
            true => Ok(()),
            false => {
                Err("the request never has the prompt; put {{ prompt }} in `config.body`".into())
            }
        }
    }

    /// The one value that `answer` finds in a service's response.
    pub fn answer_in(&self, response: &str) -> Result<String, String> {
        let Some(path) = &self.answer else { return Ok(response.trim_end().to_owned()) };
        let document: Value = serde_json::from_str(response.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("is not JSON ({error})"))?;
        match answer_path(path)?.query(&document).all()[..] {
            [] | [Value::Null] => Err(format!("has nothing at `{path}`")),
            [only] => Ok(plain(only)),
            ref several => Err(format!("has {} values at `{path}`, and not one", several.len())),
        }
    }

    /// Finds the Python module that `agent` or `-m` names, if that is beside the file. An agent's
    /// is added to the arguments in the words of `python -m`, so that a sandbox shows its code.
    fn anchor_module(&mut self, document: &Document, at: &str) -> Result<(), Problem> {
        let is_dotted = |name: &str| {
            name.split('.')
                .all(|it| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || c == '_'))
        };
        let argv = self.argv();
        let module = match (&self.agent, &argv[..]) {
            (Some(agent), _) => {
                let parts = agent.split_once(':').filter(|(module, name)| {
                    is_dotted(module) && is_dotted(name) && !module.ends_with(".py")
                });
                let message = "write it as MODULE:NAME, such as `app:agent`";
                parts.ok_or_else(|| document.problem(&format!("{at}.agent"), message))?.0
            }
            (None, [_, flag, module, ..]) if flag == "-m" && is_dotted(module) => module,
            _ => return Ok(()),
        };
        let stem = module.replace('.', "/");
        let places = ["", "src/"].map(|root| {
            [".py", "/__init__.py", "/__main__.py"]
                .map(|end| (root, document.resolve(format!("{root}{stem}{end}"))))
        });
        let found = places.iter().flatten().find(|(_, file)| file.is_file());
        self.import_root = found.map(|(root, _)| document.resolve(root));
        if self.agent.is_some() {
            let file = found.map(|(_, file)| file.to_string_lossy().into_owned());
            self.args.extend(["-m".to_owned(), module.to_owned()].into_iter().chain(file));
        }
        Ok(())
    }

    /// Validates and anchors some keys of a configuration, which will go over another's.
    pub(crate) fn anchor_part(
        part: &mut Map<String, Value>,
        document: &Document,
        at: &str,
    ) -> Result<(), Problem> {
        let mut config: Self = serde_json::from_value(part.clone().into())
            .map_err(|error| document.problem(at, error))?;
        if config.agent.is_some() {
            return Err(document.problem(at, "a variant cannot change `agent`; list each as a runtime, and compare `--by runtime`"));
        }
        config.anchor(document, at)?;
        let anchored = serde_json::to_value(config).map_err(|error| document.problem(at, error))?;
        part.iter_mut().for_each(|(key, value)| *value = anchored[key].clone());
        part.retain(|_, value| !value.is_null());
        Ok(())
    }

    /// Anchors paths to the file that names them.
    pub(crate) fn anchor(&mut self, document: &Document, at: &str) -> Result<(), Problem> {
        if let Some(command) = &mut self.command {
            // An agent is started directly, so that signals and its exit status are its own.
            let items = match command {
                Command::Shell(line) => shlex::split(&TurnVars::without_spaces(line)),
                Command::Argv(items) => Some(std::mem::take(items)),
            };
            let mut items = items.filter(|items| !items.is_empty()).ok_or_else(|| {
                document
                    .problem(&format!("{at}.command"), "the command is empty, or has an open quote")
            })?;
            if items[0].contains('/') {
                items[0] = document.resolve(&items[0]).to_string_lossy().into_owned();
            }
            document.anchor_items(&mut items);
            *command = Command::Argv(items);
        }
        document.anchor_items(&mut self.args);
        self.anchor_module(document, at)?;
        if let Some(python) = self.python.as_mut().filter(|python| python.contains('/')) {
            *python = document.resolve(&*python).to_string_lossy().into_owned();
        }
        for (key, path, directory) in
            [("home", &mut self.home, true), ("manifest", &mut self.manifest, false)]
        {
            if let Some(path) = path {
                *path = document.existing(&format!("{at}.{key}"), path, directory)?;
            }
        }
        document.check_variables(&format!("{at}.env"), self.env.keys())
    }
}

fn answer_path(path: &str) -> Result<serde_json_path::JsonPath, String> {
    serde_json_path::JsonPath::parse(path).map_err(|error| {
        format!("`config.answer` is not a JSONPath, such as `$.choices[0].text`: {error}")
    })
}

//! Follows `inherits`, and merges the chain into one harness.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Harness, Invalid, MCP_FIELD, PRESETS, mcp, names};
use crate::file::document::{Document, Source};
use crate::file::harness::HarnessFile;
use crate::file::tool_names;
use crate::file::values::RuntimeConfig;
use crate::host_env::HostEnv;
use crate::offered::Offered;
use crate::problem::{Problem, nearest_hint};

const MAX_DEPTH: usize = 16;

/// Resolves harnesses, and gathers the warnings and the files that it meets.
pub(crate) struct Resolver<'a> {
    pub names: &'a Offered,
    pub host: &'a HostEnv,
    pub warnings: &'a mut Vec<Problem>,
    pub sources: &'a mut Vec<Source>,
}

impl Resolver<'_> {
    /// A harness that `referrer` names at `at`, or that the command line names.
    pub fn named(
        &mut self,
        name: &str,
        referrer: Option<(&Document, &str)>,
    ) -> Result<Harness, Problem> {
        let document = self.open(name, referrer)?;
        self.document(&document)
    }

    pub fn document(&mut self, document: &Document) -> Result<Harness, Problem> {
        let (file, at) = unwrap(document)?;
        let stem = document.path.file_stem().unwrap_or_default().to_string_lossy();
        self.inline(file, document, at, &stem)
    }

    /// A harness that stands at `at` in `document`.
    pub fn inline(
        &mut self,
        file: HarnessFile,
        document: &Document,
        at: &str,
        default_name: &str,
    ) -> Result<Harness, Problem> {
        let name = file.name.clone().unwrap_or_else(|| default_name.to_owned());
        let mut fields = self.flatten(file, document, at, &mut vec![identity(document)])?;
        fields.insert("name".into(), name.into());
        mcp::servers(&fields).map_err(|fault| {
            document.problem(&format!("{at}{MCP_FIELD}.{}", fault.server), fault.message)
        })?;
        Harness::new(fields)
            .map_err(|Invalid { key, message }| document.problem(&format!("{at}{key}"), message))
    }

    /// Some fields that stand at `at`, with those that they inherit.
    pub fn fields(
        &mut self,
        file: HarnessFile,
        document: &Document,
        at: &str,
    ) -> Result<Map<String, Value>, Problem> {
        self.flatten(file, document, at, &mut vec![identity(document)])
    }

    fn flatten(
        &mut self,
        mut file: HarnessFile,
        document: &Document,
        at: &str,
        chain: &mut Vec<PathBuf>,
    ) -> Result<Map<String, Value>, Problem> {
        self.review(&mut file, document, at)?;
        let parent = file.inherits.take();
        let Ok(Value::Object(own)) = serde_json::to_value(file) else {
            unreachable!("a harness is a mapping")
        };
        let Some(parent) = parent else { return Ok(own) };

        let key = format!("{at}inherits");
        let parent = self.open(&parent, Some((document, &key)))?;
        if chain.contains(&identity(&parent)) {
            let cycle =
                format!("inheritance is a cycle: {} is reached twice", parent.path.display());
            return Err(document.problem(&key, cycle));
        } else if chain.len() >= MAX_DEPTH {
            return Err(document.problem(
                &key,
                format!("inheritance is deeper than the limit of {MAX_DEPTH} files"),
            ));
        }
        chain.push(identity(&parent));
        let (parent_file, parent_at) = unwrap(&parent)?;
        let mut fields = self.flatten(parent_file, &parent, parent_at, chain)?;
        merge(&mut fields, own);
        Ok(fields)
    }

    fn open(
        &mut self,
        name: &str,
        referrer: Option<(&Document, &str)>,
    ) -> Result<Document, Problem> {
        if let Some((preset, text)) = PRESETS
            .iter()
            .find(|(preset, _)| *preset == name.trim().to_lowercase().replace('_', "-"))
        {
            return Document::from_text(format!("preset {preset}"), text, self.host);
        }
        let beside =
            referrer.and_then(|(document, _)| document.path.parent()).unwrap_or(Path::new(""));
        let path = match referrer {
            Some((document, _)) if name.starts_with('~') => document.resolve(name),
            _ => beside.join(name),
        };
        if !path.exists() {
            let hint = nearest_hint(name, PRESETS.iter().map(|(preset, _)| *preset));
            let message =
                format!("no harness file at {}, and no preset `{name}`; {hint}", path.display());
            return Err(match referrer {
                Some((document, at)) => document.problem(at, message),
                None => Problem::usage(message),
            });
        }
        let document = Document::read(&path, self.host)?;
        self.sources.push((document.path.clone(), document.sha256.clone()));
        Ok(document)
    }

    fn check_registered(
        &self,
        file: &HarnessFile,
        document: &Document,
        at: &str,
    ) -> Result<(), Problem> {
        for (index, agent) in file.agents.iter().flatten().enumerate() {
            let tools = agent
                .tools
                .iter()
                .flat_map(|tools| &tools.0)
                .filter_map(|name| name.strip_prefix(tool_names::HOST_TOOL));
            let step = agent.config.as_ref().and_then(|config| config.get("step")?.as_str());
            for (key, kind, name) in tools
                .map(|name| ("tools", "tool", name))
                .chain(step.map(|name| ("config.step", "step", name)))
            {
                self.names.require(kind, name).map_err(|message| {
                    document.problem(&format!("{at}agents.{index}.{key}"), message)
                })?;
            }
        }
        Ok(())
    }

    /// Checks what needs this file's lines or directory, before merging loses them.
    fn review(
        &mut self,
        file: &mut HarnessFile,
        document: &Document,
        at: &str,
    ) -> Result<(), Problem> {
        self.check_registered(file, document, at)?;
        names::check(file, self.names)
            .map_err(|Invalid { key, message }| document.problem(&format!("{at}{key}"), message))?;
        let mut warn = |key: &str, message: String| {
            self.warnings.push(document.problem(&format!("{at}{key}"), message))
        };
        let backend = file.runtime.as_ref().and_then(|runtime| runtime.backend.as_deref());
        if let Some(Err(unknown)) =
            backend.map(|name| self.names.backend(name.split('@').next().unwrap_or(name)))
        {
            warn("runtime.backend", format!("{unknown} (--runtime overrides it)"));
        }
        let sandbox = file.execution_policy.as_ref().and_then(|policy| policy.sandbox.as_deref());
        if let Some(Err(unknown)) = sandbox.map(super::SandboxKind::parse) {
            warn("execution_policy.sandbox", unknown);
        }
        for (index, agent) in file.agents.iter().flatten().enumerate() {
            let tools = agent.tools.iter().flat_map(|tools| &tools.0).enumerate();
            for (position, name) in
                tools.filter(|(_, name)| *name != "full" && tool_names::kind_of(name).is_none())
            {
                let message = format!("the tool `{name}` has no counterpart here, and is left out");
                warn(&format!("agents.{index}.tools.{position}"), message);
            }
        }
        let Some(config) = file.runtime.as_mut().and_then(|runtime| runtime.config.as_mut()) else {
            return Ok(());
        };
        let key = format!("{at}runtime.config");
        mcp::review(config, document, &key, self.sources)?;
        let mut shared =
            super::shared_config(config).map_err(|message| document.problem(&key, message))?;
        shared.anchor(document, &key)?;
        let anchored = serde_json::json!(shared);
        for (name, value) in config
            .iter_mut()
            .filter(|(name, _)| RuntimeConfig::SHARED_KEYS.contains(&name.as_str()))
        {
            *value = anchored[name].clone();
        }
        if let Some(Value::Object(deepseek)) = config.get_mut("deepseek_harness") {
            for (_, path) in deepseek
                .iter_mut()
                .filter(|(name, _)| ["cordis", "runtime_bin"].contains(&name.as_str()))
            {
                if let Value::String(path) = path {
                    *path = document.resolve(&path).to_string_lossy().into_owned();
                }
            }
        }
        Ok(())
    }
}

/// The harness of a file, and the prefix of its keys: the whole file may sit under `harness:`.
fn unwrap(document: &Document) -> Result<(HarnessFile, &'static str), Problem> {
    #[derive(Deserialize)]
    struct Wrapped {
        harness: HarnessFile,
    }
    match document.outline.keys()[..] {
        ["harness"] => Ok((document.parse::<Wrapped>()?.harness, "harness.")),
        _ => Ok((document.parse()?, "")),
    }
}

fn identity(document: &Document) -> PathBuf {
    document.directory.join(document.path.file_name().unwrap_or_default())
}

/// Mappings merge deeply; scalars and lists replace.
pub fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(value)) => merge(inner, value),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

//! Turns a row and a harness into a launch: arguments, environment, and files in the fresh home.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proofmark_evidence::ToolKind;
use proofmark_sandbox::{HostPath, Phase, Program, SandboxPath, USE_FULL_SANDBOX, place};
use proofmark_spec::harness::merge;
use proofmark_spec::json_ext::plain;
use proofmark_spec::{Control, Model, Wire};
use serde_json::{Map, Value, json};

use crate::builtin::tools;
use crate::protocol::Opening;
use crate::render::Renderer;
use crate::{Context, Failure, Install, ModelAccess, Start};

macro_rules! scripts {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../bridges/", $name)))),+] };
}

const SCRIPTS: [(&str, &str); 9] = scripts![
    "deepseek_policy.mjs",
    "bridge.py",
    "openai_agents_bridge.py",
    "pydanticai_bridge.py",
    "pydanticai_extras.py",
    "adk_bridge.py",
    "deepagents_bridge.py",
    "bridge.mjs",
    "agent_runtime_bridge.mjs"
];

/// In the fresh home.
const OWN_FILES: &str = ".proofmark";

pub(crate) struct Launch {
    pub program: Program,
    pub opening: Opening,
}

impl Launch {
    pub async fn prepare(context: &Context, start: &Start, model: &str) -> Result<Self, Failure> {
        let Context { binding, sandbox, .. } = context;
        let (row, config, scratch) = (&binding.row, &binding.cell.runtime.config, &sandbox.scratch);
        let install = binding
            .install
            .as_ref()
            .map_err(|missing| Failure::Unsupported(missing.reason.clone()))?;
        scratch.make()?;
        refuse_loosened_sandbox(context)?;
        let port = context
            .gateway
            .port()
            .await
            .map_err(|error| format!("the gateway cannot listen: {error}"))?;
        let renderer = Renderer::new(&variables(context, install, start, model, port));
        let list = |templates: &[Value]| {
            Ok::<_, String>(
                renderer.render(&templates.into())?.as_array().cloned().unwrap_or_default(),
            )
        };
        let mapping = |templates: &Map<String, Value>| {
            Ok::<_, String>(
                renderer
                    .render(&templates.clone().into())?
                    .as_object()
                    .cloned()
                    .unwrap_or_default(),
            )
        };

        let home = sandbox.inside(&scratch.home());
        let mut files = mapping(&row.launch.files)?;
        files.extend(
            context
                .system_prompt
                .as_ref()
                .map(|prompt| (format!("{OWN_FILES}/system-prompt.md"), prompt.as_str().into())),
        );
        let mut argv = install.argv.clone();
        let scripts = SCRIPTS.iter().filter(|(name, _)| {
            row.launch.scripts.iter().chain(&row.bridge).any(|own| own == name)
        });
        files.extend(
            scripts.map(|(name, source)| (format!("{OWN_FILES}/{name}"), (*source).into())),
        );
        if let Some(bridge) = &row.bridge {
            argv.push(home.join(OWN_FILES).join(bridge).to_string());
        }
        write_files(context, files)
            .map_err(|error| format!("cannot prepare the runtime's home: {error}"))?;
        argv.extend(list(&row.launch.args)?.iter().map(plain).chain(config.args.iter().cloned()));

        // The harness's policy is in the row's variables, so they come last. An agent that we know
        // nothing about is the user's own to point elsewhere.
        let own = mapping(&row.launch.env)?.into_iter().map(|(name, value)| (name, plain(&value)));
        let mut env: BTreeMap<String, String> =
            binding.deepseek.env.iter().map(|(name, value)| (name.clone(), plain(value))).collect();
        env.extend(config.env.clone());
        env.extend(own.filter(|(name, _)| row.name != "acp" || !config.env.contains_key(name)));
        if let Ok(ModelAccess::Login { variables, .. }) = &binding.access {
            env.extend(
                variables.iter().filter_map(|name| {
                    Some((name.clone(), binding.host.variable(name)?.to_owned()))
                }),
            );
        }

        let program = Program {
            variables: env.into_iter().map(|(name, value)| (name, value.into())).collect(),
            reads: install.root.iter().chain(&config.manifest).map(HostPath::new).collect(),
            starts: row.node.map(|_| "node".to_owned()).into_iter().collect(),
            ..Program::new(argv, Phase::Agent { gateway_port: port })
        };
        let mut session = renderer.render(&row.launch.session)?;
        if row.mcp.in_session && !binding.mcp.servers.is_empty() {
            let described =
                |(name, url)| json!({"type": "http", "name": name, "url": url, "headers": []});
            session["mcpServers"] = context.mcp.addresses().into_iter().map(described).collect();
        }
        let opening = Opening {
            workspace: sandbox.inside(&scratch.workspace()).to_string(),
            session,
            after_open: list(&row.launch.after_open)?,
        };
        Ok(Self { program, opening })
    }
}

/// Whether the runtime's own sandbox must hold its shell.
fn needs_own_sandbox(context: &Context) -> bool {
    let policy = context.permissions.launch_policy();
    policy.confines() && policy.offers(ToolKind::Shell) && !context.binding.is_sandboxed()
}

/// Some workspace settings add to the runtime's sandbox, and cannot be overruled.
fn refuse_loosened_sandbox(context: &Context) -> Result<(), Failure> {
    let (row, scratch) = (&context.binding.row, &context.sandbox.scratch);
    let sandboxes_patches = row.controls.reads_by_shell
        && context.permissions.launch_policy().confines()
        && !context.binding.is_sandboxed();
    if !needs_own_sandbox(context) && !sandboxes_patches {
        return Ok(());
    }
    for (place, words) in &row.controls.loosened_by {
        let found = [scratch.workspace(), scratch.home()]
            .into_iter()
            .flat_map(|root| walkdir::WalkDir::new(root.join(place)));
        let files = found
            .flatten()
            .filter(|entry| entry.path().is_file())
            .map(|entry| fs::read_to_string(entry.path()).unwrap_or_default());
        let user_settings = json!(context.binding.cell.runtime.config.settings).to_string();
        for text in files.chain([user_settings]) {
            if let Some(word) = words.iter().find(|word| text.contains(*word)) {
                return Err(Failure::Unsupported(format!(
                    "execution_policy: `{word}` in {place} would loosen the sandbox of {} (fix: {USE_FULL_SANDBOX})",
                    row.name
                )));
            }
        }
    }
    Ok(())
}

/// What a row's templates can use.
fn variables(context: &Context, install: &Install, start: &Start, model: &str, port: u16) -> Value {
    let (binding, policy, scratch) =
        (&context.binding, context.permissions.launch_policy(), &context.sandbox.scratch);
    let harness = &binding.cell.harness;
    let names = |wanted: &dyn Fn(ToolKind) -> bool| -> Vec<&String> {
        binding
            .row
            .tools
            .iter()
            .filter(|(kind, _)| wanted(**kind))
            .flat_map(|(_, names)| names)
            .collect()
    };
    let by_kind = |answer: &dyn Fn(ToolKind) -> bool| -> Map<String, Value> {
        ToolKind::ALL.iter().map(|kind| (kind.to_string(), answer(*kind).into())).collect()
    };
    let lent = tools::offered(context).into_iter().map(|tool| {
        let kind = tools::kind_of(&tool.name);
        // A server's tool is ruled on where it is called.
        let ask = policy.screens(kind) && kind != ToolKind::Mcp && tool.name != tools::ASK_USER;
        json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters, "ask": ask})
    });
    let url = context.route.url(port);
    let inside = |path: &HostPath| context.sandbox.inside(path);
    let mounts = context.sandbox.layout.mounts.iter();
    let writable: Vec<SandboxPath> = mounts
        .filter(|mount| mount.writable && mount.target.is_none())
        .map(|mount| inside(&mount.source))
        .collect();
    let (resume, fork) = match start {
        Start::Fresh => (None, None),
        Start::Resume(id) => (Some(id), None),
        Start::Fork(id) => (None, Some(id)),
    };
    json!({
        "gateway": !binding.uses_login(),
        "base_url": if matches!(binding.wire, Wire::Chat | Wire::Responses) { format!("{url}/v1") } else { url.clone() },
        "url": url,
        "key": context.route.credential(),
        "wire": binding.wire,
        "provider": if let Model::Hosted { provider, .. } = &binding.model { Some(provider) } else { None },
        "model": model,
        "models": context.models,
        "home": inside(&scratch.home()),
        "workspace": inside(&scratch.workspace()),
        "tmp": inside(&scratch.temporary()),
        "install": install.root.as_ref().map(|root| inside(&HostPath::new(root))),
        "system_prompt": context.system_prompt,
        "system_prompt_file": context.system_prompt.as_ref().map(|_| inside(&scratch.home()).join(OWN_FILES).join("system-prompt.md")),
        "temperature": harness.temperature(),
        "reasoning": harness.reasoning(),
        "resume": resume,
        "fork": fork,
        "policy": {"read": policy.read, "write": policy.write, "shell": policy.shell, "network": policy.network},
        "no_tools": policy.has_no_tools(),
        "tool_list": policy.listed.is_some(),
        "confines": policy.confines(),
        "own_sandbox": needs_own_sandbox(context) && binding.row.controls.shell_sandbox.iter().any(|control| match control {
            Control::Write => !policy.write,
            _ => !policy.network,
        }),
        "probing": binding.probing,
        "sandboxed": binding.is_sandboxed(),
        "writable": writable,
        "offers": by_kind(&|kind| policy.offers(kind)),
        "screens": by_kind(&|kind| policy.screens(kind)),
        "offered": names(&|kind| policy.offers(kind)),
        "denied": names(&|kind| !policy.offers(kind)),
        "screened": names(&|kind| policy.screens(kind)),
        "unscreened": names(&|kind| policy.offers(kind) && !policy.screens(kind)),
        "takes_questions": context.takes_questions,
        "lent_tools": lent.collect::<Vec<_>>(),
        "vars": context.vars,
        "manifest": binding.cell.runtime.config.manifest.as_ref().map(|path| inside(&HostPath::new(path))),
        "deepseek": binding.deepseek,
        "pydanticai": binding.pydanticai,
        "mcp_servers": context.mcp.addresses().into_iter().map(|(name, url)| (name, url.into())).collect::<Map<_, _>>(),
        "mcp_tools": context.mcp.tools().iter().map(|tool| tool.reported_as.first().cloned()).collect::<Vec<_>>(),
        "other_servers": policy.admits_other_servers(),
    })
}

/// A settings file that `config.home` brought is kept beneath the entry's `settings`, and those
/// beneath ours.
fn write_files(
    context: &Context,
    mut files: Map<String, Value>,
) -> Result<(), Box<dyn std::error::Error>> {
    let (binding, home) = (&context.binding, context.sandbox.scratch.home());
    let settings = &binding.cell.runtime.config.settings;
    if let Some(path) = binding.row.launch.settings_file.as_ref().filter(|_| !settings.is_empty()) {
        let mut layered = settings.clone();
        merge(
            &mut layered,
            files.get(path).and_then(Value::as_object).cloned().unwrap_or_default(),
        );
        files.insert(path.clone(), layered.into());
    }
    for (name, content) in files {
        let path = home.join(&name);
        let is_toml = name.ends_with(".toml");
        let text = match content {
            Value::String(text) => text,
            Value::Object(ours) => {
                let mut fields: Map<String, Value> = match fs::read_to_string(&path) {
                    Ok(text) if is_toml => {
                        toml::from_str(&text).map_err(|error| format!("{name}: {error}"))?
                    }
                    Ok(text) => {
                        serde_json::from_str(&text).map_err(|error| format!("{name}: {error}"))?
                    }
                    Err(_) => Map::new(),
                };
                merge(&mut fields, ours);
                if is_toml {
                    toml::to_string(&fields)?
                } else {
                    serde_json::to_string_pretty(&fields)?
                }
            }
            other => serde_json::to_string_pretty(&other)?,
        };
        // The copied home, or an agent before a resume, may have left a link on the way.
        place(&home, Path::new(&name), |path| fs::write(path, text))?;
    }
    Ok(())
}

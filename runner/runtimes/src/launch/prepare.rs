//! Fills a descriptor's `launch` section.

use proofmark_sandbox::{Phase, Program};
use proofmark_spec::json_ext::plain;
use serde_json::{Map, Value, json};

use super::home::{OWN_FILES, SCRIPTS, write_files};
use super::login;
use super::own_sandbox::refuse_loosened_sandbox;
use super::variables::{Inputs, variables};
use crate::catalog::Renderer;
use crate::mcp::Address;
use crate::protocol::Opening;
use crate::session::Failure;
use crate::trial::Context;

/// All that it takes to start one runtime's process.
pub(crate) struct Launch {
    pub program: Program,
    pub opening: Opening,
}

impl Launch {
    /// Writes the runtime's home, and says how to start it.
    pub fn prepare(inputs: &Inputs<'_>) -> Result<Self, Failure> {
        let &Inputs { context, system_prompt, port, .. } = inputs;
        let Context { binding, sandbox, .. } = context;
        let (descriptor, config, scratch) =
            (&binding.descriptor, &binding.cell.runtime.config, &sandbox.scratch);
        let install = binding
            .install
            .as_ref()
            .map_err(|missing| Failure::Unsupported(missing.reason.clone()))?;
        scratch.make()?;
        refuse_loosened_sandbox(context)?;
        let renderer = Renderer::new(&variables(inputs, install));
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
        let mut files = mapping(&descriptor.launch.files)?;
        files.extend(
            system_prompt.map(|prompt| (format!("{OWN_FILES}/system-prompt.md"), prompt.into())),
        );
        let mut argv = install.argv.clone();
        let scripts = SCRIPTS.iter().filter(|(name, _)| {
            descriptor.launch.scripts.iter().chain(&descriptor.bridge).any(|own| own == name)
        });
        files.extend(
            scripts.map(|(name, source)| (format!("{OWN_FILES}/{name}"), (*source).into())),
        );
        if let Some(bridge) = &descriptor.bridge {
            argv.push(home.join(OWN_FILES).join(bridge).to_string());
        }
        write_files(binding, &scratch.home(), files)
            .map_err(|error| format!("cannot prepare the runtime's home: {error}"))?;
        argv.extend(
            list(&descriptor.launch.args)?.iter().map(plain).chain(config.args.iter().cloned()),
        );

        // The harness's policy is in the descriptor's variables, so they come last. An agent that we know
        // nothing about is the user's own to point elsewhere.
        let own =
            mapping(&descriptor.launch.env)?.into_iter().map(|(name, value)| (name, plain(&value)));
        let mut env = binding.overrides.env.clone();
        let root =
            config.import_root.as_ref().filter(|_| descriptor.opaque && config.agent.is_none());
        env.extend(root.map(|root| ("PYTHONPATH".into(), root.to_string_lossy().into_owned())));
        env.extend(config.env.clone());
        env.extend(own.filter(|(name, _)| !descriptor.generic || !config.env.contains_key(name)));
        let mut program = Program {
            argv,
            phase: Phase::Agent { gateway_port: port },
            variables: env.into_iter().map(|(name, value)| (name, value.into())).collect(),
            ..binding.program(sandbox).ok_or_else(|| "the runtime has no program".to_owned())?
        };
        login::hand_over(context, &mut program)?;
        let mut session = renderer.render(&descriptor.launch.session)?;
        let mut stdio_servers = Vec::new();
        if descriptor.mcp.in_session && !inputs.servers.is_empty() {
            let over_http = |Address { name, url, .. }: &Address| json!({"type": "http", "name": name, "url": url, "headers": []});
            let over_stdio = |Address { name, relay, .. }: &Address| {
                let (command, args) = relay.split_first()?;
                Some(json!({"name": name, "command": command, "args": args, "env": []}))
            };
            session["mcpServers"] = inputs.servers.iter().map(over_http).collect();
            stdio_servers =
                inputs.servers.iter().map(over_stdio).collect::<Option<_>>().unwrap_or_default();
        }
        let opening = Opening {
            workspace: sandbox.inside(&scratch.workspace()).to_string(),
            session,
            stdio_servers,
            after_open: list(&descriptor.launch.after_open)?,
        };
        Ok(Self { program, opening })
    }
}

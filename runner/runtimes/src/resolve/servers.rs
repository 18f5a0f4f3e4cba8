//! The MCP servers that one binding uses, with the caller's variables filled in.

use proofmark_spec::harness::{MCP_FIELD, McpAddress, McpServer};
use proofmark_spec::variables::expand;
use proofmark_spec::{Harness, HostEnv};

use crate::catalog::Descriptor;
use crate::finding::Finding;
use crate::vendor;

/// A variable whose name has one of these words is taken to hold a secret.
const SECRET_WORDS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSW", "CREDENTIAL", "AUTH"];

#[derive(Default)]
pub(crate) struct ServerSettings {
    /// Those of which the agent may use some tool.
    pub servers: Vec<McpServer>,
    pub secrets: Vec<String>,
    /// A variable that is not set.
    pub unfilled: Option<Finding>,
}

impl ServerSettings {
    pub fn of(harness: &Harness, descriptor: &Descriptor, host: &HostEnv) -> Self {
        let mut settings = Self::default();
        let takes_file = vendor::of(descriptor).is_some_and(|vendor| vendor.takes_server_file());
        for mut server in harness.mcp_servers.iter().cloned() {
            // An unused server's secrets are still in the harness, which the evidence holds.
            let unset = settings.fill(&mut server.address, host);
            let is_used = (server.field == MCP_FIELD || takes_file)
                && harness.policy.lists_mcp_server(&server.name)
                && server.tools.as_ref().is_none_or(|tools| !tools.is_empty());
            if let (true, Some(variable)) = (is_used, unset) {
                let detail =
                    format!("the server `{}` needs {variable}, which is not set", server.name);
                settings.unfilled =
                    Some(Finding::refused(server.field, detail, &format!("set {variable}")));
            }
            settings.servers.extend(is_used.then_some(server));
        }
        settings
    }

    /// Returns a variable that is not set, if there is one.
    fn fill(&mut self, address: &mut McpAddress, host: &HostEnv) -> Option<String> {
        let mut unset = None;
        let texts: Vec<&mut String> = match address {
            McpAddress::Stdio { argv, env } => argv.iter_mut().chain(env.values_mut()).collect(),
            McpAddress::Http { url, headers, .. } => headers.values_mut().chain([url]).collect(),
        };
        for text in texts {
            let mut filled = expand(text, |name| host.variable(name).map(str::to_owned));
            let secrets = filled.used.into_iter().filter(|(name, _)| names_secret(name));
            self.secrets.extend(secrets.map(|(_, value)| value));
            (unset, *text) = (filled.unset.pop().or(unset), filled.text);
        }
        match address {
            McpAddress::Stdio { env, .. } => {
                let secret = env.iter().filter(|(name, _)| names_secret(name));
                self.secrets.extend(secret.map(|(_, value)| value.clone()));
            }
            McpAddress::Http { headers, .. } => {
                for value in headers.values() {
                    // A server may echo the token of `Bearer TOKEN` alone.
                    let token = value.split_once(' ').map(|(_, token)| token.to_owned());
                    self.secrets.extend(token.into_iter().chain([value.clone()]));
                }
            }
        }
        unset
    }
}

fn names_secret(variable: &str) -> bool {
    let name = variable.to_uppercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

//! The servers that one binding uses, with the caller's variables filled in.

use std::sync::LazyLock;

use proofmark_spec::Harness;
use proofmark_spec::harness::{MCP_FIELD, McpAddress, McpServer};
use regex::{Captures, Regex};

use crate::{Finding, Row};

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("a valid pattern")
});

/// A variable whose name has one of these words is taken to hold a secret.
const SECRET_WORDS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSW", "CREDENTIAL", "AUTH"];

#[derive(Default)]
pub(crate) struct Settings {
    /// Those of which the agent may use some tool.
    pub servers: Vec<McpServer>,
    pub secrets: Vec<String>,
    /// A variable that is not set.
    pub unfilled: Option<Finding>,
}

impl Settings {
    pub fn of(harness: &Harness, row: &Row) -> Self {
        let mut settings = Self::default();
        for mut server in harness.mcp_servers.iter().cloned() {
            // An unused server's secrets are still in the harness, which the evidence holds.
            let unset = settings.fill(&mut server.address);
            let is_used = (server.field == MCP_FIELD || row.name == crate::pydanticai::NAME)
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
    fn fill(&mut self, address: &mut McpAddress) -> Option<String> {
        let mut unset = None;
        let texts: Vec<&mut String> = match address {
            McpAddress::Stdio { argv, env } => argv.iter_mut().chain(env.values_mut()).collect(),
            McpAddress::Http { url, headers } => headers.values_mut().chain([url]).collect(),
        };
        for text in texts {
            let filled = VARIABLE.replace_all(text, |found: &Captures<'_>| {
                let value = std::env::var(&found[1]).ok().filter(|value| !value.is_empty());
                let value = value.or(found.get(2).map(|default| default.as_str().to_owned()));
                self.secrets.extend(value.clone().filter(|_| names_secret(&found[1])));
                value.unwrap_or_else(|| {
                    unset = Some(found[1].to_owned());
                    String::new()
                })
            });
            *text = filled.into_owned();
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

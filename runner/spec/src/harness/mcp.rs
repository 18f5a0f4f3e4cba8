//! The MCP servers of a harness: `runtime.config.mcp_servers`, and Pydantic AI's `mcp_config_path`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::file::document::{Document, Source};
use crate::file::serde_helpers::spellings;
use crate::file::values::Span;
use crate::json_ext::plain;
use crate::problem::{Problem, nearest_hint};
use crate::variables;

/// The harness field that lists servers for every runtime.
pub const MCP_FIELD: &str = "runtime.config.mcp_servers";
/// The harness field that names a file of servers, for Pydantic AI.
pub const MCP_FILE_FIELD: &str = "runtime.config.pydanticai.mcp_config_path";

/// Beside `mcp_config_path` in a resolved harness: the file's servers, so the evidence has them.
const LOADED: &str = "mcp_config";
const MAX_SERVERS: usize = 64;
const MAX_NAME_BYTES: usize = 32;
const KEYS: [&str; 16] = [
    "transport",
    "type",
    "command",
    "args",
    "env",
    "url",
    "headers",
    "tools",
    "enabled",
    "disabled",
    "auto_connect",
    "autoConnect",
    "cwd",
    "timeout",
    "name",
    "description",
];

/// An MCP server whose tools the agent is offered.
#[derive(Debug, Clone, PartialEq)]
pub struct McpServer {
    /// Its key in the harness, which goes before the names of its tools.
    pub name: String,
    /// The harness field that it comes from.
    pub field: &'static str,
    /// How it is reached.
    pub address: McpAddress,
    /// The only tools of it that may be used; `None` for all.
    pub tools: Option<Vec<String>>,
    /// How long it may take to connect, in place of the usual limit.
    pub timeout: Option<Duration>,
}

/// How an MCP server is reached. Any of its values may hold `${VARIABLE}`, which is not filled yet.
#[derive(Debug, Clone, PartialEq)]
pub enum McpAddress {
    /// A program that is started for the trial.
    Stdio {
        /// The program and its arguments.
        argv: Vec<String>,
        /// Added to its environment.
        env: BTreeMap<String, String>,
    },
    /// A server that is already running.
    Http {
        /// Its endpoint.
        url: String,
        /// Sent with every request.
        headers: BTreeMap<String, String>,
        /// It speaks the older transport: one stream of events, and a second address to post to.
        sse: bool,
    },
}

spellings! {
    pub enum Transport {
        Stdio = "stdio",
        Http = "http" | "streamable-http" | "streamable_http",
        Sse = "sse",
    }
}

/// Every key is optional, since a harness may change one key of a server that it inherits.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    #[serde(alias = "type")]
    transport: Option<Transport>,
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    tools: Option<Vec<String>>,
    enabled: Option<bool>,
    cwd: Option<String>,
    timeout: Option<f64>,
}

/// Checks one file's `runtime.config`, which stands at `at`, and anchors its paths.
pub(super) fn review(
    config: &mut Map<String, Value>,
    document: &Document,
    at: &str,
    sources: &mut Vec<Source>,
) -> Result<(), Problem> {
    if let Some(servers) = config.get_mut("mcp_servers") {
        review_servers(servers, document, &format!("{at}.mcp_servers"))?;
    }
    // The format's other name for the same mapping.
    if config.get("mcp").is_some_and(Value::is_object) {
        let mut servers = config.shift_remove("mcp").unwrap_or_default();
        review_servers(&mut servers, document, &format!("{at}.mcp"))?;
        if config.insert("mcp_servers".into(), servers).is_some() {
            let message = "`mcp` is another name for `mcp_servers`; list the servers under one";
            return Err(document.problem(&format!("{at}.mcp"), message));
        }
    }
    let Some(Value::Object(extras)) = config.get_mut("pydanticai") else { return Ok(()) };
    let at = format!("{at}.pydanticai.mcp_config_path");
    let path = match extras.get("mcp_config_path") {
        None | Some(Value::Null) => return Ok(()),
        Some(Value::String(path)) => document.existing(&at, path.as_ref(), false)?,
        Some(_) => return Err(document.problem(&at, "expected the path of a JSON file")),
    };
    let file = Document::read(&path, &document.host)?;
    let mut servers = file
        .parse::<Map<String, Value>>()?
        .shift_remove("mcpServers")
        .ok_or_else(|| file.problem("", "the key `mcpServers` is missing"))?;
    review_servers(&mut servers, &file, "mcpServers")?;
    read(&servers, MCP_FILE_FIELD)
        .map_err(|fault| file.problem(&format!("mcpServers.{}", fault.server), fault.message))?;
    sources.push((file.path, file.sha256));
    extras.insert("mcp_config_path".into(), path.to_string_lossy().into());
    // In a list, so that a harness that names another file inherits none of these.
    extras.insert(LOADED.into(), json!([servers]));
    Ok(())
}

fn review_servers(servers: &mut Value, document: &Document, at: &str) -> Result<(), Problem> {
    let servers = match servers {
        Value::Null => return Ok(()),
        Value::Object(servers) if servers.len() <= MAX_SERVERS => servers,
        _ => {
            let message = format!("expected a mapping of at most {MAX_SERVERS} names to servers");
            return Err(document.problem(at, message));
        }
    };
    for (name, server) in servers {
        let at = format!("{at}.{name}");
        // Runtimes join it to a tool's name with `__`.
        let mut words = name.split(['_', '-']);
        if name.len() > MAX_NAME_BYTES
            || !words
                .all(|word| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric()))
        {
            let message = format!(
                "`{name}` cannot name a server: use up to {MAX_NAME_BYTES} letters and digits, with a single `-` or `_` between words"
            );
            return Err(document.problem(&at, message));
        }
        match server {
            Value::Null => {}
            Value::Object(keys) => review_server(keys, document, &at)?,
            _ => {
                return Err(document.problem(&at, "expected a mapping with a `command` or a `url`"));
            }
        }
    }
    Ok(())
}

fn review_server(
    keys: &mut Map<String, Value>,
    document: &Document,
    at: &str,
) -> Result<(), Problem> {
    let has_cwd = keys.get("cwd").is_some_and(Value::is_string);
    for (key, value) in keys.iter_mut() {
        review_key(key, value, has_cwd, document, &format!("{at}.{key}"))?;
    }
    // Each way to switch a server becomes `enabled`, so that a harness can undo its parent's.
    let mut flag = |key: &str| keys.shift_remove(key).and_then(|value| value.as_bool());
    let (enabled, disabled) = (flag("enabled"), flag("disabled"));
    let is_connected = flag("autoConnect").or(flag("auto_connect")) != Some(false);
    let is_on = if is_connected { enabled.or(disabled.map(|off| !off)) } else { Some(false) };
    keys.extend(is_on.map(|is_on| ("enabled".to_owned(), is_on.into())));
    Ok(())
}

/// With `has_cwd`, the server's relative paths start from its own directory, and stay as they are.
fn review_key(
    key: &str,
    value: &mut Value,
    has_cwd: bool,
    document: &Document,
    at: &str,
) -> Result<(), Problem> {
    fn typed<T: DeserializeOwned>(
        value: &Value,
        document: &Document,
        at: &str,
    ) -> Result<T, Problem> {
        T::deserialize(value).map_err(|error| document.problem(at, error))
    }
    if !KEYS.contains(&key) {
        return Err(
            document.problem(at, format!("unknown key `{key}`; {}", nearest_hint(key, KEYS)))
        );
    }
    // YAML reads a port or a flag as a number or a boolean.
    let items: Vec<&mut Value> = match value {
        Value::Null => return Ok(()),
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    for item in items.into_iter().filter(|item| item.is_number() || item.is_boolean()) {
        *item = item.to_string().into();
    }
    match key {
        "transport" | "type" => _ = typed::<Transport>(value, document, at)?,
        "enabled" | "disabled" | "auto_connect" | "autoConnect" => {
            _ = typed::<bool>(value, document, at)?
        }
        "timeout" => {
            let span = Span::try_from(plain(value)).map_err(|cause| document.problem(at, cause))?;
            *value = span.0.as_secs_f64().into();
        }
        "cwd" => {
            let directory: String = typed(value, document, at)?;
            if !directory.starts_with("${") {
                *value = document.resolve(directory).to_string_lossy().into();
            }
        }
        "tools" => _ = typed::<Vec<String>>(value, document, at)?,
        "command" => {
            let program: String = typed(value, document, at)?;
            if program.trim().is_empty() {
                return Err(document.problem(at, "the command is empty"));
            } else if program.contains('/')
                && !program.starts_with("${")
                && (!has_cwd || program.starts_with('~'))
            {
                *value = document.resolve(program).to_string_lossy().into();
            }
        }
        "args" => {
            let mut items: Vec<String> = typed(value, document, at)?;
            if !has_cwd {
                document.anchor_items(&mut items);
            }
            *value = items.into();
        }
        "url" => {
            let url: String = typed(value, document, at)?;
            if !["http://", "https://", "${"].iter().any(|start| url.starts_with(start)) {
                return Err(document.problem(at, "a `url` starts with http:// or https://"));
            }
        }
        "env" => {
            let variables: BTreeMap<String, String> = typed(value, document, at)?;
            document.check_variables(at, variables.keys())?;
        }
        "headers" => {
            let is_token = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            for (name, text) in typed::<BTreeMap<String, String>>(value, document, at)? {
                if name.is_empty() || !name.chars().all(is_token) || text.contains(char::is_control)
                {
                    // Without the source line, which holds the value.
                    let message = format!("the header `{name}` has a character that HTTP forbids");
                    return Err(document.problem(at.trim_end_matches(".headers"), message));
                }
            }
        }
        _ => {}
    }
    document.check_variables(at, &variables_in(value))
}

/// The variables that a value refers to.
fn variables_in(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => {
            let found = variables::expand(text, |_| None);
            found.used.into_iter().map(|(name, _)| name).chain(found.unset).collect()
        }
        Value::Array(items) => items.iter().flat_map(variables_in).collect(),
        Value::Object(fields) => fields.values().flat_map(variables_in).collect(),
        _ => Vec::new(),
    }
}

/// What is wrong with a server, once inheritance has put it together.
pub(super) struct Incomplete {
    pub server: String,
    pub message: String,
}

/// The enabled servers of a resolved harness.
pub(super) fn servers(fields: &Map<String, Value>) -> Result<Vec<McpServer>, Incomplete> {
    let config = fields.get("runtime").map_or(&Value::Null, |runtime| &runtime["config"]);
    let mut servers = read(&config["mcp_servers"], MCP_FIELD)?;
    if config["pydanticai"]["mcp_config_path"].is_string() {
        for server in read(&config["pydanticai"][LOADED][0], MCP_FILE_FIELD)? {
            if servers.iter().any(|other| other.name == server.name) {
                let message = format!("the server `{}` is in `mcp_config_path` too", server.name);
                return Err(Incomplete { server: server.name, message });
            }
            servers.push(server);
        }
    }
    Ok(servers)
}

fn read(servers: &Value, field: &'static str) -> Result<Vec<McpServer>, Incomplete> {
    let mut enabled = Vec::new();
    for (name, value) in servers.as_object().into_iter().flatten().filter(|(_, v)| !v.is_null()) {
        let incomplete = |cause: &str| Incomplete {
            server: name.clone(),
            message: format!("the server `{name}` {cause}"),
        };
        let mut written = Written::deserialize(value)
            .map_err(|error| incomplete(&format!("cannot be read: {error}")))?;
        if written.enabled != Some(false) {
            let tools = written.tools.take();
            let timeout =
                written.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let address = written.address().map_err(incomplete)?;
            enabled.push(McpServer { name: name.clone(), field, address, tools, timeout });
        }
    }
    Ok(enabled)
}

impl Written {
    fn address(self) -> Result<McpAddress, &'static str> {
        let implied = if self.url.is_some() { Transport::Http } else { Transport::Stdio };
        match self.transport.unwrap_or(implied) {
            Transport::Stdio if self.url.is_some() || self.headers.is_some() => {
                Err("runs over stdio, so it takes no `url` or `headers`")
            }
            Transport::Http | Transport::Sse
                if self.command.is_some()
                    || self.args.is_some()
                    || self.env.is_some()
                    || self.cwd.is_some() =>
            {
                Err("is reached over HTTP, so it takes no `command`, `args`, `env` or `cwd`")
            }
            Transport::Stdio => {
                let program = self.command.ok_or("needs a `command`")?;
                // The shell changes directory inside whatever confines the server, and then becomes it.
                let enter = self.cwd.into_iter().flat_map(|directory| {
                    ["sh".into(), "-c".into(), r#"cd "$0" && exec "$@""#.into(), directory]
                });
                let argv = enter.chain([program]).chain(self.args.unwrap_or_default()).collect();
                Ok(McpAddress::Stdio { argv, env: self.env.unwrap_or_default() })
            }
            transport => Ok(McpAddress::Http {
                sse: transport == Transport::Sse,
                url: self.url.ok_or("needs a `url`")?,
                headers: self.headers.unwrap_or_default(),
            }),
        }
    }
}

//! The client's side of one server, over stdio or streamable HTTP.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::time::Duration;

use proofmark_sandbox::{Ending, Phase, Pipes, Process, Program, Sandbox};
use proofmark_spec::harness::{McpAddress, McpServer};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, Tool};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{Peer, RoleClient};
use tokio::net::unix::pipe;
use tokio::process::ChildStdout;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::trial::Recorder;

/// How long a server may take to list its tools, within the trial's own timeout.
const START_LIMIT: Duration = Duration::from_secs(60);
const EXIT_GRACE: Duration = Duration::from_secs(1);
const MAX_TOOLS: usize = 1000;

type Client = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    client: Client,
    child: Option<Child>,
}

struct Child {
    process: Process,
    stderr: AbortOnDropHandle<()>,
}

struct Unopened {
    cause: String,
    /// The server answered, and turned the handshake down.
    refused: bool,
}

impl From<String> for Unopened {
    fn from(cause: String) -> Self {
        Self { cause, refused: false }
    }
}

impl From<ClientInitializeError> for Unopened {
    fn from(error: ClientInitializeError) -> Self {
        let cause = match &error {
            ClientInitializeError::TransportError { error, .. } => cause_of(&*error.error),
            other => cause_of(other),
        };
        Self { cause, refused: matches!(error, ClientInitializeError::JsonRpcError(_)) }
    }
}

impl Connection {
    /// Also returns every tool that the server has.
    pub async fn open(
        sandbox: &Sandbox,
        recorder: &Recorder,
        server: &McpServer,
    ) -> Result<(Self, Vec<Tool>), String> {
        let opening = async {
            // `initialize` goes first, since older servers ignore or die of a request before it.
            let connection =
                match Self::greet(sandbox, recorder, server, ClientLifecycleMode::Initialize).await
                {
                    Err(Unopened { cause, refused: true }) => {
                        let preferred_versions = vec![ProtocolVersion::LATEST];
                        let mode = ClientLifecycleMode::Discover { preferred_versions };
                        Self::greet(sandbox, recorder, server, mode).await.map_err(|_| cause)?
                    }
                    first => first.map_err(|unopened| unopened.cause)?,
                };
            let listed = connection.client.list_all_tools().await;
            match listed.map_err(|error| format!("it listed no tools: {}", cause_of(&error)))? {
                tools if tools.len() <= MAX_TOOLS => Ok((connection, tools)),
                _ => Err(format!("it has more tools than the limit of {MAX_TOOLS}")),
            }
        };
        let silent = |_| format!("it had not listed its tools after {START_LIMIT:?}");
        timeout(START_LIMIT, opening).await.map_err(silent)?
    }

    async fn greet(
        sandbox: &Sandbox,
        recorder: &Recorder,
        server: &McpServer,
        mode: ClientLifecycleMode,
    ) -> Result<Self, Unopened> {
        let identity = Implementation::new("proofmark", env!("CARGO_PKG_VERSION"));
        let config = ClientConfig::new(ClientCapabilities::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let (argv, env) = match &server.address {
            McpAddress::Stdio { argv, env } => (argv, env),
            McpAddress::Http { url, headers } => {
                let client = serve_client_with_lifecycle(config, http(url, headers)?, mode).await?;
                return Ok(Self { client, child: None });
            }
        };
        let started = Child::start(sandbox, recorder, &server.name, argv, env);
        let (child, pipes) = started.map_err(|error| error.to_string())?;
        match serve_client_with_lifecycle(config, pipes, mode).await {
            Ok(client) => Ok(Self { client, child: Some(child) }),
            Err(error) => {
                let mut unopened = Unopened::from(error);
                if let Some(ending) = child.end().await.filter(|_| !unopened.refused) {
                    unopened.cause = format!("`{}` {ending}", argv[0]);
                }
                Err(unopened)
            }
        }
    }

    pub fn peer(&self) -> Peer<RoleClient> {
        self.client.peer().clone()
    }

    /// What the server wants a model to be told.
    pub fn instructions(&self) -> Option<String> {
        self.client.peer_info()?.instructions.clone()
    }

    pub async fn close(mut self) {
        let _ = self.client.close_with_timeout(EXIT_GRACE).await;
        if let Some(child) = self.child {
            child.end().await;
        }
    }
}

impl Child {
    /// A server is held to the policy as a shell is.
    fn start(
        sandbox: &Sandbox,
        recorder: &Recorder,
        name: &str,
        argv: &[String],
        env: &BTreeMap<String, String>,
    ) -> Result<(Self, (ChildStdout, pipe::Sender)), proofmark_sandbox::Error> {
        sandbox.scratch.make()?;
        // The agent's home may hold a login.
        let folder = format!("mcp-home-{name}-{}", proofmark_evidence::random_hex::<4>());
        let home = sandbox.scratch.temporary().join(folder);
        fs_err::create_dir(&home)?;
        let mut program = Program::new(argv.to_vec(), Phase::Tool);
        program.variables.insert("HOME".into(), sandbox.inside(&home).into());
        program.variables.extend(env.iter().map(|(name, value)| (name.clone(), value.into())));

        let (process, Pipes { stdin, stdout, stderr }) = sandbox.spawn(&program)?;
        let reading = recorder.clone().log_stderr(stderr, format!("[mcp {name}] "));
        let stderr = AbortOnDropHandle::new(tokio::spawn(reading));
        Ok((Self { process, stderr }, (stdout, stdin)))
    }

    /// How it ended, if it left by itself once its input was closed.
    async fn end(mut self) -> Option<Ending> {
        let exit = timeout(EXIT_GRACE, self.process.wait()).await;
        if exit.is_err() {
            self.process.stop().await;
        }
        let _ = timeout(EXIT_GRACE, self.stderr).await;
        exit.ok().map(|exit| exit.ending)
    }
}

fn http(
    url: &str,
    headers: &BTreeMap<String, String>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let address = reqwest::Url::parse(url).map_err(|error| format!("its url: {error}"))?;
    // A redirect would carry the headers to wherever it points.
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if matches!(address.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
        client = client.no_proxy();
    }
    let mut sent = HashMap::new();
    for (name, value) in headers {
        let unfit = || format!("the header `{name}` has a character that HTTP forbids");
        let mut value = HeaderValue::try_from(value).map_err(|_| unfit())?;
        value.set_sensitive(true);
        sent.insert(HeaderName::try_from(name).map_err(|_| unfit())?, value);
    }
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(sent);
    let client = client.build().map_err(|error| cause_of(&error))?;
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// The innermost error, which is the one that says what happened.
pub(super) fn cause_of(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.last().unwrap_or(error).to_string()
}

//! Real providers: where each is, which formats it speaks, and the key that only the gateway holds.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use parking_lot::Mutex;
use proofmark_spec::{HostEnv, Provider, Wire};
use tokio::time::{Instant, sleep_until};

use crate::wire::Request;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Headers that belong to one connection, or that carry the trial's credential.
const NOT_FORWARDED: [&str; 15] = [
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "upgrade",
    "te",
    "expect",
    "content-length",
    "accept-encoding",
    "set-cookie",
    "proxy-authorization",
    "authorization",
    "x-api-key",
    "x-goog-api-key",
    "api-key",
];

/// The headers that may pass through the gateway, in either direction.
pub(crate) fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| !NOT_FORWARDED.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// One provider, with its key looked up.
pub struct Endpoint {
    /// The name before the `/` of its models.
    pub name: String,
    /// Each format that it speaks, most preferred first, with its base URL.
    bases: Vec<(Wire, String)>,
    /// The variables that may hold its key; none where it needs none.
    key_variables: Vec<String>,
    key: Option<String>,
    host: HostEnv,
    key_header: Option<String>,
    headers: BTreeMap<String, String>,
    ca_file: Option<PathBuf>,
    client: std::sync::OnceLock<Result<reqwest::Client, String>>,
    /// One request's `Retry-After` holds for every trial.
    resting_until: Mutex<Option<Instant>>,
}

/// Resolves providers once a run, so that trials share their connections.
pub struct Providers {
    host: HostEnv,
    resolved: Mutex<HashMap<String, Arc<Endpoint>>>,
}

impl Providers {
    /// Keys and addresses are taken from `host`.
    pub fn new(host: HostEnv) -> Self {
        Self { host, resolved: Mutex::default() }
    }

    /// The provider of that name. A declared one wins over a built-in one.
    pub fn get(&self, name: &str, declared: Option<&Provider>) -> Option<Arc<Endpoint>> {
        let key = format!("{name} {declared:?}");
        let mut resolved = self.resolved.lock();
        if !resolved.contains_key(&key) {
            let endpoint = declared
                .map(|provider| Endpoint::declared(name, provider, &self.host))
                .or_else(|| Endpoint::built_in(name, &self.host))?;
            resolved.insert(key.clone(), Arc::new(endpoint));
        }
        resolved.get(&key).cloned()
    }

    /// The keys of every provider resolved so far, to be kept out of the evidence.
    pub fn keys(&self) -> Vec<String> {
        let resolved = self.resolved.lock();
        let credentials = resolved.values().flat_map(|endpoint| {
            let is_credential = |name: &str| {
                ["auth", "key", "token", "secret"]
                    .iter()
                    .any(|word| name.to_lowercase().contains(word))
            };
            let headers = endpoint.headers.iter().filter(move |(name, _)| is_credential(name));
            headers
                .map(|(_, value)| value.trim_start_matches("Bearer ").to_owned())
                .chain(endpoint.key.clone())
        });
        credentials.collect()
    }
}

fn variable(host: &HostEnv, name: &str) -> Option<String> {
    host.variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Endpoint {
    fn new(
        name: &str,
        bases: Vec<(Wire, String)>,
        key_variables: Vec<String>,
        host: &HostEnv,
    ) -> Self {
        Self {
            name: name.to_owned(),
            bases,
            key: key_variables.iter().find_map(|name| variable(host, name)),
            key_variables,
            host: host.clone(),
            key_header: None,
            headers: BTreeMap::new(),
            ca_file: None,
            client: std::sync::OnceLock::new(),
            resting_until: Mutex::default(),
        }
    }

    fn declared(name: &str, provider: &Provider, host: &HostEnv) -> Self {
        let bases = provider.wire.0.iter().map(|wire| (*wire, provider.base_url.clone())).collect();
        Self {
            key_header: provider.key_header.clone(),
            headers: provider.headers.clone(),
            ca_file: provider.ca_file.clone(),
            ..Self::new(name, bases, provider.key_env.iter().cloned().collect(), host)
        }
    }

    fn built_in(name: &str, host: &HostEnv) -> Option<Self> {
        let base = |override_variable: &str, default: &str| {
            variable(host, override_variable).unwrap_or_else(|| default.to_owned())
        };
        let (bases, keys): (_, &[&str]) = match name {
            "openai" => {
                let url = base("OPENAI_BASE_URL", "https://api.openai.com/v1");
                (vec![(Wire::Chat, url.clone()), (Wire::Responses, url)], &["OPENAI_API_KEY"])
            }
            "anthropic" => (
                vec![(Wire::Anthropic, base("ANTHROPIC_BASE_URL", "https://api.anthropic.com"))],
                &["ANTHROPIC_API_KEY"],
            ),
            "google" => (
                vec![(
                    Wire::Gemini,
                    base("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
                )],
                &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            ),
            "deepseek" => (
                vec![
                    (Wire::Chat, base("DEEPSEEK_BASE_URL", "https://api.deepseek.com")),
                    (
                        Wire::Anthropic,
                        base("DEEPSEEK_BASE_URL", "https://api.deepseek.com/anthropic"),
                    ),
                ],
                &["DEEPSEEK_API_KEY"],
            ),
            "ollama" => {
                let host = base("OLLAMA_BASE_URL", &base("OLLAMA_HOST", "127.0.0.1:11434"));
                let scheme = if host.contains("://") { "" } else { "http://" };
                let origin = host.trim_end_matches('/').trim_end_matches("/v1");
                (vec![(Wire::Chat, format!("{scheme}{origin}/v1"))], &[])
            }
            _ => return None,
        };
        Some(Self::new(name, bases, keys.iter().map(|name| (*name).to_owned()).collect(), host))
    }

    /// This provider at another address, or with another key, as a harness may ask.
    pub fn redirected(&self, base_url: Option<&str>, key: Option<&str>) -> Self {
        let bases = self
            .bases
            .iter()
            .map(|(wire, own)| (*wire, base_url.unwrap_or(own).to_owned()))
            .collect();
        let mut endpoint = Self::new(&self.name, bases, self.key_variables.clone(), &self.host);
        endpoint.key = key.map(str::to_owned).or(endpoint.key);
        Self {
            key_header: self.key_header.clone(),
            headers: self.headers.clone(),
            ca_file: self.ca_file.clone(),
            ..endpoint
        }
    }

    /// This provider with the key that `supply` gives for its address, and never one from the environment.
    pub fn keyed_by(&self, supply: impl FnOnce(&str) -> Option<String>) -> Self {
        let key = supply(&self.bases[0].1);
        Self { key, ..self.redirected(None, None) }
    }

    /// Its key, if it has one.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The formats that it speaks, most preferred first.
    pub fn wires(&self) -> Vec<Wire> {
        self.bases.iter().map(|(wire, _)| *wire).collect()
    }

    /// Its base URLs as they are written, with any credentials.
    pub fn base_urls(&self) -> impl Iterator<Item = &str> {
        self.bases.iter().map(|(_, base)| base.as_str())
    }

    /// Where it takes requests in this format, less any user, password or query, which may be secret.
    pub fn address(&self, wire: Wire) -> Option<String> {
        let (_, base) = self.bases.iter().find(|(own, _)| *own == wire)?;
        let url = reqwest::Url::parse(base).ok()?;
        Some(url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
    }

    /// The variable that its key is expected in, if it needs one.
    pub fn key_variable(&self) -> Option<&str> {
        let set = self.key_variables.iter().find(|name| variable(&self.host, name).is_some());
        set.or(self.key_variables.first()).map(String::as_str)
    }

    /// Whether it needs a key and has none.
    pub fn lacks_key(&self) -> bool {
        self.key.is_none() && !self.key_variables.is_empty()
    }

    /// Loads the system's certificates while the agent starts, and not while it waits for a reply.
    pub(crate) fn warm(self: &Arc<Self>) {
        if self.client.get().is_none() {
            let endpoint = self.clone();
            tokio::task::spawn_blocking(move || {
                endpoint.client.get_or_init(|| endpoint.build_client());
            });
        }
    }

    /// Keeps every trial's requests from it for this long.
    pub(crate) fn rest_for(&self, wait: Duration) {
        let mut until = self.resting_until.lock();
        *until = (*until).max(Some(Instant::now() + wait));
    }

    /// Resolves once it may be asked again.
    pub(crate) async fn rested(&self) {
        let until = || *self.resting_until.lock();
        while let Some(until) = until().filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
    }

    /// The request as the provider should get it, with the real key in place of the trial's.
    pub(crate) fn prepare(
        &self,
        request: &Request,
        body: bytes::Bytes,
    ) -> Result<reqwest::RequestBuilder, String> {
        let (_, base) =
            self.bases.iter().find(|(wire, _)| *wire == request.wire).ok_or_else(|| {
                format!(
                    "the runtime spoke the {} format, which the provider `{}` does not",
                    request.wire, self.name
                )
            })?;
        let mut headers = end_to_end(&request.headers);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if request.wire == Wire::Anthropic {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        let credential =
            self.key.as_ref().map(|key| match (self.key_header.as_deref(), request.wire) {
                (Some(name), _) if !name.eq_ignore_ascii_case("authorization") => {
                    (name, key.clone())
                }
                (None, Wire::Anthropic) => ("x-api-key", key.clone()),
                (None, Wire::Gemini) => ("x-goog-api-key", key.clone()),
                _ => ("authorization", format!("Bearer {key}")),
            });
        for (name, value) in self
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.clone()))
            .chain(credential)
        {
            let invalid = || {
                format!("the header `{name}` for the provider `{}` is not valid in HTTP", self.name)
            };
            headers.insert(
                HeaderName::try_from(name).map_err(|_| invalid())?,
                HeaderValue::try_from(value).map_err(|_| invalid())?,
            );
        }
        // A base URL may end in a query, as Azure's `?api-version=` does.
        let (base, query) = base.split_once('?').unwrap_or((base, ""));
        let mut base = base.trim_end_matches('/');
        for version in ["/v1", "/v1beta"]
            .into_iter()
            .filter(|version| request.path.starts_with(&format!("{version}/")))
        {
            base = base.trim_end_matches(version);
        }
        let joiner = if query.is_empty() {
            ""
        } else if request.path.contains('?') {
            "&"
        } else {
            "?"
        };
        let client =
            self.client.get_or_init(|| self.build_client()).as_ref().map_err(Clone::clone)?;
        Ok(client
            .post(format!("{base}{}{joiner}{query}", request.path))
            .headers(headers)
            .body(body))
    }

    fn may_use_tls(&self) -> bool {
        let proxies = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
            .map(|name| variable(&self.host, name));
        let bases = self.bases.iter().map(|(_, base)| base);
        self.ca_file.is_some()
            || !bases.chain(proxies.iter().flatten()).all(|url| url.starts_with("http://"))
    }

    /// Proxies and the system's certificates come from the usual variables.
    fn build_client(&self) -> Result<reqwest::Client, String> {
        // A redirect would carry the key to wherever it points.
        let mut builder = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        if !self.may_use_tls() {
            // Reading the system's certificates would take longer than the rest of start-up.
            builder = builder.tls_certs_only([]);
        } else if let Some(path) = &self.ca_file {
            let pem = fs_err::read(path).map_err(|error| error.to_string())?;
            let certificates = reqwest::Certificate::from_pem_bundle(&pem);
            builder = builder.tls_certs_merge(
                certificates.map_err(|error| format!("{}: {error}", path.display()))?,
            );
        }
        builder
            .build()
            .map_err(|error| format!("cannot make an HTTP client: {}", with_causes(&error)))
    }
}

/// An error's message, followed by those of its causes.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

//! Real providers: which formats each speaks, and the key that only the gateway holds.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use proofmark_spec::{HostEnv, Provider, Wire};
use tokio::time::{Instant, sleep_until};

use super::chatgpt::Account;
use super::key::KeyCommand;
use super::presets::{Platform, Preset, variable};
use super::prices::PriceList;
use crate::wire::Request;

/// One provider, with its key looked up.
#[derive(Clone)]
pub struct Endpoint {
    /// The name before the `/` of its models.
    pub name: String,
    pub(super) preset: Preset,
    key: Option<String>,
    pub(super) key_command: Option<Arc<KeyCommand>>,
    /// The login that stands in for a key, where it is a ChatGPT plan.
    plan: Option<Arc<Account>>,
    pub(super) host: HostEnv,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) ca_file: Option<PathBuf>,
    pub(super) shared: Arc<Shared>,
}

/// What one trial learns of a provider holds for every other.
#[derive(Default)]
pub(super) struct Shared {
    pub client: OnceLock<Result<reqwest::Client, String>>,
    resting_until: Mutex<Option<Instant>>,
    out_of_credit: OnceLock<String>,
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
            let endpoint = match declared {
                Some(provider) => Endpoint::declared(name, provider, &self.host)?,
                None => Endpoint::new(name, Preset::named(name, &self.host, None)?, &self.host),
            };
            resolved.insert(key.clone(), Arc::new(endpoint));
        }
        resolved.get(&key).cloned()
    }

    /// The caller's ChatGPT plan. No suite can say where it is, or what it is sent with.
    pub fn chatgpt(&self) -> Arc<Endpoint> {
        let make = || {
            let account = Account::of(&self.host);
            let preset = Preset {
                platform: Platform::OpenAi,
                bases: vec![(Wire::Responses, account.api().unwrap_or_default())],
                prices: Some(PriceList::Named("openai")),
                ..Preset::default()
            };
            Arc::new(Endpoint {
                plan: Some(Arc::new(account)),
                ..Endpoint::new("chatgpt", preset, &self.host)
            })
        };
        self.resolved.lock().entry(String::new()).or_insert_with(make).clone()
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
                .chain(endpoint.login_tokens())
        });
        credentials.collect()
    }
}

impl Endpoint {
    fn new(name: &str, preset: Preset, host: &HostEnv) -> Self {
        Self {
            name: name.to_owned(),
            key: preset.key_variables.iter().find_map(|name| variable(host, name)),
            preset,
            key_command: None,
            plan: None,
            host: host.clone(),
            headers: BTreeMap::new(),
            ca_file: None,
            shared: Arc::default(),
        }
    }

    fn declared(name: &str, provider: &Provider, host: &HostEnv) -> Option<Self> {
        let address = provider.base_url.as_deref();
        let mut preset = match provider.preset(name) {
            Some(preset) => Preset::named(preset, host, address)?,
            None => Preset {
                // The table has no server without TLS, and takes a while to read.
                prices: address
                    .filter(|url| url.starts_with("https:"))
                    .map(|url| PriceList::At(url.into())),
                ..Preset::default()
            },
        };
        if !provider.wire.0.is_empty() {
            let base = |wire: Wire| {
                let own =
                    preset.bases.iter().find(|(own, _)| *own == wire).or(preset.bases.first());
                Some((wire, own.map(|(_, url)| url.as_str()).or(address)?.to_owned()))
            };
            preset.bases = provider.wire.0.iter().copied().map(base).collect::<Option<_>>()?;
        }
        if provider.key_env.is_some() || provider.key_command.is_some() {
            preset.key_variables = provider.key_env.iter().cloned().collect();
        }
        preset.key_header = provider.key_header.clone().or(preset.key_header);
        let key_command = provider.key_command.as_ref().map(|command| {
            Arc::new(KeyCommand::new(command.argv(), provider.directory.clone(), host.clone()))
        });
        Some(Self {
            key_command,
            headers: provider.headers.clone(),
            ca_file: provider.ca_file.clone(),
            ..Self::new(name, preset, host)
        })
    }

    /// This provider at another address, or with another key, as a harness may ask.
    pub fn redirected(&self, base_url: Option<&str>, key: Option<&str>) -> Self {
        let mut endpoint = Self { shared: Arc::default(), ..self.clone() };
        if let Some(url) = base_url {
            endpoint.preset.bases.iter_mut().for_each(|(_, own)| *own = url.to_owned());
            endpoint.preset.lacks = None;
        }
        if let Some(key) = key {
            (endpoint.key, endpoint.key_command) = (Some(key.to_owned()), None);
        }
        endpoint
    }

    /// This provider with the key that `supply` gives for its address, and never one from the
    /// environment or a command.
    pub fn keyed_by(&self, supply: impl FnOnce(&str) -> Option<String>) -> Self {
        let key = supply(&self.preset.bases[0].1);
        Self { key, key_command: None, ..self.redirected(None, None) }
    }

    /// Its key, if it has one that does not change.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The key for the next request. `refused` is one that it has just turned down.
    pub(crate) async fn current_key(
        &self,
        refused: Option<&str>,
    ) -> Result<Option<String>, String> {
        if let Some(account) = &self.plan {
            return account.access_token(refused).await.map(Some);
        }
        let Some(command) = &self.key_command else { return Ok(self.key.clone()) };
        let failed = |cause| format!("the `key_command` of the provider `{}` {cause}", self.name);
        command.key(refused).await.map(Some).map_err(failed)
    }

    /// Whether its key comes from a command or a login, and so may expire.
    pub(crate) fn renews_key(&self) -> bool {
        self.key_command.is_some() || self.plan.is_some()
    }

    /// Its login, if it is a ChatGPT plan.
    pub fn plan(&self) -> Option<&Account> {
        self.plan.as_deref()
    }

    pub(crate) fn login_tokens(&self) -> Vec<String> {
        self.plan().map(Account::secrets).unwrap_or_default()
    }

    /// The formats in which it serves a model, most preferred first. There is always one.
    pub fn wires(&self, model: &str) -> Vec<Wire> {
        let all = self.preset.bases.iter().map(|(wire, _)| *wire);
        let mut wires = Vec::from_iter(all.clone().filter(|wire| self.preset.serves(model, *wire)));
        wires.sort_by_key(|wire| Some(*wire) != self.insists_on(model));
        if wires.is_empty() { all.collect() } else { wires }
    }

    /// The only format in which it lets a model have tools, if the others do not.
    pub fn insists_on(&self, model: &str) -> Option<Wire> {
        self.preset.needs_responses(model).then_some(Wire::Responses)
    }

    /// The format in which it must be sent a request.
    pub(crate) fn wire_for(&self, request: &Request) -> Wire {
        let wires = self.wires(&request.model);
        let has_no_choice = self.insists_on(&request.model).is_some() && !request.tools.is_empty();
        if wires.contains(&request.wire) && !has_no_choice { request.wire } else { wires[0] }
    }

    pub(super) fn base(&self, wire: Wire) -> Option<&str> {
        self.preset.bases.iter().find(|(own, _)| *own == wire).map(|(_, base)| base.as_str())
    }

    /// Its base URLs as they are written, with any credentials.
    pub fn base_urls(&self) -> impl Iterator<Item = &str> {
        self.preset.bases.iter().map(|(_, base)| base.as_str())
    }

    /// Where a runtime's requests in this format go, less any user, password or query, which may be
    /// secret.
    pub fn address(&self, wire: Wire) -> Option<String> {
        let url = reqwest::Url::parse(self.base(wire).or(self.base_urls().next())?).ok()?;
        Some(url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
    }

    /// Where its key comes from, if it has or needs one.
    pub fn key_source(&self) -> Option<&str> {
        let variables = &self.preset.key_variables;
        let set = variables.iter().find(|name| variable(&self.host, name).is_some());
        let named = set.or(variables.first().filter(|_| self.lacks_key())).map(String::as_str);
        named
            .or(self.plan().map(|_| "ChatGPT login"))
            .or(self.key_command.as_ref().map(|_| "key_command"))
    }

    /// Whether it needs a key and has none.
    pub fn lacks_key(&self) -> bool {
        self.key.is_none() && !self.preset.key_variables.is_empty() && !self.is_local()
    }

    /// A variable without which its address is not known.
    pub fn lacks_address(&self) -> Option<&str> {
        self.preset.lacks
    }

    /// Whether it is a server of the caller's own, which bills nothing.
    pub fn is_local(&self) -> bool {
        self.preset.platform == Platform::Local
    }

    /// Its place in the table of prices.
    pub fn prices(&self) -> Option<PriceList> {
        self.preset.prices.clone()
    }

    /// Loads certificates and prices while the agent starts, and not while it waits for a reply.
    pub(crate) fn warm(self: &Arc<Self>) {
        if self.shared.client.get().is_none() {
            let endpoint = self.clone();
            tokio::task::spawn_blocking(move || {
                endpoint.shared.client.get_or_init(|| endpoint.build_client());
            });
            self.preset.prices.iter().for_each(|_| PriceList::warm());
        }
    }

    /// Keeps every trial's requests from it for this long.
    pub(crate) fn rest_for(&self, wait: Duration) {
        let mut until = self.shared.resting_until.lock();
        *until = (*until).max(Some(Instant::now() + wait));
    }

    /// Resolves once it may be asked again.
    pub(crate) async fn rested(&self) {
        let until = || *self.shared.resting_until.lock();
        while let Some(until) = until().filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
    }

    /// Why it is asked no more in this run, if its account has run out.
    pub fn out_of_credit(&self) -> Option<String> {
        let said = self.shared.out_of_credit.get()?;
        let state = match self.plan {
            Some(_) => "the ChatGPT plan is used up".into(),
            None => format!("the provider `{}` is out of credit", self.name),
        };
        Some(format!("{state}, so it is asked no more: {said}"))
    }

    pub(crate) fn note_out_of_credit(&self, said: String) {
        self.shared.out_of_credit.get_or_init(|| said);
    }
}

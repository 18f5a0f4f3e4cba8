//! The caller's package mirrors, roots of trust and proxy.
//!
//! Only the settings that are listed here are copied, so a token beside them is left behind. Every
//! phase gets the mirrors, since cargo, uv and Maven use a cache only with the source that filled it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proofmark_spec::HostEnv;
use toml::{Table, Value};

use super::credentials::{logins, read_settings, without_login};
use super::managers::in_home;

const VARIABLES: &[&str] = &[
    "CARGO_HTTP_CAINFO",
    "COREPACK_NPM_REGISTRY",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_NATIVE_TLS",
    "YARN_NPM_REGISTRY_SERVER",
    "YARN_REGISTRY",
];
const PROXIES: &[&str] = &["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"];
const GO: &[&str] =
    &["GOINSECURE", "GONOPROXY", "GONOSUMDB", "GOPRIVATE", "GOPROXY", "GOSUMDB", "GOTOOLCHAIN"];
const PIP: &[&str] =
    &["cert", "extra-index-url", "find-links", "index-url", "no-index", "proxy", "trusted-host"];
const NPM: &[&str] = &["cafile", "https-proxy", "noproxy", "proxy", "registry", "strict-ssl"];
const UV: &[&str] = &["extra-index-url", "find-links", "index", "index-url", "native-tls"];
/// The keys that are kept of each table in cargo's `source` and `registries`.
const CARGO: &[&str] =
    &["directory", "index", "local-registry", "protocol", "registry", "replace-with"];

/// Where the caller's package managers fetch from.
#[derive(Debug, Default)]
pub(super) struct Mirrors {
    /// For every phase. They hold no login.
    pub variables: BTreeMap<String, String>,
    /// For `setup` alone: the proxy, and each mirror whose URL holds a login.
    pub setup_variables: BTreeMap<String, String>,
    /// Files for a trial's home. They hold no login.
    pub files: Vec<(PathBuf, String)>,
    /// The bundles of certificates and the directories of packages that the settings name.
    pub paths: Vec<PathBuf>,
}

/// The logins that `setup` is given in URLs, which a run must redact.
pub fn setup_secrets(host: &HostEnv) -> Vec<String> {
    Mirrors::find(host).setup_variables.values().flat_map(|value| logins(value)).collect()
}

impl Mirrors {
    pub fn find(host: &HostEnv) -> Self {
        let mut mirrors = Self::default();
        mirrors.add_pip(host);
        mirrors.add_npm(host);
        mirrors.add_go(host);
        mirrors.add_cargo(host);
        mirrors.add_uv(host);
        for (name, value) in host.variables() {
            let upper = name.to_uppercase();
            let sets = |prefix: &str, keys: &[&str]| {
                keys.iter().any(|key| variable_for(prefix, key) == upper)
            };
            if PROXIES.contains(&&*upper) {
                mirrors.setup_variables.insert(name.into(), value.into());
            } else if VARIABLES.contains(&name)
                || GO.contains(&name)
                || (name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX"))
                || sets("PIP_", PIP)
                || sets("NPM_CONFIG_", NPM)
            {
                mirrors.add_variable(&upper, value);
            }
        }
        mirrors
    }

    /// Takes in a setting that `variable` can also make, and returns what every phase may know of it.
    fn take(&mut self, variable: &str, value: &str) -> Option<String> {
        let is_proxy = variable.ends_with("_PROXY") || variable.ends_with("_NOPROXY");
        let bare = without_login(value);
        if is_proxy || bare != value {
            self.setup_variables.insert(variable.into(), value.into());
        } else {
            self.setup_variables.remove(variable);
        }
        self.note_paths(&bare);
        (!is_proxy).then_some(bare)
    }

    fn add_variable(&mut self, name: &str, value: &str) {
        if let Some(bare) = self.take(name, value) {
            self.variables.insert(name.into(), bare);
        }
    }

    fn note_paths(&mut self, value: &str) {
        let places = value.split([' ', ',', '|']).chain([value]);
        let places = places.map(|place| place.split_once("file://").map_or(place, |(_, at)| at));
        self.paths.extend(places.filter(|place| place.starts_with('/')).map(PathBuf::from));
    }

    fn add_pip(&mut self, host: &HostEnv) {
        let files = [
            Some("/etc/xdg/pip/pip.conf".into()),
            Some("/etc/pip.conf".into()),
            in_home(host, ".pip/pip.conf"),
            in_home(host, ".config/pip/pip.conf"),
            host.variable("PIP_CONFIG_FILE").map(PathBuf::from),
        ];
        let mut text = String::new();
        for (key, value) in assignments(files.into_iter().flatten()) {
            let key = key.replace('_', "-");
            if PIP.contains(&&*key)
                && let Some(bare) = self.take(&variable_for("PIP_", &key), &value)
            {
                text += &format!("{key} = {bare}\n");
            }
        }
        if !text.is_empty() {
            self.files.push((".config/pip/pip.conf".into(), format!("[global]\n{text}")));
        }
    }

    fn add_npm(&mut self, host: &HostEnv) {
        let named = host.variable("NPM_CONFIG_USERCONFIG").map(PathBuf::from);
        let node = host.find_program("node").and_then(|node| node.canonicalize().ok());
        let global = node.and_then(|node| Some(node.parent()?.parent()?.join("etc/npmrc")));
        let files = [Some("/etc/npmrc".into()), global, named.or_else(|| in_home(host, ".npmrc"))];
        let mut text = String::new();
        for (key, value) in assignments(files.into_iter().flatten()) {
            let bare = if NPM.contains(&&*key) {
                self.take(&variable_for("NPM_CONFIG_", &key), &value)
            } else {
                (key.starts_with('@') && key.ends_with(":registry")).then(|| without_login(&value))
            };
            text.extend(bare.map(|bare| format!("{key}={bare}\n")));
        }
        if !text.is_empty() {
            self.files.push((".npmrc".into(), text));
        }
    }

    /// What `go env -w` wrote.
    fn add_go(&mut self, host: &HostEnv) {
        let named = host.variable("GOENV").map(PathBuf::from);
        for (name, value) in assignments(named.or_else(|| in_home(host, ".config/go/env"))) {
            if GO.contains(&&*name) {
                self.add_variable(&name, &value);
            }
        }
    }

    fn add_cargo(&mut self, host: &HostEnv) {
        let Some(home) = cargo_home(host) else { return };
        let mut written = ["config", "config.toml"].iter().map(|name| read_toml(&home.join(name)));
        let Some(mut settings) = written.find(|table| !table.is_empty()) else { return };
        let http = |key: &str| Some(settings.get("http")?.get(key)?.as_str()?.to_owned());
        for (name, key) in [("CARGO_HTTP_CAINFO", "cainfo"), ("CARGO_HTTP_PROXY", "proxy")] {
            http(key).into_iter().for_each(|value| self.add_variable(name, &value));
        }
        settings.retain(|key, _| key == "source" || key == "registries");
        let groups = settings.iter_mut().filter_map(|(_, group)| group.as_table_mut());
        for source in groups.flatten().filter_map(|(_, source)| source.as_table_mut()) {
            source.retain(|key, _| CARGO.contains(&key));
            for key in ["directory", "local-registry"] {
                if let Some(Value::String(path)) = source.get_mut(key) {
                    *path = home.with_file_name(&*path).to_string_lossy().into_owned();
                }
            }
        }
        self.add_toml(".cargo/config.toml", settings);
    }

    fn add_uv(&mut self, host: &HostEnv) {
        let mut settings = read_toml("/etc/uv/uv.toml".as_ref());
        settings.extend(in_home(host, ".config/uv/uv.toml").iter().flat_map(|at| read_toml(at)));
        settings.retain(|key, _| UV.contains(&key));
        self.add_toml(".config/uv/uv.toml", settings);
    }

    fn add_toml(&mut self, path: &str, mut settings: Table) {
        let mut waiting: Vec<&mut Value> = settings.iter_mut().map(|(_, value)| value).collect();
        while let Some(value) = waiting.pop() {
            match value {
                Value::Table(table) => waiting.extend(table.iter_mut().map(|(_, value)| value)),
                Value::Array(items) => waiting.extend(items),
                Value::String(text) => {
                    *text = without_login(text);
                    self.note_paths(text);
                }
                _ => {}
            }
        }
        if !settings.is_empty() {
            self.files.push((path.into(), settings.to_string()));
        }
    }
}

pub(super) fn cargo_home(host: &HostEnv) -> Option<PathBuf> {
    let named = host.variable("CARGO_HOME").map(|home| host.directory().join(home));
    named.or_else(|| in_home(host, ".cargo"))
}

fn variable_for(prefix: &str, key: &str) -> String {
    format!("{prefix}{}", key.to_uppercase().replace('-', "_"))
}

fn read_toml(path: &Path) -> Table {
    std::fs::read_to_string(path).unwrap_or_default().parse().unwrap_or_default()
}

/// The `key = value` lines of some files, in which a later one wins and an indented line continues a
/// value. Of pip's sections, only those that bear on an install count.
fn assignments(files: impl IntoIterator<Item = PathBuf>) -> BTreeMap<String, String> {
    let mut found = BTreeMap::<String, String>::new();
    for text in files.into_iter().filter_map(|file| read_settings(&file)) {
        let (mut counts, mut last) = (true, None);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            if line.starts_with('[') {
                (counts, last) = (matches!(line.trim(), "[global]" | "[install]"), None);
            } else if line.starts_with(char::is_whitespace)
                && let Some(value) = last.and_then(|key| found.get_mut(key))
            {
                *value = format!("{value} {}", line.trim()).trim().to_owned();
            } else if let Some((key, value)) = line.split_once('=').filter(|_| counts) {
                found.insert(key.trim().into(), value.trim().trim_matches('"').into());
                last = Some(key.trim()).filter(|_| text.contains("[global]"));
            }
        }
    }
    found
}

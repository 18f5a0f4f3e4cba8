//! What Java and Maven must be told, since they read neither HOME, TMPDIR nor the proxy variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proofmark_spec::HostEnv;

use super::credentials::{holds_credential, read_settings, without_login};
use super::managers::in_home;
use crate::files::Scratch;

/// The variable from which every JVM takes further options.
pub(super) const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// Maven's launcher sources this. It stops at global settings that exist and cannot be read.
const WITHOUT_GLOBAL_SETTINGS: &str =
    "set -- \"$@\" --global-settings \"$HOME/.m2/settings.xml\"\n";

pub(super) fn is_installed(host: &HostEnv) -> bool {
    host.variable("JAVA_HOME").is_some() || host.find_program("java").is_some()
}

/// Options that lead a JVM to a trial's directories.
pub(super) fn directory_options(scratch: &Scratch) -> String {
    let home = property("user.home", &scratch.home().to_string_lossy());
    format!("{home} {}", property("java.io.tmpdir", &scratch.temporary().to_string_lossy()))
}

/// Options that lead a JVM to the proxies that these variables name. Each follows a space.
pub(super) fn proxy_options(variables: &BTreeMap<String, String>) -> String {
    let set = |name: &str| variables.get(name).or_else(|| variables.get(&name.to_uppercase()));
    let mut options = Vec::new();
    for scheme in ["http", "https"] {
        let Some(url) = set(&format!("{scheme}_proxy")).map(|url| without_login(url)) else {
            continue;
        };
        let address = url.strip_prefix("http://").unwrap_or(&url).trim_end_matches('/');
        let (host, port) = address.rsplit_once(':').unwrap_or((address, "80"));
        options.push(property(&format!("{scheme}.proxyHost"), host));
        options.push(property(&format!("{scheme}.proxyPort"), port));
    }
    if options.is_empty() {
        return String::new();
    }
    // Maven 3.9 passes over the JVM's proxy without this.
    options.push(property("aether.connector.http.useSystemProperties", "true"));
    if let Some(hosts) = set("no_proxy") {
        let hosts = hosts.split(',').map(|host| host.trim().trim_start_matches(['*', '.']));
        let patterns = hosts.filter(|host| !host.is_empty()).map(|host| format!("{host}|*.{host}"));
        options.push(property("http.nonProxyHosts", &patterns.collect::<Vec<_>>().join("|")));
    }
    format!(" {}", options.join(" "))
}

/// The JVM splits its options at white space, except within quotes.
fn property(name: &str, value: &str) -> String {
    match value.contains(|c: char| c.is_whitespace() || c == '"' || c == '\'') {
        true => format!("-D{name}=\"{}\"", value.replace('"', "\"'\"'\"")),
        false => format!("-D{name}={value}"),
    }
}

pub(super) fn maven_home(host: &HostEnv) -> Option<PathBuf> {
    Some(host.find_program("mvn")?.canonicalize().ok()?.parent()?.parent()?.to_owned())
}

/// Files for a trial's home that give Maven the caller's mirrors, and none of its servers' passwords.
pub(super) fn maven_files(host: &HostEnv) -> Vec<(PathBuf, String)> {
    let global = maven_home(host).map(|home| home.join("conf/settings.xml"));
    let closed = global.filter(|path| holds_credential(path));
    let files = in_home(host, ".m2/settings.xml").into_iter().chain(closed.clone());
    let mirrors: String = files.filter_map(|path| mirrors_in(&path)).collect();
    let mut files = Vec::new();
    if closed.is_some() || !mirrors.is_empty() {
        let settings = format!("<settings><mirrors>{mirrors}</mirrors></settings>\n");
        files.push((".m2/settings.xml".into(), settings));
    }
    files.extend(closed.map(|_| (".mavenrc".into(), WITHOUT_GLOBAL_SETTINGS.into())));
    files
}

fn mirrors_in(settings: &Path) -> Option<String> {
    let within = |text: &str, tag: &str| {
        let (_, rest) = text.split_once(&format!("<{tag}>"))?;
        Some(rest.split_once(&format!("</{tag}>"))?.0.trim().to_owned())
    };
    let copy = |mirror: &str| {
        let fields = ["id", "mirrorOf", "url", "blocked"].into_iter().filter_map(|tag| {
            Some(format!("<{tag}>{}</{tag}>", without_login(&within(mirror, tag)?)))
        });
        format!("<mirror>{}</mirror>", fields.collect::<String>())
    };
    Some(
        within(&read_settings(settings)?, "mirrors")?.split("<mirror>").skip(1).map(copy).collect(),
    )
}

//! Recognizes credentials in the settings of toolchains and package managers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::installs::entries;

/// Settings in a prefix that are concealed if they hold a credential.
const PREFIX_SETTINGS: &[&str] = &[
    ".condarc",
    "bin/activate",
    "bin/postactivate",
    "condarc",
    "conf/settings.xml",
    "etc/gitconfig",
    "etc/npmrc",
    "lib/node_modules/npm/npmrc",
    "pip.conf",
];
/// Files in a prefix that are always concealed.
const PREFIX_SECRETS: &[&str] = &[
    "conda-meta/state",
    "etc/conda/activate.d",
    "pkgs/urls",
    "pkgs/urls.txt",
    "conf/management/jmxremote.password",
    "management/jmxremote.password",
];

/// The login in a URL, in a list of them, or in a proxy's address that has no scheme.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|://|\s)([^/\s]+)@"));
static QUERY: LazyLock<Regex> = LazyLock::new(|| pattern(r"\?([^\s,|]+)"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// The text of a file of settings, without its comments. Stock files explain passwords in those.
pub(super) fn read_settings(path: &Path) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let mut pieces = text.split("<!--");
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    kept.extend(pieces.map(|piece| piece.split_once("-->").map_or(piece, |(_, after)| after)));
    let lines = kept.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    Some(lines.collect::<Vec<_>>().join("\n"))
}

/// Whether a file of settings may hold a credential. It errs towards yes.
pub(super) fn holds_credential(path: &Path) -> bool {
    const WORDS: &[&str] = &[
        "_auth",
        "_key",
        "authorization",
        "extraheader",
        "httpheaders",
        "passphrase",
        "passw",
        "private key",
        "secret",
        "token",
        // Where conda puts a channel's token.
        "/t/",
    ];
    let Some(text) = read_settings(path) else { return false };
    let text = text.to_lowercase();
    let mut urls = text.split("://").skip(1).filter_map(|rest| rest.split_whitespace().next());
    WORDS.iter().any(|word| text.contains(word))
        || urls.any(|url| url.contains('?') || url.split('/').next().unwrap_or(url).contains('@'))
}

/// The credentials that may lie among the software in these prefixes.
pub(super) fn secrets_in(prefixes: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    // Conda keeps its other environments inside the first.
    let inner = prefixes.iter().flat_map(|prefix| entries(&prefix.join("envs")));
    let mut secrets = Vec::new();
    for prefix in prefixes.iter().cloned().chain(inner) {
        let settings = PREFIX_SETTINGS.iter().map(|name| prefix.join(name));
        secrets.extend(settings.filter(|path| holds_credential(path)));
        secrets.extend(PREFIX_SECRETS.iter().map(|name| prefix.join(name)));
    }
    secrets
}

/// Spares most runs the cost of compiling the patterns.
fn may_have_login(urls: &str) -> bool {
    urls.contains(['@', '?'])
}

/// One or more URLs, without their logins and queries.
pub(super) fn without_login(urls: &str) -> String {
    if !may_have_login(urls) {
        return urls.into();
    }
    QUERY.replace_all(&LOGIN.replace_all(urls, "$1"), "").into_owned()
}

/// What [`without_login`] removes, and each password by itself.
pub(super) fn logins(urls: &str) -> Vec<String> {
    if !may_have_login(urls) {
        return Vec::new();
    }
    let mut found: Vec<String> = QUERY.captures_iter(urls).map(|query| query[1].into()).collect();
    for login in LOGIN.captures_iter(urls) {
        found.push(login[2].into());
        found.extend(login[2].split_once(':').map(|(_, password)| password.into()));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_leave_urls_and_nothing_else_does() {
        for (written, bare, removed) in [
            ("https://me:p@ss@a.test/x", "https://a.test/x", &["me:p@ss", "p@ss"][..]),
            ("me:word@proxy.test:3128", "proxy.test:3128", &["me:word", "word"]),
            ("http://a.test,https://key@b.test|off", "http://a.test,https://b.test|off", &["key"]),
            ("https://a.test/?sig=1 https://b.test", "https://a.test/ https://b.test", &["sig=1"]),
            ("https://a.test/@scope/", "https://a.test/@scope/", &[]),
            ("/wheels/me@work", "/wheels/me@work", &[]),
        ] {
            assert_eq!(without_login(written), bare);
            assert_eq!(logins(written), removed, "{written}");
        }
    }
}

//! Tells the credentials in a variable or a URL that no spec calls a secret.
//!
//! Whatever is found is redacted wherever it stands, so an ordinary word must not be.

use std::path::Path;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use regex::Regex;

/// A name with one of these words is a credential's.
const WORDS: &str = "ACCESSKEY APIKEY AUTH AUTHORIZATION COOKIE CREDENTIAL CREDENTIALS JWT KEY KEYS \
                     PASS PAT PRIVATEKEY PWD SECRETKEY SECRETS SIG SIGNATURE";

/// These count at the end of a word too, as in `PGPASSWORD`.
const ENDINGS: &str = "PASSPHRASE PASSWD PASSWORD SECRET TOKEN";

/// A name that ends in one of these says something about a credential, and does not hold it.
const ABOUT: &str = "DIR ENDPOINT ENV FILE HEADER HOST METHOD MODE NAME PATH PREFIX PROVIDER SOCK \
                     TYPE URI URL USER USERNAME";

/// What stands for a password in tests, and is an ordinary word everywhere else.
const PLACEHOLDERS: &str = "changeme development disabled optional password placeholder postgres \
                            production required";

/// A longer user name in a URL is taken for a token.
const LONGEST_USER: usize = 19;

/// The user and password of a URL. A password may hold what it should have escaped.
static USERINFO: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"://([^\s:/?#@]*)(?::([^\s/?#]*|\d*[^\s\d/?#@][^\s@]*))?@").expect("it is valid")
});

/// A setting in a query or a connection string.
static SETTING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([\w.-]+)=([^\s&;#"']+)"#).expect("it is valid"));

/// The value of a variable with a key-like name, and the credentials within any variable's.
pub(super) fn in_variable(name: &str, value: &str) -> Vec<String> {
    let mut found = in_text(value);
    let is_path = value.starts_with('/') && Path::new(value).exists();
    if is_key_like(name) && could_be_key(value) && !is_path {
        found.push(value.to_owned());
    }
    found
}

/// The passwords of the URLs in a text, and its settings that have key-like names.
pub(super) fn in_text(text: &str) -> Vec<String> {
    // Most runs have no such text, and need not wait for the expressions to be compiled.
    if !text.contains(['@', '=']) {
        return Vec::new();
    }
    let (mut found, mut alone) = (Vec::new(), Vec::new());
    for parts in USERINFO.captures_iter(text).filter(|parts| !parts[0].contains("${")) {
        let (user, password) = (&parts[1], parts.get(2).map_or("", |part| part.as_str()));
        let is_token = user.len() > LONGEST_USER || (password.is_empty() && could_be_key(user));
        if is_token {
            found.extend([user.to_owned(), decoded(user)]);
        }
        if !password.is_empty() {
            // Beside its user, even a short or common password is told from other text.
            found.push(format!("{user}:{password}"));
            alone.extend((password != user).then(|| password.to_owned()));
        }
        if is_token || !password.is_empty() {
            found.push(BASE64_STANDARD.encode(decoded(&format!("{user}:{password}"))));
        }
    }
    let settings = SETTING.captures_iter(text).filter(|parts| is_key_like(&parts[1]));
    alone.extend(settings.map(|parts| parts[2].to_owned()));
    let spellings = alone.into_iter().flat_map(|value| [decoded(&value), value]);
    found.extend(spellings.filter(|value| could_be_key(value)));
    found
}

/// As [`in_text`], with each setting of the query but a version. A provider may call its key anything.
pub(super) fn in_base_url(url: &str) -> Vec<String> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let settings = query.split('&').filter(|setting| match setting.split_once('=') {
        Some((name, value)) if is_key_like(name) => !could_be_key(value),
        Some((name, value)) => !name.to_lowercase().ends_with("version") && could_be_key(value),
        None => could_be_key(setting),
    });
    settings.map(str::to_owned).chain(in_text(url)).collect()
}

fn is_key_like(name: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let is_secret = |word: &&str| {
        is_among(word, WORDS) || ENDINGS.split(' ').any(|ending| word.ends_with(ending))
    };
    words.iter().any(is_secret) && !words.last().is_some_and(|last| is_among(last, ABOUT))
}

/// Whether a value is unlike the numbers and words that evidence is full of.
pub(super) fn could_be_key(value: &str) -> bool {
    let shortest = if value.bytes().all(|byte| byte.is_ascii_digit()) {
        12
    } else if value.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        8
    } else {
        6
    };
    value.len() >= shortest
        && !value.starts_with("${")
        && !is_among(&value.to_lowercase(), PLACEHOLDERS)
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Whatever a URL's password is, it is found.
#[cfg(fuzzing)]
pub(crate) fn fuzz_credentials(text: &str) {
    in_base_url(text);
    let is_password = !text.contains(|c: char| c.is_whitespace() || "/?#".contains(c));
    if is_password && !text.is_empty() && !text.contains("${") {
        assert!(in_text(&format!("db://me:{text}@a.test/")).contains(&format!("me:{text}")));
    }
}

#[cfg(test)]
mod tests {
    use proofmark_evidence::Redactor;

    use super::*;

    fn redacted(text: &str, secrets: Vec<String>) -> String {
        Redactor::new(secrets.iter().map(String::as_str)).text(text).replace(Redactor::MARK, "*")
    }

    #[test]
    fn names_are_read_by_the_word() {
        let secret = "NPM_TOKEN PGPASSWORD api-key SECRET_KEY_BASE GH_PAT npm_config__authToken";
        let plain = "GIT_AUTHOR_NAME SSH_AUTH_SOCK MAX_TOKENS TOKENIZERS_PARALLELISM MONKEY PATH \
                     TOKEN_URL KEYBOARD";
        for (names, expected) in [(secret, true), (plain, false)] {
            for name in names.split(' ') {
                assert_eq!(is_key_like(name), expected, "{name}");
            }
        }
    }

    #[test]
    fn a_variable_loses_its_credentials_and_keeps_the_rest() {
        let table = [
            ("A_TOKEN", "hunter2", "*"),
            ("A_TOKEN", "100000", "100000"),
            ("A_PASSWORD", "postgres", "postgres"),
            ("DB", "postgres://postgres:postgres@db/postgres", "postgres://*@db/postgres"),
            ("DB", "redis://:p%40ss-4711@db p@ss-4711", "redis://*@db *"),
            ("DB", "mysql://app:pa/ss#4711@db pa/ss#4711", "mysql://*@db *"),
            ("DB", "mysql://app:p@ss-4711@db", "mysql://*@db"),
            ("DB", "host=db password=made-up-4711 user=app", "host=db password=* user=app"),
            ("REMOTE", "https://made-up-4711@git.test/a", "https://*@git.test/a"),
            ("REMOTE", "ssh://git@git.test/a", "ssh://git@git.test/a"),
            ("REGISTRY", "http://npm.test:8080/@scope/a", "http://npm.test:8080/@scope/a"),
        ];
        for (name, value, expected) in table {
            assert_eq!(redacted(value, in_variable(name, value)), expected);
        }
    }

    #[test]
    fn a_base_urls_query_keeps_only_its_version() {
        let url = "http://h/v1?api-version=2024-10-21&key=made-up-1&k=made-up-2";
        assert_eq!(redacted(url, in_base_url(url)), "http://h/v1?api-version=2024-10-21&key=*&*");
    }
}

//! A [`HostRule`]: one entry of `allowed_hosts`.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `public`, a host, `*.domain`, an address or a range, each with an optional `:port`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct HostRule {
    written: String,
    /// The hosts that it stands for.
    pub hosts: Hosts,
    /// `None` for every port.
    pub port: Option<u16>,
}

/// The hosts of a [`HostRule`]. Names are in lower case, with no dot at the end.
#[derive(Debug, Clone, PartialEq)]
pub enum Hosts {
    /// The public internet.
    Public,
    /// This machine's loopback, by any name or address.
    Localhost,
    /// One name, wherever it leads.
    Name(String),
    /// The names below a domain, where they lead to the public internet.
    Below(String),
    /// A range of addresses, or a single one.
    Range(IpNet),
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        match parse(&written.to_ascii_lowercase()) {
            Ok((hosts, port)) => Ok(Self { written, hosts, port }),
            Err(advice) => Err(format!("`{written}` cannot be an allowed host: {advice}")),
        }
    }
}

fn parse(text: &str) -> Result<(Hosts, Option<u16>), &'static str> {
    if text.contains("://") {
        return Err("write the host alone, with no scheme or path");
    }
    if let Some(range) = range(text) {
        return Ok((Hosts::Range(range), None));
    }
    let Some((host, port)) = text.rsplit_once(':') else { return Ok((hosts(text)?, None)) };
    match port.parse() {
        Ok(port @ 1..) => Ok((hosts(host)?, Some(port))),
        _ => Err("a port is a number from 1 to 65535"),
    }
}

fn hosts(text: &str) -> Result<Hosts, &'static str> {
    if let Some(range) = range(text).filter(|_| text.starts_with('[') || !text.contains(':')) {
        return Ok(Hosts::Range(range));
    }
    let name = text.strip_suffix('.').unwrap_or(text);
    match (name, name.strip_prefix("*.")) {
        ("*", _) => Err("write `public` for the public internet"),
        ("public", _) => Ok(Hosts::Public),
        ("localhost", _) => Ok(Hosts::Localhost),
        (_, Some(domain)) if is_host_name(domain) => Ok(Hosts::Below(domain.into())),
        _ if is_host_name(name) => Ok(Hosts::Name(name.into())),
        _ => Err("write `public`, a host, `*.domain`, an address or a range such as 10.0.0.0/8, \
                  with an optional `:port`"),
    }
}

fn range(text: &str) -> Option<IpNet> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    match bare.parse::<IpAddr>() {
        Ok(address) => Some(address.to_canonical().into()),
        Err(_) => bare.parse().ok(),
    }
}

/// Whether DNS could hold this name. One that ends in a number is a mistyped address.
pub fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let last = name.rsplit('.').next().unwrap_or(name);
    name.len() <= 253
        && name.split('.').all(is_label)
        && !last.bytes().all(|byte| byte.is_ascii_digit())
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.written
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_read_with_and_without_a_port() {
        let range = |text: &str| Hosts::Range(text.parse().unwrap());
        let table = [
            ("public", Hosts::Public, None),
            ("public:443", Hosts::Public, Some(443)),
            ("LocalHost:5432", Hosts::Localhost, Some(5432)),
            ("Registry.Test.", Hosts::Name("registry.test".into()), None),
            ("*.corp.test:8443", Hosts::Below("corp.test".into()), Some(8443)),
            ("10.1.2.3:80", range("10.1.2.3/32"), Some(80)),
            ("10.0.0.0/8:80", range("10.0.0.0/8"), Some(80)),
            ("fd00::1:80", range("fd00::1:80/128"), None),
            ("[fd00::1]:80", range("fd00::1/128"), Some(80)),
            ("[fd00::/8]:80", range("fd00::/8"), Some(80)),
            ("::ffff:10.1.2.3", range("10.1.2.3/32"), None),
        ];
        for (text, hosts, port) in table {
            let rule = HostRule::try_from(text.to_owned()).unwrap();
            assert_eq!((rule.hosts, rule.port), (hosts, port), "{text}");
        }
    }

    #[test]
    fn what_could_match_nothing_is_refused() {
        let all = "* *:80 a.*.test *test a.test:0 a.test:65536 a.test: a.test/x https://a.test \
                   10.0.0.0/33 10.1.2 10.1.2.300 a..test u@a.test fd00::/8:80";
        for text in all.split(' ').chain([""]) {
            assert!(HostRule::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}

//! Where a program asks to be connected.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use proofmark_spec::is_host_name;

/// A host and a port.
#[derive(Debug, Clone)]
pub(super) struct Target {
    /// As the program spelled it, so that a secret in it is still found.
    pub written: String,
    pub host: Host,
    pub port: u16,
}

/// A host, in the one spelling that is ruled on.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Host {
    Name(String),
    Address(IpAddr),
    /// `localhost` or a name below it, which is never looked up.
    Localhost,
}

impl Target {
    /// Reads the host as a URL's, so that `0x7f.1` is the address that a resolver would take it for.
    pub fn new(written: &str, port: u16) -> Option<Self> {
        let url = reqwest::Url::parse(&format!("http://{written}/")).ok()?;
        let name = url.host_str()?.trim_matches(['[', ']']);
        let name = name.strip_suffix('.').unwrap_or(name);
        let host = match name.parse::<IpAddr>() {
            Ok(address) => Host::Address(address.to_canonical()),
            Err(_) if name == "localhost" || name.ends_with(".localhost") => Host::Localhost,
            Err(_) if is_host_name(name) => Host::Name(name.into()),
            Err(_) => return None,
        };
        (port != 0 && written.len() <= 255).then(|| Self { written: written.into(), host, port })
    }

    pub fn name(&self) -> Option<&str> {
        match &self.host {
            Host::Name(name) => Some(name),
            _ => None,
        }
    }

    /// Its addresses, where they need no lookup.
    pub fn addresses(&self) -> Vec<IpAddr> {
        match self.host {
            Host::Name(_) => Vec::new(),
            Host::Address(address) => vec![address],
            Host::Localhost => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.addresses().iter().any(|address| address.is_loopback() || address.is_unspecified())
    }

    /// Whether it is this port of 127.0.0.1, where the runner's own listeners are.
    pub fn is_local_port(&self, port: u16) -> bool {
        self.port == port && self.addresses().contains(&Ipv4Addr::LOCALHOST.into())
    }

    /// The host and port that were ruled on, as a URL has them.
    pub fn authority(&self) -> String {
        match &self.host {
            Host::Name(name) => format!("{name}:{}", self.port),
            Host::Address(address) => std::net::SocketAddr::new(*address, self.port).to_string(),
            Host::Localhost => format!("localhost:{}", self.port),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.written, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_host_is_read_alike() {
        let host = |written: &str| Target::new(written, 80).map(|target| target.host);
        for written in ["127.0.0.1", "127.1", "0x7f.1", "2130706433", "[::ffff:7f00:1]"] {
            assert_eq!(host(written), Some(Host::Address(Ipv4Addr::LOCALHOST.into())), "{written}");
        }
        assert_eq!(host("App.LocalHost."), Some(Host::Localhost));
        assert_eq!(host("Registry.Test."), Some(Host::Name("registry.test".into())));
        for written in ["", "a..test", "a$b.test", "1.2.3.4.5"] {
            assert_eq!(host(written), None, "{written}");
        }
    }
}

//! The ruling on one connection. It does no I/O.

use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_sandbox::{Origin, Phase};
use proofmark_spec::{HostRule, Hosts, Policy, Suite};

use super::address::may_be_public;
use super::target::Target;

/// What the programs of one sandbox may connect to.
#[derive(Debug, Clone, Default)]
pub struct NetworkRules {
    harness_allows: bool,
    /// The lists that are written, each with its key. A connection must pass them all.
    lists: Vec<(&'static str, Vec<HostRule>)>,
    /// The vendor's hosts, which a runtime with its own login reaches whatever the policy.
    pub login: Vec<HostRule>,
    /// A loopback port that stands for the network in a probe.
    pub listener_port: Option<u16>,
    /// It only narrows the rest, since a task may be a stranger's.
    pub task: TaskNetwork,
}

/// What a Harbor task allows at this moment. It holds for all its containers, as their processes
/// outlive each phase.
#[derive(Debug, Clone, Default)]
pub struct TaskNetwork(Arc<Mutex<Option<Vec<HostRule>>>>);

impl TaskNetwork {
    /// From now on only these, or with `None` anything.
    pub fn allow(&self, hosts: &Option<Vec<HostRule>>) {
        self.0.lock().clone_from(hosts);
    }
}

/// What is known of where a target leads.
#[derive(Debug, Clone, Copy)]
pub(super) enum Leads {
    /// It has not been looked up, and may lead to whatever a rule asks for.
    AtBest,
    /// It has not been looked up, and may lead anywhere.
    AtWorst,
    /// This machine cannot resolve it, though the caller's proxy may.
    Unresolved,
    To {
        address: IpAddr,
        is_public: bool,
    },
}

impl NetworkRules {
    /// The rules of a suite, under a harness's policy.
    pub fn new(suite: &Suite, policy: Option<&Policy>) -> Self {
        let of_harness = policy.and_then(|policy| policy.allowed_hosts.clone());
        let lists = [
            of_harness.map(|list| ("execution_policy.allowed_hosts", list)),
            suite.allowed_hosts.clone().map(|list| ("allowed_hosts", list)),
        ];
        Self {
            harness_allows: policy.is_some_and(|policy| policy.network),
            lists: lists.into_iter().flatten().collect(),
            ..Self::default()
        }
    }

    /// Whether the whole public web is allowed, which a provider's own search and fetch reach.
    pub fn allows_the_web(&self) -> bool {
        let is_web = |rule: &HostRule| {
            rule.hosts == Hosts::Public && rule.port.is_none_or(|port| port == 443)
        };
        self.harness_allows && self.lists.iter().all(|(_, list)| list.iter().any(is_web))
    }

    /// Allows a connection, or says why not and what would allow it.
    pub(super) fn rule(&self, origin: Origin, target: &Target, leads: Leads) -> Result<(), String> {
        let is_in = |list: &[HostRule]| list.iter().any(|rule| admits(rule, target, leads));
        if matches!(origin.phase, Phase::Agent { .. }) && is_in(&self.login) {
            return Ok(());
        }
        let is_listener = self.listener_port.is_some_and(|port| target.is_local_port(port));
        let closed_by_task =
            self.task.0.lock().as_deref().filter(|list| !is_in(list)).map(<[_]>::is_empty);
        let (why, fix) = if !origin.network {
            ("the network is off", "set `execution_policy.allow_network: true`".to_owned())
        } else if let Some(wholly) = closed_by_task {
            let why =
                if wholly { "the task has no network" } else { "not a host that the task allows" };
            (why, "allow it in task.toml".to_owned())
        } else if is_listener {
            return Ok(());
        } else if let Some((key, _)) = self.lists.iter().find(|(_, list)| !is_in(list)) {
            ("not an allowed host", format!("add it to `{key}`"))
        } else if self.lists.is_empty() && !is_public(target, leads) {
            ("not a public address", format!("write `allowed_hosts: [public, \"{target}\"]`"))
        } else {
            return Ok(());
        };
        if !target.is_loopback() {
            return Err(format!("{why}; {fix}"));
        }
        // An agent that waits for its own server to start asks for just this.
        let also = if origin.network { "" } else { " and list it in `allowed_hosts`" };
        Err(format!(
            "no server of the trial's own was listening there; for one of this machine's, {fix}{also}"
        ))
    }
}

fn is_public(target: &Target, leads: Leads) -> bool {
    match leads {
        Leads::AtBest => true,
        Leads::AtWorst => false,
        Leads::Unresolved => target.name().is_some_and(may_be_public),
        Leads::To { is_public, .. } => is_public,
    }
}

pub(super) fn admits(rule: &HostRule, target: &Target, leads: Leads) -> bool {
    if rule.port.is_some_and(|port| port != target.port) {
        return false;
    }
    match (&rule.hosts, leads) {
        (Hosts::Public, _) => is_public(target, leads),
        (Hosts::Localhost, _) => target.is_loopback(),
        (Hosts::Name(name), _) => target.name() == Some(name),
        // Whoever can add a name below the domain must not be able to aim it at this network.
        (Hosts::Below(domain), _) => {
            let head = target.name().and_then(|name| name.strip_suffix(domain.as_str()));
            head.is_some_and(|head| head.ends_with('.')) && is_public(target, leads)
        }
        (Hosts::Range(range), Leads::To { address, .. }) => range.contains(&address),
        // A lookup carries its name to the internet, so none is made for loopback's sake.
        (Hosts::Range(range), Leads::AtBest) => !range.addr().is_loopback(),
        (Hosts::Range(_), Leads::AtWorst | Leads::Unresolved) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::address;

    const TOOL: Origin = Origin { phase: Phase::Tool, network: true };

    fn list(text: &str) -> Vec<HostRule> {
        text.split_whitespace().map(|rule| rule.to_owned().try_into().unwrap()).collect()
    }

    fn rules(lists: &[&str]) -> NetworkRules {
        let lists = lists.iter().map(|text| ("allowed_hosts", list(text))).collect();
        NetworkRules { harness_allows: true, lists, ..NetworkRules::default() }
    }

    fn target(text: &str) -> Target {
        let (host, port) = text.rsplit_once(':').unwrap();
        Target::new(host, port.parse().unwrap()).unwrap()
    }

    fn to(address: &str) -> Leads {
        let address = address.parse().unwrap();
        Leads::To { address, is_public: address::is_public(address, &[]) }
    }

    #[test]
    fn lists_open_and_narrow() {
        let table: &[(&[&str], &str, Leads, bool)] = &[
            (&[], "a.test:443", to("11.0.0.1"), true),
            (&[], "a.test:443", to("10.0.0.1"), false),
            (&[], "a.test:443", to("127.0.0.1"), false),
            (&[], "a.test:443", Leads::Unresolved, true),
            (&[], "db.internal:443", Leads::Unresolved, false),
            (&[], "db:443", Leads::Unresolved, false),
            (&[""], "a.test:443", to("11.0.0.1"), false),
            (&["a.test"], "a.test:22", to("10.0.0.1"), true),
            (&["a.test"], "a.test:22", Leads::AtWorst, true),
            (&["a.test"], "b.a.test:443", Leads::AtBest, false),
            (&["a.test:443"], "a.test:22", Leads::AtBest, false),
            (&["public db.test"], "a.test:443", to("11.0.0.1"), true),
            (&["public db.test"], "a.test:443", to("10.0.0.1"), false),
            (&["public"], "a.test:443", Leads::AtWorst, false),
            (&["*.a.test"], "c.b.a.test:443", to("11.0.0.1"), true),
            (&["*.a.test"], "b.a.test:443", to("10.0.0.1"), false),
            (&["*.a.test"], "a.test:443", Leads::AtBest, false),
            (&["*.a.test"], "ba.test:443", Leads::AtBest, false),
            (&["10.0.0.0/8"], "a.test:443", Leads::AtBest, true),
            (&["10.0.0.0/8"], "a.test:443", to("10.0.0.1"), true),
            (&["10.0.0.0/8"], "a.test:443", to("11.0.0.1"), false),
            (&["10.0.0.0/8"], "a.test:443", Leads::Unresolved, false),
            (&["127.0.0.1"], "a.test:443", Leads::AtBest, false),
            (&["127.0.0.1:80"], "localhost:80", to("127.0.0.1"), true),
            (&["localhost:80"], "[::1]:80", to("::1"), true),
            (&["localhost:80"], "127.0.0.1:81", to("127.0.0.1"), false),
            (&["a.test", "public"], "b.test:443", to("11.0.0.1"), false),
            (&["a.test", "public"], "a.test:443", to("11.0.0.1"), true),
            (&["a.test", "public"], "a.test:443", to("10.0.0.1"), false),
        ];
        for (lists, asked, leads, expected) in table {
            let ruling = rules(lists).rule(TOOL, &target(asked), *leads);
            assert_eq!(ruling.is_ok(), *expected, "{lists:?} {asked} {leads:?}");
        }
    }

    #[test]
    fn with_the_network_off_only_the_runtime_reaches_its_vendor() {
        let rules = NetworkRules { login: list("vendor.test:443"), ..rules(&["public"]) };
        let allows = |phase, asked| {
            rules.rule(Origin { phase, network: false }, &target(asked), to("11.0.0.1")).is_ok()
        };
        let agent = Phase::Agent { gateway_port: 1 };
        assert!(allows(agent, "vendor.test:443"));
        assert!(!allows(agent, "other.test:443"));
        assert!(!allows(Phase::Tool, "vendor.test:443"));
        assert!(!allows(Phase::Check, "vendor.test:443"));
    }

    #[test]
    fn the_probes_listener_is_open_exactly_when_the_network_is() {
        let rules = NetworkRules { listener_port: Some(80), ..rules(&["a.test"]) };
        let allows = |network, asked| {
            rules.rule(Origin { network, ..TOOL }, &target(asked), to("127.0.0.1")).is_ok()
        };
        assert!(allows(true, "127.0.0.1:80"));
        assert!(!allows(true, "127.0.0.1:81"));
        assert!(!allows(false, "127.0.0.1:80"));
    }
}

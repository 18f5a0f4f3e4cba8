//! What must hold of the proxy's reading of a request, whatever the program asks for.

use hyper::Uri;
use hyper::header::{self, HeaderMap, HeaderValue};
use proofmark_spec::HostRule;

use super::address::is_public;
use super::http::{strip_one_hop, target_of};
use super::rules::{Leads, admits};
use super::target::Target;

/// The text is a request's URL, a host, and a `Connection` header.
pub(crate) fn check(text: &str) {
    let uri = text.parse::<Uri>().ok();
    let asked = [true, false].map(|is_connect| target_of(uri.as_ref()?, is_connect));
    asked.into_iter().chain([Target::new(text, 80)]).flatten().for_each(check_target);

    if let Ok(listed) = HeaderValue::from_str(text) {
        let names = [header::CONNECTION, header::PROXY_AUTHORIZATION];
        let mut headers = HeaderMap::from_iter(names.map(|name| (name, listed.clone())));
        strip_one_hop(&mut headers);
        assert!(headers.is_empty());
    }
}

/// What is passed on names the host that was ruled on, and a rule in those words admits it.
fn check_target(target: Target) {
    let authority = target.authority();
    let again = target_of(&authority.parse().unwrap(), true).unwrap();
    assert_eq!((&again.host, again.port), (&target.host, target.port));

    let leads = match target.addresses().first() {
        Some(&address) => Leads::To { address, is_public: is_public(address, &[]) },
        None => Leads::AtBest,
    };
    assert!(admits(&HostRule::try_from(authority).unwrap(), &target, leads));
    let public = HostRule::try_from("public".to_owned()).unwrap();
    assert!(!(target.is_loopback() && admits(&public, &target, leads)));
}

//! The HTTP proxy that is a confined program's only way to the network.
//!
//! A [`Proxy`] holds each connection to its [`NetworkRules`], makes it with the run's [`Dialer`],
//! and records it in the attempt's [`Traffic`].

mod address;
mod connect;
mod dial;
#[cfg(fuzzing)]
pub(crate) mod fuzz;
mod http;
mod rules;
mod target;
#[cfg(test)]
mod tests;
mod traffic;

pub use connect::Proxy;
pub use dial::Dialer;
pub use rules::{NetworkRules, TaskNetwork};
pub use traffic::Traffic;

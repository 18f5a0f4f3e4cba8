//! What a trial's programs asked of the network.

use std::net::IpAddr;

use crate::words;

payloads! {
    /// A confined program asked for a connection out of its sandbox.
    pub struct NetworkRequested {
        /// A name or an address, as it was asked for. No URL's path or password is kept.
        pub host: String,
        pub port: u16,
        pub by: Requester,
        pub outcome: ConnectionOutcome,
        /// What was connected to; absent where the caller's own proxy made the connection.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub address: Option<IpAddr>,
        /// Why there was no connection. For a refusal, also what would allow it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }
}

words! {
    /// Whose program asked for a connection.
    pub enum Requester {
        /// The runtime, or a tool of the agent's.
        Agent = "agent",
        Check = "check",
    }
}

words! {
    /// What became of a request for a connection.
    pub enum ConnectionOutcome {
        Connected = "connected",
        /// The policy does not allow it.
        Refused = "refused",
        /// It was allowed, and could not be made.
        Failed = "failed",
    }
}

impl NetworkRequested {
    /// `host:port`.
    pub fn target(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

//! Whether an agent has kept up with the changes to its servers' tools.
//!
//! A model that is asked with an old list cannot call a new tool, and may call one that is gone.
//! Neither its success nor its failure then says anything of the agent.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_gateway::Request;

use crate::trial::Context;

/// The changes that the agent has not fetched, or fetched too late.
#[derive(Default)]
pub(super) struct Relisting {
    /// By the server's name.
    unfetched: Mutex<BTreeMap<String, Change>>,
}

struct Change {
    /// The tool whose call made it.
    tool: String,
    /// The model request that came last before it.
    after: Option<Arc<Request>>,
}

impl Change {
    /// Whether the model has been asked since. Where the wire shows nothing, it may have been.
    fn was_missed(&self, context: &Context) -> bool {
        match (&self.after, context.route.turn().last_request) {
            (Some(then), Some(now)) => !Arc::ptr_eq(then, &now),
            (Some(_), None) => false,
            (None, _) => true,
        }
    }
}

impl Relisting {
    /// Notes that a call to `tool` has changed a server's tools.
    pub fn changed(&self, context: &Context, server: &str, tool: &str) {
        let change = Change { tool: tool.to_owned(), after: context.route.turn().last_request };
        self.unfetched.lock().entry(server.to_owned()).or_insert(change);
    }

    /// Notes that the agent has asked for a server's tools. With no wire, that is taken to be in time.
    pub fn fetched(&self, context: &Context, server: &str) {
        let mut unfetched = self.unfetched.lock();
        let is_in_time = |change: &Change| change.after.is_none() || !change.was_missed(context);
        if unfetched.get(server).is_some_and(is_in_time) {
            unfetched.remove(server);
        }
    }

    /// Why the trial cannot be judged, if the model was asked with an old list. It is said once.
    pub fn take_missed(&self, context: &Context) -> Option<String> {
        let mut unfetched = self.unfetched.lock();
        let (server, change) = unfetched.iter().find(|(_, change)| change.was_missed(context))?;
        let reason = format!(
            "the tools of the MCP server `{server}` changed in a call to `{}`, and {} went on with \
             the old ones (fix: name in the server's `tools` only those that do not change, or \
             choose another runtime)",
            change.tool, context.binding.descriptor.name
        );
        unfetched.clear();
        Some(reason)
    }
}

//! What every protocol does, and what it is started with.

use serde_json::Value;

use super::effects::Effects;
use crate::session::{Control, Operation};

/// The client's side of one session. Each method adds to `out` what should happen next.
pub(crate) trait Protocol: Send + Sync {
    fn begin(&mut self, operation: Operation, out: &mut Effects);
    fn control(&mut self, control: Control, out: &mut Effects);
    fn read(&mut self, frame: &Value, out: &mut Effects);
    /// Says goodbye, where closing stdin is not enough.
    fn close(&mut self, _out: &mut Effects) {}
    fn conversation(&self) -> Option<&str>;
}

/// What a descriptor says to its protocol, with its templates filled.
#[derive(Debug, Clone, Default)]
pub(crate) struct Opening {
    pub workspace: String,
    /// Merged into the request that opens a session.
    pub session: Value,
    /// Requests, each a `method` and `params`, to make once the session is open.
    pub after_open: Vec<Value>,
    /// The session's `mcpServers`, for an agent that takes none over HTTP.
    pub stdio_servers: Vec<Value>,
}

//! What the runner asks the helper to hold a program to.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::doors::Door;

/// The limits on one program and its descendants.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rules {
    /// With none, namespaces already hold its files and its signals.
    pub files: Option<FileRules>,
    pub network: Network,
}

/// The only files that can be opened. Paths are real, and kept as bytes since they need not be text.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileRules {
    pub readable: Vec<OsString>,
    pub writable: Vec<OsString>,
    /// Closed, though they lie beneath those.
    pub hidden: Vec<OsString>,
    /// Directories whose names can be listed, though their files stay closed.
    pub listed: Vec<OsString>,
    /// Where Unix sockets may be reached.
    pub sockets: Vec<OsString>,
}

/// The network that a program is in, and what it may reach from there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Network {
    /// The machine's, with no limit.
    Open,
    /// A namespace of its own, into which the helper brings the doors.
    Private { gateway: Option<Door>, proxy: Option<Door> },
    /// The machine's, where the helper makes each connection for it.
    Shared { gateway_port: Option<u16>, proxy: Option<Door> },
}

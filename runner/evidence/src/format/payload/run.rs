//! A run's own events.

use crate::format::manifest::RunManifest;
use crate::format::provenance::Provenance;
use crate::format::vocabulary::Totals;
use serde_json::Value;

payloads! {
    /// The first event: what was asked for, of which specs, and where.
    pub struct RunStarted {
        pub format: u32,
        pub run: String,
        /// The command that made the run, such as `run`.
        pub command: String,
        pub runner_version: String,
        pub host: Host,
        /// How many trials the run planned.
        pub trials: u64,
        /// What the run was asked to do.
        pub options: Box<RunManifest>,
        pub specs: Vec<SpecFile>,
        /// By suite, the ids of the cases that exist and that the selection has no trial of.
        #[serde(default)]
        pub left_out: std::collections::BTreeMap<String, Vec<String>>,
        /// Absent where the release that made the run took none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub provenance: Option<Box<Provenance>>,
        /// The `execution_policy` of each harness, by its name and then any variant's.
        #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
        pub policies: serde_json::Map<String, Value>,
    }

    /// The machine that a run was on.
    pub struct Host {
        pub os: String,
        pub arch: String,
        pub kernel: Option<String>,
    }

    /// A file that went into the plan.
    pub struct SpecFile {
        pub path: String,
        /// Of the file's bytes.
        pub sha256: String,
        /// What the file came to, after inheritance and templates; null for a file that another includes.
        pub resolved: Value,
    }

    /// An interrupted run goes on.
    pub struct RunResumed {
        pub runner_version: String,
        pub host: Host,
        /// The bytes of a torn last line, which were set aside.
        pub torn_bytes: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub provenance: Option<Box<Provenance>>,
    }

    /// The last event of a sealed run.
    pub struct RunFinished {
        pub totals: Totals,
    }

    /// Something doubtful that changes no status.
    pub struct Warning {
        pub code: String,
        pub message: String,
    }
}

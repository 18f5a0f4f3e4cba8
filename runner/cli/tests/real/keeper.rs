//! Sessions of the real agents that outlive their host.

use crate::project;
use crate::support::hosts::{assert_outlives_its_host, play_host};

#[test]
fn each_agent_outlives_its_host() {
    if play_host() {
        return;
    }
    for runtime in ["claude-code", "codex", "opencode"] {
        assert_outlives_its_host(project(), runtime, "keeper::each_agent_outlives_its_host");
    }
}

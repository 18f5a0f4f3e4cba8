//! What a policy says of MCP tools. A call to one of the harness's servers is ruled on under the
//! name `mcp__SERVER__TOOL`, whatever the runtime calls it.

use proofmark_evidence::ToolKind;
use proofmark_evidence::payload::ToolCalled;

use super::Policy;
use crate::file::tool_names::mcp_key;
use crate::file::values::Rule;

impl Policy {
    /// Whether the agent's tool list lets it use this tool.
    pub fn lists_mcp_tool(&self, server: &str, tool: &str) -> bool {
        let key = mcp_key(&format!("mcp_{server}_{tool}"));
        self.offers(ToolKind::Mcp) && self.mcp_tools.as_ref().is_none_or(|list| list.contains(&key))
    }

    /// Whether the list could name a tool of this server, which is otherwise not started.
    pub fn lists_mcp_server(&self, server: &str) -> bool {
        self.offers(ToolKind::Mcp)
            && self.mcp_tools.as_ref().is_none_or(|list| list.iter().any(|key| is_of(server, key)))
    }

    /// Whether servers that the runtime finds by itself, as in a workspace's settings, may be used.
    pub fn admits_other_servers(&self) -> bool {
        self.offers(ToolKind::Mcp)
            && self.mcp_tools.as_ref().is_none_or(|list| !list.iter().all(|key| self.serves(key)))
    }

    pub(super) fn serves_mcp(&self) -> bool {
        self.mcp_servers.iter().any(|server| self.lists_mcp_server(server))
    }

    pub(super) fn is_for_own_server(&self, rule: &Rule) -> bool {
        rule.tool.as_ref().is_some_and(|glob| self.serves(&mcp_key(glob.as_str())))
    }

    pub(super) fn is_from_unlisted_server(&self, call: &ToolCalled) -> bool {
        call.kind == ToolKind::Mcp
            && call.name.starts_with("mcp_")
            && !self.admits_other_servers()
            && self.mcp_tools.as_ref().is_some_and(|list| !list.contains(&mcp_key(&call.name)))
    }

    fn serves(&self, key: &str) -> bool {
        self.mcp_servers.iter().any(|server| is_of(server, key))
    }
}

fn is_of(server: &str, key: &str) -> bool {
    key.starts_with(&format!("mcp_{server}_"))
}

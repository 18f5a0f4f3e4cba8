//! The runtimes that Proofmark knows, and where they are on this machine.
//!
//! A [`Descriptor`] says all that differs between two runtimes with one protocol. The [`Catalog`]
//! holds those in `descriptors/`, and their templates are filled by a [`Renderer`]. A [`Locator`]
//! finds a descriptor's [`Install`], or says why it is [`Missing`]; [`install`] fetches one.

mod call_parts;
mod descriptor;
mod embedded;
mod install;
mod locate;
pub(crate) mod own_tools;
pub mod releases;
mod template;
mod tool_names;

pub(crate) use call_parts::part_id;
pub use call_parts::parts_of;
pub use descriptor::{Capability, Descriptor};
pub(crate) use descriptor::{ProtocolName, Setting, SideRequest, SubagentNotices};
pub use embedded::Catalog;
pub use install::install;
pub(crate) use locate::Locator;
pub use locate::{Install, Missing, Origin};
pub(crate) use template::Renderer;
pub(crate) use tool_names::{argument, distinct_name, lent_name, mcp_names, usual_tool};
pub use tool_names::{is_argument, is_usual_argument};

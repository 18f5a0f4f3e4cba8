//! The keeper: a process that hosts a run or a session, so that it outlives whoever started it.
//!
//! It has the gateway, the rulings, the deadlines and the log's writer. The log is its journal, so a
//! host reads events from there, and the socket carries only orders and what waits for an answer.
//!
//! | Module | Has |
//! |---|---|
//! | `process` | How a keeper is started and cut loose, and who may call it |
//! | `messages` | What a host and a keeper say |
//! | `run` | The keeper of `run --detach` |
//! | `session`, `desk` | The keeper of a session, and what it holds for a host |
//! | `opening`, `link` | A host's side of a session |

mod desk;
mod link;
mod messages;
mod opening;
mod process;
mod run;
mod session;

pub use link::Link;
pub use messages::Ending;
pub use opening::{attach, open};
pub use run::{RunKeeper, cancel, detach, is_run_keeper};
pub use session::{ARGUMENT, session_main};

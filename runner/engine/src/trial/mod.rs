//! One attempt at one trial, from `trial.started` to `trial.finished`.
//!
//! Each file uses only those before it:
//!
//! | File | Does |
//! |---|---|
//! | `attempt` | Holds what one attempt's parts share |
//! | `instructions`, `skills`, `context`, `prepare`, `admit` | Make the prompt, the runtime's surroundings and the workspace, or refuse |
//! | `prompt`, `model_use`, `turn_control`, `conversation`, `typed`, `user`, `hosted_session` | Take one agent through its turns |
//! | `tally`, `workflow` | Add up what agents used, and run several |
//! | `perform` | Runs the agents and the grader, and fills the record |
//! | `lifecycle` | Frames all that with the first and last events, and has the record decided |
//! | `reenter` | Prepares a stored trial again, for a person and with no agent |

mod admit;
mod attempt;
mod contained;
mod context;
mod conversation;
mod hosted_session;
mod instructions;
mod lifecycle;
mod model_use;
mod perform;
mod prepare;
mod prompt;
mod reenter;
mod skills;
mod tally;
mod turn_control;
mod typed;
mod user;
mod workflow;

pub(crate) use contained::obtain_images;
pub(crate) use lifecycle::attempt;
pub(crate) use reenter::reenter;

//! Reports. Each is a fold over a run's log, so one rebuilt later equals the one made live.
//!
//! [`stats`] has the figures, [`gate`] judges a run by them, [`history`] follows each case from
//! run to run, and [`render`] makes every output. Each
//! uses only those before it. A [`RunReport`] is a run together with its gate's judgement.

pub mod gate;
pub mod history;
pub mod render;
mod run_report;
pub mod stats;
mod wording;

pub use run_report::RunReport;
pub use wording::counted;

//! Every output of a run, one module for each.
//!
//! [`write_all`] writes the files of `--out` in one pass over the log; a new report is added there.
//! What reads the same in a terminal, in Markdown and on the page is built from [`blocks::Block`]s
//! and [`Table`]s. Text from a user or an agent goes through [`text`] on its way out.

pub mod audit;
pub mod blocks;
mod experiment;
pub mod export;
pub mod failures;
pub mod figures;
mod files;
mod gate;
pub mod github;
pub mod history;
mod html;
pub mod junit;
pub mod matrix;
mod output;
mod ownership;
mod parquet;
pub mod probes;
mod reproduce;
pub mod statistics;
pub mod summary;
mod table;
pub mod text;
pub mod transcript;
pub mod warnings;

pub use files::{Dataset, clear, require_room_for_probes, withdraw, write_all, write_parquet};
pub use output::write_file;
pub use ownership::{require_replaceable, run_of_summary};
pub use reproduce::check_reports;
pub use table::Table;

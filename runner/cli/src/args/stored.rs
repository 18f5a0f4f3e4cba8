//! The options of the commands that read stored runs.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use proofmark_evidence::Label;
use proofmark_spec::Pattern;

use super::{DEFAULT_OUT, Format, RUN, Results, TRIAL, glob};

/// One trial of one run.
#[derive(Args)]
pub struct TrialName {
    #[arg(help = RUN)]
    pub run: String,
    #[arg(help = TRIAL)]
    pub trial: String,
}

#[derive(Args)]
pub struct ShowArgs {
    #[arg(help = RUN)]
    pub run: String,
    #[arg(help = TRIAL)]
    pub trial: Option<String>,
    /// Print events as they are written, until the run ends
    #[arg(long, conflicts_with = "format")]
    pub follow: bool,
    /// Cut nothing short
    #[arg(long)]
    pub full: bool,
    /// Print the trial's Nth model request, from 1, as JSON
    #[arg(long, value_name = "N", requires = "trial", conflicts_with = "follow")]
    pub request: Option<u64>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct VerifyArgs {
    #[arg(help = RUN, default_value = "latest")]
    pub run: String,
    /// Demand this Ed25519 key's signature
    #[arg(long, value_name = "PEM")]
    pub public_key: Option<PathBuf>,
    /// Also prove that the reports in this directory come from the run
    #[arg(long, value_name = "DIR")]
    pub reports: Option<PathBuf>,
}

#[derive(Args)]
pub struct HistoryArgs {
    /// s3://BUCKET/PREFIX, in place of the store
    pub address: Option<String>,
    /// Only the cases whose id, or SUITE/ID, matches; may be repeated
    #[arg(long, value_name = "ID", value_parser = glob)]
    pub case: Vec<Pattern>,
    /// Only the newest N runs
    #[arg(long, value_name = "N")]
    pub last: Option<NonZeroUsize>,
    /// Only the runs with this label; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub label: Vec<Label>,
    #[arg(long, value_enum, default_value_t)]
    pub format: HistoryFormat,
    /// With --format html: where history.html is written
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum HistoryFormat {
    #[default]
    Table,
    Markdown,
    Json,
    Html,
}

#[derive(Args)]
pub struct CheckoutArgs {
    #[command(flatten)]
    pub name: TrialName,
    /// A directory that is new or empty
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    /// The workspace as the agent found it, and not as the agent left it
    #[arg(long)]
    pub start: bool,
}

#[derive(Args)]
pub struct ShellArgs {
    #[command(flatten)]
    pub name: TrialName,
    /// The workspace as the agent found it, and not as the agent left it
    #[arg(long)]
    pub start: bool,
    /// As for `run` [default: the run's, unless that was `none`]
    #[arg(long, value_name = "S")]
    pub sandbox: Option<String>,
    /// Run this line for `sh`, and exit with its code
    #[arg(short, long, value_name = "LINE", conflicts_with = "words")]
    pub command: Option<String>,
    /// Run this program, and exit with its code
    #[arg(last = true, value_name = "PROGRAM")]
    pub words: Vec<String>,
}

#[derive(Args)]
pub struct RerunArgs {
    #[command(flatten)]
    pub name: TrialName,
    /// As for `run` [default: the run's, unless that was `none`]
    #[arg(long, value_name = "S")]
    pub sandbox: Option<String>,
    #[command(flatten)]
    pub results: Results,
}

#[derive(Args)]
pub struct RegradeArgs {
    #[arg(help = RUN)]
    pub run: String,
    pub suite: PathBuf,
    /// Only the cases or trials whose id matches; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    pub filter: Vec<Pattern>,
    /// How many trials are judged at once [default: the number of cores]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Where checks run: `auto`, `bubblewrap`, `landlock`, or `none` for no confinement
    #[arg(long, value_name = "S")]
    pub sandbox: Option<String>,
    #[command(flatten)]
    pub results: Results,
}

#[derive(Args)]
pub struct DiffArgs {
    /// RUN:TRIAL; a trial of the latest run; or a run, for its one trial or the other side's case
    #[arg(value_name = "TRIAL")]
    pub before: String,
    /// The same, for the other side
    #[arg(value_name = "TRIAL")]
    pub after: String,
    /// Compare the Nth request of each [default: the first of the task's own]
    #[arg(long, value_name = "N")]
    pub request: Option<u64>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct ExportArgs {
    /// A run; with --all, s3://BUCKET/PREFIX in place of the store
    #[arg(required_unless_present = "all")]
    pub run: Option<String>,
    /// Write every sealed run as one Parquet data set
    #[arg(long)]
    pub all: bool,
    #[arg(long, value_enum, required_unless_present = "all")]
    pub format: Option<ExportFormat>,
    /// Where it is written [default: .proofmark/reports, or .proofmark/dataset with --all]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// With --format in-toto: also write a DSSE envelope, signed with this Ed25519 private key
    #[arg(long, value_name = "PEM")]
    pub sign_key: Option<PathBuf>,
    /// Send the traces to this OTLP/HTTP endpoint, in place of a file [default without --out: OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ExportFormat {
    Parquet,
    Jsonl,
    Atif,
    Otlp,
    InToto,
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// Remove whole old runs; with both limits, those that are past both
    Prune(PruneArgs),
}

#[derive(Args)]
pub struct PruneArgs {
    /// Keep the newest N runs
    #[arg(long, value_name = "N", required_unless_present = "older_than")]
    pub keep: Option<usize>,
    /// Remove only runs last written longer ago than this, such as 30d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    pub older_than: Option<std::time::Duration>,
    /// Only say what would be removed
    #[arg(long)]
    pub dry_run: bool,
}

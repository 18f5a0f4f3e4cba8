//! What to run: the options of `run`, and those that `probe` and `doctor` share.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::Args;
use proofmark_evidence::{OnMiss, Selection, Shard};
use proofmark_spec::{Approvals, Pattern};

use super::{Format, GateArgs, Limits, Results, glob};
use crate::api::request::MAX_RETRIES;

/// What a run keeps in its first event, and so cannot be given anew when it is resumed.
const PART_OF_A_RUN: [&str; 28] = [
    "suites",
    "prompt",
    "replay",
    "on_miss",
    "reuse",
    "label",
    "max_cost_increase",
    "runtime",
    "model",
    "harness",
    "variant",
    "sandbox",
    "repeats",
    "filter",
    "tag",
    "sample",
    "shard",
    "retries",
    "dry_run",
    "fail_fast",
    "rerun_failed",
    "baseline",
    "allow_removed",
    "min_pass_rate",
    "max_error_rate",
    "level",
    "fail_inconclusive",
    "max_rounds",
];

/// Choices that win over what the files say.
#[derive(Args, Default)]
pub struct Axes {
    /// Runtimes, as NAME or NAME@VERSION, or by a suite's own names
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub runtime: Vec<String>,
    /// `scripted`, `scripted/NAME` or `provider/name`
    #[arg(long, value_name = "M", value_delimiter = ',')]
    pub model: Vec<String>,
    /// A harness file or preset, or one of the suite's by name
    #[arg(long, value_name = "H")]
    pub harness: Vec<String>,
    /// Only these of a suite's variants
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub variant: Vec<String>,
    /// `auto`, `bubblewrap`, `landlock`, `container`, or `none` to run with no confinement
    #[arg(long, value_name = "S")]
    pub sandbox: Option<String>,
}

impl Axes {
    /// What these flags choose.
    pub fn selection(&self) -> Selection {
        Selection {
            runtimes: self.runtime.iter().map(|name| name.trim().to_owned()).collect(),
            models: self.model.clone(),
            harnesses: self.harness.clone(),
            variants: self.variant.clone(),
            sandbox: self.sandbox.clone(),
            ..Selection::default()
        }
    }
}

/// The options of `run` and `probe`.
#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    pub axes: Axes,
    /// How many trials run at once [default: the number of cores]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// How many times each trial runs
    #[arg(long, value_name = "N")]
    pub repeats: Option<NonZeroU32>,
    /// Only the cases or trials whose id matches; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    pub filter: Vec<Pattern>,
    /// Only the cases with one of these tags
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub tag: Vec<String>,
    /// Only this many cases, drawn by --seed
    #[arg(long, value_name = "N")]
    pub sample: Option<NonZeroUsize>,
    /// Which sample [default: 0]
    #[arg(long, value_name = "N", requires = "sample")]
    pub seed: Option<u64>,
    /// Only this share of the trials, such as 1/3; see `merge`
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Try a trial this many more times while it ends as `error`
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_RETRIES)))]
    pub retries: Option<u32>,
    /// List the trials, and run none; with --reuse, say why each would run
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub results: Results,
}

impl Common {
    /// What these flags choose.
    pub fn selection(&self) -> Selection {
        Selection {
            repeats: self.repeats.map(Into::into),
            filters: self.filter.iter().map(|glob| glob.as_str().to_owned()).collect(),
            tags: self.tag.clone(),
            sample: self.sample.map(Into::into),
            seed: self.seed.unwrap_or(0),
            shard: self.shard,
            retries: self.retries.unwrap_or(0),
            ..self.axes.selection()
        }
    }
}

#[derive(Args)]
pub struct RunArgs {
    /// [default: proofmark.yaml]
    #[arg(value_name = "SUITE", conflicts_with = "prompt")]
    pub suites: Vec<PathBuf>,
    #[command(flatten)]
    pub common: Common,
    /// Print the run's id and return, while a keeper process goes on; see `attach`
    #[arg(long, conflicts_with = "dry_run")]
    pub detach: bool,
    /// Finish this interrupted run
    #[arg(long, value_name = "RUN", conflicts_with_all = PART_OF_A_RUN)]
    pub resume: Option<String>,
    /// Serve this run's model replies in place of the model's; no key is needed
    #[arg(long, value_name = "RUN")]
    pub replay: Option<String>,
    /// With --replay: `live` runs a trial on its model where the recording cannot answer [default: error]
    #[arg(long, value_name = "WHAT", requires = "replay", value_parser = |word: &str| OnMiss::from_word(word).ok_or("it is error or live"))]
    pub on_miss: Option<OnMiss>,
    /// Carry over this run's trials whose inputs are unchanged, and run only the rest
    #[arg(long, value_name = "RUN", conflicts_with_all = ["prompt", "replay", "rerun_failed"])]
    pub reuse: Option<String>,
    /// Run only the trials that failed, timed out, broke or never started in this run
    #[arg(long, value_name = "RUN", conflicts_with = "prompt")]
    pub rerun_failed: Option<String>,
    /// Start no further trial once one has failed or broken
    #[arg(long, conflicts_with_all = ["baseline", "min_pass_rate", "max_error_rate"])]
    pub fail_fast: bool,
    #[command(flatten)]
    pub gate: GateArgs,
    /// Repeat a sampled setup that dropped, up to this many trials a case; 1 adds none [default: 3]
    #[arg(long, value_name = "N", help_heading = "Gate")]
    pub max_rounds: Option<u32>,
    #[command(flatten)]
    pub one: OnePrompt,
}

#[derive(Args)]
#[command(next_help_heading = "One prompt")]
pub struct OnePrompt {
    /// The harness, as a file or a preset
    #[arg(long, value_name = "HARNESS", requires = "prompt", conflicts_with = "harness")]
    pub spec: Option<String>,
    /// What to ask; the answer goes to stdout
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// A directory to copy as the workspace [default: an empty one]
    #[arg(long, value_name = "DIR", requires = "prompt")]
    pub workspace: Option<PathBuf>,
    /// The answer when the policy says to ask: `allow` or `deny` [default: deny]
    #[arg(long, value_name = "ANSWER", requires = "prompt", value_parser = |text: &str| Approvals::try_from(text.to_owned()))]
    pub approvals: Option<Approvals>,
}

#[derive(Args)]
pub struct BisectArgs {
    pub suite: PathBuf,
    /// The runtime, or the suite's own name for one
    #[arg(long, value_name = "NAME")]
    pub runtime: String,
    /// A release on which the suite does well
    #[arg(long, value_name = "VERSION")]
    pub good: String,
    /// A release on which it does worse
    #[arg(long, value_name = "VERSION")]
    pub bad: String,
    /// Try only the releases that are installed, with no word to the registry
    #[arg(long)]
    pub installed: bool,
    /// Keep the releases that the search installs
    #[arg(long)]
    pub keep: bool,
    /// As for `run`
    #[arg(long, value_name = "M", value_delimiter = ',')]
    pub model: Vec<String>,
    /// As for `run`
    #[arg(long, value_name = "H")]
    pub harness: Vec<String>,
    /// As for `run`
    #[arg(long, value_name = "GLOB")]
    pub filter: Vec<String>,
    /// As for `run`
    #[arg(long, value_name = "N")]
    pub repeats: Option<NonZeroU32>,
    /// As for `run`
    #[arg(long, value_name = "S")]
    pub sandbox: Option<String>,
    /// As for `run`
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub limits: Limits,
}

//! The command line's grammar.

mod gate;
mod run;
mod stored;

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
pub use gate::{GateArgs, Limits};
use proofmark_evidence::{Label, Labels};
use proofmark_report::gate::Axis;
use proofmark_spec::Pattern;
pub use run::{Axes, BisectArgs, Common, RunArgs};
pub use stored::*;

pub const DEFAULT_OUT: &str = ".proofmark/reports";

const RUN: &str =
    "An id or its start, `latest`, `latest~N`, `label:KEY=VALUE`, a directory, or an s3:// address";
const TRIAL: &str = "A trial's id, its case's id, or a unique part of its id";

const EXAMPLES: &str = "\
Examples:
  proofmark init && proofmark run
  proofmark runtimes install claude-code codex
  proofmark run suite.yaml --runtime builtin,claude-code,codex
  proofmark run suite.yaml --model anthropic/claude-sonnet-5-5 --repeats 3
  proofmark run suite.yaml --baseline evals/summary.json
  proofmark doctor suite.yaml";

const RUN_EXAMPLES: &str = "\
Examples:
  proofmark run suite.yaml --runtime claude-code,codex --repeats 5
  proofmark run suite.yaml --tag smoke --sample 50 --dry-run
  proofmark run suite.yaml --baseline evals/summary.json --max-error-rate 2%
  proofmark run suite.yaml --shard 1/3
  proofmark run --spec read-only --workspace . --prompt 'What does this do?'";

const MERGE_EXAMPLES: &str = "\
Examples:
  proofmark merge shards/*/runs/*
  proofmark merge s3://bucket/job-42 --baseline s3://bucket/main/latest";

const RUN_EXITS: &str = "\
Exit codes, of which the first that applies wins:
  2    bad usage, invalid spec, or nothing selected
  4    evidence could not be written, or does not verify
  130  interrupted
  3    some trial is `error` or `unsupported`, or none was judged; or a gate cannot tell
  1    some trial is `fail` or `timeout`; where a gate is given, that gate failed
  0    otherwise";

/// Runs one harness spec on many agent runtimes, and keeps evidence that anyone can check.
#[derive(Parser)]
#[command(name = "proofmark", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Where evidence is kept
    #[arg(long, global = true, value_name = "DIR", default_value = ".proofmark")]
    pub store: PathBuf,
    /// Trace to stderr; repeat for more. RUST_LOG wins over this
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run suites, or one prompt on a harness
    #[command(after_help = [RUN_EXAMPLES, RUN_EXITS].join("\n\n"))]
    Run(Box<RunArgs>),
    /// Follow a run from where it is, and end with its exit code
    Attach {
        #[arg(help = RUN)]
        run: String,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Stop a detached run or session, and wait until it has
    Cancel {
        #[arg(help = RUN)]
        run: String,
    },
    /// Sign in to a subscription, which `login: true` then uses
    Login(LoginArgs),
    /// Revoke and forget what `login` stored
    Logout {
        #[arg(value_enum)]
        service: Service,
    },
    /// Write a suite for this project that passes at once, or a harness from a preset
    Init(InitArgs),
    /// Check suites and harnesses; with --solutions, prove that their cases are fair
    Validate(ValidateArgs),
    /// Say how far a run's judges agree with your own labels
    Agreement(AgreementArgs),
    /// Say what becomes of each field of a harness, on each runtime
    Explain {
        /// A suite, a harness or a preset
        file: PathBuf,
        #[command(flatten)]
        axes: Axes,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print the JSON Schema of a spec format
    Schema {
        #[arg(value_enum, default_value_t)]
        kind: SchemaOf,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Say whether each runtime can run each harness here
    Doctor(DoctorArgs),
    /// Measure what each runtime really does, with no key
    Probe(ProbeArgs),
    /// Join the results of several probe runs into one compatibility matrix
    Matrix {
        /// Probe runs, or their probes.json files; those of one version count as repeats
        #[arg(value_name = "RUN", required = true)]
        runs: Vec<String>,
        /// Where probes.json and matrix.md are written
        #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
        out: PathBuf,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// List, install or remove agent runtimes
    #[command(subcommand)]
    Runtimes(RuntimesCommand),
    /// Rebuild a run's reports from its evidence
    Report {
        #[arg(help = RUN)]
        run: String,
        /// Where reports are written
        #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
        out: PathBuf,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Check a run's chain, blobs, seal and totals, and that reports come from it
    Verify(VerifyArgs),
    /// Say what a run tested, by which policy and graders, and who signed it
    Audit {
        #[command(flatten)]
        checks: VerifyArgs,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Show each case's results from run to run, with flakes, breaks and trends
    History(HistoryArgs),
    /// List the store's runs
    Runs {
        #[command(subcommand)]
        command: Option<RunsCommand>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print a run's results, or one trial's transcript
    Show(ShowArgs),
    /// Rebuild a trial's workspace in a directory
    Checkout(CheckoutArgs),
    /// Open a shell in a trial's workspace, with its environment and sandbox
    Shell(ShellArgs),
    /// Run one trial of a run again
    #[command(after_help = RUN_EXITS)]
    Rerun(RerunArgs),
    /// Compare what two trials sent their models: system prompts, tools and settings
    Diff(DiffArgs),
    /// Find the first release of a runtime on which a suite gets worse
    Bisect(Box<BisectArgs>),
    /// Write a run in another format
    Export(ExportArgs),
    /// Say what got worse, and better, between two runs; exit 1 if the gate fails
    Compare(CompareArgs),
    /// Verify a run's shards, and make one run of them
    #[command(after_help = [MERGE_EXAMPLES, RUN_EXITS].join("\n\n"))]
    Merge(MergeArgs),
    /// Upload a sealed run to S3-compatible storage, set by the usual AWS_* variables
    Push {
        #[arg(help = RUN)]
        run: String,
        /// s3://BUCKET/PREFIX; the run goes under its id there
        address: String,
    },
    /// Download and verify runs from S3-compatible storage
    Pull {
        /// s3://BUCKET/PREFIX/ID, …/latest for the newest, or a prefix for every run under it
        address: String,
    },
    /// Apply a suite's checks to a stored run, without running an agent
    #[command(after_help = RUN_EXITS)]
    Regrade(RegradeArgs),
}

#[derive(Args)]
pub struct CompareArgs {
    /// A run, a summary.json or an s3:// address: the baseline, or with --by the one run
    pub run: String,
    /// The run that is held to it
    #[arg(required_unless_present = "by", conflicts_with = "by")]
    pub new: Option<String>,
    /// Compare within the run: by `variant`, `runtime`, `model` or `harness`
    #[arg(long, value_name = "AXIS", value_parser = |word: &str| Axis::from_word(word).ok_or("it is variant, runtime, model or harness"))]
    pub by: Option<Axis>,
    /// With --by: what the others are compared with [default: the first]
    #[arg(long, value_name = "NAME", requires = "by", conflicts_with = "new")]
    pub base: Option<String>,
    /// Do not let `unsupported` trials fail the gate
    #[arg(long)]
    pub allow_unsupported: bool,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Args)]
pub struct ValidateArgs {
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Run each case twice with no model: an idle agent must fail it, and its solution must pass
    #[arg(long)]
    pub solutions: bool,
    /// With --solutions: what plays them [default: builtin]
    #[arg(long, value_name = "NAME", requires = "solutions")]
    pub runtime: Option<String>,
    /// With --solutions: only the cases whose id matches; may be repeated
    #[arg(long, value_name = "GLOB", requires = "solutions")]
    pub filter: Vec<String>,
    /// With --solutions: as for `run`
    #[arg(long, value_name = "S", requires = "solutions")]
    pub sandbox: Option<String>,
}

#[derive(Args)]
pub struct AgreementArgs {
    #[arg(help = RUN)]
    pub run: String,
    /// Rows of `trial`, `label` and perhaps `criterion`, in any format of a dataset
    pub labels: PathBuf,
    /// Fail if the judges agree with less than this, as 0.9 or 90%
    #[arg(long, value_name = "RATE", value_parser = gate::rate)]
    pub min_agreement: Option<f64>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct MergeArgs {
    /// Every shard, as a run or an s3:// address; a prefix stands for the runs under it
    #[arg(value_name = "RUN", required = true)]
    pub runs: Vec<String>,
    #[command(flatten)]
    pub results: Results,
    #[command(flatten)]
    pub gate: GateArgs,
}

/// The options of every command that makes a run.
#[derive(Args)]
pub struct Results {
    /// Sign the seal with this Ed25519 private key
    #[arg(long, value_name = "PEM")]
    pub sign_key: Option<PathBuf>,
    /// Label the run, so that `label:KEY=VALUE` names it; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub label: Vec<Label>,
    /// Do not let `unsupported` trials fail the run
    #[arg(long)]
    pub allow_unsupported: bool,
    /// Where reports are written
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

impl Results {
    /// Of two with one key, the later counts.
    pub fn labels(&self) -> Labels {
        self.label.iter().map(|label| (label.key.clone(), label.value.clone())).collect()
    }
}

#[derive(Args)]
pub struct InitArgs {
    /// The file to write [default: proofmark.yaml, or harness.yaml with --template]
    pub path: Option<PathBuf>,
    /// Write this preset as a harness
    #[arg(long, value_name = "PRESET")]
    pub template: Option<String>,
    /// Also write a GitHub workflow that runs the suite
    #[arg(long, conflicts_with = "template")]
    pub workflow: bool,
    /// The GitHub repository whose action the workflow uses [default: that of this release]
    #[arg(long, value_name = "OWNER/REPO[@REF]", requires = "workflow")]
    pub source: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Service {
    Chatgpt,
}

#[derive(Args)]
pub struct LoginArgs {
    #[arg(value_enum)]
    pub service: Service,
    /// The port on 127.0.0.1 that the browser comes back to; 0 takes any
    #[arg(long, value_name = "N", default_value_t = 1455)]
    pub port: u16,
    /// Another server to sign in at, as in a test
    #[arg(long, value_name = "URL", default_value = "https://auth.openai.com")]
    pub issuer: String,
    /// The API that the tokens are for, and the only one that gets them
    #[arg(long, value_name = "URL", default_value = "https://api.openai.com/v1")]
    pub api: String,
}

#[derive(Args)]
pub struct ProbeArgs {
    /// Suites of your own probes, in place of the built-in ones
    #[arg(value_name = "PROBES")]
    pub files: Vec<PathBuf>,
    /// Probe this suite's runtimes
    #[arg(long, value_name = "FILE")]
    pub suite: Option<PathBuf>,
    /// Fail only where a cell is worse than in this probe run, or in this probes.json
    #[arg(long, value_name = "RUN")]
    pub baseline: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Suites, harnesses or presets [default: every runtime against the presets]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub axes: Axes,
    /// Prove each pair that looks ready with one real turn
    #[arg(long)]
    pub live: bool,
    /// Also write doctor.json, doctor.md and doctor.xml there
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum RuntimesCommand {
    /// Show what is installed, and how to get the rest
    List {
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Install pinned releases under PROOFMARK_HOME
    Install {
        #[arg(value_name = "NAME[@VERSION]", required = true, value_delimiter = ',')]
        names: Vec<String>,
    },
    /// Print the runtimes that suites use and that `install` can get, one a line
    Needed {
        /// [default: proofmark.yaml]
        #[arg(value_name = "SUITE")]
        suites: Vec<PathBuf>,
    },
    /// List a runtime's published releases, and which are installed
    Versions {
        name: String,
        /// Only those that are installed, with no word to the registry
        #[arg(long)]
        installed: bool,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Remove installed releases; a bare name removes all of them
    Remove {
        #[arg(value_name = "NAME[@VERSION]", required = true, value_delimiter = ',')]
        names: Vec<String>,
    },
    /// Show each runtime's pinned release, wire formats and capabilities
    Capabilities {
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Markdown,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum SchemaOf {
    #[default]
    Suite,
    Harness,
}

fn glob(text: &str) -> Result<Pattern, String> {
    Pattern::try_from(text.to_owned()).map_err(|cause| cause.to_string())
}

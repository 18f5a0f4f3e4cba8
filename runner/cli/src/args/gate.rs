//! The options that decide whether a judged run is green.

use clap::Args;
use proofmark_report::gate::{DEFAULT_LEVEL, Settings};

#[derive(Args)]
#[command(next_help_heading = "Gate")]
pub struct GateArgs {
    /// Fail only for what is worse than in this run, summary.json or s3:// address
    #[arg(long, value_name = "RUN")]
    pub baseline: Option<String>,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Args)]
#[command(next_help_heading = "Gate")]
pub struct Limits {
    /// Let cases of the baseline be missing
    #[arg(long)]
    pub allow_removed: bool,
    /// Fail if any runtime and model passes less than this, as 0.9 or 90%
    #[arg(long, value_name = "RATE", value_parser = rate)]
    pub min_pass_rate: Option<f64>,
    /// Allow this share of `error` trials, as 0.02 or 2%
    #[arg(long, value_name = "RATE", value_parser = rate)]
    pub max_error_rate: Option<f64>,
    /// The greatest chance that noise alone fails sampled cases [default: 0.05]
    #[arg(long, value_name = "RATE", value_parser = level)]
    pub level: Option<f64>,
    /// Fail where there are too few sampled cases to tell
    #[arg(long)]
    pub fail_inconclusive: bool,
}

impl Limits {
    pub fn settings(&self, allow_unsupported: bool) -> Settings {
        let Self { allow_removed, min_pass_rate, max_error_rate, level, fail_inconclusive } = *self;
        Settings {
            level: level.unwrap_or(DEFAULT_LEVEL),
            min_pass_rate,
            max_error_rate,
            allow_removed,
            allow_unsupported,
            fail_inconclusive,
        }
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let rate = number.trim().parse::<f64>().ok().map(|number| number / whole);
    rate.filter(|rate| (0.0..=1.0).contains(rate))
        .ok_or("a rate is from 0 to 1, or from 0% to 100%")
}

fn level(text: &str) -> Result<f64, &'static str> {
    rate(text)
        .ok()
        .filter(|level| 0.0 < *level && *level <= 0.5)
        .ok_or("a level is above 0, and at most 0.5")
}

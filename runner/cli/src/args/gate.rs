//! The options that decide whether a judged run is green.

use clap::Args;

use crate::api::gate::{GateRequest, checked_increase, checked_level, checked_rate};

#[derive(Args)]
#[command(next_help_heading = "Gate")]
pub struct GateArgs {
    /// Fail only for what is worse than in this run, summary.json or s3:// address; `last:N` pools N runs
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
    /// Fail if any runtime and model costs more than in the baseline by this share, as 0.2 or 20%
    #[arg(long, value_name = "SHARE", value_parser = |text: &str| checked_increase(share(text)))]
    pub max_cost_increase: Option<f64>,
    /// The greatest chance that noise alone fails sampled cases [default: 0.05]
    #[arg(long, value_name = "RATE", value_parser = level)]
    pub level: Option<f64>,
    /// Exit 1 where there are too few sampled cases or trials to tell, even with no drop
    #[arg(long)]
    pub fail_inconclusive: bool,
}

impl GateArgs {
    /// The gate that these flags ask for.
    pub fn request(&self) -> GateRequest {
        self.limits.request(self.baseline.clone())
    }
}

impl Limits {
    /// The gate that these limits make with a baseline, or with none.
    pub fn request(&self, baseline: Option<String>) -> GateRequest {
        let Self {
            allow_removed,
            min_pass_rate,
            max_error_rate,
            max_cost_increase,
            level,
            fail_inconclusive,
        } = *self;
        GateRequest {
            baseline,
            allow_removed,
            min_pass_rate,
            max_error_rate,
            max_cost_increase,
            level,
            fail_inconclusive,
            max_rounds: None,
        }
    }
}

/// Reads `0.9` or `90%`. Other text gives NaN, which no range holds.
fn share(text: &str) -> f64 {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    number.trim().parse().unwrap_or(f64::NAN) / whole
}

pub(super) fn rate(text: &str) -> Result<f64, &'static str> {
    checked_rate(share(text))
}

fn level(text: &str) -> Result<f64, &'static str> {
    checked_level(share(text))
}

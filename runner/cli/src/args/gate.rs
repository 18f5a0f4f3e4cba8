//! The options that decide whether a judged run is green.

use clap::Args;

#[derive(Args)]
pub struct GateArgs {}

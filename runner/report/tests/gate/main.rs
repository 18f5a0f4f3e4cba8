//! The gate's rules, on made-up results.

mod comparing;
mod experiments;
mod made_up;
mod pools;
mod rates;
mod reading;
mod sampling;
mod simulation;

//! The gate's rules, on made-up results.

mod comparing;
mod made_up;
mod rates;
mod reading;
mod sampling;
mod simulation;

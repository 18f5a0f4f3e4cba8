//! What a run makes once, and all its trials share. [`state::RunState`] holds it together.

mod credentials;
pub mod fallbacks;
pub mod feed;
pub mod models;
pub mod notices;
pub mod pairing;
pub mod replay;
pub mod sandboxes;
pub mod scratch;
pub mod secrets;
pub mod services;
pub mod state;

#[cfg(fuzzing)]
pub(crate) use credentials::fuzz_credentials;

//! What GitHub Actions shows of a run.

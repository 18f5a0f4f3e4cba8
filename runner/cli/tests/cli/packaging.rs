//! Starter workflows, help and completions.

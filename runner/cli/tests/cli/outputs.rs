//! Outputs belong to one run, and show its warnings.

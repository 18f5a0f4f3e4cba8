//! Rates, intervals and percentiles.

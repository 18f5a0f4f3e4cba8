//! Statistics, baselines and gates.

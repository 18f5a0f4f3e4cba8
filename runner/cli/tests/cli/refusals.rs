//! Specs that cannot mean what they say are refused.

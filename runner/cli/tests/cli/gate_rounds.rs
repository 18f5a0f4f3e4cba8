//! A gate that adds rounds until it can decide.

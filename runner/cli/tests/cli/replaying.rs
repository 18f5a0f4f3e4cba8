//! A replay notices what changed.

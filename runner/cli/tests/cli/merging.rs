//! Shards, and merging them.

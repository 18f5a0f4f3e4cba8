//! Step summaries and annotations.

//! Broken machinery never passes, and never hides a failure.

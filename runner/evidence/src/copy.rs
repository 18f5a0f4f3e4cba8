//! Carries events from one run into another.

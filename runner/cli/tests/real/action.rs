//! The action's own shell steps.

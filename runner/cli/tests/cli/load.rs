//! Small versions of the load cases.

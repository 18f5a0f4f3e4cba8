//! No command loses or hides evidence.

//! The HTML report, as a file.

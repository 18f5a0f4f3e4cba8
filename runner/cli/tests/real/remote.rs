//! Runs in a real S3 server.

//! Resume, rerun, replay, regrade and merge agree with the live run.

//! A regrade agrees with the live run, or says why it cannot.

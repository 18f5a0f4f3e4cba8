//! What a trial records of its inputs, and who notices a change.

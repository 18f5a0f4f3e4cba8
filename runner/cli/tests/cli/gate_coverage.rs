//! A gate that compared less than was meant is not green.

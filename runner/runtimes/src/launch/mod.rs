//! Turns a descriptor and a harness into a [`Launch`]: a program with its arguments and
//! environment, files in its fresh home, and what its protocol opens with.
//!
//! The descriptor's templates are filled from the [`Inputs`], by the names in `variables.rs`.

mod home;
mod login;
mod own_sandbox;
mod prepare;
mod variables;

pub(crate) use prepare::Launch;
pub(crate) use variables::Inputs;

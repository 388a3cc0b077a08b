//! The real binary, as a user runs it.

#[path = "../support/mod.rs"]
pub mod support;

mod bad_input;

//! The HTTP service, as the real binary serves it to real clients.

pub mod client;
mod submitting;
#[path = "../support/mod.rs"]
pub mod support;

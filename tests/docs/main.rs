//! The manual holds: its commands are run as they are written, and the library does what it says.

mod commands;
mod library;
mod mentions;
mod page;
mod session;
#[path = "../support/mod.rs"]
pub mod support;
mod unrun;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

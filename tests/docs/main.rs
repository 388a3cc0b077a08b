//! The manual holds: its commands are run as they are written, and the library does what it says.

mod commands;
mod library;
mod mentions;
mod page;
#[path = "../input/pdf_builder.rs"]
pub mod pdf_builder;
mod recipes;
#[path = "../answers/scripted.rs"]
pub mod scripted;
mod session;
#[path = "../support/mod.rs"]
pub mod support;
mod unrun;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

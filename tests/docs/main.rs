//! The manual holds: its commands are run as they are written, and the library does what it says.

mod library;
#[path = "../support/mod.rs"]
pub mod support;

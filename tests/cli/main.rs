//! The real binary, as a user runs it.

#[path = "../support/mod.rs"]
pub mod support;

mod bad_input;
mod crashes;
mod dead_letters;
mod doctor;
mod faults;
mod interrupts;
mod layout;
mod limits;
mod money;
mod network;
mod reduce;
mod reuse;
mod run;
mod steering;
mod workers;

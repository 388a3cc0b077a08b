//! The HTTP service, as the real binary serves it to real clients.
//!
//! `scripts/test-tools` installs nginx, schemathesis and the others that these tests run.

mod advice;
mod client;
mod commands;
mod connections;
mod dashboard;
mod download;
mod filters;
mod following;
mod fuzz;
#[path = "../simulation/memory/mod.rs"]
pub mod memory;
mod metrics;
mod mounting;
mod names;
mod overview;
#[path = "../input/pdf_builder.rs"]
pub mod pdf_builder;
mod previews;
mod python;
mod splitting;
mod steering;
mod storage;
mod streams;
mod submitting;
#[path = "../support/mod.rs"]
pub mod support;
mod tenants;
mod tools;
mod uploads;
mod warnings;
mod webhooks;

//! The Lambda functions, and the template that deploys them.

#![cfg(feature = "aws")]

#[path = "../http/client.rs"]
pub mod client;
#[path = "../input/pdf_builder.rs"]
pub mod pdf_builder;
#[path = "../http/python.rs"]
pub mod python;
#[path = "../support/mod.rs"]
pub mod support;

mod batches;
mod deployed;
mod flows;
mod fuzz;
mod gateway;
mod metrics;
mod preflight;
mod roles;
mod template;
mod tools;
mod worker;

//! A durable job queue for LLM work.
//!
//! `docs/architecture.md` follows a chunk from submit to delivery.

pub mod backend;
pub mod cli;
pub mod config;
pub mod domain;
pub mod engine;
pub mod http;
pub mod input;
#[cfg(feature = "aws")]
pub mod lambda;
pub mod ports;
pub mod provider;
pub mod records;
pub mod webhook;

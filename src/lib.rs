//! A durable job queue for LLM work: results in input order, and no answer paid for twice.
//!
//! Open a [`JobQueue`] from [`Settings`], submit a [`JobRequest`] with its [`Input`], let this
//! process or any other work on it, and read the results:
//!
//! ```no_run
#![doc = include_str!("../examples/summarise.rs")]
//! ```
//!
//! What is documented here is all that the library promises.

#![deny(missing_docs)]

mod cli;
mod export;
#[cfg(feature = "aws")]
mod lambda;
mod library;

// Hidden modules are for this package's tests, and may change at any time. Hiding one switches
// `missing_docs` off within it, so each type that is exported below switches it on again.
#[doc(hidden)]
pub mod backend;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod domain;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod http;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod ports;
#[doc(hidden)]
pub mod provider;
#[doc(hidden)]
pub mod records;
#[doc(hidden)]
pub mod service;
#[doc(hidden)]
pub mod template;
#[doc(hidden)]
pub mod tools;
#[doc(hidden)]
pub mod webhook;

pub use self::library::{Input, JobQueue};
#[doc(inline)]
pub use self::{
    config::{Backend, Settings, SettingsError},
    domain::{BatchStage, Failure, Fallback, JobId, LongPromptPrice, Price, Usage},
    engine::{
        BatchResponse, CountedError, Error, JobRequest, JobResult, JobState, JobUsage, JobView,
        Progress, RemoteBatchView, Result, ResultStatus, ResultView, ResumeRequest, RetryRequest,
        Step, StepView,
    },
    input::isolate_pdf_reading,
    ports::PortError as StorageError,
};

/// The `promptmill` program.
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    isolate_pdf_reading();
    #[cfg(feature = "aws")]
    if lambda::is_bootstrap() {
        return lambda::main();
    }
    cli::main()
}

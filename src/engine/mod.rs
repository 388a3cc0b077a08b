//! The orchestration of I/O around the pure domain, written once for every back end.
//!
//! A chunk's path: `submit` stores the job, the `scheduler` opens the chunk, a `worker` takes it
//! through the `limiter` to the model and stores the result, the `scheduler` counts it, and
//! `delivery` hands it to readers. `maintenance` picks up whatever a crash has dropped.

mod activity;
mod answers;
mod batch_support;
mod cleanups;
mod control;
mod delivery;
mod error;
mod fair;
mod fair_limit;
mod hooks;
mod job_cache;
mod job_data;
mod limiter;
mod liveness;
mod local_queue;
mod maintenance;
mod params;
mod passthrough;
mod planner;
mod policy;
mod reconciler;
mod request_key;
mod scheduler;
mod setup;
mod shared;
mod spec;
mod submit;
mod targets;
mod upstream;
mod view;
mod wiring;
mod worker;

pub(crate) use self::activity::Activity;
pub use self::cleanups::Cleanups;
pub(crate) use self::control::JobSettings;
pub use self::control::{JobFilter, JobList, Jobs, ResumeRequest, RetryRequest};
pub use self::delivery::{Cursor, Order, ResultFilter, Results, Update};
pub(crate) use self::delivery::{Delta, ResultPage, ToolUse, Transcript, TranscriptCall, Updates};
pub use self::error::{Error, Result};
pub(crate) use self::fair_limit::{FairLimit, FairPermit};
pub use self::hooks::{DueHandler, Hooks, Notifier, Observer, UploadStore, UploadedFile};
pub use self::job_cache::{JobCache, Scope};
pub use self::job_data::JobData;
pub use self::passthrough::BatchResponse;
pub use self::policy::Policies;
pub use self::scheduler::Accounts;
pub use self::setup::{Setup, Tuning};
pub use self::shared::Shared;
pub(crate) use self::submit::{
    CheckedRequest, Forecast, Prepared, StepForecast, Submitted, UploadPreview, budget, readable,
    steps_from_toml,
};
pub use self::submit::{JobRequest, Repeat, Submitter, list_price};
pub use self::upstream::Upstream;
pub(crate) use self::upstream::Upstreams;
pub use self::view::{
    CountedError, JobResult, JobState, JobUsage, JobView, Progress, RemoteBatchView, ResultStatus,
    ResultView, Step, StepView,
};
pub use self::wiring::Engine;
pub use self::worker::{Invocation, Worker, WorkerOptions};

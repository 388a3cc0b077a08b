//! What the client commands need, whether from a back end or from a server.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use crate::domain::JobId;
use crate::engine::{
    Cursor, Forecast, JobFilter, JobList, JobRequest, JobView, Repeat, Result, ResultPage,
    ResumeRequest, RetryRequest, Submitted, Transcript, Updates,
};
use crate::input::{InputError, ReadOptions, Source, open_paths};
use crate::service::{DeadLetterAction, DeadLetterFilter, DeadLetterReport, Services};

#[derive(Clone)]
pub enum Action {
    Cancel,
    Pause,
    Resume(ResumeRequest),
    Retry(RetryRequest),
    Delete,
}

pub type Sources = Box<dyn Iterator<Item = Result<Source, InputError>> + Send>;

/// What a job runs on: paths, or the rows that a Python program has sent.
pub trait Inputs: Sync {
    fn open(&self, options: &ReadOptions) -> Sources;
}

impl Inputs for Vec<PathBuf> {
    fn open(&self, options: &ReadOptions) -> Sources {
        Box::new(open_paths(self, options))
    }
}

#[async_trait]
pub trait Api: Send + Sync {
    /// The engine, if it is in this process. `run` then makes the calls itself.
    fn services(&self) -> Option<&Arc<Services>>;

    async fn submit(
        &self,
        request: JobRequest,
        inputs: &dyn Inputs,
        repeat: Repeat,
    ) -> Result<Submitted>;
    async fn forecast(&self, request: JobRequest, inputs: &dyn Inputs) -> Result<Forecast>;
    async fn job(&self, id: JobId) -> Result<JobView>;
    async fn jobs(&self, filter: &JobFilter) -> Result<JobList>;
    async fn steer(&self, id: JobId, action: Action) -> Result<JobView>;
    async fn follow(&self, id: JobId, cursor: Cursor, deltas: bool) -> Result<Updates>;
    async fn transcript(&self, id: JobId, index: u32) -> Result<Transcript>;

    async fn summaries(&self, id: JobId, after: Option<&str>) -> Result<ResultPage>;
    async fn dead_letters(
        &self,
        filter: &DeadLetterFilter,
        action: DeadLetterAction,
    ) -> Result<DeadLetterReport>;
}

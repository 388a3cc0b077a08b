//! The client commands, run directly on a back end. Whoever can open it sees every tenant.

use std::sync::Arc;

use async_trait::async_trait;

use super::api::{Action, Api, Inputs};
use crate::domain::{DEFAULT_TENANT, JobId};
use crate::engine::Scope::Everyone;
use crate::engine::{
    Cursor, Forecast, JobFilter, JobList, JobRequest, JobView, Repeat, Result, ResultPage,
    Submitted, Transcript, Updates,
};
use crate::service::{DeadLetterAction, DeadLetterFilter, DeadLetterReport, Services};

pub struct Local(pub Arc<Services>);

impl Local {
    /// Flushes the engine before returning `result`, since the command may then exit.
    async fn flushed<T>(&self, result: Result<T>) -> Result<T> {
        self.0.engine.flush().await;
        result
    }
}

#[async_trait]
impl Api for Local {
    fn services(&self) -> Option<&Arc<Services>> {
        Some(&self.0)
    }

    async fn submit(
        &self,
        request: JobRequest,
        inputs: &dyn Inputs,
        repeat: Repeat,
    ) -> Result<Submitted> {
        let checked = self.0.engine.submitter.check(DEFAULT_TENANT, request, repeat).await?;
        if checked.repeat.is_run() {
            checked.connect_providers()?;
        }
        let input = checked.prepare_blocking(inputs.open(&checked.read)).await?;
        self.flushed(self.0.engine.submitter.submit(&checked, input).await).await
    }

    async fn forecast(&self, request: JobRequest, inputs: &dyn Inputs) -> Result<Forecast> {
        let checked =
            self.0.engine.submitter.check(DEFAULT_TENANT, request, Repeat::WhileUnfinished).await?;
        let input = checked.prepare_blocking(inputs.open(&checked.read)).await?;
        self.0.engine.submitter.forecast(&checked, input).await
    }

    async fn job(&self, id: JobId) -> Result<JobView> {
        self.0.engine.jobs.get(Everyone, id).await
    }

    async fn jobs(&self, filter: &JobFilter) -> Result<JobList> {
        self.0.engine.jobs.list(Everyone, filter).await
    }

    async fn steer(&self, id: JobId, action: Action) -> Result<JobView> {
        let job = match action {
            Action::Cancel => self.0.cancel_without_workers(id).await,
            Action::Pause => self.0.engine.jobs.pause(Everyone, id).await,
            Action::Resume(request) => self.0.engine.jobs.resume(Everyone, id, &request).await,
            Action::Retry(request) => self.0.engine.jobs.retry(Everyone, id, &request).await,
            Action::Delete => self.0.delete_without_workers(id).await,
        };
        // There may be no worker to finish a delete.
        self.0.engine.shared.cleanups.finish().await;
        self.flushed(job).await
    }

    async fn follow(&self, id: JobId, cursor: Cursor, deltas: bool) -> Result<Updates> {
        if deltas {
            return self.0.engine.results.follow_with_deltas(Everyone, id, cursor).await;
        }
        self.0.engine.results.follow(Everyone, id, cursor).await
    }

    async fn transcript(&self, id: JobId, index: u32) -> Result<Transcript> {
        self.0.engine.results.transcript(Everyone, id, index).await
    }

    async fn summaries(&self, id: JobId, after: Option<&str>) -> Result<ResultPage> {
        self.0.engine.results.summaries(Everyone, id, after).await
    }

    async fn dead_letters(
        &self,
        filter: &DeadLetterFilter,
        action: DeadLetterAction,
    ) -> Result<DeadLetterReport> {
        self.flushed(self.0.dead_letters.apply(filter, action).await).await
    }
}

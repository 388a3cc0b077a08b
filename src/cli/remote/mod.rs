//! The client commands, through a server. They see what the key's tenant sees.

mod client;
mod follow;

use std::io::{BufWriter, Seek};
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::json;

pub use self::client::Client;
use super::api::{Action, Api, Inputs};
use crate::domain::JobId;
use crate::engine::{
    Cursor, Error, Forecast, JobFilter, JobList, JobRequest, JobView, Repeat, Result, ResultPage,
    Submitted, Transcript, Updates, budget, readable,
};
use crate::http::{NewUpload, RunRequest};
use crate::input::{ReadOptions, write_bundle};
use crate::service::{
    DeadLetterAction, DeadLetterFilter, DeadLetterReport, Services, check_upload_size,
};

pub struct Remote(pub Client);

impl Remote {
    async fn upload(
        &self,
        job: JobRequest,
        inputs: &dyn Inputs,
        repeat: Repeat,
    ) -> Result<RunRequest> {
        check_budget(job.budget_usd)?;
        let (file, bytes) = bundle(&job, inputs).await?;
        // An upload URL cannot be signed for a length of 0.
        let size = json!({"bytes": (bytes > 0).then_some(bytes)});
        let upload: NewUpload = self.0.post("/uploads", &size).await?;
        self.0.fill(&upload, file, bytes).await?;
        Ok(RunRequest { file_id: upload.file_id, repeat, job })
    }
}

/// Reads the input into one file to upload. That happens here, since the server cannot see these
/// paths.
async fn bundle(request: &JobRequest, inputs: &dyn Inputs) -> Result<(tokio::fs::File, u64)> {
    let read = ReadOptions {
        chunk_size: request.chunk_size.unwrap_or(ReadOptions::default().chunk_size),
        encoding: request.encoding.clone(),
        skip_unreadable: request.skip_unreadable,
        ..ReadOptions::default()
    };
    let (sources, limit) = (readable(inputs.open(&read), request.skip_unreadable), request.limit);
    let write = move || {
        let unusable =
            |error| Error::Invalid(format!("cannot use a temporary file: {error}; set TMPDIR"));
        let mut file = tempfile::tempfile().map_err(unusable)?;
        write_bundle(sources, limit, &read.warnings, BufWriter::new(&file))?;
        let bytes = file.stream_position().map_err(unusable)?;
        check_upload_size(bytes)?;
        file.rewind().map_err(unusable)?;
        Ok((file.into(), bytes))
    };
    let written = tokio::task::spawn_blocking(write).await;
    written.map_err(|error| Error::Invalid(format!("reading the input failed: {error}")))?
}

/// Refuses NaN and infinity here, since JSON would send them as null, which means no budget.
fn check_budget(usd: Option<f64>) -> Result<()> {
    usd.map(budget).transpose().map(drop)
}

#[async_trait]
impl Api for Remote {
    fn services(&self) -> Option<&Arc<Services>> {
        None
    }

    async fn submit(
        &self,
        job: JobRequest,
        inputs: &dyn Inputs,
        repeat: Repeat,
    ) -> Result<Submitted> {
        self.0.post("/runs", &self.upload(job, inputs, repeat).await?).await
    }

    async fn forecast(&self, job: JobRequest, inputs: &dyn Inputs) -> Result<Forecast> {
        let request = self.upload(job, inputs, Repeat::WhileUnfinished).await?;
        self.0.post("/runs/forecast", &request).await
    }

    async fn job(&self, id: JobId) -> Result<JobView> {
        self.0.get(&format!("/jobs/{id}"), &()).await
    }

    async fn jobs(&self, filter: &JobFilter) -> Result<JobList> {
        self.0.get("/jobs", filter).await
    }

    async fn steer(&self, id: JobId, action: Action) -> Result<JobView> {
        let to = |verb| self.0.request(Method::POST, &format!("/jobs/{id}/{verb}"));
        let request = match action {
            Action::Cancel => to("cancel"),
            Action::Pause => to("pause"),
            Action::Resume(request) => {
                check_budget(request.budget_usd)?;
                to("resume").json(&request)
            }
            Action::Retry(request) => to("retry").json(&request),
            Action::Delete => self.0.request(Method::DELETE, &format!("/jobs/{id}")),
        };
        self.0.answer(request).await
    }

    async fn follow(&self, id: JobId, cursor: Cursor, deltas: bool) -> Result<Updates> {
        Ok(follow::updates(self.0.clone(), id, cursor, deltas))
    }

    async fn transcript(&self, id: JobId, index: u32) -> Result<Transcript> {
        self.0.get(&format!("/jobs/{id}/transcripts/{index}"), &()).await
    }

    async fn summaries(&self, id: JobId, after: Option<&str>) -> Result<ResultPage> {
        self.0.get(&format!("/jobs/{id}/summaries"), &[("after", after)]).await
    }

    async fn dead_letters(
        &self,
        filter: &DeadLetterFilter,
        action: DeadLetterAction,
    ) -> Result<DeadLetterReport> {
        match action {
            DeadLetterAction::List => self.0.get("/dlq", filter).await,
            DeadLetterAction::Redrive => self.0.post("/dlq/redrive", filter).await,
            DeadLetterAction::Purge => self.0.post("/dlq/purge", filter).await,
        }
    }
}

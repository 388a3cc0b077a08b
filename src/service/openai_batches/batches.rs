//! OpenAI's Batches API. A batch is a job on an upload, whose metadata is the request that made it.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::OpenAiBatches;
use super::ids::BatchId;
use super::view::BatchView;
use crate::domain::{FileId, Job, JobId};
use crate::engine::{Error, JobRequest, Repeat, Result, Scope};
use crate::records::keys;

const METADATA_PAIRS_MAX: usize = 16;
const METADATA_KEY_CHARS_MAX: usize = 64;
const METADATA_VALUE_CHARS_MAX: usize = 512;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewBatch {
    #[schema(value_type = String)]
    input_file_id: FileId,
    /// `/v1/chat/completions`, `/v1/embeddings` or `/v1/responses`.
    endpoint: String,
    /// `24h`, or any other time after which to give up, such as `7d`.
    completion_window: String,
    metadata: Option<BTreeMap<String, String>>,
}

impl NewBatch {
    fn request(&self) -> Result<JobRequest> {
        let is_too_long = |(key, value): (&String, &String)| {
            key.chars().count() > METADATA_KEY_CHARS_MAX
                || value.chars().count() > METADATA_VALUE_CHARS_MAX
        };
        let pairs = || self.metadata.iter().flatten();
        if pairs().count() > METADATA_PAIRS_MAX || pairs().any(is_too_long) {
            return Err(Error::Invalid(format!(
                "`metadata` may have {METADATA_PAIRS_MAX} pairs, with keys of {METADATA_KEY_CHARS_MAX} characters and values of {METADATA_VALUE_CHARS_MAX}"
            )));
        }
        let metadata = serde_json::to_value(self).and_then(serde_json::from_value);
        Ok(JobRequest { metadata: metadata.unwrap_or_default(), ..JobRequest::default() })
    }
}

impl OpenAiBatches {
    /// Does not read the file: if that is bad, the batch fails and says why.
    pub(crate) async fn create_batch(
        &self,
        tenant: &str,
        batch: &NewBatch,
        repeat: Repeat,
    ) -> Result<BatchView> {
        let endpoint = batch.endpoint.parse().map_err(Error::Invalid)?;
        let window = humantime::parse_duration(&batch.completion_window).ok();
        let window = window.filter(|window| !window.is_zero()).ok_or_else(|| {
            Error::Invalid("`completion_window` is not a length of time; give 24h".into())
        })?;
        self.input_file(tenant, batch.input_file_id).await?;

        let mut checked = self.submitter.check(tenant, batch.request()?, repeat).await?;
        // Not in the request, which has to be the same when it is sent again.
        checked.options.deadline = Some(self.clock.now() + window);
        checked.endpoint = Some(endpoint);
        let job = self.submitter.submit_upload(&checked, batch.input_file_id).await?.job;
        self.batch(tenant, BatchId(job.job_id)).await
    }

    pub async fn batch(&self, tenant: &str, id: BatchId) -> Result<BatchView> {
        self.view_batch(&self.batch_job(tenant, id.0).await?).await
    }

    pub(crate) async fn cancel_batch(&self, tenant: &str, id: BatchId) -> Result<BatchView> {
        self.batch_job(tenant, id.0).await?;
        self.jobs.cancel(Scope::Tenant(tenant), id.0).await?;
        self.batch(tenant, id).await
    }

    /// Newest first.
    pub async fn batches(
        &self,
        tenant: &str,
        after: Option<BatchId>,
        limit: usize,
    ) -> Result<Vec<BatchView>> {
        let after = match after {
            Some(id) => keys::listing_place(id.0, &self.batch_job(tenant, id.0).await?.origin),
            None => String::new(),
        };
        let jobs = self.batch_jobs(tenant, &after, limit).await?;
        try_join_all(jobs.iter().map(|job| self.view_batch(job))).await
    }

    pub(super) async fn batch_jobs(
        &self,
        tenant: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Job>> {
        self.job_cache.list_jobs(&keys::api_batches(tenant), after, limit).await
    }

    pub(super) async fn batch_job(&self, tenant: &str, id: JobId) -> Result<Job> {
        let job = self.job_cache.read(Scope::Tenant(tenant), id).await?.value;
        job.origin.is_api_batch.then_some(job).ok_or(Error::NotFound)
    }

    async fn view_batch(&self, job: &Job) -> Result<BatchView> {
        let asked = Value::Object(self.data.spec(job).await?.spec.metadata.clone());
        Ok(BatchView::new(job, serde_json::from_value(asked).map_err(|_| Error::NotFound)?))
    }
}

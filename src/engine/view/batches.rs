//! A job's batches at the provider, as users see them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{BatchStage, Failure, Job, RemoteBatch, code};

/// One batch at a provider's Batch API.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[deny(missing_docs)]
pub struct RemoteBatchView {
    /// Where it is.
    pub provider: String,
    /// The model of all its requests.
    pub model: String,
    /// The provider's id for it. Null until it has been created.
    pub id: Option<String>,
    /// How far it has come.
    pub state: BatchStage,
    /// How many requests it has.
    pub requests: u32,
    /// When it was sent.
    pub created_at: jiff::Timestamp,
}

/// The current ones and the last 20 that are over, oldest first.
pub(super) fn batches(job: &Job) -> Vec<RemoteBatchView> {
    let view = |batch: &RemoteBatch| RemoteBatchView {
        provider: batch.target.provider.clone(),
        model: batch.target.model.clone(),
        id: batch.progress.id.clone(),
        state: batch.progress.stage,
        requests: batch.requests,
        created_at: batch.progress.created_at.into(),
    };
    let mut views: Vec<_> =
        job.batching.past.iter().chain(&job.batching.remote).map(view).collect();
    views.sort_by_key(|view| view.created_at);
    views
}

pub(super) fn waiting_on_batches(job: &Job) -> Option<Failure> {
    let requests: u64 = job.batching.outstanding().map(|batch| u64::from(batch.requests)).sum();
    let message = match (requests, job.batching.waits_for_queue()) {
        (0, false) => return None,
        (0, true) => "the provider's queue has no room for another batch yet".to_owned(),
        _ if job.recalls_batches() => "the deadline is near, so the provider is canceling the job's batches; what they have not answered will then be sent live".to_owned(),
        (_, false) => format!("{requests} requests are in the provider's batches, which can take up to a day"),
        (_, true) => format!("{requests} requests are in the provider's batches, and the rest wait for room in its queue"),
    };
    Some(Failure::new(code::PROVIDER_BATCH, message))
}

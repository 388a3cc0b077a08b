//! A job's batches at the provider, as users see them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{BatchStage, Job, RemoteBatch};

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

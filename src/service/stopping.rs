//! Cancels and deletes for a command or a program, which cannot count on a worker to cancel the
//! job's batches at the provider.

use super::Services;
use crate::domain::JobId;
use crate::engine::Scope::Everyone;
use crate::engine::{JobView, Result, Worker};

impl Services {
    pub async fn cancel_without_workers(&self, id: JobId) -> Result<JobView> {
        let canceled = self.engine.jobs.cancel(Everyone, id).await?;
        match Worker::wind_up_batches(&self.engine, id).await? {
            true => self.engine.jobs.get(Everyone, id).await,
            false => Ok(canceled),
        }
    }

    /// Also finishes an earlier delete that was interrupted, whose job is no longer found.
    pub async fn delete_without_workers(&self, id: JobId) -> Result<JobView> {
        let deleted = self.engine.jobs.delete(Everyone, id).await;
        Worker::wind_up_batches(&self.engine, id).await?;
        deleted
    }
}

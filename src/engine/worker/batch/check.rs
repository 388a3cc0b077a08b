//! Takes a batch its next step: finds it, polls it, cancels it, collects it or removes it.

use std::time::Duration;

use super::driver::{Driver, Setback};
use crate::domain::{
    BatchEvent, BatchProgress, BatchStage, BatchTag, Failure, Job, RemoteBatch, Timestamp, code,
};
use crate::engine::error::Result;
use crate::provider::{BatchApi, BatchError, BatchStatus, Found, Intent};

/// A create may still be under way at the provider, and a new batch may be listed late. So a batch
/// counts as missing only once it has been looked for in vain for this long.
const MISSING_AFTER: Duration = Duration::from_secs(30);

/// How long removing a batch's files is tried. The provider deletes them itself within 30 days.
const REMOVAL_TIME_MAX: Duration = Duration::from_secs(60);

/// A job that has been halted gives up on a batch that the provider does not know, or that cannot be
/// checked at all, after this long.
const PATIENCE_WHEN_HALTED_AND_MISSING: Duration = Duration::from_secs(300);
const PATIENCE_WHEN_HALTED: Duration = Duration::from_secs(24 * 3600);

impl Driver<'_> {
    pub(super) async fn check(&self, job: &Job, tag: BatchTag) -> Result<()> {
        let Some(batch) = job.batching.batch(tag) else { return Ok(()) };
        match self.step(job, batch).await {
            Ok(()) => Ok(()),
            Err(Setback::Engine(error)) => Err(error),
            Err(Setback::Provider(error)) => self.after_failed_check(job, batch.tag, error).await,
        }
    }

    async fn step(&self, job: &Job, batch: &RemoteBatch) -> Result<(), Setback> {
        let (tag, id) = (batch.tag, batch.progress.id.as_deref());
        let event = match (batch.progress.stage, id) {
            // Its driver has died before the create.
            (BatchStage::Uploading, _) => BatchEvent::NotRun { tag },
            (BatchStage::Collected | BatchStage::Refused, _) => {
                self.api(&batch.target)?.remove(tag, id).await?;
                BatchEvent::Removed { tag }
            }
            (_, None) => self.find(job, batch).await?,
            (_, Some(id)) => return self.poll(job, batch, id).await,
        };
        Ok(self.report(event).await.map(drop)?)
    }

    async fn find(&self, job: &Job, batch: &RemoteBatch) -> Result<BatchEvent, BatchError> {
        let RemoteBatch { tag, requests, ref progress, .. } = *batch;
        let known = job.batching.remote.iter().chain(&job.batching.past);
        let others = known.filter_map(|other| other.progress.id.as_deref()).collect();
        let intent = Intent { tag, requests, at: progress.created_at, others };
        let (found, now) = (self.api(&batch.target)?.find(&intent).await?, self.worker.now());
        let progress = match found {
            Found::Batch(id) => BatchProgress {
                id: Some(id),
                check_at: now,
                ..progress.checked(BatchStage::Validating, now)
            },
            Found::Undecided => progress.checked(BatchStage::Creating, now),
            Found::Nothing if progress.failing_for(now) < MISSING_AFTER => progress.failed(now),
            Found::Nothing => return Ok(BatchEvent::NotRun { tag }),
        };
        Ok(BatchEvent::Progressed { tag, progress })
    }

    async fn poll(&self, job: &Job, batch: &RemoteBatch, id: &str) -> Result<(), Setback> {
        let api: &dyn BatchApi = self.api(&batch.target)?;
        let stage = match api.status(id).await? {
            BatchStatus::Validating | BatchStatus::Running if job.recalls_batches() => {
                match api.cancel(id).await {
                    // It refuses if the batch has ended meanwhile, which the next check shows.
                    Ok(()) | Err(BatchError::Blocked(_)) => BatchStage::Canceling,
                    Err(error) => return Err(error.into()),
                }
            }
            BatchStatus::Validating => BatchStage::Validating,
            BatchStatus::Running => BatchStage::Running,
            BatchStatus::Canceling => BatchStage::Canceling,
            BatchStatus::Refused(error) => return Ok(self.refused(job, batch, error).await?),
            BatchStatus::Ended { billed, was_canceled } => {
                let progress =
                    BatchProgress { stage: BatchStage::Collecting, ..batch.progress.clone() };
                self.report(BatchEvent::Progressed { tag: batch.tag, progress }).await?;
                let collected = self.collect(job, api, batch, id, billed);
                let Some(pause) = self.worker.stop.run_until_cancelled(collected).await else {
                    return Ok(());
                };
                let is_canceled_by_another = was_canceled && !job.recalls_batches();
                return match pause?.or_else(|| is_canceled_by_another.then(|| canceled(id))) {
                    Some(reason) => Ok(self.remove_and_pause(job, batch, reason).await?),
                    None => Ok(()),
                };
            }
        };
        let progress = batch.progress.checked(stage, self.worker.now());
        Ok(self.report(BatchEvent::Progressed { tag: batch.tag, progress }).await.map(drop)?)
    }

    async fn after_failed_check(
        &self,
        began_with: &Job,
        tag: BatchTag,
        error: BatchError,
    ) -> Result<()> {
        let (job, now) = (self.handle.job()?, self.worker.now());
        let Some(batch) = job.batching.batch(tag) else { return Ok(()) };
        let failing_for = batch.progress.failing_for(now);
        let is_missing = matches!(error, BatchError::NotFound(_)) && failing_for >= MISSING_AFTER;
        let is_blocked = matches!(error, BatchError::Blocked(_));
        let name = batch.progress.id.clone().unwrap_or_else(|| tag.to_string());

        if batch.progress.stage.is_over() && (is_blocked || failing_for >= REMOVAL_TIME_MAX) {
            tracing::warn!(
                "could not remove the batch {name} from the provider: {}",
                error.into_failure()
            );
            return self.report(BatchEvent::Removed { tag }).await.map(drop);
        }
        let patience =
            if is_missing { PATIENCE_WHEN_HALTED_AND_MISSING } else { PATIENCE_WHEN_HALTED };
        if job.has_ended() && failing_for >= patience {
            tracing::warn!("giving up on the batch {name}: {}", error.into_failure());
            return self.abandon(&job, batch).await;
        }

        // A batch that could not be looked for is not known to be missing.
        let progress = match batch.progress.stage {
            BatchStage::Creating if job.is_active() => {
                batch.progress.checked(BatchStage::Creating, now)
            }
            _ => batch.progress.failed(now),
        };
        let (check_at, failure) = (progress.check_at, error.into_failure());
        self.report(BatchEvent::Progressed { tag, progress }).await?;
        if is_missing {
            let message = format!(
                "the provider cannot find the batch {name} or its results; resume the job with the key that made it, or cancel the job"
            );
            self.pause(began_with, Failure::new(code::PROVIDER_BATCH, message)).await
        } else if is_blocked {
            self.pause(began_with, failure).await
        } else {
            self.show_trouble(failure, check_at);
            Ok(())
        }
    }

    /// A paused job does nothing at the provider, so the files of the batch that is over go first.
    pub(super) async fn remove_and_pause(
        &self,
        job: &Job,
        batch: &RemoteBatch,
        reason: Failure,
    ) -> Result<()> {
        if let Ok(api) = self.api(&batch.target)
            && api.remove(batch.tag, batch.progress.id.as_deref()).await.is_ok()
        {
            self.report(BatchEvent::Removed { tag: batch.tag }).await?;
        }
        self.pause(job, reason).await
    }

    /// Has the job's status show why the provider could not be used, until the next try.
    pub(super) fn show_trouble(&self, failure: Failure, next_try: Timestamp) {
        tracing::warn!(job_id = %self.handle.reference.id, "the provider's Batch API failed: {failure}");
        let message = format!("the provider's Batch API will be tried again: {}", failure.message);
        let reason = Failure::new(code::PROVIDER_BATCH, message);
        self.worker.report_wait(self.handle, reason, next_try.since(self.worker.now()));
    }
}

fn canceled(id: &str) -> Failure {
    let message = format!(
        "someone has canceled the batch {id} at the provider; resume the job to send the rest again, or cancel it"
    );
    Failure::new(code::PROVIDER_BATCH, message)
}

//! Makes a batch at the provider. Each step is stored before it is taken, so that a driver that
//! follows a crash knows what may exist there.

use std::time::Duration;

use super::draft::Draft;
use super::driver::{Driver, Setback};
use crate::domain::{
    BatchEvent, BatchProgress, BatchStage, BatchTag, BatchTarget, Failure, Job, Outcome,
    RemoteBatch, code,
};
use crate::engine::error::Result;
use crate::provider::{BatchApi, BatchError, BatchFile};

const STALL_MAX: Duration = Duration::from_secs(20);

impl Driver<'_> {
    pub(super) async fn send(&self, job: &Job, target: &BatchTarget) -> Result<()> {
        let Some(pending) = job.batching.pending_for(target) else { return Ok(()) };
        let worker = self.worker;
        let Some(Ok(_room_on_disk)) =
            worker.stop.run_until_cancelled(worker.drafts.acquire()).await
        else {
            return Ok(());
        };
        let tag = BatchTag::from_bits(worker.engine.shared.random.bits());
        let drafted = async {
            let api = self.api(target)?;
            Ok((api, self.draft(api, pending, tag).await?))
        };
        let (api, Draft { file, rows, requests, tokens }) =
            match worker.stop.run_until_cancelled(drafted).await {
                Some(Ok(drafted)) => drafted,
                Some(Err(Setback::Provider(error))) => {
                    return self.pause(job, error.into_failure()).await;
                }
                Some(Err(Setback::Engine(error))) => return Err(error),
                None => return Ok(()),
            };
        if requests == 0 {
            return self.withdraw(job, target.clone()).await;
        }

        let progress = BatchProgress::starting(BatchStage::Uploading, worker.now());
        let batch = RemoteBatch {
            tag,
            target: target.clone(),
            rows,
            requests,
            tokens,
            progress,
            is_stale: false,
        };
        let drafted = BatchEvent::Drafted { batch: batch.clone().into(), revision: job.revision };
        if self.report(drafted).await?.batching.batch(tag).is_none() {
            return Ok(());
        }
        self.upload_and_create(job, api, batch, file).await
    }

    async fn upload_and_create(
        &self,
        job: &Job,
        api: &dyn BatchApi,
        batch: RemoteBatch,
        mut file: BatchFile,
    ) -> Result<()> {
        let (tag, worker) = (batch.tag, self.worker);
        match worker.stop.run_until_cancelled(api.upload(tag, &mut file)).await {
            Some(Ok(())) => {}
            Some(Err(error)) => return self.refused(job, &batch, error).await,
            None => return self.report(BatchEvent::NotRun { tag }).await.map(drop),
        }

        let creating = BatchProgress::starting(BatchStage::Creating, worker.now());
        let stored =
            self.report(BatchEvent::Progressed { tag, progress: creating.clone() }).await?;
        // After a stall, another driver may already be looking for this batch.
        let has_stalled = worker.now().since(creating.created_at) > STALL_MAX;
        if has_stalled || stored.batching.batch(tag).is_none_or(|batch| batch.progress != creating)
        {
            return self.report(BatchEvent::NotRun { tag }).await.map(drop);
        }
        let progress = match api.create(tag, &batch.target.endpoint, file).await {
            Ok(id) => {
                tracing::info!(job_id = %job.id, batch = id, requests = batch.requests, "batch created");
                BatchProgress {
                    id: Some(id),
                    ..creating.checked(BatchStage::Validating, worker.now())
                }
            }
            // Its next check looks for it.
            Err(BatchError::Unknown(failure)) => {
                self.show_trouble(failure, creating.check_at);
                creating.failed(worker.now())
            }
            Err(error) => return self.refused(job, &batch, error).await,
        };
        self.report(BatchEvent::Progressed { tag, progress }).await.map(drop)
    }

    /// For a batch of which no request has run, or ever will.
    pub(super) async fn refused(
        &self,
        job: &Job,
        batch: &RemoteBatch,
        error: BatchError,
    ) -> Result<()> {
        let tag = batch.tag;
        match error {
            BatchError::QueueFull { limit, failure }
                if job.batching.never_fits(batch, limit, &failure) =>
            {
                self.fail_row(job, batch, failure).await
            }
            BatchError::QueueFull { limit, .. } => {
                self.report(BatchEvent::QueueFull { tag, limit }).await.map(drop)
            }
            BatchError::Unavailable(failure) | BatchError::Unknown(failure) => {
                let job = self.report(BatchEvent::NotRun { tag }).await?;
                self.show_trouble(
                    failure,
                    job.next_batch_task().map_or(self.worker.now(), |(at, _)| at),
                );
                Ok(())
            }
            BatchError::NotFound(failure) | BatchError::Blocked(failure) => {
                self.report(BatchEvent::NotRun { tag }).await?;
                let message = format!("the provider has refused a batch: {}", failure.message);
                self.remove_and_pause(job, batch, Failure::new(&failure.code, message)).await
            }
        }
    }

    /// The row is larger than the provider's whole queue, so no wait would let it in.
    async fn fail_row(&self, job: &Job, batch: &RemoteBatch, cause: Failure) -> Result<()> {
        let message = format!(
            "the row is too large for the provider's batch queue; run it without the option `batch` ({})",
            cause.message
        );
        let failure = Failure::new(code::EXCEEDS_LIMIT, message);
        let outcome = Outcome::Permanent { failure, text: None, usage: None };
        match self.finish_batch(job, batch, Some(&outcome), true).await {
            Ok(()) => Ok(()),
            Err(Setback::Engine(error)) => Err(error),
            Err(Setback::Provider(error)) => self.pause(job, error.into_failure()).await,
        }
    }
}

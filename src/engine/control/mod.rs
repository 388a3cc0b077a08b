//! Reading, listing, pausing, resuming, retrying, canceling and deleting jobs.

mod listing;
mod model_change;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::listing::{JobFilter, JobList};
use self::model_change::change_model;
pub use self::settings::JobSettings;
use super::cleanups::Cleanups;
use super::delivery::Results;
use super::error::{Error, Result};
use super::job_cache::{JobCache, Scope};
use super::job_data::JobData;
use super::maintenance::{Cleaner, Sweeper};
use super::policy::Policies;
use super::scheduler::Scheduler;
use super::setup::Setup;
use super::shared::Shared;
use super::submit::{budget, validate};
use super::view::JobView;
use crate::domain::{
    ChunkRef, Command, Failure, Job, JobId, JobOptions, JobRef, LetterChange, code,
};
use crate::ports::{Clock, PortError};
use crate::records::{Records, Versioned};

/// What to change as a job is resumed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[deny(missing_docs)]
pub struct ResumeRequest {
    /// The job's new budget, what it has spent included.
    pub budget_usd: Option<f64>,
    /// Move the rest of the job to this provider. Its answers so far stay.
    pub provider: Option<String>,
    /// Use this model from now on. In a flow, it replaces the model of the step that has failed.
    pub model: Option<String>,
}

/// What to change as a job's failed chunks are run again.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[deny(missing_docs)]
pub struct RetryRequest {
    /// Use this model from now on. In a flow, it replaces the model of the step that has failed.
    pub model: Option<String>,
    /// Allow answers this long from now on, in every step of a flow.
    pub max_tokens: Option<u32>,
    /// Move the rest of the job to this provider. Its answers so far stay.
    pub provider: Option<String>,
}

/// What users can do to a job once it is submitted.
pub struct Jobs {
    records: Records,
    clock: Clock,
    setup: Arc<Setup>,
    data: Arc<JobData>,
    cache: Arc<JobCache>,
    scheduler: Arc<Scheduler>,
    results: Arc<Results>,
    sweeper: Arc<Sweeper>,
    cleaner: Arc<Cleaner>,
    policies: Arc<Policies>,
}

impl Jobs {
    pub fn new(
        shared: &Shared,
        cache: &Arc<JobCache>,
        scheduler: &Arc<Scheduler>,
        results: &Arc<Results>,
        sweeper: &Arc<Sweeper>,
        cleaner: &Arc<Cleaner>,
        policies: &Arc<Policies>,
    ) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            setup: shared.setup.clone(),
            data: shared.job_data.clone(),
            cache: cache.clone(),
            scheduler: scheduler.clone(),
            results: results.clone(),
            sweeper: sweeper.clone(),
            cleaner: cleaner.clone(),
            policies: policies.clone(),
        }
    }

    /// Pauses a job whose `run` is ending, unless another `run` has taken it over.
    pub(crate) async fn interrupt(&self, id: JobId) -> Result<()> {
        self.scheduler.interrupt(&self.cache.find(Scope::Everyone, id).await?).await
    }

    pub async fn get(&self, scope: Scope<'_>, id: JobId) -> Result<JobView> {
        self.results.describe(&self.cache.read(scope, id).await?.value).await
    }

    /// Returns the job once it has ended or paused, or as it is when `timeout` has passed.
    pub async fn wait(&self, scope: Scope<'_>, id: JobId, timeout: Duration) -> Result<JobView> {
        let handle = self.cache.find(scope, id).await?;
        let inactive = handle.until(|run_state| !run_state.is_active());
        tokio::time::timeout(timeout, inactive).await.ok();
        self.results.describe(&*handle.job()?).await
    }

    /// Calls in flight stop as soon as their workers notice. Answers that are paid for stay.
    pub async fn cancel(&self, scope: Scope<'_>, id: JobId) -> Result<JobView> {
        let handle = self.cache.find(scope, id).await?;
        let canceled = self.scheduler.command(&handle, Command::Cancel).await?;
        match self.sweeper.check_job(&handle).await {
            // The sweeper settles its open chunks once there is space.
            Err(Error::Storage(PortError::Full(_))) => self.results.describe(&canceled).await,
            checked => self.results.describe(&*checked?).await,
        }
    }

    /// Calls in flight finish.
    pub async fn pause(&self, scope: Scope<'_>, id: JobId) -> Result<JobView> {
        let reason = Failure::new(code::PAUSED, "it was paused on request; resume it to go on");
        let handle = self.cache.find(scope, id).await?;
        self.results
            .describe(&*self.scheduler.command(&handle, Command::Pause(reason)).await?)
            .await
    }

    pub async fn resume(
        &self,
        scope: Scope<'_>,
        id: JobId,
        request: &ResumeRequest,
    ) -> Result<JobView> {
        let handle = self.cache.find(scope, id).await?;
        let job = handle.job()?;
        let budget = request.budget_usd.map(budget).transpose()?.or(job.options.budget);
        let mut options = JobOptions { budget, ..job.options.clone() };
        options.move_to(request.provider.as_deref());
        self.change_model(&mut options, &job, request.model.as_deref()).await?;
        let options = self.validate_for(&job, options).await?;
        self.results
            .describe(&*self.scheduler.command(&handle, Command::Resume(options)).await?)
            .await
    }

    pub async fn retry(
        &self,
        scope: Scope<'_>,
        id: JobId,
        request: &RetryRequest,
    ) -> Result<JobView> {
        let handle = self.cache.find(scope, id).await?;
        let job = handle.job()?;
        let mut options = job.options.clone();
        options.move_to(request.provider.as_deref());
        if request.max_tokens.is_some() {
            check_requests_can_change(&job)?;
            (options.max_tokens, options.is_bound_implied) = (request.max_tokens, false);
            options.retry_max_tokens = request.max_tokens;
        }
        self.change_model(&mut options, &job, request.model.as_deref()).await?;
        let options = self.validate_for(&job, options).await?;
        self.results
            .describe(&*self.scheduler.command(&handle, Command::Retry(options)).await?)
            .await
    }

    async fn change_model(
        &self,
        options: &mut JobOptions,
        job: &Job,
        model: Option<&str>,
    ) -> Result<()> {
        let Some(model) = model else { return Ok(()) };
        check_requests_can_change(job)?;
        change_model(options, job, &self.data.spec(job).await?.spec, model)
    }

    async fn validate_for(&self, job: &Job, options: JobOptions) -> Result<JobOptions> {
        // A batch file names its own models, so its options are validated once it has been read.
        if job.size.is_none() && job.options.model.is_empty() && !job.options.is_flow() {
            return Ok(options);
        }
        let (compiled, policy) =
            (self.data.spec(job).await?, self.policies.get(&job.origin.tenant).await?);
        validate(&self.setup, options, &compiled.spec, &policy, self.clock.now())
    }

    /// Returns the letters that were changed: none if the job has been deleted.
    pub(crate) async fn change_letters(
        &self,
        job: JobRef,
        changes: Vec<LetterChange>,
    ) -> Result<Vec<ChunkRef>> {
        match self.scheduler.change_letters(&self.cache.track(job), changes).await {
            Err(Error::NotFound) => Ok(Vec::new()),
            changed => changed,
        }
    }

    /// Cancels the job if need be, and removes it with its input and its answers. Most of a large
    /// job's data is removed after this returns, by [`Cleanups`].
    pub async fn delete(&self, scope: Scope<'_>, id: JobId) -> Result<JobView> {
        loop {
            let handle = self.cache.find(scope, id).await?;
            let Versioned { value: job, version } = handle.latest()?;
            if !job.has_ended() {
                match self.cancel(scope, id).await {
                    Ok(_) | Err(Error::Conflict(_)) => {}
                    Err(error) => return Err(error),
                }
            } else if !job.batching.is_idle() {
                // Nothing else knows of its batches, so it stays until they have been canceled.
                let hidden = self.scheduler.command(&handle, Command::Delete).await?;
                return Ok(JobView::of(&hidden, self.clock.now()));
            } else if self.cleaner.delete_ended(&job, version, Cleanups::REQUEST_WAIT).await? {
                return Ok(JobView::of(&job, self.clock.now()));
            }
        }
    }
}

fn check_requests_can_change(job: &Job) -> Result<()> {
    if job.options.is_batch_file() {
        return Err(Error::Invalid(
            "a batch's requests are sent as they are; change them in the file, and submit that"
                .into(),
        ));
    }
    Ok(())
}

//! From a request to a stored job: [`Submitter::check`], [`CheckedRequest::prepare`], [`Submitter::submit`].

mod checked;
mod earlier;
mod fingerprint;
mod flow_rows;
mod forecast;
mod list_prices;
mod options;
mod page_writer;
mod prepare;
mod preview;
mod pricing;
mod repeats;
mod request;
mod split;
mod stage;
mod step_forecast;
mod steps;
mod stored_answers;
mod upload;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::checked::CheckedRequest;
pub use self::forecast::Forecast;
pub use self::list_prices::list_price;
pub use self::options::{budget, validate};
pub(super) use self::page_writer::PageWriter;
pub use self::prepare::{Estimate, Prepared, readable};
pub use self::preview::UploadPreview;
use self::request::job_name;
pub use self::request::{JobRequest, Repeat};
use self::stage::{Input, SUBMIT_TIME_MAX, Staged};
pub use self::step_forecast::StepForecast;
pub use self::steps::steps_from_toml;
use super::error::Result;
use super::hooks::{Hooks, Notifier, UploadStore};
use super::job_cache::{Cause, JobCache};
use super::job_data::JobData;
use super::liveness::Liveness;
use super::policy::Policies;
use super::scheduler::{Revision, Scheduler};
use super::setup::Setup;
use super::shared::Shared;
use super::view::JobView;
use crate::domain::{
    Digest, FileId, Job, JobAdmission, JobId, JobRef, Nonce, Origin, in_order_of_age,
};
use crate::ports::{Clock, Durability, Expect, PortError, Random};
use crate::records::{Listing, Records, keys};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Submitted {
    pub job: JobView,
    /// False if the request led to a job that was there before.
    pub is_new: bool,
    /// An unfinished job of `run` that differs only in its provider. This one pays for its answers again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_other_provider: Option<JobView>,
}

/// Checks requests, and stores them as jobs.
pub struct Submitter {
    records: Records,
    clock: Clock,
    random: Random,
    setup: Arc<Setup>,
    data: Arc<JobData>,
    jobs: Arc<JobCache>,
    scheduler: Arc<Scheduler>,
    policies: Arc<Policies>,
    liveness: Arc<Liveness>,
    uploads: Arc<dyn UploadStore>,
    notifier: Arc<dyn Notifier>,
    /// Counts up from a random start, so that jobs made together are close together in the store's
    /// index.
    next_nonce: AtomicU64,
}

impl Submitter {
    pub fn new(
        shared: &Shared,
        hooks: &Hooks,
        jobs: &Arc<JobCache>,
        scheduler: &Arc<Scheduler>,
        policies: &Arc<Policies>,
        liveness: &Arc<Liveness>,
    ) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            random: shared.random.clone(),
            setup: shared.setup.clone(),
            data: shared.job_data.clone(),
            jobs: jobs.clone(),
            scheduler: scheduler.clone(),
            policies: policies.clone(),
            liveness: liveness.clone(),
            uploads: hooks.uploads.clone(),
            notifier: hooks.notifier.clone(),
            next_nonce: AtomicU64::new(shared.random.bits()),
        }
    }

    /// Returns once the job would survive a power cut.
    pub async fn submit(&self, checked: &CheckedRequest, input: Prepared) -> Result<Submitted> {
        let is_runner = checked.repeat.is_run() && self.setup.tuning.has_private_queues;
        self.accept(checked, Input::Split(Box::new(input)), is_runner).await
    }

    /// Like [`Self::submit`], but even a `run`'s job goes to the workers, since the `run` is on
    /// another machine.
    pub async fn submit_to_workers(
        &self,
        checked: &CheckedRequest,
        input: Prepared,
    ) -> Result<Submitted> {
        self.accept(checked, Input::Split(Box::new(input)), false).await
    }

    /// Does not read the file: if that is bad, the job fails and says why.
    pub async fn submit_upload(&self, checked: &CheckedRequest, file: FileId) -> Result<Submitted> {
        self.accept(checked, Input::Upload(file), false).await
    }

    async fn accept(
        &self,
        checked: &CheckedRequest,
        mut input: Input,
        is_runner: bool,
    ) -> Result<Submitted> {
        let mut job = self.blank_job(checked, &input).await?;
        job.runner = is_runner.then_some(self.liveness.me);
        if job.runner.is_some() {
            // The sweeper pauses a job whose runner has no lease.
            self.liveness.renew_lease(SUBMIT_TIME_MAX).await?;
        }
        let warnings = match &input {
            Input::Split(prepared) => Some(prepared.warnings.clone()),
            Input::Upload(_) => None,
        };
        let mut staged: Option<Staged> = None;
        for conflicts in 0.. {
            let (earlier, indexed) = self.find_earlier(checked, &job).await?;
            if let Some(earlier) = earlier {
                // The earlier job is this very one if our commit applied but reported a failure.
                let is_new = earlier.value.nonce == job.nonce;
                if !is_new && staged.is_some_and(|staged| staged.has_blobs) {
                    self.records
                        .put_tombstone(job.nonce, self.clock.now(), Expect::Anything)
                        .await?;
                }
                let job = self.continue_earlier(checked, &job, earlier).await?;
                return Ok(Submitted {
                    job: JobView { warnings, ..job },
                    is_new,
                    on_other_provider: None,
                });
            }
            let staged = match &mut staged {
                Some(staged) => staged,
                None => staged.insert(self.stage(checked, &mut input, job.nonce).await?),
            };
            let on_other_provider = self.find_on_other_provider(&job).await?;
            if let Some(job) = self.create(checked, &job, staged, indexed).await? {
                return Ok(Submitted {
                    job: JobView { warnings, ..job },
                    is_new: true,
                    on_other_provider,
                });
            }
            self.setup.tuning.back_off(conflicts, &self.random).await;
        }
        Err(PortError::Unavailable("the submit kept losing races; try again".into()).into())
    }

    async fn blank_job(&self, checked: &CheckedRequest, input: &Input) -> Result<Job> {
        let (input, options) = match input {
            Input::Split(prepared) => (prepared.digest, checked.options_for(prepared)?),
            Input::Upload(file) => (Digest::of(file), checked.options_before_reading()?),
        };
        let nonce = Nonce::from_bits(self.next_nonce.fetch_add(1, Relaxed));
        let fingerprint = Digest::of(&(checked.request, input));
        let created_at = self.clock.now();
        let unkeyed = JobId::from_bits(in_order_of_age(created_at, self.random.bits()));
        let (id, index_key) = match &checked.repeat {
            Repeat::Key(key) => (Digest::of(&(&checked.tenant, key)).into(), None),
            Repeat::WhileUnfinished | Repeat::Resent => {
                (unkeyed, Some(Digest::of(&(&checked.tenant, fingerprint))))
            }
            Repeat::Rerun | Repeat::Afresh => {
                (unkeyed, Some(Digest::of(&(&checked.tenant, checked.calls, input))))
            }
        };
        let origin = Origin {
            tenant: checked.tenant.clone(),
            user_id: checked.user_id.clone(),
            name: checked.name.clone(),
            created_at,
            fingerprint,
            index_key,
            reduces: checked.spec().reduce.is_some(),
            notifies: checked.spec().webhook_url.is_some(),
            is_api_batch: checked.endpoint.is_some(),
            work: matches!(checked.repeat, Repeat::Rerun)
                .then(|| Digest::of(&(checked.calls_anywhere, input))),
        };
        let mut job = Job::new(JobRef { id, nonce }, origin, options);
        if checked.user_id.is_some()
            && self.policies.get(&checked.tenant).await?.jobs_per_user.is_some()
        {
            job.admission = JobAdmission::Awaited;
        }
        Ok(job)
    }

    /// `None` if another submit came first.
    async fn create(
        &self,
        checked: &CheckedRequest,
        blank: &Job,
        staged: &Staged,
        indexed: Expect,
    ) -> Result<Option<JobView>> {
        if self.clock.now().since(staged.began) > SUBMIT_TIME_MAX {
            return Err(PortError::Unavailable(
                "storing the input took over an hour; submit it again".into(),
            )
            .into());
        }
        let mut planned = staged.size.into_iter().fold(blank.clone(), Job::with_size);
        planned.origin.name =
            Some(job_name(blank.origin.name.as_ref().unwrap_or(&staged.input_name)));
        let Revision { job, mut writes, messages, booking, .. } =
            self.scheduler.next_revision(planned, None, &Cause::default()).await?;
        writes.extend_from_slice(&staged.writes);
        let listing = Listing { job: blank.id, user_id: blank.origin.user_id.clone() };
        for address in keys::listings_of(blank.id, &blank.origin) {
            writes.push(self.records.prepare(address, &listing, Expect::Anything).write);
        }
        if let Some(index_key) = blank.origin.index_key {
            let address = keys::request_index(index_key);
            writes.push(self.records.prepare(address, &blank.reference(), indexed).write);
        }
        if !self.scheduler.accounts.commit(writes, booking, Durability::PowerCut).await? {
            return Ok(None);
        }

        tracing::info!(job_id = %blank.id, tenant = blank.origin.tenant, chunks = job.value.chunks(), "job submitted");
        let view = JobView::of(&job.value, self.clock.now());
        let sending = self.scheduler.send_first_messages(job, messages);
        if !checked.sends_in_background {
            sending.await.ok();
        }
        Ok(Some(view))
    }
}

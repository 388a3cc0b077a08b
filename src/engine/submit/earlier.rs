//! Finds the earlier job that a request repeats, and continues it.

use std::time::Duration;

use super::{CheckedRequest, Repeat, Submitter};
use crate::domain::{Command, Job, JobOptions, Reuse, State};
use crate::engine::error::{Error, Result};
use crate::engine::view::JobView;
use crate::ports::Expect;
use crate::records::{Versioned, keys, unchanged};

/// How long a [`Repeat::Resent`] finds a job that has ended. OpenAI's SDKs wait ten minutes for an
/// answer, and try twice more.
const RESENT_WITHIN: Duration = Duration::from_secs(1800);

impl Submitter {
    /// The earlier job that this request repeats, if any, and the condition for writing the request
    /// index.
    pub(super) async fn find_earlier(
        &self,
        checked: &CheckedRequest,
        job: &Job,
    ) -> Result<(Option<Versioned<Job>>, Expect)> {
        let Some(index_key) = job.origin.index_key else {
            return Ok((self.records.get(&keys::job(job.id)).await?, Expect::Anything));
        };
        let entry = self.records.get(&keys::request_index(index_key)).await?;
        let earlier = match &entry {
            Some(entry) => self.records.get(&keys::job(entry.value.id)).await?,
            None => None,
        };
        let serves = |earlier: &Job| match checked.repeat {
            _ if earlier.nonce == job.nonce => true,
            _ if earlier.is_deleted => false,
            Repeat::Key(_) | Repeat::WhileUnfinished => !earlier.has_ended(),
            Repeat::Resent => {
                !earlier.has_ended() || self.clock.now() < earlier.origin.created_at + RESENT_WITHIN
            }
            // Run again if the job has tools, since their results may have changed.
            Repeat::Rerun if earlier.state == State::Succeeded => !checked.uses_tools(),
            Repeat::Rerun => !earlier.is_halted(),
            Repeat::Afresh => !earlier.has_ended() && earlier.options.reuse == Reuse::WriteOnly,
        };
        Ok((earlier.filter(|earlier| serves(&earlier.value)), unchanged(entry.as_ref())))
    }

    /// Looks only at the tenant's newest jobs.
    pub(super) async fn find_on_other_provider(&self, job: &Job) -> Result<Option<JobView>> {
        const RECENT_JOBS: usize = 20;
        if job.origin.work.is_none() {
            return Ok(None);
        }
        let recent =
            self.jobs.list_jobs(&keys::listings(Some(&job.origin.tenant)), "", RECENT_JOBS).await?;
        let would_be_repaid = |other: &&Job| {
            other.origin.work == job.origin.work
                && other.counters.succeeded > 0
                && !matches!(other.state, State::Succeeded | State::Halted(_))
        };
        Ok(recent.iter().find(would_be_repaid).map(|other| JobView::of(other, self.clock.now())))
    }

    pub(super) async fn continue_earlier(
        &self,
        checked: &CheckedRequest,
        asked: &Job,
        earlier: Versioned<Job>,
    ) -> Result<JobView> {
        match checked.repeat {
            // The key decides the job's id, and the deleted job still has that id.
            Repeat::Key(_) if earlier.value.is_deleted => Err(Error::Conflict(
                "this idempotency key's job was deleted, and its batches are still being canceled; try again later, or use a new key".into(),
            )),
            Repeat::Key(_) if earlier.value.origin.fingerprint != asked.origin.fingerprint => Err(Error::Conflict(
                "this idempotency key was used with a different request; send that request, or use a new key".into(),
            )),
            Repeat::Rerun | Repeat::Afresh => {
                let known = &earlier.value.options;
                let options = match known.is_batch_file() {
                    true => checked.batch_file_options(known.batch_file_models.keys(), known.max_tokens, &known.unbounded_param)?,
                    false => asked.options.clone(),
                };
                if checked.price.is_some() {
                    check_new_price(&earlier.value, &options)?;
                }
                let command = Command::Rerun { options, runner: asked.runner };
                let job = self.scheduler.command(&self.jobs.track_known(earlier), command).await?;
                Ok(JobView::of(&job, self.clock.now()))
            }
            _ => Ok(JobView::of(&earlier.value, self.clock.now())),
        }
    }
}

/// A finished job that had no price takes a new one. One that had a price has its cost recorded.
fn check_new_price(job: &Job, options: &JobOptions) -> Result<()> {
    match job.options.price.zip(options.price) {
        Some((old, new)) if job.state == State::Succeeded && old != new => {
            Err(Error::Invalid(format!(
                "this job has finished, and cost {} at {old}. At the new price it would have cost {}. Leave out the option `price` to get its results, or set the option `fresh` to run it again",
                job.counters.cost,
                new.of_total(job.counters.usage)
            )))
        }
        _ => Ok(()),
    }
}

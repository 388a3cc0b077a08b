//! The latest known version of each job that this process cares about.
//!
//! Changes made here are published at once. One poll, for all jobs together, finds those of other
//! processes.

mod handle;
mod inbox;
mod previews;
mod watched;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

pub use self::handle::{JobHandle, RunState, Snapshot};
pub use self::inbox::{Cause, Pending};
pub use self::previews::Preview;
use super::error::{Error, Result};
use super::shared::Shared;
use crate::domain::{Job, JobId, JobRef};
use crate::ports::{Clock, PortResult};
use crate::records::keys::{self, Partition};
use crate::records::{Listing, Records, Versioned};

/// A worker may start a call only if its copy of the job is at most this many polls old.
pub const POLLS_TRUSTED: u32 = 2;

/// Whose jobs a caller may see. Another tenant's job is not found.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Tenant(&'a str),
    Everyone,
}

impl<'a> Scope<'a> {
    pub fn tenant(self) -> Option<&'a str> {
        match self {
            Self::Tenant(tenant) => Some(tenant),
            Self::Everyone => None,
        }
    }

    /// A deleted job stays stored until its batches have been canceled, and nobody sees it.
    pub(super) fn can_see(self, job: &Job) -> bool {
        !job.is_deleted && self.tenant().is_none_or(|tenant| tenant == job.origin.tenant)
    }
}

/// Hands out a [`JobHandle`] for each job, and keeps those that are in use up to date.
pub struct JobCache {
    records: Records,
    clock: Clock,
    poll: Duration,
    /// The polling task runs for as long as this has entries, and only it removes them.
    jobs: Mutex<BTreeMap<JobRef, Weak<JobHandle>>>,
    expects_readers: AtomicBool,
}

impl JobCache {
    pub fn new(shared: &Shared) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            poll: shared.setup.tuning.poll,
            jobs: Mutex::default(),
            expects_readers: AtomicBool::new(false),
        }
    }

    pub async fn read(&self, scope: Scope<'_>, id: JobId) -> Result<Versioned<Job>> {
        let is_visible = |job: &Versioned<Job>| scope.can_see(&job.value);
        self.records.get(&keys::job(id)).await?.filter(is_visible).ok_or(Error::NotFound)
    }

    pub async fn find(self: &Arc<Self>, scope: Scope<'_>, id: JobId) -> Result<Arc<JobHandle>> {
        Ok(self.track_known(self.read(scope, id).await?))
    }

    /// The jobs in a page of a listing. There are fewer than `limit` if some have just been
    /// deleted.
    pub async fn list_jobs(
        &self,
        partition: &Partition<Listing>,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Job>> {
        let listed = self.records.list(partition, after, limit).await?;
        Ok(self.jobs_of(&listed).await?.into_iter().flatten().collect())
    }

    pub async fn jobs_of(&self, listed: &[(String, Listing)]) -> Result<Vec<Option<Job>>> {
        let addresses = listed.iter().map(|(_, listing)| keys::job(listing.job)).collect();
        let jobs = self.records.readable_values(addresses).await?;
        Ok(jobs.into_iter().map(|job| job.filter(|job| !job.is_deleted)).collect())
    }

    /// Says that this process serves readers who may want deltas. A reader connects a moment after
    /// it submits its job, so from now on every job's first calls are streamed in case one does.
    pub fn expect_readers(&self) {
        self.expects_readers.store(true, Relaxed);
    }

    pub fn wants_preview(&self, handle: &JobHandle, job: &Job, index: u32) -> bool {
        let is_early = index < job.options.concurrency && self.expects_readers.load(Relaxed);
        index < job.positions() && (is_early || handle.previews.has_readers())
    }

    pub fn handles(&self) -> Vec<Arc<JobHandle>> {
        self.jobs.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub fn announce_deletion(&self, job: JobRef) {
        let handle = self.jobs.lock().get(&job).and_then(Weak::upgrade);
        handle.inspect(|handle| handle.publish_deletion());
    }

    /// Returns whether any job is left.
    fn forget_abandoned(&self) -> bool {
        let mut jobs = self.jobs.lock();
        jobs.retain(|_, handle| handle.strong_count() > 0);
        !jobs.is_empty()
    }

    /// Keeps the job up to date for as long as the result is held.
    pub fn track(self: &Arc<Self>, reference: JobRef) -> Arc<JobHandle> {
        let mut jobs = self.jobs.lock();
        if let Some(handle) = jobs.get(&reference).and_then(Weak::upgrade) {
            return handle;
        }
        if jobs.is_empty() {
            tokio::spawn(self.clone().poll_for_changes());
        }
        let handle = Arc::new(JobHandle::new(reference));
        jobs.insert(reference, Arc::downgrade(&handle));
        handle
    }

    /// Tracks a job that has just been read or written.
    pub fn track_known(self: &Arc<Self>, job: Versioned<Job>) -> Arc<JobHandle> {
        let handle = self.track(job.value.reference());
        handle.publish(Versioned { value: Arc::new(job.value), version: job.version });
        handle
    }

    /// Reads the job, unless `revision` or a later one is already known.
    pub async fn catch_up(&self, handle: &JobHandle, revision: u64) -> Result<Arc<Job>> {
        self.refresh_unless(handle, || handle.has_revision(revision)).await?;
        handle.job()
    }

    /// Reads the job if polling has fallen behind, as after the process was suspended.
    pub async fn refresh_if_stale(&self, handle: &JobHandle) -> PortResult<()> {
        let (now, trusted) = (self.clock.now(), self.poll * POLLS_TRUSTED);
        self.refresh_unless(handle, || now <= *handle.read_at.lock() + trusted).await
    }

    async fn refresh_unless(
        &self,
        handle: &JobHandle,
        is_known: impl Fn() -> bool,
    ) -> PortResult<()> {
        if !is_known() {
            let _one_read_serves_all = handle.reading.lock().await;
            if !is_known() {
                Box::pin(self.refresh(&[handle])).await?;
            }
        }
        Ok(())
    }

    /// A record that cannot be read is an error, but only once the other jobs are up to date.
    pub async fn refresh(&self, jobs: &[&JobHandle]) -> PortResult<()> {
        let addresses: Vec<_> = jobs.iter().map(|handle| keys::job(handle.reference.id)).collect();
        let (began, mut outcome) = (self.clock.now(), Ok(()));
        for (handle, record) in jobs.iter().zip(self.records.undecoded(addresses).await?) {
            match handle.update(record) {
                Ok(()) => *handle.read_at.lock() = began,
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    async fn poll_for_changes(self: Arc<Self>) {
        loop {
            tokio::time::sleep(self.poll).await;
            if !self.forget_abandoned() {
                return;
            }
            let handles = self.handles();
            if let Err(error) =
                self.refresh(&handles.iter().map(Arc::as_ref).collect::<Vec<_>>()).await
            {
                tracing::warn!(%error, "could not look for changes to jobs");
            }
        }
    }
}

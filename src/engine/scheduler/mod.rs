//! Applies [`Job::advance`] to the stored job: read it, compute the next revision, commit that if
//! the job is unchanged, and then send its messages.

mod accounts;
mod dead_letters;
mod ledger;
mod locality;
mod reopen;
mod reports;
mod user_queue;

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

pub use self::accounts::Accounts;
use self::accounts::TenantWrites;
use self::dead_letters::{IndexUpdate, split_by_pages};
pub use self::ledger::Booking;
pub use self::locality::LocalWorker;
use super::error::{Error, Result};
use super::hooks::{Hooks, Notifier, Observer};
use super::job_cache::{Cause, JobCache, JobHandle, Snapshot};
use super::liveness::Liveness;
use super::local_queue::LocalQueue;
use super::setup::Tuning;
use super::shared::Shared;
use crate::domain::{ChunkRef, Command, Digest, Event, Failure, Job, Message, WorkerId, code};
use crate::ports::{Clock, Expect, Random, Version, Write};
use crate::records::{JournalPage, MessageQueue, Records, Versioned, keys};

/// A job's next revision, ready to commit.
pub struct Revision {
    pub job: Versioned<Job>,
    pub writes: Vec<Write>,
    pub messages: Vec<Message>,
    /// The user's queue that the job has left, whose next job may now start.
    pub left_queue: Option<Digest>,
    pub booking: Option<Booking>,
    failures: IndexUpdate,
}

/// The only writer of job records.
pub struct Scheduler {
    records: Records,
    messages: MessageQueue,
    pub local_queue: LocalQueue,
    local_worker: Mutex<Option<Weak<dyn LocalWorker>>>,
    /// The sends of new jobs' first messages.
    first_sends: TaskTracker,
    clock: Clock,
    random: Random,
    tuning: Tuning,
    me: WorkerId,
    jobs: Arc<JobCache>,
    pub accounts: Arc<Accounts>,
    observer: Arc<dyn Observer>,
    notifier: Arc<dyn Notifier>,
}

impl Scheduler {
    pub fn new(
        shared: &Shared,
        hooks: &Hooks,
        jobs: &Arc<JobCache>,
        accounts: &Arc<Accounts>,
        liveness: &Liveness,
    ) -> Self {
        Self {
            records: shared.records.clone(),
            messages: shared.messages.clone(),
            local_queue: LocalQueue::default(),
            local_worker: Mutex::default(),
            first_sends: TaskTracker::new(),
            clock: shared.clock,
            random: shared.random.clone(),
            tuning: shared.setup.tuning,
            me: liveness.me,
            jobs: jobs.clone(),
            accounts: accounts.clone(),
            observer: hooks.observer.clone(),
            notifier: hooks.notifier.clone(),
        }
    }

    /// Pauses a job whose `run` is ending, unless another `run` has taken it over.
    pub async fn interrupt(self: &Arc<Self>, handle: &Arc<JobHandle>) -> Result<()> {
        let job = handle.job()?;
        if !job.is_active() || job.runner.is_some_and(|runner| runner != self.me) {
            return Ok(());
        }
        match self.command(handle, Command::Pause(interruption())).await {
            Ok(_) | Err(Error::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn command(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        command: Command,
    ) -> Result<Arc<Job>> {
        self.advance(handle, &Cause { command: Some(command), ..Cause::default() }).await
    }

    pub async fn advance(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        cause: &Cause,
    ) -> Result<Arc<Job>> {
        Ok(self.advance_in_parts(handle, cause).await?.0)
    }

    /// In one commit, unless that would be too large. Also returns the letters that it has changed.
    async fn advance_in_parts(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        cause: &Cause,
    ) -> Result<(Arc<Job>, Vec<ChunkRef>)> {
        let Some(parts) = split_by_pages(cause) else {
            return self.advance_once(handle, cause).await;
        };
        let mut changed_letters = Vec::new();
        for part in &parts {
            changed_letters.extend(Box::pin(self.advance_once(handle, part)).await?.1);
        }
        Ok((handle.job()?, changed_letters))
    }

    async fn advance_once(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        cause: &Cause,
    ) -> Result<(Arc<Job>, Vec<ChunkRef>)> {
        let advancing = handle.inbox.advancing.lock().await;
        // Send these before the commit. After it, a crash would lose them, since nothing records
        // that they are still to be sent.
        self.send_dead_letters(&*handle.job()?, &cause.events).await?;

        let durability = cause.durability();
        let mut conflicts = 0;
        let revision = loop {
            let current = handle.latest()?;
            let mut revision = self.revise(&current, cause).await?;
            if revision.job.value.is_unchanged_since(&current.value) {
                return Ok((current.value, Vec::new()));
            }
            let writes = std::mem::take(&mut revision.writes);
            if self.accounts.commit(writes, revision.booking.take(), durability).await? {
                break revision;
            }
            self.tuning.back_off(conflicts, &self.random).await;
            conflicts += 1;
            self.jobs.refresh(&[handle]).await?;
        };

        let job = Arc::new(revision.job.value);
        handle.publish(Versioned { value: job.clone(), version: revision.job.version });
        drop(advancing);
        if revision.failures.leaves_stale_copies {
            self.records.request_dlq_cleanup(self.clock.now()).await;
        }
        self.dispatch(handle, &job, revision.messages).await?;
        if let Some(user_queue) = revision.left_queue {
            self.admit_next_jobs(user_queue).await?;
        }
        Ok((job, revision.failures.changed_letters))
    }

    async fn revise(&self, current: &Snapshot, cause: &Cause) -> Result<Revision> {
        let mut job = current.value.successor();
        if let Some(command) = &cause.command {
            job.apply_command(command, self.clock.now())?;
        }
        self.next_revision(job, Some((&current.value, current.version)), cause).await
    }

    /// Advances `job`, which is new or the successor of `stored`, and prepares the writes to
    /// commit.
    pub async fn next_revision(
        &self,
        mut job: Job,
        stored: Option<(&Job, Version)>,
        cause: &Cause,
    ) -> Result<Revision> {
        let mut failures = self.begin_index_update(&mut job, cause).await?;
        let tenant = self.accounts.read(&job).await?;
        let mut context = tenant.context(&job, self.clock.now(), self.tuning.send_timeout);
        context.leaves_room = cause.leaves_room;
        let wanted = job.room(&context) + cause.events.len();
        let mut reopening = self.find_chunks_to_reopen(&job, &mut failures.index, wanted).await?;
        reopening.woken = self.read_returned_rows(&job, cause.events.len()).await?;
        let offset = job.journal_len;

        let effects = job.advance(&cause.events, &reopening, &context);

        let TenantWrites { mut writes, left_queue, booking } =
            self.accounts.writes_for(tenant, stored.map(|(job, _)| job), &mut job).await?;
        writes.extend(self.notifier.notification(stored.map(|(job, _)| job), &job));
        writes.extend(self.backlog_listing(stored.map(|(job, _)| job), &job));
        if let Some((before, _)) = stored {
            let jobs = (before, &mut job);
            writes.extend(self.finish_index_update(&mut failures, jobs, cause, &reopening).await?);
        }
        if !effects.journal.is_empty() {
            let address = keys::journal(job.nonce).at(keys::journal_place(job.journal_len));
            let page = JournalPage { offset, settled: effects.journal };
            writes.push(self.records.prepare(address, &page, Expect::Anything).write);
        }
        let expect = stored.map_or(Expect::Absent, |(_, version)| Expect::Version(version));
        let prepared = self.records.prepare(keys::job(job.id), &job, expect);
        writes.push(prepared.write);
        let job = Versioned { value: job, version: prepared.version };
        Ok(Revision { job, writes, messages: effects.messages, left_queue, booking, failures })
    }

    /// Keeps the list of jobs that have a backlog. A job that opens all its chunks at once, as a
    /// small one does, costs no write.
    fn backlog_listing(&self, before: Option<&Job>, job: &Job) -> Option<Write> {
        let address = || keys::jobs_with_backlog().at(keys::listing_place(job.id, &job.origin));
        match (before.map_or(0, Job::backlog), job.backlog()) {
            (0, 1..) => {
                Some(self.records.prepare(address(), &job.reference(), Expect::Anything).write)
            }
            (1.., 0) => Some(address().delete(Expect::Anything)),
            _ => None,
        }
    }

    /// Begins to send a new job's messages. A failure is only logged: the job is stored, and the sweeper
    /// sends what is missing.
    pub fn send_first_messages(
        self: &Arc<Self>,
        job: Versioned<Job>,
        messages: Vec<Message>,
    ) -> JoinHandle<()> {
        let (scheduler, handle) = (self.clone(), self.jobs.track_known(job.clone()));
        self.first_sends.spawn(async move {
            if let Err(error) = scheduler.dispatch(&handle, &job.value, messages).await {
                let job_id = job.value.id;
                tracing::warn!(%job_id, %error, "could not send a new job's first messages");
            }
        })
    }

    /// Sends the messages of a committed revision. The job's next advance records that they were
    /// sent.
    async fn dispatch(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        job: &Job,
        messages: Vec<Message>,
    ) -> Result<()> {
        if messages.is_empty() && job.retrying.is_none() {
            return Ok(());
        }
        if job.runner == Some(self.me) {
            messages.into_iter().for_each(|message| self.local_queue.send(message));
        } else {
            let messages = self.start_locally(job, messages);
            let encode =
                |message| MessageQueue::encode(message, &job.origin.tenant, Duration::ZERO);
            self.messages.send(&job.queue(), messages.into_iter().map(encode).collect()).await?;
        }
        self.notify(handle, Event::Sent { revision: job.revision });
        Ok(())
    }
}

pub fn interruption() -> Failure {
    Failure::new(
        code::INTERRUPTED,
        "its run was interrupted; start the same run again, or resume the job so that workers finish it",
    )
}

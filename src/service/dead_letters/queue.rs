//! Keeps the dead-letter queue in step with the store: deletes copies that have gone stale, and
//! finds the messages that the store does not know of.
//!
//! A queue can only be read by receiving, which hides its messages for a time. So one process at a
//! time makes a pass over it, and nothing else depends on what a pass sees.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use tokio::time::Instant;

use crate::domain::{
    DeadLetter, Digest, Failure, FailureIndex, FailurePage, Job, JobRef, Message, Nonce, Task,
};
use crate::engine::{Cleanups, DueHandler, Result, Shared, Tuning};
use crate::ports::{Clock, DEAD_LETTER_QUEUE, Delivery, Expect, Receipt, Receive, Written};
use crate::records::keys::{self, Due};
use crate::records::{DeadMessage, DlqLock, MessageQueue, Records, retrying, unchanged};

const BACKGROUND_PASS_TIME: Duration = Duration::from_secs(20);

/// How long a pass keeps its lock, and the messages that it has received, if it dies.
const LEASE: Duration = Duration::from_secs(60);

/// After a failed pass, such as by a worker that may not read the queue.
const RETRY_AFTER: Duration = Duration::from_secs(60);

const KEPT_PER_PASS_MAX: usize = 200_000;
const BATCH: usize = 500;

pub struct DeadLetterQueue {
    records: Records,
    messages: MessageQueue,
    clock: Clock,
    tuning: Tuning,
    cleanups: Arc<Cleanups>,
}

#[derive(Default)]
pub struct Pass {
    /// Whether it has seen every message.
    pub is_complete: bool,
    /// Dead letters from format 1 that are not in their jobs' indexes yet.
    pub unindexed: BTreeMap<JobRef, Vec<DeadLetter>>,
    kept: Vec<Receipt>,
    has_deleted: bool,
    /// A crash may have left a chunk with two copies.
    chunks_seen: BTreeSet<(Nonce, u32, u32)>,
    messages_seen: BTreeSet<String>,
}

enum Finding {
    Stale,
    Copy(JobRef, DeadLetter),
    Unindexed(JobRef, DeadLetter),
    /// Anything but the copy of a failed chunk, with its place among [`keys::dead_messages`].
    Other(String),
}

impl DeadLetterQueue {
    pub fn new(shared: &Shared) -> Self {
        Self {
            records: shared.records.clone(),
            messages: shared.messages.clone(),
            clock: shared.clock,
            tuning: shared.setup.tuning,
            cleanups: shared.cleanups.clone(),
        }
    }

    /// Approximate, and on SQS up to a minute old.
    pub(super) async fn depth(&self) -> Result<u64> {
        let depth = retrying(|| self.messages.queue.depth(DEAD_LETTER_QUEUE)).await?;
        Ok(depth.ready + depth.hidden)
    }

    /// Reads the queue for about `time` at most. `None` if another pass is under way.
    pub(super) async fn try_pass(&self, time: Duration) -> Result<Option<Pass>> {
        let (held, now) = (self.records.get(&keys::dlq_lock()).await?, self.clock.now());
        if held
            .as_ref()
            .is_some_and(|lock| (now..=now + LEASE * 2).contains(&lock.value.expires_at))
        {
            return Ok(None);
        }
        let lock = DlqLock { expires_at: now + LEASE };
        let lock = self.records.prepare(keys::dlq_lock(), &lock, unchanged(held.as_ref()));
        if self.records.apply(&lock.write).await? != Written::Applied {
            return Ok(None);
        }
        let pass = self.pass(time).await;
        self.records.apply(&keys::dlq_lock().delete(Expect::Version(lock.version))).await?;
        pass.map(Some)
    }

    async fn pass(&self, time: Duration) -> Result<Pass> {
        let request = self.records.get(&keys::dlq_cleanup_request()).await?;
        let mut pass = Pass::default();
        let read = self.read_queue(&mut pass, Instant::now() + time).await;
        if !pass.kept.is_empty() {
            let queue = &self.messages.queue;
            retrying(|| queue.extend(DEAD_LETTER_QUEUE, pass.kept.clone(), Duration::ZERO)).await?;
        }
        read?;
        if pass.is_complete {
            self.forget_messages_not_in(&pass.messages_seen).await?;
        }
        // Give up on a queue that is too long for one pass, or it would be read over and over.
        let is_futile = time >= BACKGROUND_PASS_TIME && !pass.has_deleted;
        if let Some(request) = request.filter(|_| pass.is_complete || is_futile) {
            let done = keys::dlq_cleanup_request().delete(Expect::Version(request.version));
            self.records.apply(&done).await?;
        }
        Ok(pass)
    }

    async fn read_queue(&self, pass: &mut Pass, until: Instant) -> Result<()> {
        let wait = self.tuning.empty_receive_wait;
        let options = Receive { max: BATCH, lease: LEASE, wait, stop: Default::default() };
        while !pass.is_complete && Instant::now() < until && pass.kept.len() < KEPT_PER_PASS_MAX {
            let deliveries =
                retrying(|| self.messages.queue.receive(DEAD_LETTER_QUEUE, options.clone()))
                    .await?;
            pass.is_complete = deliveries.is_empty();
            let findings = self.examine(&deliveries).await?;
            let mut stale = Vec::new();
            for (Delivery { receipt, .. }, finding) in deliveries.into_iter().zip(findings) {
                if pass.keeps(finding) { &mut pass.kept } else { &mut stale }.push(receipt);
            }
            pass.has_deleted |= !stale.is_empty();
            if !stale.is_empty() {
                retrying(|| self.messages.queue.delete(DEAD_LETTER_QUEUE, stale.clone())).await?;
            }
        }
        Ok(())
    }

    async fn examine(&self, deliveries: &[Delivery]) -> Result<Vec<Finding>> {
        let messages: Vec<_> = deliveries.iter().map(|it| MessageQueue::decode(&it.body)).collect();
        let mut pages = BTreeMap::<JobRef, BTreeSet<u32>>::new();
        for Message { job, task, .. } in messages.iter().flatten() {
            let pages = pages.entry(*job).or_default();
            if let Task::Reopen(letter) = task {
                pages.insert(FailurePage::number_of(letter.chunk.index));
            }
        }
        let jobs = try_join_all(pages.iter().map(|(job, pages)| self.load(*job, pages))).await?;
        let jobs: BTreeMap<_, _> = pages.into_keys().zip(jobs).collect();

        let jobs = &jobs;
        let findings = deliveries.iter().zip(messages).map(|(delivery, message)| async move {
            let Some(message) = message else { return self.register(&delivery.body, None).await };
            match (&jobs[&message.job], &message.task) {
                (Some((job, index)), Task::Reopen(letter)) => {
                    self.examine_copy(job, index, (**letter).clone()).await
                }
                (Some((job, _)), _) if !job.has_ended() => {
                    self.register(&delivery.body, Some(message)).await
                }
                _ => Ok(Finding::Stale),
            }
        });
        try_join_all(findings).await
    }

    /// The job with some pages of its index. `None` if none of its chunks can run again.
    async fn load(
        &self,
        reference: JobRef,
        numbers: &BTreeSet<u32>,
    ) -> Result<Option<(Job, FailureIndex)>> {
        let is_live = |job: &Job| job.nonce == reference.nonce && !job.is_halted();
        let Some(job) = self.records.value(&keys::job(reference.id)).await?.filter(is_live) else {
            return Ok(None);
        };
        let addresses = numbers.iter().map(|number| keys::failure_page(job.nonce, *number));
        let mut index = FailureIndex::default();
        for (number, page) in numbers.iter().zip(self.records.values(addresses.collect()).await?) {
            index.add_page(*number, page.unwrap_or_default());
        }
        Ok(Some((job, index)))
    }

    async fn examine_copy(
        &self,
        job: &Job,
        index: &FailureIndex,
        letter: DeadLetter,
    ) -> Result<Finding> {
        let dead = letter.chunk;
        let is_current = match (job.open.get(dead.index), index.get(dead.index)) {
            // The copy is sent just before the job counts the failure.
            (Some(open), _) => open.generation == dead.generation,
            (None, Some(failed)) => {
                failed.generation == dead.generation && job.is_dead_letter(dead.index, failed)
            }
            (None, None)
                if job.has_complete_index() || job.will_retry(dead.index, &letter.code) =>
            {
                false
            }
            (None, None) => {
                let chunk = self.records.value(&keys::chunk(job.nonce, dead.index)).await?;
                let chunk = chunk.filter(|chunk| chunk.generation == dead.generation);
                if chunk.is_some_and(|it| it.failure().is_some_and(|it| it.code == letter.code)) {
                    return Ok(Finding::Unindexed(job.reference(), letter));
                }
                false
            }
        };
        Ok(if is_current { Finding::Copy(job.reference(), letter) } else { Finding::Stale })
    }

    /// Gives the message a record, by which it is listed.
    async fn register(&self, body: &str, message: Option<Message>) -> Result<Finding> {
        let place = Digest::of(&body).to_string();
        let address = keys::dead_messages().at(&place);
        match self.records.value(&address).await? {
            Some(known) if known.is_removed => return Ok(Finding::Stale),
            Some(_) => {}
            None => {
                let excerpt = Failure::new("", body).message;
                let record = DeadMessage { message, excerpt, is_removed: false };
                self.records.put(address, &record, Expect::Absent).await?;
            }
        }
        Ok(Finding::Other(place))
    }

    async fn forget_messages_not_in(&self, seen: &BTreeSet<String>) -> Result<()> {
        let mut after = String::new();
        loop {
            let found = self.records.list(&keys::dead_messages(), &after, BATCH).await?;
            let gone = found.iter().filter(|(place, _)| !seen.contains(place));
            let deletes = gone.map(|(it, _)| keys::dead_messages().at(it).delete(Expect::Anything));
            self.records.apply_each(deletes.collect()).await?;
            let Some((last, _)) = found.get(BATCH - 1) else { return Ok(()) };
            after.clone_from(last);
        }
    }
}

impl Pass {
    fn keeps(&mut self, finding: Finding) -> bool {
        let mut is_first = |job: JobRef, letter: &DeadLetter| {
            self.chunks_seen.insert((job.nonce, letter.chunk.index, letter.chunk.generation))
        };
        match finding {
            Finding::Stale => false,
            Finding::Copy(job, letter) => is_first(job, &letter),
            Finding::Unindexed(job, letter) => {
                let is_first = is_first(job, &letter);
                self.unindexed.entry(job).or_default().push(letter);
                is_first
            }
            Finding::Other(place) => self.messages_seen.insert(place),
        }
    }
}

#[async_trait]
impl DueHandler for DeadLetterQueue {
    async fn handle(self: Arc<Self>, due: Due) -> Result<()> {
        let Due::DlqCleanup = due else { return Ok(()) };
        let queue = self.clone();
        let clean_up = async move {
            let request = queue.records.value(&keys::dlq_cleanup_request()).await?;
            if request.is_some_and(|request| request.due <= queue.clock.now())
                && let Err(error) = queue.try_pass(BACKGROUND_PASS_TIME).await
            {
                queue.records.request_dlq_cleanup(queue.clock.now() + RETRY_AFTER).await;
                return Err(error);
            }
            Ok(())
        };
        let name = "the dead-letter queue".to_owned();
        self.cleanups.start(name, Duration::ZERO, clean_up).await.map(drop)
    }
}

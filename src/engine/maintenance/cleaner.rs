//! Deletes jobs. One commit replaces a job with a tombstone. Its data is then purged in the
//! background, a batch at a time, and the tombstone goes last.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::domain::{Chunk, Digest, Job, JobRef, Money, Nonce, Spending};
use crate::engine::cleanups::Cleanups;
use crate::engine::error::Result;
use crate::engine::job_cache::{JobCache, POLLS_TRUSTED};
use crate::engine::scheduler::{Accounts, Booking};
use crate::engine::setup::Tuning;
use crate::engine::shared::Shared;
use crate::ports::{Clock, Durability, Expect, Version, Write};
use crate::records::keys::{self, Partition};
use crate::records::{Records, Storable, Tombstone, Versioned};

const BATCH: usize = 1000;

/// While a purge makes progress, other sweepers leave it alone.
const PURGE_LEASE: Duration = Duration::from_secs(60);

/// How long a purge is put off while too many others are running.
const POSTPONE_BY: Duration = Duration::from_secs(10);

/// By then, every worker that was working on the job has noticed that it is gone.
const SECOND_PASS_AFTER: Duration = Duration::from_secs(900);

/// Deletes jobs, with all that they have stored.
pub struct Cleaner {
    records: Records,
    clock: Clock,
    tuning: Tuning,
    jobs: Arc<JobCache>,
    accounts: Arc<Accounts>,
    cleanups: Arc<Cleanups>,
}

impl Cleaner {
    pub fn new(shared: &Shared, jobs: &Arc<JobCache>, accounts: &Arc<Accounts>) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            tuning: shared.setup.tuning,
            jobs: jobs.clone(),
            accounts: accounts.clone(),
            cleanups: shared.cleanups.clone(),
        }
    }

    /// Deletes a job that has ended, and waits up to `timeout` for its data to be purged. Returns
    /// false if the job has changed since `version`.
    pub async fn delete_ended(
        self: &Arc<Self>,
        job: &Job,
        version: Version,
        timeout: Duration,
    ) -> Result<bool> {
        // A worker that has not yet heard of the end would call again for a chunk whose record is gone.
        let ended = job.ended_at.unwrap_or(self.clock.now()).min(self.clock.now());
        self.clock.sleep_until(ended + self.tuning.poll * (POLLS_TRUSTED + 1)).await;
        let tombstone = Tombstone {
            purge_at: self.clock.now(),
            chunks: job.next,
            needs_second_pass: self.clock.now() < ended + SECOND_PASS_AFTER,
            ..Tombstone::default()
        };
        let mut writes = vec![
            keys::job(job.id).delete(Expect::Version(version)),
            self.records.prepare(keys::tombstone(job.nonce), &tombstone, Expect::Anything).write,
        ];
        writes.extend(
            keys::listings_of(job.id, &job.origin).map(|listing| listing.delete(Expect::Anything)),
        );
        writes.extend(self.remove_from_request_index(job).await?);
        if job.has_dead_letters() {
            writes.push(keys::job_with_dead_letters(job).delete(Expect::Anything));
        }
        // The cost of calls in flight will never be known now, so their worst case counts.
        let Spending { cost, unconfirmed, reserved } = job.spending();
        let spent = Spending { cost, unconfirmed: unconfirmed + reserved, reserved: Money::ZERO };
        let booking = Booking::new(job, spent, None);

        if !self.accounts.commit(writes, booking, Durability::PowerCut).await? {
            return Ok(false);
        }
        self.jobs.announce_deletion(job.reference());
        if job.counters.failures > 0 {
            self.records.request_dlq_cleanup(self.clock.now()).await;
        }
        self.start_purge(job.nonce, timeout).await?;
        Ok(true)
    }

    /// Purges the data under a tombstone in the background, and waits up to `timeout` for that.
    pub async fn start_purge(self: &Arc<Self>, nonce: Nonce, timeout: Duration) -> Result<()> {
        let cleaner = self.clone();
        let purge = async move { cleaner.purge(nonce).await };
        if self.cleanups.start(format!("the deleted job {nonce}"), timeout, purge).await? {
            return Ok(());
        }
        // Tombstones that stayed due would crowd deadlines and webhooks out of each sweep.
        if let Some(Versioned { value, version }) = self.due_tombstone(nonce).await? {
            let postponed = Tombstone { purge_at: self.clock.now() + POSTPONE_BY, ..value };
            self.records.put(keys::tombstone(nonce), &postponed, Expect::Version(version)).await?;
        }
        Ok(())
    }

    async fn due_tombstone(&self, nonce: Nonce) -> Result<Option<Versioned<Tombstone>>> {
        let found = self.records.get(&keys::tombstone(nonce)).await?;
        Ok(found.filter(|found| found.value.purge_at <= self.clock.now()))
    }

    /// A missing job record is not enough: a message that was edited by hand may pair an unknown id
    /// with the nonce of a live job.
    pub async fn is_deleted(&self, job: JobRef) -> Result<bool> {
        let stored = self.records.value(&keys::job(job.id)).await?;
        Ok(stored.is_none_or(|stored| stored.nonce != job.nonce)
            // In this order, since a purge removes the spec first.
            && (self.records.get(&keys::tombstone(job.nonce)).await?.is_some()
                || self.records.get(&keys::spec(job.nonce)).await?.is_none()))
    }

    async fn remove_from_request_index(&self, job: &Job) -> Result<Option<Write>> {
        let Some(address) = job.origin.index_key.map(keys::request_index) else { return Ok(None) };
        let entry =
            self.records.get(&address).await?.filter(|entry| entry.value == job.reference());
        Ok(entry.map(|entry| address.delete(Expect::Version(entry.version))))
    }

    /// Stores its progress after each batch, so another process can go on from there.
    async fn purge(&self, nonce: Nonce) -> Result<()> {
        let Some(mut tombstone) = self.due_tombstone(nonce).await? else { return Ok(()) };
        self.remove_cache_entries(nonce, tombstone.value.late_cache_keys.clone()).await?;
        loop {
            // This write also makes a submit that has outlasted its tombstone fail to commit.
            let held = Tombstone { purge_at: self.clock.now() + PURGE_LEASE, ..tombstone.value };
            let renewal = self.records.prepare(
                keys::tombstone(nonce),
                &held,
                Expect::Version(tombstone.version),
            );
            if !self.records.commit(&[renewal.write], Durability::Crash).await? {
                return Ok(());
            }
            let batch = held.chunks_purged
                ..held.chunks.min(held.chunks_purged.saturating_add(BATCH as u32));
            tombstone = Versioned {
                value: Tombstone { chunks_purged: batch.end, ..held },
                version: renewal.version,
            };
            let late_cache_keys = self.purge_chunks(nonce, batch.clone()).await?;
            tombstone.value.late_cache_keys.extend(late_cache_keys);
            tombstone.value.late_cache_keys.truncate(BATCH);
            if batch.end == tombstone.value.chunks {
                break;
            }
        }
        self.clear_partition(|| keys::journal(nonce)).await?;
        self.clear_partition(|| keys::failures(nonce)).await?;
        self.clear_partition(|| keys::manifests(nonce)).await?;
        self.clear_partition(|| keys::batch_trials(nonce)).await?;
        self.clear_partition(|| keys::result_files(nonce)).await?;
        let (spec, split_settings) = (keys::spec(nonce), keys::split_settings(nonce));
        self.records
            .apply_each(vec![
                spec.delete(Expect::Anything),
                split_settings.delete(Expect::Anything),
            ])
            .await?;
        self.records.discard_blobs(nonce).await?;
        Ok(self.records.apply_each(vec![self.after_pass(nonce, tombstone)]).await?)
    }

    fn after_pass(
        &self,
        nonce: Nonce,
        Versioned { value, version }: Versioned<Tombstone>,
    ) -> Write {
        let (address, expect) = (keys::tombstone(nonce), Expect::Version(version));
        if !value.needs_second_pass {
            return address.delete(expect);
        }
        let purge_at = self.clock.now() + SECOND_PASS_AFTER;
        let again = Tombstone { purge_at, chunks_purged: 0, needs_second_pass: false, ..value };
        self.records.prepare(address, &again, expect).write
    }

    /// Returns the keys under which a late worker may still add cache entries for these chunks.
    pub async fn purge_chunks(&self, nonce: Nonce, indices: Range<u32>) -> Result<Vec<Digest>> {
        let addresses: Vec<_> = indices.clone().map(|index| keys::chunk(nonce, index)).collect();
        let chunks = self.records.values(addresses).await?;
        // Cache entries first: they can only be found through their chunks.
        let mut cache_keys = Vec::new();
        for chunk in chunks.iter().flatten() {
            let history = self.records.read_history(chunk).await?.unwrap_or_default();
            cache_keys.extend(
                history.iter().filter_map(|entry| entry.cache_key).chain(chunk.cache_keys()),
            );
        }
        self.remove_cache_entries(nonce, cache_keys).await?;
        let stored = indices.zip(&chunks).filter(|(_, chunk)| chunk.is_some());
        let deletes =
            stored.map(|(index, _)| keys::chunk(nonce, index).delete(Expect::Anything)).collect();
        self.records.apply_each(deletes).await?;
        let unsure = chunks.iter().flatten().filter(|chunk| chunk.may_be_answered_late());
        Ok(unsure.flat_map(Chunk::cache_keys).collect())
    }

    /// An entry that now points to a later job stays.
    async fn remove_cache_entries(&self, nonce: Nonce, cache_keys: Vec<Digest>) -> Result<()> {
        let addresses: Vec<_> = cache_keys.iter().copied().map(keys::cache_entry).collect();
        let entries = self.records.get_each(addresses).await?;
        let own = cache_keys.into_iter().zip(entries).filter_map(|(key, entry)| {
            let entry = entry.filter(|entry| entry.value.nonce == nonce)?;
            Some(keys::cache_entry(key).delete(Expect::Version(entry.version)))
        });
        Ok(self.records.apply_each(own.collect()).await?)
    }

    async fn clear_partition<T: Storable>(
        &self,
        partition: impl Fn() -> Partition<T>,
    ) -> Result<()> {
        loop {
            let found = self.records.list(&partition(), "", BATCH).await?;
            let is_last = found.len() < BATCH;
            let deletes = found
                .into_iter()
                .map(|(place, _)| partition().at(place).delete(Expect::Anything))
                .collect();
            self.records.apply_each(deletes).await?;
            if is_last {
                return Ok(());
            }
        }
    }
}

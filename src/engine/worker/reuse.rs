//! Reuse across jobs. A cache entry leads from a request's key to the chunk that has its answer.

use futures::future::join_all;

use super::Worker;
use super::request::{Call, Row};
use crate::domain::{Digest, Entry, Job, Output, Provenance, Reuse};
use crate::engine::error::Result;
use crate::engine::reconciler::VersionedChunk;
use crate::ports::{Durability, Expect};
use crate::records::{CacheEntry, PreparedWrite, keys};

/// What an earlier job has for a call.
pub(super) enum Cached {
    Result {
        output: Output,
        provenance: Option<Box<Provenance>>,
        rejection: Option<Box<str>>,
    },
    /// It called a tool that is not idempotent, and never got the result.
    UnknownOutcome,
}

/// The cache entries to store with a chunk's next write.
#[derive(Default)]
pub(super) struct CacheWrites {
    keys: Vec<Digest>,
    is_atomic: bool,
}

impl CacheWrites {
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn add(&mut self, key: Option<Digest>) {
        self.keys.extend(key.filter(|key| !self.keys.contains(key)));
    }

    /// Makes the entry and the chunk one transaction. If the entry applied alone, it would hide the
    /// earlier job's answer.
    pub fn add_atomically(&mut self, key: Option<Digest>) {
        self.is_atomic |= key.is_some();
        self.add(key);
    }
}

impl Worker {
    pub(super) async fn find_cached(&self, row: &Row, call: &Call<'_>) -> Result<Option<Cached>> {
        let Some(key) = call.cache_key.filter(|_| row.job.options.reuse == Reuse::ReadAndWrite)
        else {
            return Ok(None);
        };
        let entry = self.engine.shared.records.value(&keys::cache_entry(key)).await?;
        match entry.filter(|entry| entry.nonce != row.job.nonce) {
            Some(entry) => Box::pin(self.read_cached(call, key, entry)).await,
            None => Ok(None),
        }
    }

    async fn read_cached(
        &self,
        call: &Call<'_>,
        key: Digest,
        entry: CacheEntry,
    ) -> Result<Option<Cached>> {
        let records = &self.engine.shared.records;
        let Some(chunk) = records.value(&keys::chunk(entry.nonce, entry.index)).await? else {
            return Ok(None);
        };
        if let Some(text) = chunk.text().filter(|_| chunk.cached_as() == Some(key)) {
            let found = |text| Cached::Result {
                output: Output::Answer(text),
                provenance: chunk.provenance_for_reuse(),
                rejection: None,
            };
            return Ok(records.fetch_text(text).await?.map(found));
        }
        let history = records.read_history(&chunk).await?.unwrap_or_default();
        if let Some(found) = history.into_iter().rfind(|found| found.cache_key == Some(key)) {
            let Entry { output, provenance, rejection, .. } = found;
            return Ok(Some(Cached::Result { output, provenance, rejection }));
        }
        let is_unknown = chunk
            .calls
            .iter()
            .any(|open| open.cache_key == Some(key) && (open.may_have_acted || open.may_repeat));
        Ok((is_unknown && !call.may_repeat).then_some(Cached::UnknownOutcome))
    }

    /// A fenced write of the chunk, with its cache entries. Returns whether it applied. Either way,
    /// `current` is then the chunk as it is stored.
    pub(super) async fn write_chunk(
        &self,
        job: &Job,
        current: &mut VersionedChunk,
        cache: CacheWrites,
    ) -> Result<bool> {
        let (records, reconciler) = (&self.engine.shared.records, &self.engine.reconciler);
        let entry = CacheEntry { nonce: job.nonce, index: current.index };
        let prepare =
            |key: &Digest| records.prepare(keys::cache_entry(*key), &entry, Expect::Anything);
        let entries: Vec<PreparedWrite> = cache.keys.iter().map(prepare).collect();
        let write = reconciler.fenced_write(job, current);

        if cache.is_atomic {
            let writes: Vec<_> =
                entries.iter().chain([&write]).map(|it| it.write.clone()).collect();
            let is_applied = self.persist(|| records.commit(&writes, Durability::Crash)).await?;
            if is_applied {
                current.mark_stored(&write);
            } else {
                *current = reconciler.load(job, current.reference()).await?;
            }
            return Ok(is_applied);
        }

        let put_entries = join_all(
            entries.iter().map(async |entry| self.note(records.apply(&entry.write).await)),
        );
        let (written, _) =
            futures::join!(self.persist(|| records.apply(&write.write)), put_entries);
        if current.update(&write, written?, job)? {
            return Ok(true);
        }
        // Someone else wrote the chunk, so deleting its job might not find these entries. Remove
        // them now.
        for (key, entry) in cache.keys.into_iter().zip(entries) {
            if !current.chunk.has_answer_for(key) {
                let removal = keys::cache_entry(key).delete(Expect::Version(entry.version));
                self.persist(|| records.apply(&removal)).await?;
            }
        }
        Ok(false)
    }
}

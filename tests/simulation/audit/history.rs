//! What the store has held of each job, and which changes to it are allowed.

use std::collections::BTreeMap;

use bytes::Bytes;
use promptmill::domain::{
    Chunk, ChunkState, FailurePage, Job, JobAdmission, JobId, LetterState, Money, Nonce, Payload,
    State, Timestamp,
};
use promptmill::ports::{Change, Key, Put, Version, Write};
use promptmill::records::{INLINE_BYTES_MAX, Manifest, Page, decode, keys};

use super::{Audit, promise};
use crate::world::World;

/// A quarter of what DynamoDB allows an item.
const RECORD_BYTES_MAX: usize = 100 * 1024;

pub struct JobHistory {
    pub job: Job,
    pub is_deleted: bool,
    /// By index, the chunks of a reduce included.
    pub prompts: Vec<String>,
    pub chunks: BTreeMap<u32, Stored>,
    /// By index and generation, each with its text.
    pub settled: BTreeMap<(u32, u32), (Chunk, Option<String>)>,
    /// By the provider's ledger.
    pub billed: Money,
    pub chunk_writes: usize,
    version: Version,
}

pub struct Stored {
    pub chunk: Chunk,
    version: Version,
    claim: Option<usize>,
}

pub struct Claim {
    pub nonce: Nonce,
    pub index: u32,
    pub generation: u32,
    pub process: usize,
    pub at: Timestamp,
    /// When its worker last learnt that it had it, and might call.
    pub acknowledged: Option<Timestamp>,
    pub was_lost: bool,
}

fn bytes_of(world: &World, payload: &Payload) -> Option<Bytes> {
    match payload {
        Payload::Inline(bytes) => Some(bytes.clone()),
        Payload::Blob { name, .. } => world.blobs.0.lock().get(name).cloned(),
    }
}

fn prompts_of(world: &World, job: &Job) -> Vec<String> {
    let key = keys::manifest(job.nonce, job.size.unwrap().manifest).key;
    let enclosed = decode(&world.store.0.lock().rows[&key].value).unwrap();
    let plan: Manifest = decode(&bytes_of(world, &enclosed).unwrap()).unwrap();
    let pages = plan.pages.iter().map(|(_, page)| bytes_of(world, page).unwrap());
    let rows = pages.flat_map(|page| decode::<Page>(&page).unwrap());
    let text = |json: &str| {
        Some(serde_json::from_str::<serde_json::Value>(json).ok()?["text"].as_str()?.to_owned())
    };
    rows.map(|row| text(&row.json).unwrap()).collect()
}

impl Audit {
    /// For a record that `writer` may just have changed.
    pub fn look_at(&mut self, world: &World, key: &Key, writer: usize) {
        let stored = world.store.0.lock().rows.get(key).cloned();
        match (key.partition.split('/').collect::<Vec<_>>().as_slice(), stored) {
            (["job", _], Some(put)) => self.look_at_job(world, &put),
            (["job", id], None) => self.note_deletion(id.parse().unwrap()),
            (["c", nonce, index], Some(put)) => {
                let index = u32::from_str_radix(index, 16).unwrap();
                self.look_at_chunk(world, nonce.parse().unwrap(), index, &put, writer);
            }
            _ => {}
        }
    }

    pub fn note_acknowledged(&mut self, write: &Write, now: Timestamp) {
        let Change::Put(put) = &write.change else { return };
        if write.key.partition.starts_with("c/")
            && let Some(claim) = self.claim_numbers.get(&put.version.0)
        {
            self.claims[*claim].acknowledged = Some(now);
        }
    }

    /// A worker whose poll is behind reads the job between its claim and its call.
    pub fn note_read(&mut self, process: usize, key: &Key, now: Timestamp) {
        for number in &self.processes[process].unused_claims {
            let claim = &mut self.claims[*number];
            if *key == keys::job(self.jobs[&claim.nonce].job.id).key {
                claim.acknowledged = claim.acknowledged.map(|_| now);
            }
        }
    }

    fn note_deletion(&mut self, id: JobId) {
        if let Some(history) = self.nonces.get(&id).and_then(|nonce| self.jobs.get_mut(nonce)) {
            history.is_deleted = true;
        }
    }

    fn look_at_job(&mut self, world: &World, put: &Put) {
        let job: Job = decode(&put.value).unwrap();
        let (id, bytes) = (job.id, put.value.len());
        self.nonces.insert(id, job.nonce);
        let history = self.jobs.entry(job.nonce).or_insert_with(|| JobHistory {
            job: job.clone(),
            is_deleted: false,
            prompts: Vec::new(),
            chunks: BTreeMap::new(),
            settled: BTreeMap::new(),
            billed: Money::ZERO,
            chunk_writes: 0,
            version: put.version,
        });
        if history.version != put.version {
            let old = &history.job;
            promise!(self, !history.is_deleted, "{id} came back after it was deleted");
            promise!(self, job.revision == old.revision + 1, "a change to {id} was overwritten");
            let is_over = matches!(old.state, State::Halted(_) | State::Succeeded);
            promise!(self, !is_over || job.state == old.state, "{id} left {:?}", old.state);
        }
        let in_backoff = job.open.iter().filter(|(_, open)| open.backoff.until.is_some()).count();
        let batches = job.batching.remote.len() + job.batching.past.len();
        let for_batches = if job.options.uses_batch_api { 512 + 200 * batches } else { 0 };
        let bytes_max = 1024 + for_batches + 64 * (job.concurrency() as usize + in_backoff);
        promise!(self, bytes <= bytes_max, "the record of {id} has grown to {bytes} bytes");
        promise!(
            self,
            !job.is_active() || job.due.is_some() || job.admission == JobAdmission::Awaited,
            "{id} is active and never due: {job:?}"
        );
        if history.prompts.len() != job.chunks() as usize {
            history.prompts = prompts_of(world, &job);
        }
        (history.job, history.version) = (job.clone(), put.version);
        self.check_turns(&job);
        self.check_failure_index(world, &job);
    }

    fn check_failure_index(&mut self, world: &World, job: &Job) {
        let (store, first) = (world.store.0.lock(), keys::failure_page(job.nonce, 0).key);
        let pages = store.rows.range(first.clone()..);
        let pages = pages.take_while(|(key, _)| key.partition == first.partition);
        let failed: Vec<_> =
            pages.flat_map(|(_, put)| decode::<FailurePage>(&put.value).unwrap().0).collect();
        let letters = failed.iter().filter(|(_, it)| it.letter == LetterState::Listed).count();
        let (counts, id) = (job.indexed_failures, job.id);
        promise!(
            self,
            [job.counters.failures, counts.count, counts.letters].map(|count| count as usize)
                == [failed.len(), failed.len(), letters],
            "{id} counts {counts:?}, and its index has {failed:?}"
        );
        let is_listed = store.rows.contains_key(&keys::job_with_dead_letters(job).key);
        promise!(
            self,
            is_listed == job.has_dead_letters(),
            "{id} is listed wrongly for its letters"
        );
        for (index, entry) in failed {
            let stored = self.jobs[&job.nonce].chunks.get(&index).map(|stored| &stored.chunk);
            let has_failed = stored.is_some_and(|chunk| {
                chunk.generation == entry.generation && chunk.failure().is_some()
            });
            let is_forgotten = entry.letter == LetterState::Redriven
                && !job.retrying.as_ref().is_some_and(|range| range.contains(&index))
                && !matches!(job.state, State::Halted(_));
            promise!(
                self,
                has_failed && !is_forgotten,
                "chunk {index} of {id} is indexed as {entry:?}"
            );
        }
    }

    fn check_turns(&mut self, job: &Job) {
        let origin = &job.origin;
        let policy = self.policies.get(&origin.tenant).filter(|_| origin.user_id.is_some());
        let Some(limit) = policy.and_then(|policy| policy.jobs_per_user) else { return };
        let runs = |other: &&JobHistory| {
            let Job { origin: theirs, open, .. } = &other.job;
            (&theirs.tenant, &theirs.user_id) == (&origin.tenant, &origin.user_id)
                && !other.job.has_ended()
                && !open.is_empty()
        };
        let running = self.living().filter(runs).count();
        promise!(
            self,
            running <= limit as usize,
            "{running} jobs of {:?} run at once",
            origin.user_id
        );
    }

    fn look_at_chunk(&mut self, world: &World, nonce: Nonce, index: u32, put: &Put, writer: usize) {
        let history = self.jobs.get_mut(&nonce).unwrap();
        if history.chunks.get(&index).is_some_and(|old| old.version == put.version) {
            return;
        }
        history.chunk_writes += 1;
        let old = self.jobs[&nonce].chunks.get(&index);
        let (chunk, now): (Chunk, _) = (decode(&put.value).unwrap(), world.now());
        let (name, generation) =
            (format!("chunk {index} of {}", self.jobs[&nonce].job.id), chunk.generation);
        // A flow's row also lists its blobs, and the last error of each call that it has begun.
        let listed = 80 * chunk.history.segments.len() + 640 * chunk.calls.len().saturating_sub(1);
        promise!(
            self,
            put.value.len() <= (INLINE_BYTES_MAX + 1024 + listed).min(RECORD_BYTES_MAX),
            "the record of {name} is too large"
        );
        if let Some(Stored { chunk: old, claim, .. }) =
            old.filter(|_| !self.jobs[&nonce].is_deleted)
        {
            let is_retry = old.failure().is_some() && generation == old.generation + 1;
            let goes_on = old.settlement().is_none() && generation == old.generation;
            promise!(self, is_retry || goes_on, "{name} was settled, and then written again");
            let is_takeover = chunk.takeovers > old.takeovers;
            if let Some(claim) = claim.filter(|_| is_takeover) {
                let is_fair =
                    !self.has_been_well(self.claims[claim].process, self.claims[claim].at);
                promise!(self, is_fair, "{name} was taken from a healthy worker");
                self.claims[claim].was_lost = true;
            }
        }
        let claim = matches!(chunk.state, ChunkState::Claimed { .. }).then_some(self.claims.len());
        if let Some(number) = claim {
            self.claims.push(Claim {
                nonce,
                index,
                generation,
                process: writer,
                at: now,
                acknowledged: None,
                was_lost: false,
            });
            self.claim_numbers.insert(put.version.0, number);
            self.processes[writer].unused_claims.push(number);
        }
        let history = self.jobs.get_mut(&nonce).unwrap();
        if let Some(settlement) = chunk.settlement().filter(|_| !history.is_deleted) {
            let text = settlement.text.as_ref().and_then(|text| bytes_of(world, text));
            let text = text.map(|text| String::from_utf8(text.into()).unwrap());
            history.settled.insert((index, generation), (chunk.clone(), text));
        }
        history.chunks.insert(index, Stored { chunk, version: put.version, claim });
    }
}

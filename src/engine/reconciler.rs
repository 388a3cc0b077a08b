//! Does everything that a chunk needs except its calls: takes it over from a dead worker, or
//! settles it when it is canceled or out of attempts. Workers and the sweeper both use it.

use std::sync::Arc;
use std::time::Duration;

use super::error::Result;
use super::job_cache::{JobCache, JobHandle};
use super::liveness::Liveness;
use super::shared::Shared;
use crate::domain::{
    Chunk, ChunkRef, ChunkState, Event, Failure, Job, Money, NextAction, Settled, Timestamp,
};
use crate::ports::{Clock, Expect, PortResult, Version, Written};
use crate::records::{PreparedWrite, Records, Versioned, decoded, keys};

/// What a worker may need beyond a call's timeout: for a probe, and for storing the outcome.
const CALL_OVERHEAD_MAX: Duration = Duration::from_secs(60);

/// A chunk as it was last read, with the version that its next write is conditional on.
#[derive(Clone, Debug)]
pub struct VersionedChunk {
    pub index: u32,
    /// Boxed: a task holds several of these, and there are thousands of tasks.
    pub chunk: Box<Chunk>,
    version: Option<Version>,
}

impl VersionedChunk {
    /// A new chunk has no stored record. A reopened one has the record of its previous generation.
    pub fn new(wanted: ChunkRef, stored: Option<Versioned<Chunk>>, job: &Job) -> Self {
        let version = stored.as_ref().map(|stored| stored.version);
        let chunk = match stored.map(|stored| stored.value) {
            Some(chunk) if chunk.generation >= wanted.generation => chunk.upgraded(job),
            Some(earlier) => earlier.reopened(wanted.generation, job),
            None => Chunk::new(wanted.generation, job),
        };
        Self { index: wanted.index, chunk: Box::new(chunk), version }
    }

    pub fn reference(&self) -> ChunkRef {
        ChunkRef { index: self.index, generation: self.chunk.generation }
    }

    pub fn mark_stored(&mut self, write: &PreparedWrite) {
        self.version = Some(write.version);
    }

    /// Takes in the result of `write`. Returns false if someone else changed the chunk first, in
    /// which case `self` becomes what they stored.
    pub fn update(
        &mut self,
        write: &PreparedWrite,
        written: Written,
        job: &Job,
    ) -> PortResult<bool> {
        let Written::Conflict(stored) = written else {
            self.mark_stored(write);
            return Ok(true);
        };
        *self = Self::new(self.reference(), decoded(stored)?, job);
        Ok(false)
    }
}

pub enum Reconciled {
    /// This event must be reported to the job.
    Report(Event),
    /// A live worker has claimed it, or it is backing off.
    Busy {
        until: Timestamp,
        is_claimed: bool,
        /// The provider's refusal, if that is what it waits after.
        refusal: Option<Failure>,
    },
    Callable(VersionedChunk),
    Unwanted,
}

/// Reads and writes chunk records.
pub struct Reconciler {
    records: Records,
    clock: Clock,
    jobs: Arc<JobCache>,
    liveness: Arc<Liveness>,
}

impl Reconciler {
    pub fn new(shared: &Shared, jobs: &Arc<JobCache>, liveness: &Arc<Liveness>) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            jobs: jobs.clone(),
            liveness: liveness.clone(),
        }
    }

    pub async fn load(&self, job: &Job, wanted: ChunkRef) -> PortResult<VersionedChunk> {
        Ok(VersionedChunk::new(
            wanted,
            self.records.get(&keys::chunk(job.nonce, wanted.index)).await?,
            job,
        ))
    }

    /// A write that applies only if the chunk is unchanged since it was read. This is the fence
    /// that stops a worker that has lost its claim.
    pub fn fenced_write(&self, job: &Job, current: &VersionedChunk) -> PreparedWrite {
        let fence = current.version.map_or(Expect::Absent, Expect::Version);
        self.records.prepare(keys::chunk(job.nonce, current.index), &*current.chunk, fence)
    }

    /// A fenced write. Returns whether it applied. Either way, `current` is then as it is stored.
    pub async fn write(&self, job: &Job, current: &mut VersionedChunk) -> PortResult<bool> {
        let write = self.fenced_write(job, current);
        current.update(&write, self.records.apply(&write.write).await?, job)
    }

    /// After the clock has jumped forward, every call looks overdue. Until the calls from before the
    /// jump must have ended, only its owner's death ends a claim.
    fn next_action(&self, current: &VersionedChunk, job: &Job) -> NextAction {
        let action = current.chunk.next_action(current.index, job, self.clock.now());
        match (action, &current.chunk.state) {
            (NextAction::TakeOver, ChunkState::Claimed { owner, .. })
                if self
                    .liveness
                    .may_have_jumped_within(job.options.timeout + CALL_OVERHEAD_MAX) =>
            {
                NextAction::CheckOwner(*owner)
            }
            (action, _) => action,
        }
    }

    pub async fn reconcile(
        &self,
        handle: &JobHandle,
        mut current: VersionedChunk,
    ) -> Result<Reconciled> {
        loop {
            let job = self.jobs.catch_up(handle, current.chunk.revision).await?;
            let action = self.next_action(&current, &job);
            match action {
                NextAction::Nothing => return Ok(Reconciled::Unwanted),
                NextAction::Call => return Ok(Reconciled::Callable(current)),
                NextAction::Wait(until) => {
                    let refusal = current.chunk.refusal().cloned();
                    return Ok(Reconciled::Busy { until, is_claimed: false, refusal });
                }
                NextAction::BackOff(until) => {
                    let (chunk, number) = (current.reference(), current.chunk.backoffs);
                    return Ok(Reconciled::Report(Event::BackingOff { chunk, number, until }));
                }
                NextAction::Report => {
                    return Ok(settled(&current).map_or(Reconciled::Unwanted, Reconciled::Report));
                }
                NextAction::Settle(verdict) => current.chunk.settle(verdict),
                NextAction::TakeOver => current.chunk.take_over(&job),
                NextAction::CheckOwner(owner) => match self.liveness.alive_until(owner).await? {
                    Some(until) => {
                        return Ok(Reconciled::Busy { until, is_claimed: true, refusal: None });
                    }
                    None => current.chunk.take_over(&job),
                },
            }
            self.write(&job, &mut current).await?;
        }
    }

    /// For an unclaimed chunk that cannot afford `wanted` in this revision of its job. Returns the
    /// event to report or, if someone else has changed the chunk, the chunk as it is now.
    ///
    /// The job will free the chunk's unspent reservation. The fenced write comes first, so that no
    /// worker with an older copy of the job can still claim the chunk on that reservation.
    pub async fn ask_for_funds(
        &self,
        job: &Job,
        mut current: VersionedChunk,
        wanted: Money,
    ) -> Result<Result<Event, VersionedChunk>> {
        let revision = job.revision;
        current.chunk.revision = revision;
        if !self.write(job, &mut current).await? {
            return Ok(Err(current));
        }
        let (chunk, spent) = (current.reference(), current.chunk.bill.spent());
        Ok(Ok(Event::OutOfFunds { chunk, revision, spent, wanted }))
    }
}

fn settled(current: &VersionedChunk) -> Option<Event> {
    let settlement = current.chunk.settlement()?;
    Some(Event::Settled(Settled {
        chunk: current.reference(),
        verdict: settlement.verdict.clone(),
        text_bytes: settlement.text.as_ref().map_or(0, |text| text.size()),
        bill: current.chunk.bill,
        steps: current.chunk.steps.clone(),
    }))
}

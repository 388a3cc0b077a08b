//! The events that workers report to a job. They may come late, twice or out of order, so one that
//! does not match the job's current state is ignored.

use serde::{Deserialize, Serialize};

use super::{BatchEvent, Job, Parking, Planning, State, Wait, Woken};
use crate::domain::{
    Bill, ChunkRef, Failure, JobOptions, ManifestId, Money, StepProgress, Timestamp, Verdict,
    WorkerId, code,
};

#[derive(Clone, Debug)]
pub enum Event {
    /// A worker has begun on the job.
    Started,
    Settled(Settled),
    /// The messages that this revision issued are in the queue.
    Sent {
        revision: u64,
    },
    /// The sweeper has checked an overdue chunk. If its message is `lost`, it needs a new one.
    Checked {
        index: u32,
        revision: u64,
        lost: bool,
    },
    /// The chunk's next call does not fit its reservation, as of the job's `revision`.
    OutOfFunds {
        chunk: ChunkRef,
        revision: u64,
        spent: Money,
        /// The worst case of the calls that it wants to start.
        wanted: Money,
    },
    /// The chunk has begun its backoff of this `number`, and needs no place until it ends.
    BackingOff {
        chunk: ChunkRef,
        number: u32,
        until: Timestamp,
    },
    Parked(Box<Parking>),
    /// From the worker that drives the job's batches.
    Batch {
        reporter: WorkerId,
        event: Box<BatchEvent>,
    },
    /// This many calls in flight would fill the provider's quota.
    MoreConcurrency(u32),
    Planned {
        asked_in: u64,
        planned: Planned,
    },
    Waiting(Wait),
    /// The provider has answered a probe.
    OutageOver,
    /// A worker cannot continue until a person acts. `revision` is the job's, as that worker knew
    /// it.
    Blocked {
        reason: Failure,
        revision: u64,
    },
}

#[derive(Clone, Debug)]
pub struct Settled {
    pub chunk: ChunkRef,
    pub verdict: Verdict,
    pub text_bytes: u64,
    pub bill: Bill,
    pub steps: Vec<StepProgress>,
}

/// How many chunks a job has, and where they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputSize {
    pub manifest: ManifestId,
    pub positions: u32,
    pub chunks: u32,
    /// The size of request that a chunk reserves for when it opens. A longer one asks for more.
    pub request_bytes: u64,
}

/// What the planner has found.
#[derive(Clone, Debug)]
pub enum Planned {
    /// `last` if nothing will be left to reduce once these chunks are answered.
    Extended {
        size: InputSize,
        last: bool,
    },
    /// An upload has turned out to be an OpenAI batch file, which brings its own models.
    BatchFile {
        size: InputSize,
        options: Box<JobOptions>,
    },
    NothingMore,
    Impossible(Failure),
}

/// Chunks to open again. Unlike an [`Event`], this is valid only for the version of the job
/// that was current before the chunks were read.
#[derive(Clone, Debug, Default)]
pub struct Reopening {
    /// Failed chunks, each with its error's code.
    pub failed: Vec<(ChunkRef, String)>,
    /// How far a retry's search has come.
    pub searched_to: Option<u32>,
    /// The rows that have returned from batches.
    pub woken: Vec<Woken>,
}

impl Job {
    /// Returns the position, if any, that the event adds to the journal.
    pub(super) fn apply(&mut self, event: &Event, now: Timestamp) -> Option<ChunkRef> {
        match event {
            Event::Started => self.started_at = self.started_at.or(Some(now)),
            Event::Settled(settled) => return self.count_settled(settled, now),
            Event::Sent { revision } => self.mark_sent(*revision),
            Event::Checked { index, revision, lost } => {
                self.mark_checked(*index, *revision, *lost, now)
            }
            Event::OutOfFunds { chunk, revision, spent, wanted } => {
                self.mark_out_of_funds(*chunk, *revision, *spent, *wanted)
            }
            Event::BackingOff { chunk, number, until } => {
                self.begin_backoff(*chunk, *number, *until)
            }
            Event::Parked(parking) => self.park(parking, now),
            Event::Batch { reporter, event } => self.apply_batch_event(*reporter, event, now),
            Event::MoreConcurrency(useful) => {
                self.grown_concurrency = self.grown_concurrency.max(*useful)
            }
            Event::Planned { asked_in, planned } => self.apply_planned(*asked_in, planned),
            Event::Waiting(wait) => self.waiting = Some(wait.clone()),
            Event::OutageOver => self.forget_outage(),
            Event::Blocked { reason, revision } => {
                // Ignore a call from before a resume: its cause may have been fixed since.
                if self.is_active() && *revision >= self.resumed.revision {
                    self.state = State::Paused(reason.clone());
                }
            }
        }
        None
    }

    fn count_settled(&mut self, settled: &Settled, now: Timestamp) -> Option<ChunkRef> {
        let ChunkRef { index, generation } = settled.chunk;
        self.open.get(index).filter(|open| open.generation == generation)?;
        self.open.0.remove(&index);

        let cell = self.cell_of(index);
        self.counters.charge(settled.bill);
        self.counters.count_steps(&settled.steps);
        self.counters.count(&settled.verdict, settled.text_bytes, cell);
        self.started_at = self.started_at.or(Some(now));
        if settled.verdict == Verdict::Answered {
            self.forget_outage();
        }
        cell.map(|_| settled.chunk)
    }

    fn forget_outage(&mut self) {
        self.waiting.take_if(|wait| wait.reason.code == code::OUTAGE);
    }

    fn mark_sent(&mut self, revision: u64) {
        self.mark_driver_request_sent(revision);
        for dispatch in self.dispatches_mut().filter(|dispatch| dispatch.revision == revision) {
            dispatch.sent = true;
        }
    }

    fn mark_checked(&mut self, index: u32, revision: u64, lost: bool, now: Timestamp) {
        let Some(open) = self.open.0.get_mut(&index) else { return };
        let dispatch = &mut open.dispatch;
        if dispatch.revision == revision {
            *dispatch =
                if lost { dispatch.reissued(self.revision, now) } else { dispatch.checked(now) };
        }
    }

    fn apply_planned(&mut self, request: u64, planned: &Planned) {
        if !matches!(self.planning, Planning::Asked { asked_in, .. } if asked_in == request) {
            return;
        }
        self.planning = Planning::Complete;
        match planned {
            Planned::Extended { size, last } => {
                self.size = Some(*size);
                if !last {
                    self.planning = Planning::Needed;
                }
            }
            Planned::BatchFile { size, options } => {
                self.size = Some(*size);
                // A resume may have changed the budget since the planner read the job.
                self.options =
                    JobOptions { budget: self.options.budget, ..JobOptions::clone(options) };
            }
            Planned::NothingMore => {}
            Planned::Impossible(failure) => self.state = State::Failed(failure.clone()),
        }
    }
}

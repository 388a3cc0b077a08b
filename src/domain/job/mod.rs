//! The job record: small, and the only place where a job's state changes.

mod advance;
mod batching;
mod command;
mod counters;
mod due;
mod event;
mod failures;
mod format_1;
mod funds;
mod map;
mod open;
mod window;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::advance::{Context, Effects};
pub use self::batching::{BatchEvent, BatchTask, Batching, Parking, PendingBatch, Returned, Woken};
pub use self::command::{Command, Rejected};
pub use self::counters::Counters;
pub use self::event::{Event, InputSize, Planned, Reopening, Settled};
pub use self::failures::{
    FailedChunk, FailureIndex, FailurePage, IndexedFailures, LetterChange, LetterState,
    gets_dead_letter,
};
pub use self::funds::{Allowance, Spending};
pub use self::map::{ChunkMap, MapCell};
pub use self::open::{Backoff, Dispatch, OpenChunk, OpenSet};
use super::{
    ACCOUNT_SHARDS, Digest, Failure, JobId, JobOptions, JobRef, Money, Nonce, Timestamp, WorkerId,
};

/// A job's state. Its chunks share one range of indices: first the input's positions, then each
/// round of the reduce.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Job {
    pub id: JobId,
    pub nonce: Nonce,
    pub origin: Origin,
    pub options: JobOptions,
    /// Counts the changes to this record.
    pub revision: u64,
    pub state: State,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub resumed: Resumed,
    /// The `promptmill run` process that works on this job alone, through a private queue.
    pub runner: Option<WorkerId>,
    pub admission: JobAdmission,
    pub waiting: Option<Wait>,
    /// When the sweeper should advance the job, if nothing else has by then.
    pub due: Option<Timestamp>,

    /// `None` until the input has been split.
    pub size: Option<InputSize>,
    pub planning: Planning,
    /// The next chunk to release.
    pub next: u32,
    pub open: OpenSet,
    /// The chunks that a retry or a redrive has yet to search for failures.
    #[serde(with = "crate::domain::as_pair")]
    pub retrying: Option<Range<u32>>,
    pub ever_reopened: bool,

    pub counters: Counters,
    /// How many entries the journal has.
    pub journal_len: u64,
    /// Whether the tenant's budget bounds this job.
    pub tenant_capped: bool,
    /// This job's spending, as last added to the tenant's account.
    pub accounted: Spending,
    /// Format 1 reserved calls, not amounts. This is the amount that each such call is worth.
    #[serde(default)]
    pub(super) format_1_worst_call: Money,
    /// The retry in progress comes from repeating `run`, so it skips the rows in which a tool may
    /// have acted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_rerun: bool,
    /// The shard of the tenant's account that holds `accounted`.
    #[serde(default)]
    pub account_shard: u8,
    #[serde(default, skip_serializing_if = "IndexedFailures::is_empty")]
    pub indexed_failures: IndexedFailures,
    /// The concurrency that workers have found useful, where none was given.
    #[serde(default, skip_serializing_if = "super::is_default")]
    grown_concurrency: u32,
    #[serde(default, skip_serializing_if = "Batching::is_unused")]
    pub batching: Arc<Batching>,
    /// It has been deleted, and is kept out of sight only until its batches have been canceled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted: bool,
}

/// Who asked for a job, and how a repeat of the request finds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub tenant: String,
    pub user_id: Option<String>,
    pub created_at: Timestamp,
    /// The hash of the whole request, including its input.
    pub fingerprint: Digest,
    /// The key in the request index, by which a repeat without an idempotency key finds this job.
    pub index_key: Option<Digest>,
    pub reduces: bool,
    /// Whether it has a webhook.
    pub notifies: bool,
    /// Whether it was made through OpenAI's Batches API.
    pub is_api_batch: bool,
    /// For a job of `run`: of its input and its calls, whichever provider they go to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Digest>,
    /// The name that it was given, or else its input's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Active,
    Paused(Failure),
    Succeeded,
    Failed(Failure),
    /// Stopped for good. What is unfinished reads as canceled.
    Halted(Halt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Halt {
    Canceled,
    Deadline,
}

/// The job's latest resume, which gave every open chunk a new message. Older messages are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resumed {
    pub revision: u64,
    pub at: Timestamp,
}

/// Whether the job may run, if its tenant limits how many jobs each user runs at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobAdmission {
    Unlimited,
    Awaited,
    Taken,
}

/// Whether the planner has chunks to add: those of an upload, or of the next round of a reduce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Planning {
    /// Ask the planner once every chunk has settled.
    Needed,
    Asked {
        asked_in: u64,
        dispatch: Dispatch,
    },
    Complete,
}

/// What an active job is held up by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub reason: Failure,
    /// When this expires. A worker that is still waiting then reports it again.
    pub until: Timestamp,
    /// The reason is an outage of a provider that has never answered.
    #[serde(default)]
    pub provider_never_answered: bool,
}

impl Wait {
    pub fn new(reason: Failure, until: Timestamp) -> Self {
        Self { reason, until, provider_never_answered: false }
    }
}

impl Job {
    pub fn new(reference: JobRef, origin: Origin, options: JobOptions) -> Self {
        Self {
            id: reference.id,
            nonce: reference.nonce,
            origin,
            options,
            revision: 0,
            state: State::Active,
            started_at: None,
            ended_at: None,
            resumed: Resumed::default(),
            runner: None,
            admission: JobAdmission::Unlimited,
            waiting: None,
            due: None,
            size: None,
            planning: Planning::Needed,
            next: 0,
            open: OpenSet::default(),
            retrying: None,
            ever_reopened: false,
            counters: Counters::default(),
            journal_len: 0,
            tenant_capped: false,
            accounted: Spending::default(),
            account_shard: reference.nonce.shard(ACCOUNT_SHARDS),
            format_1_worst_call: Money::ZERO,
            is_rerun: false,
            grown_concurrency: 0,
            batching: Arc::default(),
            is_deleted: false,
            indexed_failures: IndexedFailures::default(),
        }
    }

    /// For an input that was split before the job was stored.
    pub fn with_size(self, size: InputSize) -> Self {
        let planning = if self.origin.reduces { Planning::Needed } else { Planning::Complete };
        Self { size: Some(size), planning, ..self }
    }

    pub fn reference(&self) -> JobRef {
        JobRef { id: self.id, nonce: self.nonce }
    }

    /// A copy to keep during a call. Otherwise the calls in flight would keep the open sets of many
    /// revisions in memory.
    pub fn without_open_chunks(&self) -> Self {
        Self { open: OpenSet::default(), ..self.clone() }
    }

    pub fn positions(&self) -> u32 {
        self.size.map_or(0, |size| size.positions)
    }

    pub fn chunks(&self) -> u32 {
        self.size.map_or(0, |size| size.chunks)
    }

    /// The queue that its messages go to.
    pub fn queue(&self) -> String {
        self.runner.map_or_else(|| self.options.queue.clone(), |_| format!("run-{}", self.nonce))
    }

    /// How many calls one chunk may have in flight. A runner bounds the job's calls with its slots.
    /// In a fleet each unfinished chunk gets an equal share, which only grows as the job goes on.
    pub fn calls_per_chunk(&self) -> usize {
        let unfinished = self.open.len() + self.unopened() as usize;
        let sharers = if self.runner.is_some() { 1 } else { unfinished.max(1) };
        (self.concurrency() as usize / sharers).max(1)
    }

    /// How many chunks an active job has yet to open. No queue has a message for them. A job
    /// that waits for its start time has no backlog.
    pub fn backlog(&self) -> u32 {
        let awaits_start = self.options.run_at.is_some() && self.next == 0;
        if self.is_active() && !awaits_start { self.unopened() } else { 0 }
    }

    /// The chunks that have never been opened, plus the failed ones that a retry may reopen.
    fn unopened(&self) -> u32 {
        let to_retry = if self.retrying.is_some() { self.counters.failures } else { 0 };
        self.chunks() - self.next + to_retry
    }

    /// Whether the retry in progress leaves a chunk with this error as it is.
    pub fn retry_skips(&self, error_code: &str) -> bool {
        self.is_rerun && self.retrying.is_some() && error_code == super::code::TOOL_OUTCOME_UNKNOWN
    }

    pub fn is_active(&self) -> bool {
        self.state == State::Active
    }

    /// Whether it was canceled or has passed its deadline, and so can never run again.
    pub fn is_halted(&self) -> bool {
        matches!(self.state, State::Halted(_))
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.state, State::Active | State::Paused(_))
    }

    /// It has ended, and no result is still to come.
    pub fn is_final(&self) -> bool {
        self.has_ended() && self.open.is_empty() && self.batching.is_idle()
    }

    /// Whether a retry can look for more failed chunks right now.
    pub fn is_searching(&self) -> bool {
        self.retrying.is_some()
            && self.is_active()
            && self.room_for_new_rows() > 0
            && !self.is_capped()
    }

    pub fn current_wait(&self, now: Timestamp) -> Option<&Wait> {
        self.waiting.as_ref().filter(|wait| self.is_active() && now < wait.until)
    }

    fn plan_dispatch(&self) -> Option<Dispatch> {
        match self.planning {
            Planning::Asked { dispatch, .. } => Some(dispatch),
            Planning::Needed | Planning::Complete => None,
        }
    }
}

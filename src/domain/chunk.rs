//! The chunk record: one position of a job, from its first claim to its answer or error.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    BACKOFF_MAX, Bill, CallId, Digest, Failure, History, Job, Money, OpenCall, Provenance, Quote,
    State, StepProgress, Timestamp, Usage, WorkerId, code, is_default, unknown_outcome,
};

/// After this many takeovers the chunk fails, since it is probably what kills its workers.
const TAKEOVERS_MAX: u32 = 7;

/// Bytes that are stored in their record, or in a blob if they would make it large.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Payload {
    Inline(Bytes),
    Blob { name: String, len: u64 },
}

impl Payload {
    pub fn size(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::Blob { len, .. } => *len,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chunk {
    /// Starts at 0. Each retry or redrive of the failed chunk adds 1.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: u32,
    /// The job's revision when this generation began, or last asked for funds. A worker with an
    /// older copy of the job has to read it again.
    pub revision: u64,
    pub state: ChunkState,
    /// When the chunk deadline began to run.
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub bill: Bill,
    /// The attempts that all its calls have used, added up.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub takeovers: u32,
    /// Counts the waits that were long enough for the job to give this chunk's place to another.
    #[serde(skip_serializing_if = "is_default")]
    pub backoffs: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<OpenCall>,
    /// Empty in a job with a single prompt, as is `steps`.
    #[serde(skip_serializing_if = "History::is_empty")]
    pub history: History,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepProgress>,
    /// Set when one call has failed for good while others are in flight. The row settles with this
    /// failure once they have ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing: Option<Box<Settlement>>,
    /// What the job has reserved for it since it was last parked to wait for a batch.
    #[serde(skip_serializing_if = "is_default")]
    pub batch_reservation: Money,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ChunkState {
    Waiting {
        not_before: Timestamp,
    },
    Claimed {
        owner: WorkerId,
        until: Timestamp,
        /// The worst case of the calls that the owner may have started. `None` only in format 1.
        #[serde(default)]
        in_flight: Option<Money>,
    },
    Settled(Settlement),
}

impl Default for ChunkState {
    fn default() -> Self {
        Self::Waiting { not_before: Timestamp(0) }
    }
}

/// A chunk's final result in this generation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settlement {
    pub verdict: Verdict,
    /// A failed chunk keeps whatever was generated.
    pub text: Option<Payload>,
    /// The key by which later jobs may find this answer.
    pub cached_as: Option<Digest>,
    /// `None` if no call to a model settled the chunk, and in format 1.
    #[serde(default)]
    pub provenance: Option<Box<Provenance>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Answered,
    /// Answered by an earlier job, at no cost.
    Reused,
    Failed(Failure),
    Canceled,
}

impl Verdict {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Answered | Self::Reused)
    }
}

impl From<Verdict> for Settlement {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, text: None, cached_as: None, provenance: None }
    }
}

/// What a chunk needs next.
#[derive(Debug, PartialEq)]
pub enum NextAction {
    /// It has settled: report that to its job.
    Report,
    /// Settle it without a call.
    Settle(Verdict),
    /// The named worker has claimed it. If that worker has died, take it over.
    CheckOwner(WorkerId),
    /// Its claim has expired: take it over.
    TakeOver,
    Wait(Timestamp),
    /// To give up its place in the job until then.
    BackOff(Timestamp),
    /// Make its calls, if [`Chunk::can_afford`] them.
    Call,
    /// There is nothing to do now. If that changes, the job sends a new message.
    Nothing,
}

impl Chunk {
    pub fn new(generation: u32, job: &Job) -> Self {
        Self { generation, revision: job.revision, ..Self::default() }
    }

    /// Starts a later generation. The finished calls are kept, so the row continues from where it
    /// failed.
    pub fn reopened(self, generation: u32, job: &Job) -> Self {
        Self {
            calls: self.calls.iter().filter_map(OpenCall::reopened).collect(),
            steps: self.steps.iter().map(StepProgress::reopened).collect(),
            history: self.history.clone().restored(self.text()),
            ..Self::new(generation, job)
        }
    }

    /// Turns format 1's count of unconfirmed calls into an amount.
    pub fn upgraded(mut self, job: &Job) -> Self {
        self.bill.upgrade(job.format_1_worst_call);
        self
    }

    pub fn settlement(&self) -> Option<&Settlement> {
        match &self.state {
            ChunkState::Settled(settlement) => Some(settlement),
            ChunkState::Waiting { .. } | ChunkState::Claimed { .. } => None,
        }
    }

    pub fn text(&self) -> Option<&Payload> {
        self.settlement()?.text.as_ref()
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.settlement()?.verdict {
            Verdict::Failed(failure) => Some(failure),
            Verdict::Answered | Verdict::Reused | Verdict::Canceled => None,
        }
    }

    pub fn provenance(&self) -> Option<&Provenance> {
        self.settlement()?.provenance.as_deref()
    }

    /// The usage behind a single prompt's result, even if an earlier job paid for it.
    pub fn usage(&self) -> Usage {
        self.provenance().and_then(|call| call.original_usage).unwrap_or(self.bill.usage)
    }

    /// The provenance of a copy of this chunk's answer.
    pub fn provenance_for_reuse(&self) -> Option<Box<Provenance>> {
        let original_usage = Some(self.usage());
        self.provenance().map(|call| Box::new(Provenance { original_usage, ..call.clone() }))
    }

    pub fn cached_as(&self) -> Option<Digest> {
        self.settlement()?.cached_as
    }

    /// Looks only at the recent part of the history.
    pub fn has_answer_for(&self, key: Digest) -> bool {
        self.cached_as() == Some(key)
            || self.history.recent.iter().any(|entry| entry.cache_key == Some(key))
    }

    /// The keys of the cache entries that may point to this chunk, except those in its history.
    pub fn cache_keys(&self) -> impl Iterator<Item = Digest> {
        self.calls.iter().filter_map(|call| call.cache_key).chain(self.cached_as())
    }

    /// Whether a worker that has claimed it may yet come back with an answer.
    pub fn may_be_answered_late(&self) -> bool {
        self.takeovers > 0 || matches!(self.state, ChunkState::Claimed { .. })
    }

    pub fn call(&self, id: CallId) -> Option<&OpenCall> {
        self.calls.iter().find(|call| call.id == id)
    }

    /// Adds the call if it is new.
    pub fn call_mut(&mut self, id: CallId) -> &mut OpenCall {
        let place = self.calls.iter().position(|call| call.id == id).unwrap_or_else(|| {
            // Most chunks have one call at a time, and thousands of them are in memory.
            self.calls.reserve_exact(1);
            self.calls.push(OpenCall { id, ..OpenCall::default() });
            self.calls.len() - 1
        });
        &mut self.calls[place]
    }

    fn last_failure(&self) -> Option<&Failure> {
        self.calls.iter().rev().find_map(|call| call.last_failure.as_deref())
    }

    /// Its last failure, if that was the provider asking to slow down.
    pub fn refusal(&self) -> Option<&Failure> {
        self.last_failure().filter(|failure| failure.code == code::RATE_LIMITED)
    }

    pub fn next_action(&self, index: u32, job: &Job, now: Timestamp) -> NextAction {
        let Some(open) = job.open.get(index).filter(|open| open.generation == self.generation)
        else {
            return NextAction::Nothing;
        };
        let not_before = match self.state {
            ChunkState::Settled(_) => return NextAction::Report,
            ChunkState::Claimed { owner, until, .. } if now < until => {
                return NextAction::CheckOwner(owner);
            }
            ChunkState::Claimed { .. } => return NextAction::TakeOver,
            ChunkState::Waiting { not_before } => not_before,
        };
        match job.state {
            State::Active => {}
            State::Halted(_) => return NextAction::Settle(Verdict::Canceled),
            State::Paused(_) | State::Succeeded | State::Failed(_) => return NextAction::Nothing,
        }
        let deadline = self.deadline(job);
        let wait_ends = deadline.map_or(not_before, |deadline| deadline.min(not_before));
        if let Some(failing) = &self.failing {
            NextAction::Settle(failing.verdict.clone())
        } else if let Some(failure) =
            self.reason_to_give_up(job, deadline.is_some_and(|at| at <= now))
        {
            NextAction::Settle(Verdict::Failed(failure))
        } else if open.backoff.until.is_some() {
            NextAction::Nothing
        } else if open.backoff.number < self.backoffs && !open.needs_funds {
            NextAction::BackOff(wait_ends)
        } else if now < not_before && !self.began_in_the_future(now) {
            NextAction::Wait(wait_ends)
        } else if open.needs_funds {
            NextAction::Nothing
        } else {
            NextAction::Call
        }
    }

    /// Whether a call may start. `worst_case` is its own plus that of the chunk's calls in flight,
    /// and `limit` comes from [`Job::spending_limit`].
    pub fn can_afford(&self, worst_case: Money, limit: Option<Money>) -> bool {
        worst_case.is_zero() || limit.is_none_or(|limit| self.bill.spent() + worst_case <= limit)
    }

    /// Then the clock has been set back, and the end of the chunk's backoff means nothing.
    fn began_in_the_future(&self, now: Timestamp) -> bool {
        self.started_at.is_some_and(|started_at| started_at > now + BACKOFF_MAX)
    }

    /// Time spent paused does not count: a resume starts the clock again.
    pub fn deadline(&self, job: &Job) -> Option<Timestamp> {
        Some(self.started_at?.max(job.resumed.at) + job.options.chunk_deadline?)
    }

    fn reason_to_give_up(&self, job: &Job, is_overdue: bool) -> Option<Failure> {
        if let Some(call) = self.calls.iter().find(|call| call.attempts >= job.options.max_attempts)
        {
            return call.last_failure.as_deref().cloned();
        }
        if self.takeovers >= TAKEOVERS_MAX {
            let message = format!(
                "{TAKEOVERS_MAX} workers died or hung while on this row; check their memory and logs, then retry"
            );
            return Some(Failure::new(code::WORKER_LOST, message));
        }
        let limit = job.options.chunk_deadline.filter(|_| is_overdue)?.as_secs_f64();
        let last = self.last_failure().map(|last| format!(" (last: {last})")).unwrap_or_default();
        Some(Failure::new(
            code::DEADLINE,
            format!("no answer within the row's deadline of {limit} s{last}"),
        ))
    }

    /// Starts the chunk deadline, unless it is already running.
    pub fn start(&mut self, now: Timestamp) -> &mut Self {
        self.started_at.get_or_insert(now);
        self
    }

    /// `in_flight` is the worst case of all the calls that may run until the chunk's next write.
    pub fn claim(&mut self, owner: WorkerId, until: Timestamp, in_flight: Money) {
        self.state = ChunkState::Claimed { owner, until, in_flight: Some(in_flight) };
    }

    /// Of the `needed` calls, keeps those that have begun, and new ones only while there is room.
    /// Each call in backoff keeps its last error in this record, whose size is limited.
    pub fn limit_open_calls(&self, needed: &mut Vec<CallId>) {
        const OPEN_CALLS_MAX: usize = 128;
        let has_begun = |id: &CallId| self.call(*id).is_some();
        let mut room =
            0..OPEN_CALLS_MAX.saturating_sub(needed.iter().filter(|id| has_begun(id)).count());
        needed.retain(|id| has_begun(id) || room.next().is_some());
    }

    /// Gives up the claim. The chunk then waits until the earliest of the `needed` calls may be
    /// made.
    pub fn release(&mut self, needed: &[CallId]) {
        let ready_at = |id: &CallId| self.call(*id).map(|call| call.not_before).unwrap_or_default();
        self.state = ChunkState::Waiting {
            not_before: needed.iter().map(ready_at).min().unwrap_or_default(),
        };
    }

    /// Marks exactly these calls, each with its cache key, as waiting for a batch. `worst_case` is
    /// theirs together.
    pub fn mark_for_batch(
        &mut self,
        calls: impl Iterator<Item = (CallId, Option<Digest>)>,
        worst_case: Money,
        job: &Job,
    ) {
        self.calls.iter_mut().for_each(|call| call.is_batched = false);
        for (id, cache_key) in calls {
            let call = self.call_mut(id);
            (call.is_batched, call.cache_key) = (true, cache_key);
        }
        (self.revision, self.batch_reservation) = (job.revision, self.bill.spent() + worst_case);
    }

    pub fn batched_calls(&self) -> impl Iterator<Item = CallId> {
        self.calls.iter().filter(|call| call.is_batched).map(|call| call.id)
    }

    pub fn is_batched(&self, id: CallId) -> bool {
        self.call(id).is_some_and(|call| call.is_batched)
    }

    pub fn unmark(&mut self, id: CallId) {
        self.calls.iter_mut().filter(|call| call.id == id).for_each(|call| call.is_batched = false);
    }

    /// Bills the marked calls at their worst case, since their usage will never be known. Returns
    /// whether there were any.
    pub fn write_off_batched_calls(&mut self) -> bool {
        let has_some = self.batched_calls().next().is_some();
        if has_some {
            self.bill.unconfirmed += self.batch_reservation - self.bill.spent();
            self.calls.iter_mut().for_each(|call| call.is_batched = false);
        }
        has_some
    }

    /// Clears a lost worker's claim. The usage of its calls in flight will never be known, so they
    /// are billed at their worst case.
    pub fn take_over(&mut self, job: &Job) {
        if let ChunkState::Claimed { in_flight, .. } = self.state {
            let worst_case = in_flight.unwrap_or(job.format_1_worst_call);
            self.bill.add_call(Quote { worst_case, ..Quote::default() }, None);
        }
        self.takeovers += 1;
        self.state = ChunkState::default();
    }

    /// Gives the chunk its result. A failure that is already in `failing` overrides `settlement`.
    /// If a tool may have acted, any failure becomes `tool_outcome_unknown`, so that the row runs
    /// again only when a person asks.
    pub fn settle(&mut self, settlement: impl Into<Settlement>) {
        let mut settlement =
            self.failing.take().map_or_else(|| settlement.into(), |failing| *failing);
        if let Verdict::Failed(failure) = &mut settlement.verdict
            && failure.code != code::TOOL_OUTCOME_UNKNOWN
            && self.calls.iter().any(|call| call.may_have_acted)
        {
            *failure =
                Failure { step: failure.step.take(), ..unknown_outcome(&failure.to_string()) };
        }
        self.history.leave_out(settlement.text.as_ref());
        self.calls.retain_mut(|call| {
            call.forget_attempts();
            call.may_have_acted
                || call.may_repeat
                || call.cache_key.is_some_and(|key| Some(key) != settlement.cached_as)
        });
        self.state = ChunkState::Settled(settlement);
    }
}

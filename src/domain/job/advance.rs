//! The job's state transition: apply the events, open as many chunks as fit, and end the job when
//! it is done.

use std::time::Duration;

use super::{
    Allowance, Dispatch, Event, Halt, Job, JobAdmission, OpenChunk, Planning, Reopening, State,
};
use crate::domain::{ChunkRef, Failure, Message, Task, Timestamp, code};

/// The facts from outside the job record that an advance depends on.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub now: Timestamp,
    /// How long a process has to send the messages that it issued. After that they are issued
    /// again.
    pub send_timeout: Duration,
    /// Whether the tenant's `jobs_per_user` limit lets this job run.
    pub is_admitted: bool,
    /// What the tenant's budget leaves to this job, if there is one.
    pub allowance: Option<Allowance>,
    /// Whether opening new chunks is left to a later advance, by another process.
    pub leaves_room: bool,
}

/// The caller commits the job together with `journal`, and only then sends `messages`.
#[derive(Debug, Default)]
pub struct Effects {
    pub journal: Vec<ChunkRef>,
    pub messages: Vec<Message>,
}

impl Job {
    /// Begins the next revision. A command may change it before it is advanced.
    pub fn successor(&self) -> Self {
        Self { revision: self.revision + 1, ..self.clone() }
    }

    pub fn is_unchanged_since(&self, earlier: &Self) -> bool {
        self.journal_len == earlier.journal_len && *self == earlier.successor()
    }

    pub fn advance(
        &mut self,
        events: &[Event],
        reopening: &Reopening,
        context: &Context,
    ) -> Effects {
        let (now, unreleased) = (context.now, self.next);
        self.tenant_capped = context.allowance.is_some();
        let journal: Vec<_> = events.iter().filter_map(|event| self.apply(event, now)).collect();
        self.journal_len += journal.len() as u64;
        self.revoke_if_over_budget(context);

        if !self.has_ended() && self.options.deadline.is_some_and(|deadline| deadline <= now) {
            self.halt(Halt::Deadline);
        }
        self.reopen(reopening, context);
        if self.admission == JobAdmission::Awaited && context.is_admitted {
            self.admission = JobAdmission::Taken;
        }
        self.pause_if_unbounded();
        self.take_back_if_late(context);
        self.wake(&reopening.woken, now);
        if self.may_start(now) {
            self.reissue_forgotten(context);
            self.release(context);
            self.request_planning(now);
        }
        self.conclude();
        self.release_runner_and_admission(now);
        self.request_driver(context);
        self.due = self.next_due(context);
        Effects { journal, messages: self.issued_messages(unreleased) }
    }

    /// How many more chunks the window and the budget allow.
    pub fn room(&self, context: &Context) -> usize {
        let is_admitted = self.admission != JobAdmission::Awaited || context.is_admitted;
        if is_admitted { self.room_for_new_rows().min(self.affordable_chunks(context)) } else { 0 }
    }

    fn may_start(&self, now: Timestamp) -> bool {
        self.is_active()
            && self.admission != JobAdmission::Awaited
            && self.options.run_at.is_none_or(|run_at| run_at <= now)
    }

    fn reopen(&mut self, reopening: &Reopening, context: &Context) {
        if self.is_halted() {
            return;
        }
        let room = self.room(context);
        let (fitting, left) = reopening.failed.split_at(reopening.failed.len().min(room));
        for (failed, code) in fitting {
            self.counters.uncount_failure(code, self.cell_of(failed.index));
            self.open_chunk(failed.index, failed.generation + 1, context.now);
            self.ever_reopened = true;
            self.plan_again();
            if self.has_ended() {
                self.state = State::Active;
            }
        }
        if let (Some(retrying), Some(searched_to)) = (&mut self.retrying, reopening.searched_to) {
            retrying.start = left
                .first()
                .map_or(searched_to, |(failed, _)| failed.index.min(searched_to))
                .max(retrying.start);
        }
        self.retrying
            .take_if(|retrying| retrying.start >= retrying.end || self.counters.failures == 0);
        if self.retrying.is_none() {
            self.indexed_failures.redrive_end = 0;
        }
    }

    /// Asks for planning again: a planner that is at work may have seen the reopened chunk as
    /// failed.
    pub(super) fn plan_again(&mut self) {
        if self.origin.reduces || self.size.is_none() {
            self.planning = Planning::Needed;
        }
    }

    /// Issues a message again if its sending was never confirmed, or if it asked for planning and
    /// got no answer.
    fn reissue_forgotten(&mut self, context: &Context) {
        let (revision, now) = (self.revision, context.now);
        let plan = self.plan_dispatch();
        for dispatch in self.dispatches_mut() {
            if dispatch.check_at(context.send_timeout) <= now
                && (!dispatch.sent || Some(*dispatch) == plan)
            {
                *dispatch = dispatch.reissued(revision, now);
            }
        }
    }

    /// Earlier positions first: those that need funds, those whose backoff is over, those of a
    /// retry, then new ones.
    fn release(&mut self, context: &Context) {
        self.fund_waiting_chunks(context);
        self.end_backoffs(context.now, context.now);
        let leaves_room = context.leaves_room && self.next < self.chunks();
        if self.retrying.is_none() && !leaves_room {
            for _ in 0..self.room(context).min((self.chunks() - self.next) as usize) {
                self.open_chunk(self.next, 0, context.now);
                self.next += 1;
            }
        }
        // With a place that no other chunk needs, a chunk waits out its backoff by a delayed message.
        if !leaves_room {
            self.end_backoffs(Timestamp(u64::MAX), context.now);
        }
        self.pause_if_out_of_money(context);
    }

    fn open_chunk(&mut self, index: u32, generation: u32, now: Timestamp) {
        let dispatch = Dispatch::new(self.revision, now);
        let open = OpenChunk::new(generation, dispatch, self.first_reservation());
        self.open.0.insert(index, open);
    }

    pub(super) fn is_drained(&self) -> bool {
        self.open.is_empty()
            && self.next == self.chunks()
            && self.retrying.is_none()
            && self.batching.is_idle()
    }

    fn request_planning(&mut self, now: Timestamp) {
        if self.planning == Planning::Needed && self.is_drained() {
            let dispatch = Dispatch::new(self.revision, now);
            self.planning = Planning::Asked { asked_in: self.revision, dispatch };
        }
    }

    fn conclude(&mut self) {
        if self.has_ended() || !self.is_drained() || self.planning != Planning::Complete {
            return;
        }
        let (failures, chunks) = (self.counters.failures, self.chunks());
        let summary = format!("{failures} of {chunks} rows failed");
        self.state = match self.counters.commonest_error() {
            _ if failures == 0 => State::Succeeded,
            Some((error, count)) => State::Failed(Failure::new(
                &error.code,
                format!("{summary}, {count} with: {}", error.message),
            )),
            None => State::Failed(Failure::new(code::CHUNKS_FAILED, summary)),
        };
    }

    /// A job that is no longer active gives up its runner. One that has ended also gives up its
    /// admission, so a retry waits behind the user's other jobs.
    fn release_runner_and_admission(&mut self, now: Timestamp) {
        self.runner = self.runner.filter(|_| self.is_active());
        self.ended_at = self.has_ended().then(|| self.ended_at.unwrap_or(now));
        if self.has_ended() && self.admission == JobAdmission::Taken {
            self.admission = JobAdmission::Awaited;
        }
    }

    pub(super) fn halt(&mut self, halt: Halt) {
        self.state = State::Halted(halt);
        self.retrying = None;
        self.planning = Planning::Complete;
        self.check_batches_now();
    }

    pub(super) fn dispatches_mut(&mut self) -> impl Iterator<Item = &mut Dispatch> {
        let plan = match &mut self.planning {
            Planning::Asked { dispatch, .. } => Some(dispatch),
            Planning::Needed | Planning::Complete => None,
        };
        self.open.0.values_mut().map(|open| &mut open.dispatch).chain(plan)
    }

    /// The messages that this revision has issued. The chunks from `first_new` on are new, and have
    /// no record yet.
    fn issued_messages(&self, first_new: u32) -> Vec<Message> {
        let driver = self.batching.dispatch.map(|dispatch| (dispatch, Task::Batches));
        let issued = |(dispatch, task): (Dispatch, Task)| {
            let message = Message { job: self.reference(), revision: self.revision, task };
            (dispatch.revision == self.revision).then_some(message)
        };
        if !self.is_active() || self.admission == JobAdmission::Awaited {
            return driver.and_then(issued).into_iter().collect();
        }
        let chunks = self.open.iter().map(|(index, open)| {
            let chunk = ChunkRef { index, generation: open.generation };
            (open.dispatch, if index < first_new { Task::Chunk(chunk) } else { Task::Start(chunk) })
        });
        let plan = match self.planning {
            Planning::Asked { asked_in, dispatch } => Some((dispatch, Task::Plan { asked_in })),
            Planning::Needed | Planning::Complete => None,
        };
        chunks.chain(plan).chain(driver).filter_map(issued).collect()
    }
}

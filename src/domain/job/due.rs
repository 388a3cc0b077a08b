//! When the sweeper should next look at a job, and which of its chunks it should check.

use std::time::Duration;

use super::{Context, Job, OpenChunk, State};
use crate::domain::Timestamp;

/// How often the sweeper checks a halted job, until its open chunks have settled.
const HALTED_CHECK: Duration = Duration::from_secs(1);

impl Job {
    pub fn expires_at(&self) -> Option<Timestamp> {
        let retention = if self.is_deleted { Duration::ZERO } else { self.options.retention };
        self.ended_at.filter(|_| self.is_final()).map(|ended_at| ended_at + retention)
    }

    /// The open chunks that the sweeper should check.
    pub fn overdue(&self, now: Timestamp) -> impl Iterator<Item = (u32, &OpenChunk)> {
        self.open.iter().filter(move |(_, open)| match self.state {
            State::Halted(_) => true,
            State::Active if open.dispatch.sent && open.is_dispatched() => {
                open.dispatch.check_at(Duration::ZERO) <= now
            }
            _ => false,
        })
    }

    pub(super) fn next_due(&self, context: &Context) -> Option<Timestamp> {
        match self.state {
            State::Active => {
                [self.next_check(context), self.next_batch_check(context), self.options.deadline]
                    .into_iter()
                    .flatten()
                    .min()
            }
            State::Paused(_) => self.options.deadline,
            _ if self.is_final() => self.expires_at(),
            _ if self.open.is_empty() => self.next_batch_check(context),
            _ => Some(context.now + HALTED_CHECK),
        }
    }

    fn next_check(&self, context: &Context) -> Option<Timestamp> {
        let Context { now, send_timeout, .. } = *context;
        let entries = self.open.iter().filter(|(_, open)| open.is_dispatched());
        let dispatches = entries.map(|(_, open)| open.dispatch).chain(self.plan_dispatch());
        let checks = dispatches.map(|dispatch| dispatch.check_at(send_timeout));
        let start = self.options.run_at.filter(|run_at| now < *run_at);
        // The process that began the search continues it. This check is in case it dies.
        let search =
            (self.retrying.is_some() && self.room(context) > 0).then(|| now + send_timeout);
        let funds = self.waits_for_other_jobs(context).then(|| now + send_timeout);
        let room = (context.leaves_room && self.next < self.chunks()).then(|| now + send_timeout);
        checks.chain(start).chain(search).chain(funds).chain(room).min()
    }
}

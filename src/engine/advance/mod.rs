//! Applies [`Job::advance`] to the stored job: read, step, commit if unchanged, then send.

mod inbox;
mod reopen;

use std::sync::Arc;
use std::time::Duration;

pub use self::inbox::Inbox;
use super::board::{Snapshot, Tracked};
use super::{Engine, Result};
use crate::domain::{ChunkRef, Command, Digest, Event, Job, Message};
use crate::ports::{Durability, Expect, Version, Write};
use crate::records::{JournalPage, Mail, Versioned, backoff, keys};

/// Why a job is being advanced.
#[derive(Default)]
pub struct Cause {
    pub command: Option<Command>,
    pub events: Vec<Event>,
    /// Dead letters that have come back.
    pub redriven: Vec<ChunkRef>,
}

/// A job's next revision, ready to commit.
pub struct Step {
    pub job: Versioned<Job>,
    pub writes: Vec<Write>,
    pub messages: Vec<Message>,
    /// The line that the job has left, whose next job may now start.
    pub left_line: Option<Digest>,
}

impl Engine {
    pub(super) async fn command(
        self: &Arc<Self>,
        tracked: &Arc<Tracked>,
        command: Command,
    ) -> Result<Arc<Job>> {
        self.advance(tracked, &Cause { command: Some(command), ..Cause::default() }).await
    }

    pub(super) async fn advance(
        self: &Arc<Self>,
        tracked: &Arc<Tracked>,
        cause: &Cause,
    ) -> Result<Arc<Job>> {
        let turn = tracked.inbox.one_at_a_time.lock().await;
        // Before the commit: afterwards, nothing would remember that they are still to be sent.
        self.send_dead_letters(&*tracked.job()?, &cause.events).await?;

        let durability =
            if cause.command.is_some() { Durability::PowerCut } else { Durability::Crash };
        let mut races_lost = 0;
        let step = loop {
            let current = tracked.latest()?;
            let step = self.step_from(&current, cause).await?;
            if step.job.value.is_unchanged_since(&current.value) {
                return Ok(current.value);
            }
            if self.records.commit(&step.writes, durability).await? {
                break step;
            }
            self.back_off_from_race(races_lost).await;
            races_lost += 1;
            self.refresh(&[tracked]).await?;
        };

        let job = Arc::new(step.job.value);
        tracked.publish(Versioned { value: job.clone(), version: step.job.version });
        drop(turn);
        self.dispatch(tracked, &job, step.messages).await?;
        if let Some(line) = step.left_line {
            self.move_line_up(line).await?;
        }
        Ok(job)
    }

    async fn step_from(&self, current: &Snapshot, cause: &Cause) -> Result<Step> {
        let mut job = current.value.successor();
        if let Some(command) = &cause.command {
            job.obey(command, self.clock.now())?;
        }
        self.step(job, Some((&current.value, current.version)), cause).await
    }

    /// Advances `job`, which is new or the successor of `stored`, and drafts all that goes with it.
    pub(super) async fn step(
        &self,
        mut job: Job,
        stored: Option<(&Job, Version)>,
        cause: &Cause,
    ) -> Result<Step> {
        let books = self.open_books(&job).await?;
        let context = books.context(&job, self.clock.now(), self.setup.tuning.send_patience);
        let reopening = self.find_chunks_to_reopen(&job, cause, &context).await?;
        let offset = job.journaled;

        let effects = job.advance(&cause.events, &reopening, &context);

        let (mut writes, left_line) =
            self.close_books(books, stored.map(|(job, _)| job), &mut job).await?;
        writes.extend(self.notice_of(stored.map(|(job, _)| job), &job));
        if !effects.journal.is_empty() {
            let address = keys::journal(job.nonce).at(keys::journal_place(job.journaled));
            let page = JournalPage { offset, settled: effects.journal };
            writes.push(self.records.draft(address, &page, Expect::Anything).write);
        }
        let expect = stored.map_or(Expect::Absent, |(_, version)| Expect::Version(version));
        let draft = self.records.draft(keys::job(job.id), &job, expect);
        writes.push(draft.write);
        let job = Versioned { value: job, version: draft.version };
        Ok(Step { job, writes, messages: effects.messages, left_line })
    }

    /// Sends what a committed revision has issued. The job hears of that with its next advance.
    pub(super) async fn dispatch(
        self: &Arc<Self>,
        tracked: &Arc<Tracked>,
        job: &Job,
        messages: Vec<Message>,
    ) -> Result<()> {
        if messages.is_empty() && job.retrying.is_none() {
            return Ok(());
        }
        if job.runner == Some(self.liveness.me) {
            messages.into_iter().for_each(|message| self.handover.give(message));
        } else {
            let seal = |message| Mail::seal(message, &job.origin.tenant, Duration::ZERO);
            self.mail.send(&job.queue(), messages.into_iter().map(seal).collect()).await?;
        }
        self.mention(tracked, Event::Sent { revision: job.revision });
        Ok(())
    }

    /// On a local store a lost race costs next to nothing, and waiting would only lose the next.
    pub(super) async fn back_off_from_race(&self, races_lost: u32) {
        let most = match self.setup.tuning.write_spacing {
            Duration::ZERO if races_lost < 20 => return,
            Duration::ZERO => backoff(0),
            _ => backoff(races_lost + 1),
        };
        tokio::time::sleep(most.mul_f64(self.dice.fraction())).await;
    }
}

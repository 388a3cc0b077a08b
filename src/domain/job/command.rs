//! The commands that users give to a job. Each is idempotent.

use super::{Dispatch, Halt, Job, Resumed, State};
use crate::domain::{Failure, JobOptions, Timestamp, WorkerId};

#[derive(Clone, Debug)]
pub enum Command {
    Cancel,
    /// For a canceled job whose batches are still being canceled: hide it, and remove it then.
    Delete,
    Pause(Failure),
    /// Continue with these options, on the workers of the job's queue.
    Resume(JobOptions),
    /// Resume, and also run the failed rows again.
    Retry(JobOptions),
    /// A retry that comes from repeating `promptmill run`. If there is a `runner`, no other worker
    /// takes part.
    Rerun {
        options: JobOptions,
        runner: Option<WorkerId>,
    },
}

impl Command {
    pub fn is_retry(&self) -> bool {
        matches!(self, Self::Retry(_) | Self::Rerun { .. })
    }

    fn options(&self) -> Option<&JobOptions> {
        match self {
            Self::Resume(options) | Self::Retry(options) | Self::Rerun { options, .. } => {
                Some(options)
            }
            Self::Cancel | Self::Delete | Self::Pause(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejected {
    #[error("the job has already ended")]
    Ended,
    #[error("the job has failed; retry it to run its failed rows again")]
    Failed,
    #[error("a canceled or expired job cannot run again; submit it anew")]
    Halted,
    #[error(
        "the job's batches are still at the provider, so its model, provider and `max_tokens` cannot change; wait for them, or cancel the job"
    )]
    BatchesRunning,
}

impl Job {
    pub fn apply_command(&mut self, command: &Command, now: Timestamp) -> Result<(), Rejected> {
        let changes_requests =
            command.options().is_some_and(|new| !new.asks_the_same_as(&self.options));
        match (command, &self.state) {
            (Command::Delete, _) => self.is_deleted = self.has_ended(),
            (Command::Cancel, State::Halted(Halt::Canceled)) => {}
            // Its deadline has passed, and its batches have yet to be canceled.
            (Command::Cancel, State::Halted(_)) if !self.batching.is_idle() => {}
            (Command::Cancel | Command::Pause(_), _) if self.has_ended() => {
                return Err(Rejected::Ended);
            }
            (Command::Cancel, _) => self.halt(Halt::Canceled),
            (Command::Pause(_), State::Paused(_)) => {}
            (Command::Pause(reason), _) => self.state = State::Paused(reason.clone()),

            (_, State::Halted(_)) => return Err(Rejected::Halted),
            (Command::Rerun { options, .. }, State::Succeeded) => self.take_first_price(options),
            (_, State::Succeeded) => {}
            (Command::Resume(_), State::Failed(_)) => return Err(Rejected::Failed),
            _ if changes_requests && self.batching.outstanding().next().is_some() => {
                return Err(Rejected::BatchesRunning);
            }
            (Command::Resume(options), _) => self.resume(options, None, now),
            (Command::Retry(options), _) => self.retry(options, None, now),
            (Command::Rerun { options, runner }, _) => self.retry(options, *runner, now),
        }
        if command.is_retry() {
            self.is_rerun = matches!(command, Command::Rerun { .. });
        }
        Ok(())
    }

    /// Workers drop the messages of a paused job, so every open chunk gets a new one.
    fn resume(&mut self, options: &JobOptions, runner: Option<WorkerId>, now: Timestamp) {
        let revision = self.revision;
        self.state = State::Active;
        self.change_options(options);
        self.runner = runner;
        self.waiting = None;
        self.resumed = Resumed { revision, at: now };
        self.dispatches_mut().for_each(|dispatch| *dispatch = Dispatch::new(revision, now));
        self.check_batches_now();
    }

    fn retry(&mut self, options: &JobOptions, runner: Option<WorkerId>, now: Timestamp) {
        if self.has_ended() {
            self.plan_again();
        }
        self.resume(options, runner, now);
        self.retrying = (self.counters.failures > 0).then_some(0..self.next);
        self.indexed_failures.redrive_end = 0;
    }
}

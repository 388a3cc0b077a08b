//! The latest known version of one job, which tasks can wait on.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::inbox::Inbox;
use super::previews::Previews;
use super::watched::Watched;
use crate::domain::{Digest, ErrorStreak, Job, JobRef, State, Timestamp};
use crate::engine::error::{Error, Result};
use crate::ports::{PortResult, Record};
use crate::records::{PassedTrial, Versioned, decode};

pub type Snapshot = Versioned<Arc<Job>>;

/// What a chunk in progress must know of its job. It seldom changes, so thousands can watch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    Active {
        resumed_in: u64,
    },
    /// Paused, succeeded or failed: no call starts, but those in flight may finish.
    Inactive,
    /// Canceled, past its deadline or deleted: calls in flight should stop.
    Stopped,
}

impl RunState {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Active { .. })
    }

    pub fn of(job: &Job) -> Self {
        match job.state {
            State::Active => Self::Active { resumed_in: job.resumed.revision },
            State::Halted(_) => Self::Stopped,
            State::Paused(_) | State::Succeeded | State::Failed(_) => Self::Inactive,
        }
    }
}

enum Known {
    Nothing,
    Job { snapshot: Snapshot, without_open_chunks: OnceLock<Arc<Job>> },
    Deleted,
}

pub struct JobHandle {
    pub reference: JobRef,
    pub inbox: Inbox,
    pub previews: Previews,
    /// For each step, the identical errors in a row that this process's calls have met.
    pub error_streaks: Mutex<BTreeMap<u16, ErrorStreak>>,
    /// Held during a test request, so that one serves all the calls that have failed alike.
    pub testing: tokio::sync::Mutex<()>,
    /// The kinds of call that may go into batches, as far as this process knows.
    pub batch_trials: Mutex<BTreeMap<Digest, PassedTrial>>,
    /// Held by the call that is being tried live.
    pub batch_trial_turn: Arc<tokio::sync::Mutex<()>>,
    /// Held while this process drives the job's batches.
    pub driving: tokio::sync::Mutex<()>,
    /// The highest index that this process has been given to work on.
    pub newest_chunk: AtomicU32,
    /// The revision that this process's last report left the job at.
    pub advanced_to: AtomicU64,
    known: Watched<Known>,
    run_state: Watched<RunState>,
    /// Held while the job is read from the store, so that concurrent tasks share one read.
    pub(super) reading: tokio::sync::Mutex<()>,
    /// When the latest completed read began.
    pub(super) read_at: Mutex<Timestamp>,
}

impl JobHandle {
    pub(super) fn new(reference: JobRef) -> Self {
        Self {
            reference,
            inbox: Inbox::default(),
            previews: Previews::default(),
            error_streaks: Mutex::default(),
            testing: tokio::sync::Mutex::default(),
            batch_trials: Mutex::default(),
            batch_trial_turn: Arc::default(),
            driving: tokio::sync::Mutex::default(),
            newest_chunk: AtomicU32::default(),
            advanced_to: AtomicU64::default(),
            known: Watched::new(Known::Nothing),
            run_state: Watched::new(RunState::Inactive),
            reading: tokio::sync::Mutex::default(),
            read_at: Mutex::default(),
        }
    }

    pub(super) fn has_revision(&self, revision: u64) -> bool {
        Self::knows(&self.known.borrow(), revision)
    }

    pub fn publish(&self, snapshot: Snapshot) {
        self.known.modify(|known| {
            let is_newer = match known {
                Known::Nothing => true,
                Known::Job { snapshot: known, .. } => {
                    known.value.revision < snapshot.value.revision
                }
                Known::Deleted => false,
            };
            if is_newer {
                self.set_run_state(RunState::of(&snapshot.value));
                *known = Known::Job { snapshot, without_open_chunks: OnceLock::new() };
            }
            is_newer
        });
    }

    pub fn publish_deletion(&self) {
        self.known
            .modify(|known| !matches!(std::mem::replace(known, Known::Deleted), Known::Deleted));
        self.set_run_state(RunState::Stopped);
    }

    fn set_run_state(&self, new: RunState) {
        self.run_state.modify(|old| std::mem::replace(old, new) != new);
    }

    pub(super) fn update(&self, record: Option<Record>) -> PortResult<()> {
        let Some(Record { version, value }) = record else {
            self.publish_deletion();
            return Ok(());
        };
        if self.latest().is_ok_and(|known| known.version == version) {
            return Ok(());
        }
        let job: Job = decode(&value)?;
        if job.nonce == self.reference.nonce {
            self.publish(Versioned { value: Arc::new(job), version });
        } else {
            self.publish_deletion();
        }
        Ok(())
    }

    pub fn latest(&self) -> Result<Snapshot> {
        match &*self.known.borrow() {
            Known::Job { snapshot, .. } => Ok(snapshot.clone()),
            Known::Nothing | Known::Deleted => Err(Error::NotFound),
        }
    }

    pub fn job(&self) -> Result<Arc<Job>> {
        Ok(self.latest()?.value)
    }

    /// For rows to hold while they run. Each revision has its own list of open chunks, which is large.
    pub fn job_without_open_chunks(&self) -> Result<Arc<Job>> {
        let Known::Job { snapshot, without_open_chunks } = &*self.known.borrow() else {
            return Err(Error::NotFound);
        };
        Ok(without_open_chunks.get_or_init(|| snapshot.value.without_open_chunks().into()).clone())
    }

    fn knows(known: &Known, revision: u64) -> bool {
        match known {
            Known::Nothing => false,
            Known::Job { snapshot, .. } => snapshot.value.revision >= revision,
            Known::Deleted => true,
        }
    }

    /// Waits for a revision after `revision`.
    pub async fn after(&self, revision: u64) -> Result<Arc<Job>> {
        self.known.until(|known| Self::knows(known, revision + 1)).await;
        self.job()
    }

    pub fn run_state(&self) -> RunState {
        *self.run_state.borrow()
    }

    pub async fn until(&self, holds: impl Fn(RunState) -> bool) {
        self.run_state.until(|run_state| holds(*run_state)).await;
    }
}

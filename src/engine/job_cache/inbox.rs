//! The events that this process has for one job, and the tasks that wait until they are applied.

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::domain::{Command, Event, LetterChange};
use crate::engine::error::Result;
use crate::ports::Durability;

/// Why a job is being advanced.
#[derive(Default)]
pub struct Cause {
    pub command: Option<Command>,
    pub events: Vec<Event>,
    pub letters: Vec<LetterChange>,
    /// Whether opening new chunks is left to another process.
    pub leaves_room: bool,
}

impl Cause {
    /// What a person has been told, and what may exist at a provider, must survive a power cut.
    pub fn durability(&self) -> Durability {
        let is_about_batches = self.events.iter().any(|event| matches!(event, Event::Batch { .. }));
        if self.command.is_some() || is_about_batches {
            Durability::PowerCut
        } else {
            Durability::Crash
        }
    }
}

#[derive(Default)]
pub struct Pending {
    pub cause: Cause,
    pub waiting: Vec<oneshot::Sender<Result<()>>>,
}

#[derive(Default)]
pub struct Inbox {
    /// Held while this process advances the job.
    pub advancing: tokio::sync::Mutex<()>,
    /// `None` while no task is draining the inbox.
    pub pending: Mutex<Option<Pending>>,
    pub waiter_added: Notify,
}

impl Inbox {
    pub fn is_being_drained(&self) -> bool {
        self.pending.lock().is_some()
    }

    pub fn has_waiters(&self) -> bool {
        self.pending.lock().as_ref().is_some_and(|pending| !pending.waiting.is_empty())
    }

    /// Whether fewer than `wanted` tasks wait, and all of them only report settled chunks.
    pub fn has_few_reports(&self, wanted: usize) -> bool {
        self.pending.lock().as_ref().is_some_and(|Pending { cause, waiting }| {
            let settled = cause.events.iter().filter(|event| matches!(event, Event::Settled(_)));
            (1..wanted).contains(&waiting.len()) && settled.count() == waiting.len()
        })
    }

    pub fn take(&self) -> Pending {
        self.pending.lock().replace(Pending::default()).unwrap_or_default()
    }

    pub fn close_if_empty(&self) -> bool {
        let is_empty =
            |pending: &mut Pending| pending.waiting.is_empty() && pending.cause.events.is_empty();
        self.pending.lock().take_if(is_empty).is_some()
    }
}

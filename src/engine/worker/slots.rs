//! The slots that limit a worker's calls in flight, and how many more messages it should receive.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::engine::fair::{FairQueue, Place};

/// The most messages to receive beyond those that can start now, so that they come in batches and
/// the next call is ready.
const PREFETCH_MAX: usize = 64;

/// Preparing a chunk takes more memory than its call, so at most this many are prepared at once.
const PENDING_MAX: usize = 512;

pub struct Slots {
    state: Mutex<State>,
    prefetch: usize,
    changed: Notify,
}

struct State {
    total: usize,
    free: usize,
    waiters: FairQueue<oneshot::Sender<Slot>>,
    /// For each queue, how many received messages are about to need a slot.
    pending: Vec<usize>,
}

impl State {
    /// The free slots that the queue's pending messages leave over, or `None` if there are too few
    /// for them.
    fn spare(&self, queue: usize) -> Option<usize> {
        self.free.min(PENDING_MAX).checked_sub(self.pending[queue])
    }
}

impl Slots {
    pub fn new(slots: usize, queues: usize) -> Arc<Self> {
        let state = State {
            total: slots,
            free: slots,
            waiters: FairQueue::default(),
            pending: vec![0; queues],
        };
        let prefetch = (slots / 4).clamp(1, PREFETCH_MAX);
        Arc::new(Self { state: Mutex::new(state), prefetch, changed: Notify::new() })
    }

    /// Adds slots until there are `total`.
    pub fn grow_to(self: &Arc<Self>, total: usize) {
        let added = {
            let mut state = self.state.lock();
            let added = total.saturating_sub(state.total);
            state.total += added;
            added
        };
        (0..added).for_each(|_| drop(Slot(Some(self.clone()))));
    }

    pub fn total(&self) -> usize {
        self.state.lock().total
    }

    pub fn has_free(&self) -> bool {
        self.state.lock().free > 0
    }

    /// Waits until every pending message from this queue can start, and returns how many more to
    /// receive.
    pub async fn room(&self, queue: usize) -> usize {
        loop {
            let changed = self.changed.notified();
            let spare = self.state.lock().spare(queue);
            match spare {
                Some(spare) => return spare + self.prefetch,
                None => changed.await,
            }
        }
    }

    pub fn free(&self) -> usize {
        self.state.lock().free
    }

    /// How many more of this queue's messages could start at once.
    pub fn spare(&self, queue: usize) -> usize {
        self.state.lock().spare(queue).unwrap_or(0)
    }

    /// Waits until [`Slots::spare`] is above zero, and returns it.
    pub async fn until_spare(&self, queue: usize) -> usize {
        loop {
            let changed = self.changed.notified();
            match self.spare(queue) {
                0 => changed.await,
                spare => return spare,
            }
        }
    }

    pub fn slot_request(self: &Arc<Self>, queue: usize) -> SlotRequest {
        let mut slot_request =
            SlotRequest { slots: self.clone(), queue, is_pending: false, offered: Weak::new() };
        slot_request.set_pending(true);
        slot_request
    }
}

/// A received message's need for a slot. While it is pending, it counts against receiving more.
pub struct SlotRequest {
    slots: Arc<Slots>,
    queue: usize,
    is_pending: bool,
    offered: Weak<Slot>,
}

impl SlotRequest {
    /// A request for one of the message's calls. If the message counts as pending, that passes to it.
    pub fn take(&mut self) -> Self {
        Self {
            slots: self.slots.clone(),
            queue: self.queue,
            is_pending: std::mem::take(&mut self.is_pending),
            offered: Weak::new(),
        }
    }

    /// Offers the slot of a finished call, for as long as that call still holds it. It is not taken
    /// while another job waits for a slot.
    pub fn offer(&mut self, slot: &Arc<Slot>) {
        self.offered = Arc::downgrade(slot);
    }

    /// Stops counting as pending. Call it before waiting for anything else, so that the worker can
    /// receive other messages meanwhile.
    pub fn withdraw(&mut self) {
        self.set_pending(false);
    }

    pub async fn slot(&mut self, place: Place) -> Option<Arc<Slot>> {
        if let Some(slot) = self.offered.upgrade()
            && !self.slots.state.lock().waiters.has_other_jobs(place)
        {
            self.withdraw();
            return Some(slot);
        }
        self.set_pending(true);
        let granted = {
            let mut state = self.slots.state.lock();
            if state.free > 0 {
                state.free -= 1;
                None
            } else {
                let (grant, granted) = oneshot::channel();
                state.waiters.push(place, grant);
                Some(granted)
            }
        };
        let slot = match granted {
            Some(granted) => granted.await.ok(),
            None => Some(Slot(Some(self.slots.clone()))),
        };
        self.set_pending(false);
        slot.map(Arc::new)
    }

    fn set_pending(&mut self, is_pending: bool) {
        if std::mem::replace(&mut self.is_pending, is_pending) == is_pending {
            return;
        }
        let mut state = self.slots.state.lock();
        if is_pending {
            state.pending[self.queue] += 1;
        } else {
            state.pending[self.queue] -= 1;
            if state.spare(self.queue).is_some() {
                self.slots.changed.notify_waiters();
            }
        }
    }
}

impl Drop for SlotRequest {
    fn drop(&mut self) {
        self.withdraw();
    }
}

/// The right to have one call in flight. Dropping it gives it to the next waiter.
pub struct Slot(Option<Arc<Slots>>);

impl Drop for Slot {
    fn drop(&mut self) {
        let Some(slots) = self.0.take() else { return };
        let mut state = slots.state.lock();
        while let Some((_, waiter)) = state.waiters.pop() {
            match waiter.send(Slot(Some(slots.clone()))) {
                Ok(()) => return,
                // The waiter has gone. Empty the slot first, or dropping it would deadlock here.
                Err(mut unclaimed) => drop(unclaimed.0.take()),
            }
        }
        state.free += 1;
        slots.changed.notify_waiters();
    }
}

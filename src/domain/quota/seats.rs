//! A provider's calls in flight, counted across workers.

use serde::{Deserialize, Serialize};

use crate::domain::WorkerId;

/// Workers that want seats are served in the order of this list, so that none can hog them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seats(Vec<Party>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Party {
    worker: WorkerId,
    held: usize,
    wants_more: bool,
}

impl Seats {
    pub fn workers(&self) -> impl Iterator<Item = WorkerId> {
        self.0.iter().map(|party| party.worker)
    }

    pub(crate) fn evict(&mut self, worker: WorkerId) {
        self.0.retain(|party| party.worker != worker);
    }

    /// Records that `worker` still holds `held` seats, and returns how many of `wanted` it gets.
    pub fn request(&mut self, worker: WorkerId, held: usize, wanted: usize, seats: usize) -> usize {
        let place = self.0.iter().position(|party| party.worker == worker && party.wants_more);
        let is_next = !self.0[..place.unwrap_or(self.0.len())].iter().any(|party| party.wants_more);
        let others = self.0.iter().filter(|party| party.worker != worker).map(|party| party.held);
        let free = seats.saturating_sub(others.sum::<usize>() + held);
        let granted = if is_next { free.min(wanted) } else { 0 };

        let party = Party { worker, held: held + granted, wants_more: wanted > granted };
        match place {
            Some(place) if granted == 0 && party.wants_more => self.0[place] = party,
            _ => {
                self.evict(worker);
                self.0.extend((party.held > 0 || party.wants_more).then_some(party));
            }
        }
        granted
    }
}

//! A queue that is fair to tenants, weighted by queue name, and keeps each job in input order.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::domain::{Job, Nonce, queue_weight};

/// How far serving one item advances the virtual time of a lane of weight 1. Every weight divides
/// it.
const TURN: u64 = 1 << 10;

/// Where an item waits: its lane, its job and its position in that job.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// One for each tenant and queue.
    lane: u64,
    pub weight: u32,
    job: Nonce,
    index: u32,
}

impl Place {
    pub fn of(job: &Job, index: u32) -> Self {
        let mut hasher = DefaultHasher::new();
        (&job.origin.tenant, &job.options.queue).hash(&mut hasher);
        Self {
            lane: hasher.finish(),
            weight: queue_weight(&job.options.queue),
            job: job.nonce,
            index,
        }
    }

    fn stride(self) -> u64 {
        TURN / u64::from(self.weight)
    }
}

/// Weighted fair queueing between lanes, and round robin between the jobs within a lane.
pub struct FairQueue<T> {
    lanes: BTreeMap<u64, Lane<T>>,
    /// The virtual time at which the latest item was served.
    now: u64,
    arrivals: u64,
    len: usize,
}

struct Lane<T> {
    next_turn: u64,
    turns: VecDeque<Nonce>,
    jobs: BTreeMap<Nonce, InOrder<T>>,
    len: usize,
}

/// By index, then by arrival: one chunk may wait twice.
type InOrder<T> = BTreeMap<(u32, u64), (Place, T)>;

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self { lanes: BTreeMap::new(), now: 0, arrivals: 0, len: 0 }
    }
}

impl<T> FairQueue<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many tenants and queues have something waiting.
    pub fn lanes(&self) -> usize {
        self.lanes.len()
    }

    pub fn len_of_lane(&self, place: Place) -> usize {
        self.lanes.get(&place.lane).map_or(0, |lane| lane.len)
    }

    /// Whether anything waits that is not from the job at `place`.
    pub fn has_other_jobs(&self, place: Place) -> bool {
        self.lanes.values().any(|lane| lane.jobs.keys().any(|job| *job != place.job))
    }

    pub fn push(&mut self, place: Place, item: T) {
        let lane = self.lanes.entry(place.lane).or_insert_with(|| Lane {
            next_turn: self.now + place.stride(),
            turns: VecDeque::new(),
            jobs: BTreeMap::new(),
            len: 0,
        });
        let job = lane.jobs.entry(place.job).or_insert_with(|| {
            lane.turns.push_back(place.job);
            InOrder::new()
        });
        job.insert((place.index, self.arrivals), (place, item));
        self.arrivals += 1;
        self.len += 1;
        lane.len += 1;
    }

    pub fn pop(&mut self) -> Option<(Place, T)> {
        let lane = self.lanes.values_mut().min_by_key(|lane| lane.next_turn)?;
        let job = lane.turns.pop_front()?;
        let waiting = lane.jobs.get_mut(&job)?;
        let (_, (place, item)) = waiting.pop_first()?;
        if waiting.is_empty() {
            lane.jobs.remove(&job);
        } else {
            lane.turns.push_back(job);
        }
        self.now = lane.next_turn;
        self.len -= 1;
        lane.next_turn += place.stride();
        lane.len -= 1;
        if lane.len == 0 {
            self.lanes.remove(&place.lane);
        }
        Some((place, item))
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        for lane in self.lanes.values_mut() {
            lane.jobs.values_mut().for_each(|waiting| waiting.retain(|_, (_, item)| keep(item)));
            lane.jobs.retain(|_, waiting| !waiting.is_empty());
            lane.turns.retain(|job| lane.jobs.contains_key(job));
            lane.len = lane.jobs.values().map(BTreeMap::len).sum();
        }
        self.lanes.retain(|_, lane| lane.len > 0);
        self.len = self.lanes.values().map(|lane| lane.len).sum();
    }
}

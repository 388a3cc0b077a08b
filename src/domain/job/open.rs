//! The open chunks: those that a job has released and not yet seen settled.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::{Money, Timestamp, doubled, is_default};

/// How long after a message was sent the sweeper first checks its chunk.
const FIRST_CHECK: Duration = Duration::from_secs(30);
const CHECK_INTERVAL_MAX: Duration = Duration::from_secs(3600);

/// A job's record of the latest message that it issued for some task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dispatch {
    /// The revision that issued the message.
    pub revision: u64,
    /// Until this is set, the issuer may have died before sending.
    pub sent: bool,
    /// When it was issued, or last checked.
    pub since: Timestamp,
    checks: u32,
}

impl Dispatch {
    /// For a chunk in backoff, which has no message.
    pub(super) const NONE: Self = Self { revision: 0, sent: true, since: Timestamp(0), checks: 0 };

    pub(super) fn new(revision: u64, now: Timestamp) -> Self {
        Self { revision, sent: false, since: now, checks: 0 }
    }

    pub(super) fn confirmed(self) -> Self {
        Self { sent: true, ..self }
    }

    /// Records a check. Each one doubles the wait until the next.
    pub(super) fn checked(self, now: Timestamp) -> Self {
        Self { since: now, checks: self.checks + u32::from(self.sent), ..self }
    }

    pub(super) fn reissued(self, revision: u64, now: Timestamp) -> Self {
        Self { revision, sent: false, ..self.checked(now) }
    }

    pub fn check_at(self, send_timeout: Duration) -> Timestamp {
        let wait = doubled(FIRST_CHECK, self.checks).min(CHECK_INTERVAL_MAX);
        self.since + if self.sent { wait } else { send_timeout }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenChunk {
    pub generation: u32,
    pub dispatch: Dispatch,
    /// Format 1 reserved a number of calls. Decoding a job turns that into `reserved`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) format_1_calls: u32,
    /// The chunk waits until the budget has room for `wanted`. It has no message meanwhile.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_funds: bool,
    /// The budget has shrunk below what is reserved, so the chunk must ask again before it calls.
    /// Until it does, its reservation stays: a call may be in flight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_revoked: bool,
    /// The most that the chunk may spend, including what it has spent so far.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserved: Money,
    /// What to add to `reserved`, while the chunk needs funds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wanted: Money,
    /// Stored by [`Run`], since it differs between neighbours that are otherwise alike.
    #[serde(skip)]
    pub backoff: Backoff,
}

/// The latest of a chunk's backoffs that its job knows of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backoff {
    pub number: u32,
    /// Set for as long as the chunk has no place.
    pub until: Option<Timestamp>,
}

impl OpenChunk {
    pub(super) fn new(generation: u32, dispatch: Dispatch, reserved: Money) -> Self {
        Self {
            generation,
            dispatch,
            format_1_calls: 0,
            needs_funds: false,
            is_revoked: false,
            reserved,
            wanted: Money::ZERO,
            backoff: Backoff::default(),
        }
    }

    /// Whether it has a message, and so may be calling. Otherwise it waits for the job to send one.
    pub fn is_dispatched(&self) -> bool {
        !self.needs_funds && self.backoff.until.is_none()
    }

    /// Frees all of the reservation that is not `spent`.
    pub(super) fn wait_for_funds(&mut self, spent: Money, wanted: Money) {
        *self = Self { needs_funds: true, is_revoked: false, reserved: spent, wanted, ..*self };
    }

    pub(super) fn fund(&mut self, dispatch: Dispatch) {
        let reserved = self.reserved + self.wanted;
        *self = Self { dispatch, needs_funds: false, reserved, wanted: Money::ZERO, ..*self };
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Vec<Run>")]
pub struct OpenSet(pub(super) SharedMap);

/// Copy-on-write, so that revisions of a job can share it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SharedMap(Arc<BTreeMap<u32, OpenChunk>>);

impl Deref for SharedMap {
    type Target = BTreeMap<u32, OpenChunk>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for SharedMap {
    fn deref_mut(&mut self) -> &mut Self::Target {
        Arc::make_mut(&mut self.0)
    }
}

impl OpenSet {
    pub fn get(&self, index: u32) -> Option<&OpenChunk> {
        self.0.get(&index)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &OpenChunk)> {
        self.0.iter().map(|(index, open)| (*index, open))
    }

    /// The lowest open index from `index` on.
    pub fn first_from(&self, index: u32) -> Option<u32> {
        self.0.range(index..).next().map(|(index, _)| *index)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Neighbouring chunks that were released together have equal entries, so they are stored once with
/// the gaps between their indices: about a byte for each chunk. DynamoDB bills each write by the
/// size of the whole record.
#[derive(Serialize, Deserialize)]
struct Run {
    open: OpenChunk,
    gaps: Vec<u32>,
    /// For each chunk that has backed off: its place in `gaps`, and its [`Backoff`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    backoffs: Vec<(usize, u32, Option<Timestamp>)>,
}

impl Run {
    /// Each chunk, with its distance from the one before.
    fn chunks(&self) -> impl Iterator<Item = (u32, OpenChunk)> {
        let mut backoffs = self.backoffs.iter().peekable();
        self.gaps.iter().enumerate().map(move |(place, gap)| {
            let backoff = backoffs.next_if(|(at, ..)| *at == place);
            let backoff = backoff.map(|&(_, number, until)| Backoff { number, until });
            (*gap, OpenChunk { backoff: backoff.unwrap_or_default(), ..self.open })
        })
    }
}

impl Serialize for OpenSet {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut runs: Vec<Run> = Vec::new();
        let mut previous = 0;
        for (index, open) in self.iter() {
            let gap = index - std::mem::replace(&mut previous, index);
            let shared = OpenChunk { backoff: Backoff::default(), ..*open };
            let mut run = runs.pop_if(|run| run.open == shared).unwrap_or_else(|| Run {
                open: shared,
                gaps: Vec::new(),
                backoffs: Vec::new(),
            });
            if open.backoff != Backoff::default() {
                run.backoffs.push((run.gaps.len(), open.backoff.number, open.backoff.until));
            }
            run.gaps.push(gap);
            runs.push(run);
        }
        runs.serialize(serializer)
    }
}

impl From<Vec<Run>> for OpenSet {
    fn from(runs: Vec<Run>) -> Self {
        let gaps = runs.iter().flat_map(Run::chunks);
        let entries = gaps.scan(0, |index: &mut u32, (gap, open)| {
            *index = index.saturating_add(gap);
            Some((*index, open))
        });
        Self(SharedMap(Arc::new(entries.collect())))
    }
}

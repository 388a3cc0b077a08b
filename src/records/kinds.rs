//! The stored types that are not part of the domain, and when each kind of record falls due.

use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::format_1::ChunkV1;
use super::{Storable, decode};
use crate::domain::{
    AccountShard, Chunk, ChunkRef, Digest, Failure, Job, JobId, JobRef, LivePace, Nonce, Payload,
    Policy, Quota, Timestamp, UserQueue, WorkerId,
};
use crate::input::Kind;
use crate::ports::PortResult;
use crate::provider::Form;

/// A record that holds a `T` of any size.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct LargeRecord<T> {
    pub(super) payload: Payload,
    #[serde(skip)]
    pub(super) kind: PhantomData<fn() -> T>,
}

/// Lists where a job's rows are stored. Each round of a reduce writes a new manifest that extends
/// the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// Each [`Page`], with the index of its first row.
    pub pages: Vec<(u32, Payload)>,
    pub sources: Vec<SourceSpan>,
    /// The warnings from reading the input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Manifest {
    pub fn page_of(&self, index: u32) -> Option<&(u32, Payload)> {
        self.pages[..self.pages.partition_point(|(first, _)| *first <= index)].last()
    }

    /// `None` for the chunks of a reduce.
    pub fn source_of(&self, index: u32) -> Option<&SourceSpan> {
        self.sources.get(self.sources.partition_point(|source| source.positions.end <= index))
    }
}

/// One file of the input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceSpan {
    pub name: String,
    pub kind: Kind,
    #[serde(with = "crate::domain::as_pair")]
    pub positions: Range<u32>,
    /// The chunks whose answers are to be reduced next. When only one is left, it is the summary.
    #[serde(with = "crate::domain::as_pair")]
    pub frontier: Range<u32>,
}

pub type Page = Vec<PageRow>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PageRow {
    pub json: String,
    /// How many identical prompts came earlier in the job. It goes into the cache key, so that each
    /// keeps an answer of its own.
    pub repeat: u32,
    /// Why the row fails without a call.
    pub failure: Option<Box<Failure>>,
    /// For a flow's calls that repeat earlier ones of the job: the step, the item and how many came
    /// before, in order. In a flow, `repeat` counts identical rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub call_repeats: Vec<CallRepeat>,
}

pub type CallRepeat = (u16, u16, u32);

impl PageRow {
    pub fn call_repeat(&self, step: u16, item: u16) -> u32 {
        let found = self.call_repeats.binary_search_by_key(&(step, item), |it| (it.0, it.1));
        found.map_or(0, |place| self.call_repeats[place].2)
    }
}

/// The positions that settled in one advance of the job.
#[derive(Debug, Serialize, Deserialize)]
pub struct JournalPage {
    /// How many entries came before.
    pub offset: u64,
    pub settled: Vec<ChunkRef>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub job: JobId,
    pub user_id: Option<String>,
}

/// Points from a request to a chunk that has its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheEntry {
    pub nonce: Nonce,
    pub index: u32,
}

/// The one live call that a job makes of each kind, before such calls go into batches.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum BatchTrial {
    Begun { by: WorkerId, until: Timestamp },
    Passed(PassedTrial),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PassedTrial {
    pub form: Form,
    pub pace: LivePace,
}

/// Shows that a worker is alive, for as long as the worker renews it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lease {
    pub expires_at: Timestamp,
}

impl Lease {
    pub fn forget_at(&self) -> Timestamp {
        self.expires_at + Duration::from_secs(3600)
    }
}

/// Marks everything under a nonce for deletion: a deleted job, or a submit that has not committed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tombstone {
    pub purge_at: Timestamp,
    pub chunks: u32,
    pub chunks_purged: u32,
    /// A worker may still write under the nonce, so another pass must follow this one.
    pub needs_second_pass: bool,
    /// The keys of the cache entries that such a worker may still write, though their chunks are
    /// gone.
    #[serde(default)]
    pub late_cache_keys: Vec<Digest>,
}

/// A webhook that has not been delivered yet.
#[derive(Debug, Serialize, Deserialize)]
pub struct WebhookDelivery {
    pub job: JobRef,
    pub body: String,
    pub failures: usize,
    pub send_at: Timestamp,
}

impl Storable for WebhookDelivery {
    fn due(&self) -> Option<Timestamp> {
        Some(self.send_at)
    }
}

impl Storable for Chunk {
    fn decode(encoded: &[u8]) -> PortResult<Self> {
        match encoded.first() {
            Some(1) => decode::<ChunkV1>(encoded).map(Self::from),
            _ => decode(encoded),
        }
    }
}

impl Storable for Job {
    fn due(&self) -> Option<Timestamp> {
        self.due
    }
}

impl Storable for Lease {
    const DIES_WITH_PROCESS: bool = true;

    fn due(&self) -> Option<Timestamp> {
        Some(self.forget_at())
    }
}

impl Storable for Tombstone {
    fn due(&self) -> Option<Timestamp> {
        Some(self.purge_at)
    }
}

impl Storable for UserQueue {
    fn due(&self) -> Option<Timestamp> {
        self.moved_at
    }
}

impl<T> Storable for LargeRecord<T> {}

impl Storable for BatchTrial {}
impl Storable for JobRef {}
impl Storable for JournalPage {}
impl Storable for Listing {}
impl Storable for CacheEntry {}
impl Storable for Policy {}
impl Storable for Quota {}
impl Storable for AccountShard {}

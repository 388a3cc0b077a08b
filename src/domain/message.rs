//! What travels through the queues: ids, never a user's text.

use serde::{Deserialize, Serialize};

use super::{JobRef, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub job: JobRef,
    /// The revision of the job that sent it. A worker whose copy of the job is older must read it
    /// again.
    pub revision: u64,
    pub task: Task,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Run a chunk that has just been released, and so has no record to read yet.
    Start(ChunkRef),
    /// Run a chunk that may already have a record.
    Chunk(ChunkRef),
    /// Add chunks to the job: those of its upload, or the next round of a reduce.
    Plan { asked_in: u64 },
    /// The copy of a dead letter. Moved back to its queue, it reopens the chunk.
    Reopen(Box<DeadLetter>),
    /// Do what is due for the job's batches at the provider.
    Batches,
}

/// One generation of a chunk. Each retry or redrive starts the next generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkRef {
    pub index: u32,
    pub generation: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadLetter {
    /// The generation that failed. Once it has been reopened, no copy of this letter can do so again.
    pub chunk: ChunkRef,
    pub code: String,
    pub tenant: String,
    pub queue: String,
    pub failed_at: Timestamp,
    /// How often it has come back before its job had counted the failure.
    #[serde(default)]
    pub deferrals: u32,
}

//! The three ports in memory, with no faults. They pass the same contract suite as the real ones.

mod blobs;
mod queue;
mod store;

pub use self::blobs::MemoryBlobs;
pub use self::queue::MemoryQueue;
pub use self::store::MemoryStore;

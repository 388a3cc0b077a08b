//! Each back end, new and empty.

use std::sync::Arc;

use async_trait::async_trait;
use promptmill::backend::embedded;
use promptmill::ports::Ports;
use tempfile::TempDir;

#[cfg(feature = "aws")]
pub use self::emulated::{localstack, ministack};
use crate::memory::{MemoryBlobs, MemoryQueue, MemoryStore};

#[async_trait(?Send)]
pub trait Backend {
    /// Each opening stands for a process, which ends when its ports are dropped.
    async fn open(&self) -> Ports;

    fn sees_processes_die(&self) -> bool {
        false
    }
}

/// The simulation's.
pub async fn in_memory() -> impl Backend {
    Ports {
        queue: Arc::new(MemoryQueue::default()),
        store: Arc::new(MemoryStore::default()),
        blobs: Arc::new(MemoryBlobs::default()),
    }
}

#[async_trait(?Send)]
impl Backend for Ports {
    async fn open(&self) -> Ports {
        self.clone()
    }
}

pub async fn sqlite() -> impl Backend {
    TempDir::new().unwrap()
}

#[async_trait(?Send)]
impl Backend for TempDir {
    async fn open(&self) -> Ports {
        embedded::open(self.path()).unwrap()
    }

    fn sees_processes_die(&self) -> bool {
        true
    }
}

#[cfg(feature = "aws")]
mod emulated {
    use async_trait::async_trait;
    use promptmill::domain::QUEUES;
    use promptmill::ports::Ports;

    use super::Backend;
    use crate::aws::{Endpoint, TestStack, unique_stack_name};

    pub async fn ministack() -> impl Backend {
        TestStack::create().await
    }

    #[async_trait(?Send)]
    impl Backend for TestStack {
        async fn open(&self) -> Ports {
            self.connect().await.ports()
        }
    }

    /// Queues and a bucket, with no proxy in between.
    pub struct LocalStack {
        pub name: String,
    }

    pub async fn localstack() -> LocalStack {
        let name = unique_stack_name();
        let stack = Endpoint::localstack().stack(&name).await;
        stack.create_queues(&QUEUES).await.unwrap();
        stack.create_bucket().await.unwrap();
        LocalStack { name }
    }

    #[async_trait(?Send)]
    impl Backend for LocalStack {
        async fn open(&self) -> Ports {
            Endpoint::localstack().stack(&self.name).await.ports()
        }
    }
}

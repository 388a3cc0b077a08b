use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::PortResult;

/// Bodies too large for a record. A name is only ever written with one content.
#[async_trait]
pub trait Blobs: Send + Sync {
    async fn put(&self, name: &str, body: Bytes) -> PortResult<()>;

    /// The whole body, or the part of it within `range`: short or empty past the end.
    async fn get(&self, name: &str, range: Option<Range<u64>>) -> PortResult<Option<Bytes>>;

    async fn delete_prefix(&self, prefix: &str) -> PortResult<()>;

    /// A tag that changes when a client replaces the blob through a [`Presigner`]'s URL. `None` if
    /// there is no such blob, or if clients cannot write here.
    async fn etag(&self, _name: &str) -> PortResult<Option<String>> {
        Ok(None)
    }
}

/// Storage that clients can write to directly.
#[async_trait]
pub trait Presigner: Send + Sync {
    /// A URL to which a PUT, with no other credentials, writes the blob of this name.
    ///
    /// Given `bytes`, it takes only a body of that length with the header `If-None-Match: *`, and
    /// so only once.
    async fn put_url(&self, blob: &str, bytes: Option<u64>, lasts: Duration) -> PortResult<String>;
}

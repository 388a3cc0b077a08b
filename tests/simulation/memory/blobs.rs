use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use promptmill::ports::{Blobs, PortResult};

#[derive(Default)]
pub struct MemoryBlobs(pub Mutex<BTreeMap<String, Bytes>>);

#[async_trait]
impl Blobs for MemoryBlobs {
    async fn put(&self, name: &str, body: Bytes) -> PortResult<()> {
        self.0.lock().insert(name.to_owned(), body);
        Ok(())
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> PortResult<Option<Bytes>> {
        let Range { start, end } = range.unwrap_or(0..u64::MAX);
        Ok(self.0.lock().get(name).map(|body| {
            let end = end.min(body.len() as u64);
            body.slice(start.min(end) as usize..end as usize)
        }))
    }

    async fn delete_prefix(&self, prefix: &str) -> PortResult<()> {
        self.0.lock().retain(|name, _| !name.starts_with(prefix));
        Ok(())
    }
}

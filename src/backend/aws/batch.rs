//! Fits batches of any size into requests, and repeats what a request left undone.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::error::Resource;
use crate::domain::doubled;
use crate::ports::PortResult;

/// How many requests one call to a port keeps in flight.
const PARALLEL_REQUESTS: usize = 32;

/// About two seconds in all.
const PAUSES_MAX: u32 = 7;
const FIRST_PAUSE: Duration = Duration::from_millis(10);

/// What one request holds.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub entries: usize,
    pub bytes: usize,
}

impl Capacity {
    /// An entry too large for any request goes alone, for the service to refuse.
    pub fn pack<T>(self, entries: Vec<T>, size: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
        let mut batches: Vec<Vec<T>> = Vec::new();
        let mut bytes = 0;
        for entry in entries {
            let size = size(&entry);
            match batches.last_mut() {
                Some(batch) if batch.len() < self.entries && bytes + size <= self.bytes => {
                    bytes += size;
                    batch.push(entry);
                }
                _ => {
                    bytes = size;
                    batches.push(vec![entry]);
                }
            }
        }
        batches
    }
}

/// The answers come in any order. The first error abandons the rest.
pub async fn in_parallel<T, R, F>(
    inputs: impl IntoIterator<Item = T>,
    request: impl FnMut(T) -> F,
) -> PortResult<Vec<R>>
where
    F: Future<Output = PortResult<R>>,
{
    stream::iter(inputs).map(request).buffer_unordered(PARALLEL_REQUESTS).try_collect().await
}

/// Paces the retries that the SDK leaves to us: a batch's leftovers, and transaction conflicts.
pub struct Backoff<'a> {
    resource: Resource<'a>,
    pauses: u32,
    fewest_left: usize,
}

impl<'a> Backoff<'a> {
    pub fn new(resource: Resource<'a>) -> Self {
        Self { resource, pauses: 0, fewest_left: usize::MAX }
    }

    /// Pauses before `left` entries are tried again, or gives up once that stops helping. Progress
    /// starts the count afresh: DynamoDB may answer a hundred large keys three at a time.
    pub async fn pause(&mut self, left: usize, cause: &str) -> PortResult<()> {
        if left < self.fewest_left {
            self.fewest_left = left;
            self.pauses = 0;
        }
        if self.pauses == PAUSES_MAX {
            return Err(self.resource.unavailable(cause));
        }
        tokio::time::sleep(doubled(FIRST_PAUSE, self.pauses).mul_f64(1.0 + fastrand::f64())).await;
        self.pauses += 1;
        Ok(())
    }
}

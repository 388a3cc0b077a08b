//! The ports as a process meets them: over its link, with faults, and watched by the audit.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use promptmill::domain::Timestamp;
use promptmill::ports::{
    Blobs, Change, Delivery, Depth, Durability, Expect, Key, Outgoing, PortResult, Queue, Receipt,
    Receive, Record, Store, Write, Written,
};
use tokio_util::sync::CancellationToken;

use super::capacity::Access;
use super::link::{Link, unavailable};

impl Link {
    async fn to_store<T>(&self, call: impl Future<Output = PortResult<T>>) -> PortResult<T> {
        self.trip(async {
            if self.world.now() < self.world.faults.lock().store_down_until {
                return unavailable("the store is down");
            }
            call.await
        })
        .await
    }

    fn charge(&self, access: Access, partition: &str, bytes: usize) -> PortResult<()> {
        let (world, mut traffic) = (&self.world, self.world.traffic.lock());
        *(if access == Access::Read { &mut traffic.reads } else { &mut traffic.writes }) += 1;
        if !world.config.is_remote
            || world.capacity.lock().admits(access, partition, bytes, world.now())
        {
            return Ok(());
        }
        traffic.throttled += 1;
        unavailable("the partition is throttled")
    }

    fn is_refused(&self, write: &Write) -> bool {
        let refused = self.world.faults.lock().refuses_writes_under;
        refused.is_some_and(|prefix| write.key.partition.starts_with(prefix))
    }

    fn take_in(&self, access: Access, mut write: Write) -> PortResult<Write> {
        if self.is_refused(&write) {
            return unavailable("the write is refused");
        }
        let mut bytes = 0;
        if let Change::Put(put) = &write.change {
            bytes = put.value.len();
            if put.dies_with_process {
                self.life.lock().mortal_record = Some(write.key.clone());
            }
        }
        self.charge(access, &write.key.partition, bytes)?;
        let ignored = self.world.faults.lock().ignores_conditions_under;
        if ignored.is_some_and(|prefix| write.key.partition.starts_with(prefix)) {
            write.expect = Expect::Anything;
        }
        Ok(write)
    }

    fn show_audit(&self, key: &Key) {
        self.world.audit.lock().look_at(&self.world, key, self.number);
    }
}

#[async_trait]
impl Store for Link {
    async fn get(&self, keys: Vec<Key>) -> PortResult<Vec<Option<Record>>> {
        let get = async {
            let found = self.world.store.get(keys.clone()).await?;
            for (key, record) in keys.iter().zip(&found) {
                let bytes = record.as_ref().map_or(0, |record| record.value.len());
                self.charge(Access::Read, &key.partition, bytes)?;
            }
            Ok(found)
        };
        let found = self.to_store(get).await?;
        if let [key] = &keys[..] {
            self.world.audit.lock().note_read(self.number, key, self.world.now());
        }
        Ok(found)
    }

    async fn range(
        &self,
        partition: &str,
        after: &str,
        limit: usize,
    ) -> PortResult<Vec<(Key, Record)>> {
        self.to_store(async {
            let found = self.world.store.range(partition, after, limit).await?;
            let bytes = found.iter().map(|(_, record)| record.value.len()).sum();
            self.charge(Access::Read, partition, bytes).map(|()| found)
        })
        .await
    }

    /// A batch that fails has applied any of its writes.
    async fn write(&self, mut writes: Vec<Write>) -> PortResult<Vec<Written>> {
        writes.sort_by_key(|write| self.is_refused(write));
        let apply = async {
            let (mut written, outcome) = (Vec::new(), self.maybe_fail());
            for write in writes.iter().filter(|_| outcome.is_ok() || self.world.chance(0.5)) {
                let taken = self.take_in(Access::Write, write.clone())?;
                written.extend(self.world.store.write(vec![taken]).await?);
                self.show_audit(&write.key);
            }
            outcome.map(|()| written)
        };
        let written = self.to_store(apply).await?;
        for (write, _) in writes.iter().zip(&written).filter(|(_, it)| **it == Written::Applied) {
            self.world.audit.lock().note_acknowledged(write, self.world.now());
        }
        Ok(written)
    }

    async fn commit(&self, writes: Vec<Write>, durability: Durability) -> PortResult<bool> {
        self.to_store(async {
            let taken = writes.iter().map(|write| self.take_in(Access::Transaction, write.clone()));
            let applied =
                self.world.store.commit(taken.collect::<PortResult<_>>()?, durability).await?;
            writes.iter().for_each(|write| self.show_audit(&write.key));
            Ok(applied)
        })
        .await
    }

    async fn due(&self, now: Timestamp, limit: usize) -> PortResult<Vec<Key>> {
        self.to_store(async {
            let fresh = self.world.store.due(now, limit).await?;
            let mut faults = self.world.faults.lock();
            if faults.stale_due.0 + faults.due_lag <= self.world.now() {
                faults.stale_due = (self.world.now(), fresh);
            }
            Ok(faults.stale_due.1.clone())
        })
        .await
    }
}

#[async_trait]
impl Queue for Link {
    async fn send(&self, queue: &str, messages: Vec<Outgoing>) -> PortResult<()> {
        self.trip(async {
            self.world.traffic.lock().messages += messages.len();
            let refused = std::mem::take(&mut self.world.faults.lock().refused_entries);
            let taken =
                messages.into_iter().enumerate().filter(|(entry, _)| !refused.contains(entry));
            let arriving = taken.flat_map(|(_, message)| self.world.mangle(message)).collect();
            self.world.queue.send(queue, arriving).await?;
            if refused.is_empty() { Ok(()) } else { unavailable("some entries were refused") }
        })
        .await
    }

    async fn receive(&self, queue: &str, mut options: Receive) -> PortResult<Vec<Delivery>> {
        if self.world.config.is_remote {
            // SQS goes on with a long poll whatever becomes of the caller.
            options.stop = CancellationToken::new();
        }
        self.trip(self.world.queue.receive(queue, options)).await
    }

    async fn extend(&self, queue: &str, receipts: Vec<Receipt>, lease: Duration) -> PortResult<()> {
        self.trip(self.world.queue.extend(queue, receipts, lease)).await
    }

    async fn delete(&self, queue: &str, receipts: Vec<Receipt>) -> PortResult<()> {
        self.trip(self.world.queue.delete(queue, receipts)).await
    }

    async fn depth(&self, queue: &str) -> PortResult<Depth> {
        self.trip(self.world.queue.depth(queue)).await
    }
}

#[async_trait]
impl Blobs for Link {
    async fn put(&self, name: &str, body: Bytes) -> PortResult<()> {
        self.trip(self.world.blobs.put(name, body)).await
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> PortResult<Option<Bytes>> {
        self.trip(self.world.blobs.get(name, range)).await
    }

    async fn delete_prefix(&self, prefix: &str) -> PortResult<()> {
        self.trip(self.world.blobs.delete_prefix(prefix)).await
    }
}

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use async_trait::async_trait;
use parking_lot::Mutex;
use promptmill::domain::Timestamp;
use promptmill::ports::{
    Change, Durability, Expect, Key, PortResult, Put, Record, Store, Write, Written,
};

#[derive(Default)]
pub struct MemoryStore(pub Mutex<Table>);

#[derive(Default)]
pub struct Table {
    pub rows: BTreeMap<Key, Put>,
    due: BTreeSet<(Timestamp, Key)>,
}

fn record(put: &Put) -> Record {
    Record { version: put.version, value: put.value.clone() }
}

impl Table {
    fn is_repeat(&self, write: &Write) -> bool {
        matches!((&write.change, self.rows.get(&write.key)), (Change::Put(new), Some(old)) if new.version == old.version)
    }

    fn allows(&self, write: &Write) -> bool {
        match (write.expect, self.rows.get(&write.key)) {
            (Expect::Anything, _) | (Expect::Absent, None) => true,
            (Expect::Version(version), Some(stored)) => stored.version == version,
            (Expect::Version(_), None) => matches!(write.change, Change::Delete),
            (Expect::Absent, Some(_)) => false,
        }
    }

    fn apply(&mut self, Write { key, change, .. }: Write) {
        if let Some(due) = self.rows.remove(&key).and_then(|old| old.due) {
            self.due.remove(&(due, key.clone()));
        }
        if let Change::Put(put) = change {
            self.due.extend(put.due.map(|due| (due, key.clone())));
            self.rows.insert(key, put);
        }
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, keys: Vec<Key>) -> PortResult<Vec<Option<Record>>> {
        let table = self.0.lock();
        Ok(keys.iter().map(|key| table.rows.get(key).map(record)).collect())
    }

    async fn range(
        &self,
        partition: &str,
        after: &str,
        limit: usize,
    ) -> PortResult<Vec<(Key, Record)>> {
        let table = self.0.lock();
        let later = table.rows.range((Excluded(Key::new(partition, after)), Unbounded));
        let found = later.take_while(|(key, _)| key.partition == partition).take(limit);
        Ok(found.map(|(key, put)| (key.clone(), record(put))).collect())
    }

    async fn write(&self, writes: Vec<Write>) -> PortResult<Vec<Written>> {
        let mut table = self.0.lock();
        let apply = |write: Write| {
            if !table.allows(&write) && !table.is_repeat(&write) {
                return Written::Conflict(table.rows.get(&write.key).map(record));
            }
            table.apply(write);
            Written::Applied
        };
        Ok(writes.into_iter().map(apply).collect())
    }

    async fn commit(&self, writes: Vec<Write>, _: Durability) -> PortResult<bool> {
        let mut table = self.0.lock();
        if writes.iter().any(|write| table.is_repeat(write)) {
            return Ok(true);
        }
        let is_allowed = writes.iter().all(|write| table.allows(write));
        if is_allowed {
            writes.into_iter().for_each(|write| table.apply(write));
        }
        Ok(is_allowed)
    }

    async fn due(&self, now: Timestamp, limit: usize) -> PortResult<Vec<Key>> {
        let table = self.0.lock();
        let due = table.due.iter().take_while(|(due, _)| *due <= now);
        Ok(due.take(limit).map(|(_, key)| key.clone()).collect())
    }
}

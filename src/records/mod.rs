//! What is stored, under which keys and in what encoding. Concurrent calls are batched into one
//! call to a port, and transient errors are retried.

mod access;
mod activity;
mod batcher;
mod cache;
mod dead_letters;
mod encoding;
mod format_1;
pub mod keys;
mod kinds;
mod messages;
mod payload;
mod retry;
mod upload;

use std::sync::Arc;

pub use self::access::{ApiKey, Grant, Right};
pub use self::activity::{ActivityMinute, CallCounts};
pub use self::batcher::Batcher;
pub use self::cache::Cache;
pub use self::dead_letters::{DeadMessage, DlqCleanupRequest, DlqImported, DlqLock};
pub use self::encoding::{decode, encode};
use self::keys::{Address, Partition};
pub use self::kinds::*;
pub use self::messages::MessageQueue;
pub use self::payload::INLINE_BYTES_MAX;
pub use self::retry::{backoff, retrying};
pub use self::upload::{
    FileListing, PART_BYTES, Parts, ResultFile, SplitClaim, SplitSettings, Upload, whole_blob,
};
use crate::domain::Timestamp;
use crate::ports::{
    Blobs, Change, Durability, Expect, Key, PortResult, Ports, Put, Random, Record, Stall, Store,
    Version, Write, Written,
};

pub trait Storable: serde::Serialize + serde::de::DeserializeOwned {
    /// When the sweeper should look at the record.
    fn due(&self) -> Option<Timestamp> {
        None
    }

    const DIES_WITH_PROCESS: bool = false;

    fn decode(encoded: &[u8]) -> PortResult<Self> {
        decode(encoded)
    }
}

#[derive(Clone, Debug)]
pub struct Versioned<T> {
    pub value: T,
    pub version: Version,
}

/// The condition that a record still has the version that was read, or is still absent.
pub fn unchanged<T>(current: Option<&Versioned<T>>) -> Expect {
    current.map_or(Expect::Absent, |current| Expect::Version(current.version))
}

/// A write that has been encoded and given its version. Applying it twice is safe.
#[derive(Clone, Debug)]
pub struct PreparedWrite {
    pub write: Write,
    pub version: Version,
}

#[derive(Clone)]
pub struct Records {
    store: Arc<dyn Store>,
    blobs: Arc<dyn Blobs>,
    random: Random,
    gets: Batcher<Key, Option<Record>>,
    writes: Batcher<Write, Written>,
}

impl Records {
    pub fn new(ports: &Ports, random: Random) -> Self {
        let (reader, writer) = (ports.store.clone(), ports.store.clone());
        Self {
            store: ports.store.clone(),
            blobs: ports.blobs.clone(),
            random,
            gets: Batcher::new(move |keys| {
                let store = reader.clone();
                async move { store.get(keys).await }
            }),
            writes: Batcher::new(move |writes| {
                let store = writer.clone();
                async move { store.write(writes).await }
            }),
        }
    }

    pub async fn get<T: Storable>(&self, address: &Address<T>) -> PortResult<Option<Versioned<T>>> {
        decoded(retrying(|| self.gets.run(address.key.clone())).await?)
    }

    pub async fn value<T: Storable>(&self, address: &Address<T>) -> PortResult<Option<T>> {
        Ok(self.get(address).await?.map(|found| found.value))
    }

    pub async fn values<T: Storable>(
        &self,
        addresses: Vec<Address<T>>,
    ) -> PortResult<Vec<Option<T>>> {
        let found = self.get_each(addresses).await?;
        Ok(found.into_iter().map(|found| found.map(|found| found.value)).collect())
    }

    /// For lists, which one damaged record must not spoil: it is logged, and counts as absent.
    pub async fn readable_values<T: Storable>(
        &self,
        addresses: Vec<Address<T>>,
    ) -> PortResult<Vec<Option<T>>> {
        let names: Vec<_> = addresses.iter().map(|address| address.key.partition.clone()).collect();
        let found = names.into_iter().zip(self.undecoded(addresses).await?);
        let values = found.map(|(name, record)| {
            T::decode(&record?.value)
                .inspect_err(|error| tracing::warn!("skipping {name}: {error}"))
                .ok()
        });
        Ok(values.collect())
    }

    pub async fn get_each<T: Storable>(
        &self,
        addresses: Vec<Address<T>>,
    ) -> PortResult<Vec<Option<Versioned<T>>>> {
        self.undecoded(addresses).await?.into_iter().map(decoded).collect()
    }

    /// For callers that decode only the records whose version is new to them.
    pub async fn undecoded<T>(
        &self,
        addresses: Vec<Address<T>>,
    ) -> PortResult<Vec<Option<Record>>> {
        let keys: Vec<Key> = addresses.into_iter().map(|address| address.key).collect();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        retrying(|| self.store.get(keys.clone())).await
    }

    /// Up to `limit` records that sort after `after`, each with its sort key.
    pub async fn list<T: Storable>(
        &self,
        partition: &Partition<T>,
        after: &str,
        limit: usize,
    ) -> PortResult<Vec<(String, T)>> {
        let found = retrying(|| self.store.range(&partition.partition, after, limit)).await?;
        found.into_iter().map(|(key, record)| Ok((key.sort, T::decode(&record.value)?))).collect()
    }

    pub async fn due(&self, now: Timestamp, limit: usize) -> PortResult<Vec<Key>> {
        retrying(|| self.store.due(now, limit)).await
    }

    pub fn stall(&self) -> Option<Stall> {
        self.store.stall()
    }

    pub fn prepare<T: Storable>(
        &self,
        address: Address<T>,
        value: &T,
        expect: Expect,
    ) -> PreparedWrite {
        let version = Version(self.random.bits());
        let put = Put {
            version,
            value: encode(value),
            due: value.due(),
            dies_with_process: T::DIES_WITH_PROCESS,
        };
        PreparedWrite {
            write: Write { key: address.key, expect, change: Change::Put(put) },
            version,
        }
    }

    pub async fn apply(&self, write: &Write) -> PortResult<Written> {
        retrying(|| self.writes.run(write.clone())).await
    }

    /// Returns whether `expect` held.
    pub async fn put<T: Storable>(
        &self,
        address: Address<T>,
        value: &T,
        expect: Expect,
    ) -> PortResult<bool> {
        Ok(self.apply(&self.prepare(address, value, expect).write).await? == Written::Applied)
    }

    /// Applies each write whose expectation holds, and ignores the others.
    pub async fn apply_each(&self, writes: Vec<Write>) -> PortResult<()> {
        if !writes.is_empty() {
            retrying(|| self.store.write(writes.clone())).await?;
        }
        Ok(())
    }

    /// All or nothing. Returns whether every expectation held.
    pub async fn commit(&self, writes: &[Write], durability: Durability) -> PortResult<bool> {
        retrying(|| self.store.commit(writes.to_vec(), durability)).await
    }
}

pub fn decoded<T: Storable>(record: Option<Record>) -> PortResult<Option<Versioned<T>>> {
    record
        .map(|record| Ok(Versioned { value: T::decode(&record.value)?, version: record.version }))
        .transpose()
}

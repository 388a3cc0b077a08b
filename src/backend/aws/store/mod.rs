//! The store port on one DynamoDB table.

mod commit;
mod condition;
mod item;
mod read;
mod write;

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;

use self::item::Item;
use super::error::Resource;
use crate::domain::Timestamp;
use crate::ports::{Durability, Key, PortError, PortResult, Record, Store, Write, Written};

pub struct Table {
    pub client: Client,
    pub name: String,
}

impl Table {
    pub fn resource(&self) -> Resource<'_> {
        Resource::Table(&self.name)
    }

    fn decode<T>(&self, item: Item, decode: fn(Item) -> Option<T>) -> PortResult<T> {
        decode(item).ok_or_else(|| {
            PortError::Unusable(format!(
                "{} holds an item that promptmill did not write; remove it, or set \
                 PROMPTMILL_STACK to another name",
                self.resource()
            ))
        })
    }
}

#[async_trait]
impl Store for Table {
    async fn get(&self, keys: Vec<Key>) -> PortResult<Vec<Option<Record>>> {
        self.get_all(&keys).await
    }

    async fn range(
        &self,
        partition: &str,
        after: &str,
        limit: usize,
    ) -> PortResult<Vec<(Key, Record)>> {
        self.list_partition(partition, after, limit).await
    }

    async fn write(&self, writes: Vec<Write>) -> PortResult<Vec<Written>> {
        self.write_each(&writes).await
    }

    /// DynamoDB acknowledges nothing that a power cut could undo.
    async fn commit(&self, writes: Vec<Write>, _: Durability) -> PortResult<bool> {
        match writes.as_slice() {
            [] => Ok(true),
            // Atomic as it is, at half the price of a transaction.
            [write] => Ok(self.write_one(write).await? == Written::Applied),
            writes => self.transact(writes).await,
        }
    }

    async fn due(&self, now: Timestamp, limit: usize) -> PortResult<Vec<Key>> {
        self.list_due(now, limit).await
    }
}

//! Reads by key, by partition and by due time.

use std::collections::{HashMap, HashSet};

use aws_sdk_dynamodb::types::KeysAndAttributes;

use super::Table;
use super::item::{self, DUE, Item, PARTITION, SHARD, SHARDS, SORT};
use crate::backend::aws::batch::{Backoff, Capacity, in_parallel};
use crate::backend::aws::resources::DUE_INDEX;
use crate::domain::Timestamp;
use crate::ports::{Key, PortResult, Record};

const GET_BATCH: Capacity = Capacity { entries: 100, bytes: usize::MAX };

impl Table {
    pub(super) async fn get_all(&self, keys: &[Key]) -> PortResult<Vec<Option<Record>>> {
        // DynamoDB refuses a batch that names a key twice.
        let distinct: HashSet<&Key> = keys.iter().collect();
        let batches = GET_BATCH.pack(distinct.into_iter().map(item::from_key).collect(), |_| 0);
        let found = in_parallel(batches, |batch| self.get_batch(batch)).await?;
        let found: HashMap<Key, Record> = found.into_iter().flatten().collect();
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    async fn get_batch(&self, mut keys: Vec<Item>) -> PortResult<Vec<(Key, Record)>> {
        let mut found = Vec::new();
        let mut backoff = Backoff::new(self.resource());
        loop {
            let wanted = KeysAndAttributes::builder().set_keys(Some(keys)).consistent_read(true);
            let wanted = wanted.build().map_err(|error| self.resource().unaddressable(error))?;
            let answer =
                self.client.batch_get_item().request_items(&self.name, wanted).send().await;
            let answer = answer.map_err(|error| self.resource().failed(error))?;

            for item in answer.responses.into_iter().flat_map(HashMap::into_values).flatten() {
                found.push(self.decode(item, item::to_record)?);
            }
            let unprocessed = answer.unprocessed_keys.into_iter().flat_map(HashMap::into_values);
            keys = unprocessed.flat_map(|left| left.keys).collect();
            if keys.is_empty() {
                return Ok(found);
            }
            backoff.pause(keys.len(), "it left keys unprocessed").await?;
        }
    }

    pub(super) async fn list_partition(
        &self,
        partition: &str,
        after: &str,
        limit: usize,
    ) -> PortResult<Vec<(Key, Record)>> {
        let query = self
            .client
            .query()
            .table_name(&self.name)
            .consistent_read(true)
            .expression_attribute_values(":p", item::text(partition));
        // DynamoDB refuses to compare a key with the empty string.
        let query = if after.is_empty() {
            query.key_condition_expression(format!("{PARTITION} = :p"))
        } else {
            query
                .key_condition_expression(format!("{PARTITION} = :p AND {SORT} > :s"))
                .expression_attribute_values(":s", item::text(after))
        };

        let mut records = Vec::new();
        let mut resume = None;
        // A page ends at 1 MB, however many items were asked for.
        while records.len() < limit {
            let page = query.clone().limit(page_size(limit - records.len()));
            let page = page.set_exclusive_start_key(resume).send().await;
            let page = page.map_err(|error| self.resource().failed(error))?;
            for item in page.items.unwrap_or_default() {
                records.push(self.decode(item, item::to_record)?);
            }
            resume = page.last_evaluated_key.filter(|key| !key.is_empty());
            if resume.is_none() {
                break;
            }
        }
        Ok(records)
    }

    pub(super) async fn list_due(&self, now: Timestamp, limit: usize) -> PortResult<Vec<Key>> {
        if limit == 0 {
            return Ok(Vec::new());
        }
        let shards = in_parallel(0..SHARDS, |shard| self.due_in(shard, now, limit)).await?;
        let mut due: Vec<_> = shards.into_iter().flatten().collect();
        due.sort_unstable();
        Ok(due.into_iter().take(limit).map(|(_, key)| key).collect())
    }

    /// One page, which holds thousands of keys.
    async fn due_in(
        &self,
        shard: u8,
        now: Timestamp,
        limit: usize,
    ) -> PortResult<Vec<(Timestamp, Key)>> {
        let query = self
            .client
            .query()
            .table_name(&self.name)
            .index_name(DUE_INDEX.name)
            .key_condition_expression(format!("{SHARD} = :h AND {DUE} <= :t"))
            .expression_attribute_values(":h", item::number(shard))
            .expression_attribute_values(":t", item::number(now.0))
            .limit(page_size(limit));
        let page = query.send().await.map_err(|error| self.resource().failed(error))?;
        page.items.into_iter().flatten().map(|item| self.decode(item, item::to_due)).collect()
    }
}

fn page_size(limit: usize) -> i32 {
    i32::try_from(limit).unwrap_or(i32::MAX)
}

//! How a record lies in the table.

use std::collections::HashMap;
use std::io::Read;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};

use crate::backend::aws::resources::{DUE_INDEX, TABLE_KEY};
use crate::domain::Timestamp;
use crate::ports::{Key, Put, Record, Version};

pub type Item = HashMap<String, AttributeValue>;

pub const PARTITION: &str = TABLE_KEY.hash.name;
pub const SORT: &str = TABLE_KEY.range.name;
pub const SHARD: &str = DUE_INDEX.key.hash.name;
pub const DUE: &str = DUE_INDEX.key.range.name;
pub const VERSION: &str = "v";
const VALUE: &str = "b";
const DEFLATED_VALUE: &str = "z";

/// A write is billed by the KB. With its keys, a value of up to this size fits in the first.
const PLAIN_BYTES_MAX: usize = 900;

/// Each shard takes 1,000 index writes a second, and costs every sweep a query. The number may
/// grow but never shrink, or the records in the dropped shards would never be listed.
pub const SHARDS: u8 = 4;

/// Moving a record in the index costs two writes. Rounding its time up to this step lets a busy
/// job change many times in place, and lists it a little late but never early.
const DUE_STEP_MILLIS: u64 = 5000;

pub fn number(number: impl Into<u64>) -> AttributeValue {
    AttributeValue::N(number.into().to_string())
}

pub fn text(text: &str) -> AttributeValue {
    AttributeValue::S(text.to_owned())
}

pub fn from_key(key: &Key) -> Item {
    Item::from([(PARTITION.into(), text(&key.partition)), (SORT.into(), text(&key.sort))])
}

pub fn from_put(key: &Key, put: &Put) -> Item {
    let mut item = from_key(key);
    item.insert(VERSION.into(), number(put.version.0));
    let (name, value) = match deflated(&put.value) {
        Some(smaller) => (DEFLATED_VALUE, smaller),
        None => (VALUE, put.value.to_vec()),
    };
    item.insert(name.into(), AttributeValue::B(Blob::new(value)));
    if let Some(Timestamp(due)) = put.due {
        let rounded = due.checked_next_multiple_of(DUE_STEP_MILLIS).unwrap_or(u64::MAX);
        item.insert(SHARD.into(), number(shard(key)));
        item.insert(DUE.into(), number(rounded));
    }
    item
}

pub fn to_record(mut item: Item) -> Option<(Key, Record)> {
    let value = match item.remove(VALUE) {
        Some(AttributeValue::B(value)) => value.into_inner(),
        _ => read_all(DeflateDecoder::new(item.get(DEFLATED_VALUE)?.as_b().ok()?.as_ref()))?,
    };
    let record = Record { version: version(&item)?, value: value.into() };
    Some((key(&item)?, record))
}

/// `None` if there is nothing to be saved.
fn deflated(value: &[u8]) -> Option<Vec<u8>> {
    if value.len() <= PLAIN_BYTES_MAX {
        return None;
    }
    let deflated = read_all(DeflateEncoder::new(value, Compression::default()))?;
    (deflated.len() < value.len()).then_some(deflated)
}

fn read_all(mut reader: impl Read) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// Reads an entry of the index.
pub fn to_due(item: Item) -> Option<(Timestamp, Key)> {
    Some((Timestamp(read_number(&item, DUE)?), key(&item)?))
}

pub fn version(item: &Item) -> Option<Version> {
    read_number(item, VERSION).map(Version)
}

fn key(item: &Item) -> Option<Key> {
    Some(Key::new(item.get(PARTITION)?.as_s().ok()?, item.get(SORT)?.as_s().ok()?))
}

fn read_number(item: &Item, name: &str) -> Option<u64> {
    item.get(name)?.as_n().ok()?.parse().ok()
}

/// The same in every process, or each would move the record to a shard of its own choosing.
fn shard(key: &Key) -> u8 {
    let mut hasher = blake3::Hasher::new();
    hasher.update(key.partition.as_bytes()).update(key.sort.as_bytes());
    hasher.finalize().as_bytes()[0] % SHARDS
}

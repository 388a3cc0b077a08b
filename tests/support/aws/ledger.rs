//! Counts what AWS would bill. The emulator's speed means little, but these numbers carry over.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use promptmill::backend::aws::resources::{DUE_INDEX, KeySchema, TABLE_KEY};
use serde_json::Value;

use super::Permission;
use super::call::{Call, Reply, Service, list, text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// Every request that arrived, refused or not, by action.
    pub calls: BTreeMap<String, u64>,
    pub permissions: BTreeSet<Permission>,
    pub most_in_flight: usize,
    /// Each 64 KB of messages counts as a request.
    pub sqs_requests: u64,
    /// Includes the index, failed conditions, and the double price of transactions.
    pub write_units: u64,
    pub read_units: f64,
}

impl Usage {
    pub fn calls_to(&self, action: &str) -> u64 {
        self.calls.get(action).copied().unwrap_or(0)
    }
}

type Key = (String, String);

/// One item that a DynamoDB call names.
pub struct Target<'a> {
    pub key: Key,
    /// What a put stores there.
    pub item: Option<&'a Value>,
}

/// What the price of an item's next write depends on.
#[derive(Default)]
struct Stored {
    size: usize,
    index_key: Option<Key>,
}

#[derive(Default)]
pub struct Ledger {
    pub usage: Usage,
    items: HashMap<Key, Stored>,
}

impl Ledger {
    /// Bills a call that reached the emulator.
    pub fn bill(&mut self, call: &Call, reply: &Reply) {
        match (call.service, call.action.as_str()) {
            (Service::Sqs, _) => {
                let answer = reply.json();
                let sent = call.entries().iter().map(|entry| &entry["MessageBody"]);
                let received = list(&answer["Messages"]).iter().map(|message| &message["Body"]);
                let bytes = sent.chain(received).map(|body| text(body).len()).sum();
                self.usage.sqs_requests += units(bytes, 64);
            }
            (_, "BatchGetItem") => {
                let size = |key| self.items.get(key).map_or(0, |stored: &Stored| stored.size);
                let read: u64 = targets(call).iter().map(|it| units(size(&it.key), 4)).sum();
                self.usage.read_units += read as f64;
            }
            (_, "Query") => {
                let read = units(list(&reply.json()["Items"]).iter().map(item_size).sum(), 4);
                let price = if call.json["ConsistentRead"] == true { 1.0 } else { 0.5 };
                self.usage.read_units += read as f64 * price;
            }
            (Service::DynamoDb, action) => {
                let price = if action == "TransactWriteItems" { 2 } else { 1 };
                for target in targets(call) {
                    self.bill_write(target, price, reply.status.is_success());
                }
            }
            (Service::S3 | Service::Ssm, _) => {}
        }
    }

    fn bill_write(&mut self, target: Target, price: u64, applied: bool) {
        let old = self.items.entry(target.key).or_default();
        let new = Stored {
            size: target.item.map_or(0, item_size),
            index_key: target.item.and_then(|item| key_of(item, DUE_INDEX.key)),
        };
        self.usage.write_units += price * units(old.size.max(new.size), 1);
        if applied {
            if old.index_key != new.index_key {
                self.usage.write_units += old.index_key.iter().chain(&new.index_key).count() as u64;
            }
            *old = new;
        }
    }
}

fn units(bytes: usize, kb_per_unit: usize) -> u64 {
    bytes.div_ceil(kb_per_unit * 1024).max(1) as u64
}

pub fn targets(call: &Call) -> Vec<Target<'_>> {
    let writes = match call.action.as_str() {
        "BatchGetItem" => return call.entries().iter().map(|key| target(key, None)).collect(),
        "PutItem" | "DeleteItem" => vec![&call.json],
        // Each entry wraps one write in the name of its kind.
        _ => call.entries().iter().filter_map(Value::as_object).flat_map(|e| e.values()).collect(),
    };
    let targets = writes.into_iter().map(|write| match write.get("Item") {
        Some(item) => target(item, Some(item)),
        None => target(&write["Key"], None),
    });
    targets.collect()
}

fn target<'a>(keyed: &Value, item: Option<&'a Value>) -> Target<'a> {
    Target { key: key_of(keyed, TABLE_KEY).unwrap_or_default(), item }
}

fn key_of(item: &Value, KeySchema { hash, range }: KeySchema) -> Option<Key> {
    let hash = item[hash.name][hash.kind].as_str()?;
    Some((hash.to_owned(), item[range.name][range.kind].as_str()?.to_owned()))
}

/// By DynamoDB's rules: names and text by their bytes, numbers at two digits a byte and one more.
pub fn item_size(item: &Value) -> usize {
    let value_size = |value: &Value| match (value["N"].as_str(), value["B"].as_str()) {
        (Some(digits), _) => digits.trim_matches('0').len().div_ceil(2) + 1,
        (_, Some(encoded)) => BASE64_STANDARD.decode(encoded).unwrap().len(),
        _ => text(&value["S"]).len(),
    };
    item.as_object().into_iter().flatten().map(|(name, value)| name.len() + value_size(value)).sum()
}

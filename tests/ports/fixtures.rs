//! Short ways to say what the tests send and expect.

use std::time::Duration;

use bytes::Bytes;
use promptmill::domain::Timestamp;
use promptmill::ports::{
    Change, Delivery, Expect, Key, Outgoing, Put, Queue, Receipt, Receive, Record, Store, Version,
    Write, Written,
};
use tokio_util::sync::CancellationToken;

pub const QUEUE: &str = "default";
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub const VALUE_MAX: usize = 350 * 1024;

pub fn message(body: &str) -> Outgoing {
    Outgoing { body: body.to_owned(), delay: Duration::ZERO, group: "tenant".to_owned() }
}

/// Distinct, and in the order of their bodies.
pub fn messages(count: usize) -> Vec<Outgoing> {
    (0..count).map(|n| message(&format!("message {n:04}"))).collect()
}

pub fn options(max: usize, lease: Duration, wait: Duration) -> Receive {
    Receive { max, lease, wait, stop: CancellationToken::new() }
}

/// Waits for `count` messages, and sorts them by body.
pub async fn take(queue: &dyn Queue, name: &str, count: usize, lease: Duration) -> Vec<Delivery> {
    let mut taken = Vec::new();
    while taken.len() < count {
        let more =
            queue.receive(name, options(count - taken.len(), lease, PATIENCE)).await.unwrap();
        assert!(!more.is_empty(), "only {} of {count} messages came", taken.len());
        taken.extend(more);
    }
    taken.sort_by(|a, b| a.body.cmp(&b.body));
    taken
}

/// Sends the messages and expects exactly those back.
pub async fn round_trip(queue: &dyn Queue, sent: Vec<Outgoing>, lease: Duration) -> Vec<Receipt> {
    let mut bodies: Vec<_> = sent.iter().map(|message| message.body.clone()).collect();
    bodies.sort();
    queue.send(QUEUE, sent).await.unwrap();
    let taken = take(queue, QUEUE, bodies.len(), lease).await;
    assert!(taken.iter().map(|delivery| &delivery.body).eq(&bodies), "other bodies came back");
    receipts(taken)
}

pub fn receipts(deliveries: Vec<Delivery>) -> Vec<Receipt> {
    deliveries.into_iter().map(|delivery| delivery.receipt).collect()
}

pub async fn assert_quiet(queue: &dyn Queue, name: &str, wait: Duration) {
    let came = queue.receive(name, options(10, HOUR, wait)).await.unwrap();
    assert!(came.is_empty(), "{came:?}");
}

/// The numbers of ready and of hidden messages.
pub async fn depth(queue: &dyn Queue) -> (u64, u64) {
    let depth = queue.depth(QUEUE).await.unwrap();
    (depth.ready, depth.hidden)
}

pub fn key(sort: impl ToString) -> Key {
    Key::new("partition", sort.to_string())
}

/// A record whose value follows from its version.
pub fn record(version: u64) -> Record {
    Record { version: Version(version), value: format!("value {version}").into() }
}

pub fn large_record(version: u64) -> Record {
    Record { version: Version(version), value: noise(version, VALUE_MAX) }
}

pub fn noise(seed: u64, length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

pub fn at(version: u64) -> Expect {
    Expect::Version(Version(version))
}

pub fn put(key: Key, expect: Expect, Record { version, value }: Record) -> Write {
    let put = Put { version, value, due: None, dies_with_process: false };
    Write { key, expect, change: Change::Put(put) }
}

pub fn put_due(key: Key, version: u64, due: Timestamp) -> Write {
    amended(put(key, Expect::Anything, record(version)), |put| put.due = Some(due))
}

pub fn amended(mut write: Write, amend: impl FnOnce(&mut Put)) -> Write {
    if let Change::Put(put) = &mut write.change {
        amend(put);
    }
    write
}

/// Puts `record(n)` at `key(n)`, for each `n` below `count`.
pub fn puts(count: u64, expect: Expect) -> Vec<Write> {
    (0..count).map(|n| put(key(n), expect, record(n))).collect()
}

pub async fn assert_holds_puts(store: &dyn Store, count: u64) {
    let found = store.get((0..count).map(key).collect()).await.unwrap();
    assert_eq!(found, (0..count).map(|n| Some(record(n))).collect::<Vec<_>>());
}

pub fn delete(key: Key, expect: Expect) -> Write {
    Write { key, expect, change: Change::Delete }
}

pub async fn apply(store: &dyn Store, writes: Vec<Write>) {
    let all_applied = vec![Written::Applied; writes.len()];
    assert_eq!(store.write(writes).await.unwrap(), all_applied);
}

pub async fn read(store: &dyn Store, key: Key) -> Option<Record> {
    store.get(vec![key]).await.unwrap().remove(0)
}

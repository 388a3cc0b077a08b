//! Entries of the reuse and request indexes are appended to a log first. No caller can tell.

use promptmill::ports::Expect::Anything;
use promptmill::ports::{Key, Store};

use super::Folder;
use crate::contract::model;
use crate::fixtures::*;

fn entry(n: u64) -> Key {
    Key::new(format!("o/{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)), "-")
}

async fn assert_versions(store: &dyn Store, count: u64, version: impl Fn(u64) -> u64) {
    let found = store.get((0..count).map(entry).collect()).await.unwrap();
    assert!(found.into_iter().eq((0..count).map(|n| Some(record(version(n))))));
}

#[tokio::test]
async fn random_writes_by_two_processes_match_the_model() {
    let folder = Folder::new();
    let (first, second) = (folder.open().store, folder.open().store);
    for seed in 0..100 {
        let prefix = if seed % 2 == 0 { "o" } else { "slot" };
        model::check_in(&[&*first, &*second], &format!("{prefix}/{seed}"), seed).await;
    }
    assert!(folder.number("SELECT count(*) FROM append_log") > 0);
}

#[tokio::test]
async fn entries_survive_the_move_from_the_log_to_the_index() {
    const COUNT: u64 = 34_000;
    let folder = Folder::new();
    let (writer, reader) = (folder.open().store, folder.open().store);
    let puts = |range: std::ops::Range<u64>, offset| {
        range.map(|n| put(entry(n), Anything, record(n + offset))).collect()
    };
    apply(&*writer, puts(0..100, 0)).await;
    assert_versions(&*reader, 100, |n| n).await;

    apply(&*writer, puts(100..COUNT, 0)).await;
    apply(&*writer, puts(50..60, COUNT)).await;
    assert_eq!(folder.number("SELECT count(*) FROM append_log"), 10);
    let latest = |n| if (50..60).contains(&n) { n + COUNT } else { n };
    assert_versions(&*reader, COUNT, latest).await;
    assert_versions(&*folder.open().store, 100, latest).await;

    apply(&*reader, vec![delete(entry(55), at(55 + COUNT))]).await;
    assert_eq!(read(&*writer, entry(55)).await, None, "the older entry came back");
}

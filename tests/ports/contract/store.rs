use bytes::Bytes;
use futures::future::join_all;
use promptmill::domain::Timestamp;
use promptmill::ports::Expect::{Absent, Anything};
use promptmill::ports::Written::{Applied, Conflict};
use promptmill::ports::{Key, Record, Store, Version};

use super::model;
use crate::backends::Backend;
use crate::fixtures::*;

macro_rules! promises {
    ($backend:ident) => {
        crate::contract::tests!($backend:
            a_record_is_read_as_it_was_written,
            get_answers_for_each_key_in_order,
            batches_may_have_any_size,
            a_conflict_shows_what_is_stored,
            a_repeated_write_counts_as_applied,
            writes_to_one_key_apply_in_order,
            one_of_many_racing_writers_wins,
            range_lists_one_partition_in_byte_order,
            large_records_do_not_cut_a_range_short,
            a_record_is_due_from_its_time_and_never_before,
            the_longest_due_are_preferred,
            each_write_decides_afresh_when_a_record_is_due,
            only_a_marked_record_dies_with_its_process,
            any_history_matches_a_simple_model,
        );
    };
}
pub(crate) use promises;

const NO_LIMIT: usize = usize::MAX;

pub async fn a_record_is_read_as_it_was_written(backend: &dyn Backend) {
    let store = backend.open().await.store;
    let empty = Record { version: Version(0), value: Bytes::new() };
    for (n, record) in [empty, large_record(u64::MAX), record(1 << 63)].into_iter().enumerate() {
        let key = Key::new("Größe/猫 #1", format!("🦀 {n}"));
        apply(&*store, vec![put(key.clone(), Absent, record.clone())]).await;
        assert!(read(&*store, key).await == Some(record), "record {n}");
    }
}

pub async fn get_answers_for_each_key_in_order(backend: &dyn Backend) {
    let store = backend.open().await.store;
    apply(&*store, puts(3, Absent)).await;
    let found = store.get([2, 7, 0, 2, 7].map(key).into()).await.unwrap();
    assert_eq!(found, [Some(record(2)), None, Some(record(0)), Some(record(2)), None]);
}

pub async fn batches_may_have_any_size(backend: &dyn Backend) {
    let store = backend.open().await.store;
    for (count, expect) in [(0, Anything), (70, Absent), (230, Anything)] {
        apply(&*store, puts(count, expect)).await;
        assert_holds_puts(&*store, count).await;
    }
    apply(&*store, (0..230).map(|n| delete(key(n), Anything)).collect()).await;
    assert_eq!(store.range("partition", "", 1).await.unwrap(), []);
}

pub async fn a_conflict_shows_what_is_stored(backend: &dyn Backend) {
    let store = backend.open().await.store;
    apply(&*store, puts(4, Absent)).await;
    let late = vec![
        put(key(0), Absent, record(10)),
        put(key(1), at(99), record(11)),
        delete(key(2), at(99)),
        delete(key(3), Absent),
        put(key("missing"), at(99), record(12)),
        put(key(4), Absent, record(4)),
    ];
    let stored = (0..4).map(|n| Conflict(Some(record(n))));
    let expected: Vec<_> = stored.chain([Conflict(None), Applied]).collect();
    assert_eq!(store.write(late).await.unwrap(), expected);
    assert_holds_puts(&*store, 5).await;
}

pub async fn a_repeated_write_counts_as_applied(backend: &dyn Backend) {
    let store = backend.open().await.store;
    for (write, after) in [
        (put(key(0), Absent, record(1)), Some(record(1))),
        (put(key(0), at(1), record(2)), Some(record(2))),
        (put(key(0), Anything, record(3)), Some(record(3))),
        (delete(key(0), at(3)), None),
        (delete(key(0), Absent), None),
    ] {
        apply(&*store, vec![write.clone()]).await;
        apply(&*store, vec![write]).await;
        assert_eq!(read(&*store, key(0)).await, after);
    }
}

pub async fn writes_to_one_key_apply_in_order(backend: &dyn Backend) {
    let store = backend.open().await.store;
    let writes = vec![
        put(key(0), Anything, record(1)),
        put(key(0), Anything, record(2)),
        put(key(0), at(1), record(3)),
        delete(key(0), at(2)),
        put(key(0), Absent, record(4)),
    ];
    let outcomes = store.write(writes).await.unwrap();
    assert_eq!(outcomes, [Applied, Applied, Conflict(Some(record(2))), Applied, Applied]);
    assert_eq!(read(&*store, key(0)).await, Some(record(4)));
}

pub async fn one_of_many_racing_writers_wins(backend: &dyn Backend) {
    let stores = [backend.open().await.store, backend.open().await.store];
    let racers = stores.iter().cycle().zip(0..32);
    let writes = racers.map(|(store, n)| store.write(vec![put(key(0), Absent, record(n))]));
    let outcomes: Vec<_> = join_all(writes).await.into_iter().flat_map(Result::unwrap).collect();

    let winner = read(&*stores[0], key(0)).await.unwrap();
    for (n, outcome) in (0..).zip(outcomes) {
        let lost = Conflict(Some(winner.clone()));
        assert_eq!(outcome, if record(n) == winner { Applied } else { lost });
    }
}

pub async fn range_lists_one_partition_in_byte_order(backend: &dyn Backend) {
    let store = backend.open().await.store;
    // UTF-16 would put the last two the other way round.
    let sorts = ["10", "9", "Z", "a", "a b", "a0", "é", "\u{ff5e}", "🦀"];
    let neighbours = [Key::new("partitio", "na"), Key::new("partition2", "a")];
    let keys = sorts.into_iter().rev().map(key).chain(neighbours);
    apply(&*store, keys.map(|key| put(key, Anything, record(1))).collect()).await;

    for (after, limit, expected) in [
        ("", NO_LIMIT, &sorts[..]),
        ("", 2, &sorts[..2]),
        ("a", 3, &sorts[4..7]),
        ("b", 100, &sorts[6..]),
        ("🦀", 100, &[]),
        ("", 0, &[]),
    ] {
        let expected: Vec<_> = expected.iter().map(|sort| (key(sort), record(1))).collect();
        let listed = store.range("partition", after, limit).await.unwrap();
        assert_eq!(listed, expected, "{limit} after {after:?}");
    }
}

pub async fn large_records_do_not_cut_a_range_short(backend: &dyn Backend) {
    let store = backend.open().await.store;
    let records: Vec<_> = (0..8).map(|n| (key(n), large_record(n))).collect();
    let writes = records.iter().cloned().map(|(key, record)| put(key, Anything, record));
    apply(&*store, writes.collect()).await;
    assert!(store.range("partition", "", 7).await.unwrap() == records[..7]);
}

const MINUTE_MILLIS: u64 = 60_000;

fn minute(n: u64) -> Timestamp {
    Timestamp(1_800_000_000_123 + n * MINUTE_MILLIS)
}

async fn due(store: &dyn Store, now: Timestamp, limit: usize) -> Vec<Key> {
    let mut keys = store.due(now, limit).await.unwrap();
    keys.sort();
    keys
}

pub async fn a_record_is_due_from_its_time_and_never_before(backend: &dyn Backend) {
    let store = backend.open().await.store;
    let never = put_due(key(2), 1, Timestamp(u64::MAX));
    apply(&*store, vec![put_due(key(0), 1, minute(1)), put(key(1), Absent, record(1)), never])
        .await;
    assert_eq!(due(&*store, Timestamp(minute(1).0 - 1), 10).await, []);
    assert_eq!(due(&*store, minute(2), NO_LIMIT).await, [key(0)]);
}

pub async fn the_longest_due_are_preferred(backend: &dyn Backend) {
    let store = backend.open().await.store;
    let job = |n: u64| Key::new(format!("job {n:02}"), "job");
    apply(&*store, (0..30).map(|n| put_due(job(n), 1, minute(30 - n))).collect()).await;
    assert_eq!(due(&*store, minute(60), 7).await, (23..30).map(job).collect::<Vec<_>>());
    assert_eq!(due(&*store, minute(60), 0).await, []);
}

pub async fn each_write_decides_afresh_when_a_record_is_due(backend: &dyn Backend) {
    let store = backend.open().await.store;
    apply(&*store, (0..4).map(|n| put_due(key(n), 1, minute(0))).collect()).await;
    let postponed = put_due(key(2), 2, minute(9));
    apply(&*store, vec![put(key(0), at(1), record(2)), delete(key(1), at(1)), postponed]).await;
    assert_eq!(due(&*store, minute(1), 10).await, [key(3)]);
    assert_eq!(due(&*store, minute(10), 10).await, [key(2), key(3)]);
}

pub async fn only_a_marked_record_dies_with_its_process(backend: &dyn Backend) {
    let (writer, reader) = (backend.open().await, backend.open().await);
    let marked = amended(put(key(1), Absent, record(1)), |put| put.dies_with_process = true);
    apply(&*writer.store, vec![put(key(0), Absent, record(0)), marked]).await;
    assert_holds_puts(&*reader.store, 2).await;
    assert_holds_puts(&*backend.open().await.store, 2).await;

    drop(writer);
    let found = backend.open().await.store.get(vec![key(0), key(1)]).await.unwrap();
    assert_eq!(found, [Some(record(0)), (!backend.sees_processes_die()).then(|| record(1))]);
}

pub async fn any_history_matches_a_simple_model(backend: &dyn Backend) {
    let store = backend.open().await.store;
    for seed in 0..4 {
        model::check(&*store, seed).await;
    }
}

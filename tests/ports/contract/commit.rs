use futures::future::join_all;
use promptmill::ports::Expect::{Absent, Anything};
use promptmill::ports::{Durability, Store, Write};

use crate::backends::Backend;
use crate::fixtures::*;

macro_rules! promises {
    ($backend:ident) => {
        crate::contract::tests!($backend:
            a_commit_holds_up_to_100_writes,
            one_failed_expectation_stops_every_write,
            a_repeated_commit_counts_as_applied,
            a_repeated_commit_undoes_no_later_write,
            racing_commits_do_not_interleave,
            a_commit_outlives_its_process,
        );
    };
}
pub(crate) use promises;

async fn commit(store: &dyn Store, writes: Vec<Write>) -> bool {
    store.commit(writes, Durability::Crash).await.unwrap()
}

pub async fn a_commit_holds_up_to_100_writes(backend: &dyn Backend) {
    let store = backend.open().await.store;
    for count in [0, 1, 2, 100] {
        assert!(commit(&*store, puts(count, Absent)).await);
        assert_holds_puts(&*store, count).await;
        assert!(commit(&*store, (0..count).map(|n| delete(key(n), at(n))).collect()).await);
        assert_eq!(store.range("partition", "", 1).await.unwrap(), []);
    }
}

pub async fn one_failed_expectation_stops_every_write(backend: &dyn Backend) {
    let store = backend.open().await.store;
    apply(&*store, puts(3, Absent)).await;
    for failing in [
        put(key(2), Absent, record(12)),
        put(key(2), at(99), record(12)),
        put(key("missing"), at(99), record(12)),
        delete(key(2), at(99)),
        delete(key(2), Absent),
    ] {
        let sound = [put(key(0), Anything, record(10)), delete(key(1), at(1))];
        assert!(!commit(&*store, vec![failing.clone()]).await, "{failing:?}");
        assert!(!commit(&*store, [&sound[..], &[failing]].concat()).await);
        assert_holds_puts(&*store, 3).await;
    }
}

pub async fn a_repeated_commit_counts_as_applied(backend: &dyn Backend) {
    let store = backend.open().await.store;
    apply(&*store, puts(4, Absent)).await;
    let mixed = vec![put(key(0), at(0), record(10)), delete(key(1), at(1))];
    let deletes = vec![delete(key(2), at(2)), delete(key(3), at(3))];
    for writes in [mixed, deletes] {
        assert!(commit(&*store, writes.clone()).await);
        assert!(commit(&*store, writes).await);
    }
    assert_eq!(store.range("partition", "", 9).await.unwrap(), [(key(0), record(10))]);
}

pub async fn a_repeated_commit_undoes_no_later_write(backend: &dyn Backend) {
    let store = backend.open().await.store;
    for (n, expect) in [(0, Absent), (2, Anything)] {
        let writes = puts(n + 2, expect).split_off(n as usize);
        assert!(commit(&*store, writes.clone()).await);
        apply(&*store, vec![put(key(n), at(n), record(10))]).await;

        assert!(commit(&*store, writes).await);
        assert_eq!(read(&*store, key(n)).await, Some(record(10)));
    }
}

pub async fn racing_commits_do_not_interleave(backend: &dyn Backend) {
    let stores = [backend.open().await.store, backend.open().await.store];
    let commits = stores.iter().cycle().zip(0..16).map(|(store, n)| {
        commit(&**store, vec![put(key(0), Anything, record(n)), put(key(1), Absent, record(n))])
    });
    let outcomes = join_all(commits).await;

    let winners: Vec<_> = (0..).zip(outcomes).filter(|(_, won)| *won).map(|(n, _)| n).collect();
    let [winner] = winners[..] else { panic!("the winners were {winners:?}") };
    let found = stores[0].get(vec![key(0), key(1)]).await.unwrap();
    assert_eq!(found, [Some(record(winner)), Some(record(winner))]);
}

pub async fn a_commit_outlives_its_process(backend: &dyn Backend) {
    for (count, durability) in [(2, Durability::Crash), (4, Durability::PowerCut)] {
        let writes = puts(count, Absent).split_off(count as usize - 2);
        assert!(backend.open().await.store.commit(writes, durability).await.unwrap());
        assert_holds_puts(&*backend.open().await.store, count).await;
    }
}

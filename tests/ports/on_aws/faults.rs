//! Faults that the caller never sees.

use std::time::Duration;

use promptmill::ports::Expect::{Absent, Anything};
use promptmill::ports::{Durability, PortError, Ports};

use super::warm_ports;
use crate::aws::Fault::{self, CancelTransaction, Hang, LoseReply, Refuse, ShortPage, SkipEntries};
use crate::fixtures::*;

#[tokio::test]
async fn only_the_failed_entries_of_a_send_are_repeated() {
    let (Ports { queue, .. }, proxy) = warm_ports().await;
    proxy.inject("SendMessageBatch", [SkipEntries(&[3]), SkipEntries(&[0, 4])]);
    round_trip(&*queue, messages(25), HOUR).await;
    assert_eq!(depth(&*queue).await, (0, 25));
    assert_eq!(proxy.faults_left(), 0);
}

#[tokio::test]
async fn failed_extensions_and_deletes_are_repeated() {
    let (Ports { queue, .. }, proxy) = warm_ports().await;
    for action in ["ChangeMessageVisibilityBatch", "DeleteMessageBatch"] {
        proxy.inject(action, [SkipEntries(&[3, 7]), SkipEntries(&[1])]);
    }
    let held = round_trip(&*queue, messages(10), HOUR).await;
    queue.extend(QUEUE, held, Duration::ZERO).await.unwrap();
    assert_eq!(depth(&*queue).await, (10, 0));
    queue.delete(QUEUE, receipts(take(&*queue, QUEUE, 10, HOUR).await)).await.unwrap();
    assert_eq!(depth(&*queue).await, (0, 0));
    assert_eq!(proxy.faults_left(), 0);
}

#[tokio::test]
async fn an_entry_that_keeps_failing_is_reported_in_the_end() {
    let (Ports { queue, .. }, proxy) = warm_ports().await;
    proxy.inject("SendMessageBatch", vec![SkipEntries(&[0]); 20]);
    let sent = queue.send(QUEUE, messages(2)).await;
    assert!(matches!(&sent, Err(PortError::Unavailable(why)) if why.contains("InternalError")));
    assert_eq!(depth(&*queue).await, (1, 0));
}

#[tokio::test]
async fn a_failed_further_batch_loses_no_message_in_hand() {
    let (Ports { queue, .. }, proxy) = warm_ports().await;
    queue.send(QUEUE, messages(30)).await.unwrap();
    proxy.inject("ReceiveMessage", [Fault::None, Refuse(500, "InternalError")]);
    assert_eq!(queue.receive(QUEUE, options(30, HOUR, SECOND)).await.unwrap().len(), 10);
    assert_eq!(depth(&*queue).await, (20, 10));
}

#[tokio::test]
async fn unprocessed_keys_and_writes_are_repeated() {
    let (Ports { store, .. }, proxy) = warm_ports().await;
    for action in ["BatchWriteItem", "BatchGetItem"] {
        proxy.inject(action, [SkipEntries(&[0, 5, 9]), SkipEntries(&[0, 1, 2]), SkipEntries(&[1])]);
    }
    apply(&*store, puts(10, Anything)).await;
    assert_holds_puts(&*store, 10).await;
    assert_eq!(proxy.faults_left(), 0);
}

#[tokio::test]
async fn a_read_goes_on_while_it_makes_progress() {
    const POSITIONS: [usize; 11] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];
    let (Ports { store, .. }, proxy) = warm_ports().await;
    apply(&*store, puts(12, Anything)).await;
    proxy.inject("BatchGetItem", vec![SkipEntries(&POSITIONS); 11]);
    assert_holds_puts(&*store, 12).await;
    assert_eq!(proxy.take_usage().calls_to("BatchGetItem"), 12);
}

#[tokio::test]
async fn throttling_is_waited_out() {
    let (Ports { queue, store, blobs }, proxy) = warm_ports().await;
    proxy.inject("SendMessageBatch", [Refuse(400, "RequestThrottled")]);
    proxy.inject("PutItem", [Refuse(400, "ProvisionedThroughputExceededException")]);
    proxy.inject("PutObject", [Refuse(503, "SlowDown")]);
    let (.., stored) = tokio::join!(
        round_trip(&*queue, messages(1), HOUR),
        apply(&*store, puts(1, Absent)),
        blobs.put("name", noise(1, 10)),
    );
    assert_eq!(stored, Ok(()));
    assert_eq!(proxy.faults_left(), 0);
}

#[tokio::test]
async fn a_retried_write_recognises_its_own_success() {
    let (Ports { store, .. }, proxy) = warm_ports().await;
    proxy.inject("PutItem", [LoseReply, Fault::None, LoseReply]);
    proxy.inject("DeleteItem", [LoseReply]);
    apply(&*store, vec![put(key(0), Absent, record(1))]).await;
    apply(&*store, vec![put(key(0), at(1), record(2))]).await;
    apply(&*store, vec![delete(key(0), at(2))]).await;
    let usage = proxy.take_usage();
    assert_eq!((usage.calls_to("PutItem"), usage.calls_to("DeleteItem")), (4, 2));
}

#[tokio::test]
async fn a_retried_commit_recognises_its_own_success() {
    let (Ports { store, .. }, proxy) = warm_ports().await;
    proxy.inject("TransactWriteItems", [LoseReply]);
    assert_eq!(store.commit(puts(2, Absent), Durability::Crash).await, Ok(true));
    assert_eq!(proxy.take_usage().calls_to("TransactWriteItems"), 2);
}

#[tokio::test]
async fn a_commit_that_applied_but_reported_an_error_can_be_repeated() {
    let (Ports { store, .. }, proxy) = warm_ports().await;
    proxy.inject("TransactWriteItems", vec![LoseReply; 4]);
    let lost = store.commit(puts(2, Absent), Durability::Crash).await;
    assert!(matches!(lost, Err(PortError::Unavailable(_))), "{lost:?}");

    // The contended item hides this commit's own version, so the failed condition proves nothing.
    apply(&*store, vec![put(key(1), at(1), record(11))]).await;
    let unclear = CancelTransaction(&["TransactionConflict", "ConditionalCheckFailed"]);
    proxy.inject("TransactWriteItems", [unclear]);
    assert_eq!(store.commit(puts(2, Absent), Durability::Crash).await, Ok(true));
    assert_eq!(proxy.faults_left(), 0);
}

#[tokio::test]
async fn transaction_conflicts_are_not_failed_expectations() {
    let (Ports { store, .. }, proxy) = warm_ports().await;
    let conflict = CancelTransaction(&["None", "TransactionConflict"]);
    proxy.inject("TransactWriteItems", [conflict, CancelTransaction(&["ThrottlingError", "None"])]);
    for action in ["PutItem", "DeleteItem"] {
        proxy.inject(action, vec![Refuse(400, "TransactionConflictException"); 2]);
    }
    assert_eq!(store.commit(puts(2, Absent), Durability::Crash).await, Ok(true));
    apply(&*store, vec![put(key(0), at(0), record(10)), delete(key(1), at(1))]).await;
    assert_eq!(store.range("partition", "", 9).await.unwrap(), [(key(0), record(10))]);
    assert_eq!(proxy.faults_left(), 0);
}

#[tokio::test]
async fn delete_prefix_follows_pages_and_repeats_failed_objects() {
    let (Ports { blobs, .. }, proxy) = warm_ports().await;
    let names = ["a/0", "a/1", "a/2", "a/3", "a/4", "a/5", "a/6"];
    for name in names {
        blobs.put(name, noise(1, 1)).await.unwrap();
    }
    proxy.inject("ListObjectsV2", vec![ShortPage(3); 3]);
    proxy.inject("DeleteObjects", [SkipEntries(&[0, 2])]);
    blobs.delete_prefix("a/").await.unwrap();
    for name in names {
        assert_eq!(blobs.get(name, None).await, Ok(None), "{name}");
    }
    assert_eq!(proxy.take_usage().calls_to("DeleteObjects"), 4);
}

#[tokio::test]
async fn a_request_that_hangs_is_abandoned_and_repeated() {
    let (Ports { queue, store, blobs }, proxy) = warm_ports().await;
    for action in ["ReceiveMessage", "BatchGetItem", "GetObject", "PutObject"] {
        proxy.inject(action, [Hang]);
    }
    let calls = async {
        tokio::join!(
            queue.receive(QUEUE, options(1, HOUR, Duration::ZERO)),
            store.get(vec![key(0)]),
            blobs.get("missing", None),
            blobs.put("name", noise(1, 10)),
        )
    };
    let (came, record, blob, stored) = tokio::time::timeout(PATIENCE, calls).await.unwrap();
    assert!(came.unwrap().is_empty());
    assert_eq!((record, blob, stored), (Ok(vec![None]), Ok(None), Ok(())));
    assert_eq!(proxy.faults_left(), 0);
}

use std::time::{Duration, Instant};

use promptmill::ports::{DEAD_LETTER_QUEUE, Outgoing, Receipt};

use crate::backends::Backend;
use crate::fixtures::*;

macro_rules! promises {
    ($backend:ident) => {
        crate::contract::tests!($backend:
            a_body_arrives_as_it_was_sent,
            any_tenant_can_be_a_group,
            batches_may_have_any_size,
            a_batch_may_hold_megabytes,
            queues_are_separate,
            receive_gives_no_more_than_max,
            receivers_share_no_message,
            a_message_returns_when_its_lease_ends,
            a_message_says_whether_it_has_come_before,
            extend_hides_for_longer,
            extend_counts_from_now,
            a_lease_may_be_of_any_length,
            a_stale_receipt_is_no_error,
            a_delay_holds_a_message_back,
            depth_tells_ready_from_delayed_and_received,
            an_empty_queue_is_waited_on,
            a_first_message_ends_the_wait,
            a_stopped_receiver_does_not_wait,
            stopping_strands_no_message,
        );
    };
}
pub(crate) use promises;

pub async fn a_body_arrives_as_it_was_sent(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let bodies = [r#"{"job":"a\"b"}"#, " Größe 猫 🦀 ", "<a>&amp;</a>\tand\r\na line"];
    round_trip(&*queue, bodies.map(message).into(), HOUR).await;
}

pub async fn any_tenant_can_be_a_group(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let groups = [String::new(), "two words".into(), "猫".into(), "g".repeat(129)];
    let sent =
        groups.into_iter().zip(messages(4)).map(|(group, plain)| Outgoing { group, ..plain });
    round_trip(&*queue, sent.collect(), HOUR).await;
}

pub async fn batches_may_have_any_size(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    for count in [0, 1, 10, 11, 57] {
        let held = round_trip(&*queue, messages(count), HOUR).await;
        queue.extend(QUEUE, held, Duration::ZERO).await.unwrap();
        let held = receipts(take(&*queue, QUEUE, count, HOUR).await);
        queue.delete(QUEUE, held).await.unwrap();
        assert_eq!(depth(&*queue).await, (0, 0), "after {count} messages");
    }
}

pub async fn a_batch_may_hold_megabytes(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let large = (0..9).map(|n| message(&n.to_string().repeat(250_000)));
    round_trip(&*queue, large.collect(), HOUR).await;
}

pub async fn queues_are_separate(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let names = ["high", "default", "low", DEAD_LETTER_QUEUE];
    for name in names {
        queue.send(name, vec![message(name)]).await.unwrap();
    }
    for name in names {
        assert_eq!(take(&*queue, name, 1, HOUR).await[0].body, name);
        assert_quiet(&*queue, name, Duration::ZERO).await;
    }
}

pub async fn receive_gives_no_more_than_max(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    queue.send(QUEUE, messages(40)).await.unwrap();
    let mut taken = 0;
    for max in [0, 1, 3, 10, 13] {
        let came = queue.receive(QUEUE, options(max, HOUR, SECOND)).await.unwrap().len();
        assert!((max.min(1)..=max).contains(&came), "{came} came for a max of {max}");
        taken += came as u64;
    }
    assert_eq!(depth(&*queue).await, (40 - taken, taken));
}

pub async fn receivers_share_no_message(backend: &dyn Backend) {
    let (first, second) = (backend.open().await.queue, backend.open().await.queue);
    first.send(QUEUE, messages(60)).await.unwrap();
    let (a, b) = tokio::join!(take(&*first, QUEUE, 30, HOUR), take(&*second, QUEUE, 30, HOUR));
    assert!(a.iter().all(|ours| b.iter().all(|theirs| ours.body != theirs.body)));
}

pub async fn a_message_returns_when_its_lease_ends(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let (lease, before) = (SECOND * 3 / 2, Instant::now());
    let first = round_trip(&*queue, messages(1), lease).await;
    let again = receipts(take(&*queue, QUEUE, 1, HOUR).await);
    assert!(before.elapsed() >= lease.mul_f32(0.99));
    assert_ne!(first, again);
}

pub async fn a_message_says_whether_it_has_come_before(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    queue.send(QUEUE, messages(1)).await.unwrap();
    for is_redelivery in [false, true, true] {
        let came = take(&*queue, QUEUE, 1, HOUR).await;
        assert_eq!(came[0].is_redelivery, is_redelivery);
        queue.extend(QUEUE, receipts(came), Duration::ZERO).await.unwrap();
    }
}

pub async fn extend_hides_for_longer(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let held = round_trip(&*queue, messages(1), 2 * SECOND).await;
    queue.extend(QUEUE, held, HOUR).await.unwrap();
    assert_quiet(&*queue, QUEUE, 3 * SECOND).await;
}

pub async fn extend_counts_from_now(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let held = round_trip(&*queue, messages(1), HOUR).await;
    let (lease, before) = (SECOND / 2, Instant::now());
    queue.extend(QUEUE, held, lease).await.unwrap();
    take(&*queue, QUEUE, 1, HOUR).await;
    assert!(before.elapsed() >= lease.mul_f32(0.99));
}

pub async fn a_lease_may_be_of_any_length(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let held = round_trip(&*queue, messages(1), 48 * HOUR).await;
    queue.extend(QUEUE, held, 48 * HOUR).await.unwrap();
    assert_eq!(depth(&*queue).await, (0, 1));
}

pub async fn a_stale_receipt_is_no_error(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let superseded = round_trip(&*queue, messages(1), HOUR).await;
    queue.extend(QUEUE, superseded.clone(), Duration::ZERO).await.unwrap();
    let deleted = receipts(take(&*queue, QUEUE, 1, HOUR).await);
    queue.extend(QUEUE, superseded.clone(), HOUR).await.unwrap();
    queue.delete(QUEUE, deleted.clone()).await.unwrap();

    // Nor does it touch another message, or spoil the rest of its batch.
    let held = round_trip(&*queue, messages(2), HOUR).await;
    let with_stale =
        |live: &Receipt| [&superseded[0], live, &deleted[0]].map(Receipt::clone).into();
    queue.extend(QUEUE, with_stale(&held[0]), Duration::ZERO).await.unwrap();
    assert_eq!(depth(&*queue).await, (1, 1));
    queue.delete(QUEUE, with_stale(&held[1])).await.unwrap();
    assert_eq!(depth(&*queue).await, (1, 0));
}

pub async fn a_delay_holds_a_message_back(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let (delay, before) = (SECOND * 3 / 2, Instant::now());
    round_trip(&*queue, vec![Outgoing { delay, ..message("later") }], HOUR).await;
    assert!(before.elapsed() >= delay.mul_f32(0.99));
}

pub async fn depth_tells_ready_from_delayed_and_received(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    assert_eq!(depth(&*queue).await, (0, 0));
    round_trip(&*queue, messages(2), HOUR).await;
    let tomorrow = Outgoing { delay: 24 * HOUR, ..message("tomorrow") };
    queue.send(QUEUE, [messages(4), vec![tomorrow]].concat()).await.unwrap();
    assert_eq!(depth(&*queue).await, (4, 3));
}

pub async fn an_empty_queue_is_waited_on(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let (wait, before) = (SECOND / 4, Instant::now());
    assert_quiet(&*queue, QUEUE, wait).await;
    assert!(before.elapsed() >= wait);
}

pub async fn a_first_message_ends_the_wait(backend: &dyn Backend) {
    let (receiver, sender) = (backend.open().await.queue, backend.open().await.queue);
    let receive = tokio::time::timeout(PATIENCE, receiver.receive(QUEUE, options(50, HOUR, HOUR)));
    let (came, ()) = tokio::join!(receive, async {
        tokio::time::sleep(SECOND / 4).await;
        sender.send(QUEUE, messages(1)).await.unwrap();
    });
    assert_eq!(came.unwrap().unwrap().len(), 1);
}

pub async fn a_stopped_receiver_does_not_wait(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let options = options(1, HOUR, HOUR);
    options.stop.cancel();
    let came = tokio::time::timeout(PATIENCE, queue.receive(QUEUE, options)).await;
    assert!(came.unwrap().unwrap().is_empty());
}

pub async fn stopping_strands_no_message(backend: &dyn Backend) {
    let queue = backend.open().await.queue;
    let options = options(1, HOUR, HOUR);
    let stop = options.stop.clone();
    let (came, ()) = tokio::join!(queue.receive(QUEUE, options), async {
        tokio::time::sleep(SECOND / 4).await;
        stop.cancel();
        queue.send(QUEUE, messages(1)).await.unwrap();
    });
    if came.unwrap().is_empty() {
        // Long enough for an abandoned poll to take the message.
        tokio::time::sleep(SECOND / 4).await;
        assert_eq!(depth(&*queue).await, (1, 0));
    } else {
        assert_eq!(depth(&*queue).await, (0, 1));
    }
}

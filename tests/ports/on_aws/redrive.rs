//! SQS's own dead-lettering and redrive, which only LocalStack emulates in full.

use std::time::Duration;

use aws_sdk_sqs::types::QueueAttributeName::QueueArn;
use promptmill::backend::aws::resources::MAX_RECEIVE_COUNT;
use promptmill::ports::DEAD_LETTER_QUEUE;

use super::setup::RawQueue;
use crate::aws::Endpoint;
use crate::backends::{Backend, localstack};
use crate::fixtures::*;

/// Starts `StartMessageMoveTask` on the stack's dead-letter queue.
async fn redrive(stack: &str, destination: Option<&str>) {
    let endpoint = Endpoint::localstack();
    let dead = RawQueue::find(&endpoint, stack, DEAD_LETTER_QUEUE).await;
    let mut task = dead.sqs.start_message_move_task().source_arn(dead.get(QueueArn).await);
    if let Some(queue) = destination {
        task =
            task.destination_arn(RawQueue::find(&endpoint, stack, queue).await.get(QueueArn).await);
    }
    task.send().await.unwrap();
}

#[tokio::test]
async fn a_message_that_nobody_deletes_is_dead_lettered_and_can_be_moved_back() {
    let stack = localstack().await;
    let queue = stack.open().await.queue;
    queue.send(QUEUE, vec![message("unreadable")]).await.unwrap();
    for _ in 0..MAX_RECEIVE_COUNT {
        let held = receipts(take(&*queue, QUEUE, 1, HOUR).await);
        queue.extend(QUEUE, held, Duration::ZERO).await.unwrap();
    }
    assert_quiet(&*queue, QUEUE, Duration::ZERO).await;
    assert_eq!(queue.depth(DEAD_LETTER_QUEUE).await.unwrap().ready, 1);

    redrive(&stack.name, None).await;
    assert_eq!(take(&*queue, QUEUE, 1, HOUR).await[0].body, "unreadable");
    assert_quiet(&*queue, DEAD_LETTER_QUEUE, Duration::ZERO).await;
}

#[tokio::test]
async fn dead_letters_that_we_sent_can_be_moved_to_a_named_queue() {
    let stack = localstack().await;
    let queue = stack.open().await.queue;
    queue.send(DEAD_LETTER_QUEUE, messages(12)).await.unwrap();

    redrive(&stack.name, Some("low")).await;
    let moved = take(&*queue, "low", 12, HOUR).await.into_iter().map(|delivery| delivery.body);
    assert!(moved.eq(messages(12).into_iter().map(|message| message.body)));
    assert_quiet(&*queue, DEAD_LETTER_QUEUE, Duration::ZERO).await;
}

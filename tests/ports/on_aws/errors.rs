//! Faults that the caller sees, with their cause and remedy.

use std::fmt::Debug;

use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use promptmill::backend::aws::Stack;
use promptmill::ports::Expect::Absent;
use promptmill::ports::{Durability, PortError, PortResult, Ports};

use super::warm_ports;
use crate::aws::Fault::{CancelTransaction, Refuse};
use crate::aws::{Endpoint, TestStack, unique_stack_name};
use crate::fixtures::*;

#[track_caller]
pub fn assert_unusable<T: Debug>(result: PortResult<T>, phrases: &[&str]) {
    let Err(PortError::Unusable(message)) = &result else { panic!("not unusable: {result:?}") };
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
    }
}

#[tokio::test]
async fn a_missing_stack_says_to_run_init() {
    let stack = TestStack::absent();
    let Ports { queue, store, blobs } = stack.connect().await.ports();
    let phrases = [&stack.name, "does not exist", "run `promptmill init`"];
    assert_unusable(queue.send(QUEUE, messages(1)).await, &phrases);
    assert_unusable(store.get(vec![key(0)]).await, &phrases);
    assert_unusable(store.write(puts(1, Absent)).await, &phrases);
    assert_unusable(store.commit(puts(2, Absent), Durability::Crash).await, &phrases);
    assert_unusable(blobs.get("name", None).await, &phrases);

    // The failure is not remembered.
    stack.connect().await.create().await.unwrap();
    assert_eq!(queue.send(QUEUE, messages(1)).await, Ok(()));
    assert_eq!(blobs.get("name", None).await, Ok(None));
}

#[tokio::test]
async fn a_missing_bucket_is_not_a_missing_blob() {
    for endpoint in [Endpoint::ministack(), Endpoint::localstack()] {
        let name = unique_stack_name();
        let stack = Stack::new("stack", Some(name.clone()), endpoint.config()).await.unwrap();
        let Ports { queue, blobs, .. } = stack.ports();
        assert_unusable(blobs.get("name", None).await, &[&name, "run `promptmill init`"]);
        assert_unusable(queue.depth(QUEUE).await, &["stack-default", "run `promptmill init`"]);
    }
}

#[tokio::test]
async fn a_denied_permission_names_the_resource() {
    let (Ports { queue, store, blobs }, proxy) = warm_ports().await;
    proxy.inject("SendMessageBatch", [Refuse(403, "AccessDenied")]);
    proxy.inject("PutItem", [Refuse(400, "AccessDeniedException")]);
    proxy.inject("GetObject", [Refuse(403, "AccessDenied")]);
    assert_unusable(queue.send(QUEUE, messages(1)).await, &["SQS queue test-", "IAM policy"]);
    assert_unusable(store.write(puts(1, Absent)).await, &["DynamoDB table test-", "IAM policy"]);
    assert_unusable(blobs.get("name", None).await, &["S3 bucket test-", "IAM policy"]);
}

#[tokio::test]
async fn rejected_credentials_are_reported_without_quoting_the_request() {
    let (Ports { store, .. }, proxy) = warm_ports().await;
    proxy.inject("BatchGetItem", [Refuse(400, "InvalidSignatureException")]);
    let result = store.get(vec![key(0)]).await;
    assert!(!format!("{result:?}").contains("injected"));
    assert_unusable(result, &["rejected the credentials", "renew"]);
}

#[tokio::test]
async fn absent_credentials_say_what_to_set() {
    let none = provide_credentials_fn(|| async { Err(CredentialsError::not_loaded("none here")) });
    let config = Endpoint::ministack().config().credentials_provider(none);
    let store = Stack::new("stack", None, config).await.unwrap().ports().store;
    for _ in 0..2 {
        assert_unusable(store.get(vec![key(0)]).await, &["AWS_PROFILE", "none here"]);
    }
}

#[tokio::test]
async fn an_outage_or_a_full_queue_is_worth_repeating() {
    let (Ports { queue, store, blobs }, proxy) = warm_ports().await;
    proxy.inject("ReceiveMessage", [Refuse(403, "OverLimit")]);
    proxy.inject("GetObject", vec![Refuse(502, "BadGateway"); 10]);
    proxy.inject("TransactWriteItems", vec![CancelTransaction(&["TransactionConflict"; 2]); 20]);
    let results = [
        queue.receive(QUEUE, options(1, HOUR, SECOND)).await.map(drop),
        blobs.get("name", None).await.map(drop),
        store.commit(puts(2, Absent), Durability::Crash).await.map(drop),
    ];
    for result in results {
        assert!(matches!(result, Err(PortError::Unavailable(_))), "{result:?}");
    }
}

#[tokio::test]
async fn what_aws_can_never_take_is_not_repeated() {
    let (Ports { queue, store, .. }, proxy) = warm_ports().await;
    assert_unusable(queue.send(QUEUE, vec![message("nul \0")]).await, &["InvalidMessageContents"]);
    assert_unusable(queue.send(QUEUE, vec![message(&"x".repeat(2 << 20))]).await, &["1 MiB"]);
    assert_eq!(proxy.take_usage().calls_to("SendMessageBatch"), 2);

    proxy.inject("TransactWriteItems", [CancelTransaction(&["None", "ValidationError"])]);
    assert_unusable(store.commit(puts(2, Absent), Durability::Crash).await, &["ValidationError"]);
}

#[tokio::test]
async fn a_stack_name_must_suit_a_bucket() {
    for name in ["", "Upper", "under_score", "9lives", "dot.ted", &"a".repeat(33)] {
        let stack = Stack::new(name, None, Endpoint::ministack().config()).await;
        assert_unusable(stack.map(drop), &[name, "PROMPTMILL_STACK"]);
    }
}

#[tokio::test]
async fn an_endpoint_must_be_a_url() {
    for endpoint in ["127.0.0.1:4566", "localhost:4566"] {
        let config = Endpoint::ministack().config().endpoint_url(endpoint);
        let stack = Stack::new("stack", None, config).await;
        assert_unusable(stack.map(drop), &[endpoint, "AWS_ENDPOINT_URL"]);
    }
}

//! Sending, extending and deleting: batches whose entries succeed or fail one by one.

use std::time::Duration;

use aws_sdk_sqs::error::BuildError;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry,
    DeleteMessageBatchRequestEntry, SendMessageBatchRequestEntry,
};

use super::{LEASE_MAX, SqsQueue, seconds};
use crate::backend::aws::batch::{Backoff, Capacity, in_parallel};
use crate::backend::aws::error::{is_one_of, is_transient};
use crate::ports::{Outgoing, PortResult, Receipt};

/// SQS would take 1 MiB and LocalStack only this. Both cost the same: SQS bills by the 64 KB.
const BATCH: Capacity = Capacity { entries: 10, bytes: 256 * 1024 };
const DELAY_MAX: Duration = Duration::from_secs(15 * 60);
const GROUP_LENGTH_MAX: usize = 128;

/// How SQS says that a receipt was superseded, has expired, or has had its 12 hours.
const STALE_RECEIPT: &[&str] = &[
    "InvalidParameterValue",
    "InvalidParameterValueException",
    "MessageNotInflight",
    "ReceiptHandleIsInvalid",
];

impl SqsQueue {
    pub(super) async fn send(&self, messages: Vec<Outgoing>) -> PortResult<()> {
        let entry = |id, message: Outgoing| {
            SendMessageBatchRequestEntry::builder()
                .id(id)
                .message_body(message.body)
                .delay_seconds(seconds(message.delay, DELAY_MAX))
                .set_message_group_id(group_id(message.group))
                .build()
        };
        let request = |entries| async {
            let request = self.client.send_message_batch().queue_url(&self.url);
            let answer = request.set_entries(Some(entries)).send().await;
            Ok(answer.map_err(|error| self.resource().failed(error))?.failed)
        };
        let batches = BATCH.pack(messages, |message| message.body.len());
        in_parallel(batches, |batch| self.run_batch(batch, &entry, &request, &[])).await.map(drop)
    }

    pub(super) async fn extend(&self, receipts: Vec<Receipt>, lease: Duration) -> PortResult<()> {
        let entry = |id, receipt: Receipt| {
            ChangeMessageVisibilityBatchRequestEntry::builder()
                .id(id)
                .receipt_handle(receipt.0)
                .visibility_timeout(seconds(lease, LEASE_MAX))
                .build()
        };
        let request = |entries| async {
            let request = self.client.change_message_visibility_batch().queue_url(&self.url);
            let answer = request.set_entries(Some(entries)).send().await;
            Ok(answer.map_err(|error| self.resource().failed(error))?.failed)
        };
        let run = |batch| self.run_batch(batch, &entry, &request, STALE_RECEIPT);
        in_parallel(BATCH.pack(receipts, |_| 0), run).await.map(drop)
    }

    pub(super) async fn delete(&self, receipts: Vec<Receipt>) -> PortResult<()> {
        let entry = |id, receipt: Receipt| {
            DeleteMessageBatchRequestEntry::builder().id(id).receipt_handle(receipt.0).build()
        };
        let request = |entries| async {
            let request = self.client.delete_message_batch().queue_url(&self.url);
            let answer = request.set_entries(Some(entries)).send().await;
            Ok(answer.map_err(|error| self.resource().failed(error))?.failed)
        };
        let run = |batch| self.run_batch(batch, &entry, &request, STALE_RECEIPT);
        in_parallel(BATCH.pack(receipts, |_| 0), run).await.map(drop)
    }

    /// Repeats a batch's failed entries until each has succeeded or failed with a `harmless` code.
    async fn run_batch<T: Clone, Entry, F>(
        &self,
        batch: Vec<T>,
        entry: impl Fn(String, T) -> Result<Entry, BuildError>,
        request: impl Fn(Vec<Entry>) -> F,
        harmless: &[&str],
    ) -> PortResult<()>
    where
        F: Future<Output = PortResult<Vec<BatchResultErrorEntry>>>,
    {
        let mut left: Vec<_> = (0..).map(|id: u8| id.to_string()).zip(batch).collect();
        let mut backoff = Backoff::new(self.resource());
        loop {
            let entries = left.iter().cloned().map(|(id, item)| entry(id, item));
            let entries = entries.collect::<Result<_, _>>();
            let entries = entries.map_err(|error| self.resource().unaddressable(error))?;

            let mut failures = request(entries).await?;
            failures.retain(|failure| !is_one_of(&failure.code, harmless));
            if let Some(ours) = failures.iter().find(|f| f.sender_fault && !is_transient(&f.code)) {
                return Err(self.resource().refused(&ours.code, ours.message()));
            }
            let Some(first) = failures.first() else { return Ok(()) };
            left.retain(|(id, _)| failures.iter().any(|failure| failure.id == *id));
            backoff.pause(left.len(), &first.code).await?;
        }
    }
}

/// A group that SQS would refuse is replaced by its hash, which shares the queue just as fairly.
fn group_id(group: String) -> Option<String> {
    if group.len() > GROUP_LENGTH_MAX || !group.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Some(blake3::hash(group.as_bytes()).to_string());
    }
    (!group.is_empty()).then_some(group)
}

//! Writes that each stand alone.

use std::collections::HashMap;
use std::error::Error;

use aws_sdk_dynamodb::error::{BuildError, ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::delete_item::DeleteItemError;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::types::ReturnValuesOnConditionCheckFailure::AllOld;
use aws_sdk_dynamodb::types::error::ConditionalCheckFailedException;
use aws_sdk_dynamodb::types::{DeleteRequest, PutRequest, WriteRequest};
use futures::future::try_join;

use super::Table;
use super::condition::{Condition, is_own};
use super::item::{self, Item};
use crate::backend::aws::batch::{Backoff, Capacity, in_parallel};
use crate::ports::{Change, Expect, Key, PortResult, Write, Written};

/// DynamoDB would take 16 MB, but a slow link could not send that before the attempt timed out.
const WRITE_BATCH: Capacity = Capacity { entries: 25, bytes: 1 << 20 };

/// What became of one request for one write.
enum Attempt {
    Applied,
    /// The condition failed on this item, or on there being none.
    Refused(Option<Item>),
    /// A transaction held the item. The SDK does not retry that.
    Contended,
}

impl Table {
    pub(super) async fn write_each(&self, writes: &[Write]) -> PortResult<Vec<Written>> {
        let mut outcomes = vec![Written::Applied; writes.len()];
        for round in rounds(writes) {
            let (plain, conditional): (Vec<usize>, Vec<usize>) =
                round.into_iter().partition(|&at| writes[at].expect == Expect::Anything);
            let batches = WRITE_BATCH.pack(plain, |&at| value_size(&writes[at]));

            let plain = in_parallel(batches, |batch| self.write_batch(writes, batch));
            let conditional = in_parallel(conditional, |at| async move {
                Ok((at, self.write_one(&writes[at]).await?))
            });
            for (at, outcome) in try_join(plain, conditional).await?.1 {
                outcomes[at] = outcome;
            }
        }
        Ok(outcomes)
    }

    pub(super) async fn write_one(&self, write: &Write) -> PortResult<Written> {
        let mut backoff = Backoff::new(self.resource());
        loop {
            match self.attempt(write).await? {
                Attempt::Applied => return Ok(Written::Applied),
                Attempt::Refused(None) => return Ok(Written::Conflict(None)),
                Attempt::Refused(Some(own)) if is_own(write, &own) => return Ok(Written::Applied),
                Attempt::Refused(Some(other)) => {
                    let (_, record) = self.decode(other, item::to_record)?;
                    return Ok(Written::Conflict(Some(record)));
                }
                Attempt::Contended => backoff.pause(1, "transactions keep holding an item").await?,
            }
        }
    }

    async fn attempt(&self, write: &Write) -> PortResult<Attempt> {
        let Condition { expression, values } = Condition::of(write);
        match &write.change {
            Change::Put(put) => {
                let request = self
                    .client
                    .put_item()
                    .table_name(&self.name)
                    .set_item(Some(item::from_put(&write.key, put)))
                    .set_condition_expression(expression)
                    .set_expression_attribute_values(values)
                    .return_values_on_condition_check_failure(AllOld);
                self.interpret(request.send().await, |error| match error {
                    PutItemError::ConditionalCheckFailedException(failure) => Some(failure),
                    _ => None,
                })
            }
            Change::Delete => {
                let request = self
                    .client
                    .delete_item()
                    .table_name(&self.name)
                    .set_key(Some(item::from_key(&write.key)))
                    .set_condition_expression(expression)
                    .set_expression_attribute_values(values)
                    .return_values_on_condition_check_failure(AllOld);
                self.interpret(request.send().await, |error| match error {
                    DeleteItemError::ConditionalCheckFailedException(failure) => Some(failure),
                    _ => None,
                })
            }
        }
    }

    fn interpret<T, E: ProvideErrorMetadata + Error + 'static>(
        &self,
        answer: Result<T, SdkError<E>>,
        failed_condition: fn(&E) -> Option<&ConditionalCheckFailedException>,
    ) -> PortResult<Attempt> {
        let Err(error) = answer else { return Ok(Attempt::Applied) };
        if let Some(failure) = error.as_service_error().and_then(failed_condition) {
            return Ok(Attempt::Refused(failure.item.clone()));
        }
        match error.code() {
            Some("TransactionConflictException") => Ok(Attempt::Contended),
            _ => Err(self.resource().failed(error)),
        }
    }

    /// Applies the unconditional writes at the positions in `batch`.
    async fn write_batch(&self, writes: &[Write], batch: Vec<usize>) -> PortResult<()> {
        let requests: Result<_, _> = batch.iter().map(|&at| unconditional(&writes[at])).collect();
        let mut left = requests.map_err(|error| self.resource().unaddressable(error))?;
        let mut backoff = Backoff::new(self.resource());
        loop {
            let answer =
                self.client.batch_write_item().request_items(&self.name, left).send().await;
            let answer = answer.map_err(|error| self.resource().failed(error))?;
            left = answer
                .unprocessed_items
                .into_iter()
                .flat_map(HashMap::into_values)
                .flatten()
                .collect();
            if left.is_empty() {
                return Ok(());
            }
            backoff.pause(left.len(), "it left writes unprocessed").await?;
        }
    }
}

/// Groups the writes' positions so that no key is twice in a round, and a key's writes keep their
/// order from round to round.
fn rounds(writes: &[Write]) -> Vec<Vec<usize>> {
    let mut rounds: Vec<Vec<usize>> = Vec::new();
    let mut next_round: HashMap<&Key, usize> = HashMap::new();
    for (at, write) in writes.iter().enumerate() {
        let round = next_round.entry(&write.key).or_default();
        match rounds.get_mut(*round) {
            Some(round) => round.push(at),
            None => rounds.push(vec![at]),
        }
        *round += 1;
    }
    rounds
}

fn value_size(write: &Write) -> usize {
    match &write.change {
        Change::Put(put) => put.value.len(),
        Change::Delete => 0,
    }
}

fn unconditional(write: &Write) -> Result<WriteRequest, BuildError> {
    let request = WriteRequest::builder();
    let request = match &write.change {
        Change::Put(put) => {
            let item = item::from_put(&write.key, put);
            request.put_request(PutRequest::builder().set_item(Some(item)).build()?)
        }
        Change::Delete => {
            let key = item::from_key(&write.key);
            request.delete_request(DeleteRequest::builder().set_key(Some(key)).build()?)
        }
    };
    Ok(request.build())
}

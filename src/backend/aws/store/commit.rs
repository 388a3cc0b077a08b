//! Writes that apply together or not at all.

use aws_sdk_dynamodb::error::BuildError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError::TransactionCanceledException;
use aws_sdk_dynamodb::types::ReturnValuesOnConditionCheckFailure::AllOld;
use aws_sdk_dynamodb::types::{CancellationReason, Delete, Put, TransactWriteItem};

use super::condition::{Condition, is_own};
use super::{Table, item};
use crate::backend::aws::batch::Backoff;
use crate::backend::aws::error::is_transient;
use crate::ports::{Change, PortResult, Write};

impl Table {
    /// The SDK's request token makes its own retries idempotent. A caller's retry has a new token,
    /// and is recognised by the versions that it finds.
    pub(super) async fn transact(&self, writes: &[Write]) -> PortResult<bool> {
        let actions: Result<_, _> = writes.iter().map(|write| self.action(write)).collect();
        let actions = actions.map_err(|error| self.resource().unaddressable(error))?;
        let request = self.client.transact_write_items().set_transact_items(Some(actions));

        let mut backoff = Backoff::new(self.resource());
        loop {
            let Err(error) = request.clone().send().await else { return Ok(true) };
            let Some(TransactionCanceledException(canceled)) = error.as_service_error() else {
                return Err(self.resource().failed(error));
            };
            if let Some(applied) = self.verdict(writes, canceled.cancellation_reasons())? {
                return Ok(applied);
            }
            backoff.pause(1, "it keeps cancelling a transaction").await?;
        }
    }

    /// What a cancellation says of the commit, or nothing if it must be tried again.
    fn verdict(
        &self,
        writes: &[Write],
        reasons: &[CancellationReason],
    ) -> PortResult<Option<bool>> {
        let mut found = writes.iter().zip(reasons);
        if found.any(|(write, reason)| reason.item().is_some_and(|item| is_own(write, item))) {
            return Ok(Some(true));
        }
        let (mut refused, mut contended) = (false, false);
        for reason in reasons {
            match reason.code() {
                None | Some("None") => {}
                Some("ConditionalCheckFailed") => refused = true,
                Some(code) if is_transient(code) => contended = true,
                Some(code) => return Err(self.resource().refused(code, reason.message())),
            }
        }
        // An item that was not examined may be the one that shows this commit's own version.
        Ok((refused && !contended).then_some(false))
    }

    fn action(&self, write: &Write) -> Result<TransactWriteItem, BuildError> {
        let Condition { expression, values } = Condition::of(write);
        let action = TransactWriteItem::builder();
        let action = match &write.change {
            Change::Put(put) => action.put(
                Put::builder()
                    .table_name(&self.name)
                    .set_item(Some(item::from_put(&write.key, put)))
                    .set_condition_expression(expression)
                    .set_expression_attribute_values(values)
                    .return_values_on_condition_check_failure(AllOld)
                    .build()?,
            ),
            Change::Delete => action.delete(
                Delete::builder()
                    .table_name(&self.name)
                    .set_key(Some(item::from_key(&write.key)))
                    .set_condition_expression(expression)
                    .set_expression_attribute_values(values)
                    .build()?,
            ),
        };
        Ok(action.build())
    }
}

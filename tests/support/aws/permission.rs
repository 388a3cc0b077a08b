//! What IAM would ask of a caller. Its actions are not always named as the calls are.

use super::call::{Call, Service};
use super::ledger::targets;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    /// Such as `sqs:SendMessage`.
    pub action: String,
    /// A stack has several queues, and one of everything else.
    pub queue: Option<String>,
}

impl Permission {
    pub(super) fn needed_for(call: &Call) -> Vec<Self> {
        let actions = match (call.service, call.action.as_str()) {
            (Service::DynamoDb, "TransactWriteItems") => targets(call)
                .iter()
                .map(|target| {
                    target.item.map_or("dynamodb:DeleteItem", |_| "dynamodb:PutItem").into()
                })
                .collect(),
            (Service::DynamoDb, action) => vec![format!("dynamodb:{action}")],
            (Service::Sqs, action) => vec![format!("sqs:{}", action.trim_end_matches("Batch"))],
            (Service::S3, "ListObjectsV2") => vec!["s3:ListBucket".into()],
            (Service::S3, action) => vec![format!("s3:{}", action.replace("Objects", "Object"))],
            (Service::Ssm, action) => vec![format!("ssm:{action}")],
        };
        let queue = call.json["QueueUrl"].as_str().or(call.json["QueueName"].as_str());
        let queue = queue.and_then(|url| url.rsplit('/').next());
        actions.into_iter().map(|action| Self { action, queue: queue.map(String::from) }).collect()
    }
}

//! What IAM would ask of a caller. Its actions are not always named as the calls are.

use super::call::{Call, Service, text};
use super::ledger::targets;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    /// Such as `sqs:SendMessage`.
    pub action: String,
    /// `table`, `table/index/NAME`, `bucket`, `bucket/*`, a queue's name or a parameter's path.
    pub resource: String,
}

impl Permission {
    pub(super) fn needed_for(call: &Call) -> Vec<Self> {
        let field = |name: &str| call.json[name].as_str();
        let (actions, resource) = match (call.service, call.action.as_str()) {
            (Service::DynamoDb, "TransactWriteItems") => {
                let action = |is_put| if is_put { "PutItem" } else { "DeleteItem" };
                let actions = targets(call).into_iter().map(|target| action(target.item.is_some()));
                (actions.map(|action| format!("dynamodb:{action}")).collect(), "table".into())
            }
            (Service::DynamoDb, action) => {
                let index = field("IndexName").map(|index| format!("/index/{index}"));
                (vec![format!("dynamodb:{action}")], format!("table{}", index.unwrap_or_default()))
            }
            (Service::Sqs, action) => {
                let url = field("QueueUrl").unwrap_or(text(&call.json["QueueName"]));
                let action = format!("sqs:{}", action.trim_end_matches("Batch"));
                (vec![action], url.rsplit('/').take(1).collect())
            }
            (Service::S3, "ListObjectsV2") => (vec!["s3:ListBucket".into()], "bucket".into()),
            (Service::S3, "HeadObject") => (vec!["s3:GetObject".into()], "bucket/*".into()),
            (Service::S3, action) => {
                (vec![format!("s3:{}", action.replace("Objects", "Object"))], "bucket/*".into())
            }
            (Service::Ssm, action) => {
                let path = field("Path").unwrap_or(text(&call.json["Name"]));
                (vec![format!("ssm:{action}")], path.into())
            }
        };
        actions.into_iter().map(|action| Self { action, resource: resource.clone() }).collect()
    }
}

//! What AWS refuses, whether or not an emulator does.

use std::collections::HashSet;

use serde_json::Value;

use super::call::{Call, Reply, Service};
use super::ledger::{Target, item_size, targets};

const KB: usize = 1024;
const TWELVE_HOURS: u64 = 12 * 3600;

/// The error that AWS would answer, if any.
pub fn refusal(call: &Call) -> Option<Reply> {
    let (code, rules) = match call.service {
        Service::Sqs => ("InvalidParameterValue", sqs_rules(call)),
        Service::DynamoDb => ("ValidationException", dynamodb_rules(call)),
        Service::S3 => ("InvalidRequest", s3_rules(call)),
        Service::Ssm => return None,
    };
    let (_, rule) = rules.into_iter().find(|(holds, _)| !holds)?;
    Some(call.error(400, code, rule))
}

/// Whether each rule holds, and what it is.
type Rules = Vec<(bool, &'static str)>;

fn sqs_rules(call: &Call) -> Rules {
    let entries = call.entries();
    let at_most = |value: &Value, max| value.is_null() || value.as_u64().is_some_and(|n| n <= max);
    let all_at_most = |field, max| entries.iter().all(|entry| at_most(&entry[field], max));
    let texts = |field| entries.iter().filter_map(move |entry: &Value| entry[field].as_str());
    let is_group =
        |id: &str| (1..=128).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic());
    vec![
        (!call.action.ends_with("Batch") || (1..=10).contains(&entries.len()), "1 to 10 entries"),
        (texts("MessageBody").map(str::len).sum::<usize>() <= KB * KB, "1 MiB a batch"),
        (texts("MessageGroupId").all(is_group), "a group is 1 to 128 letters, digits or marks"),
        (all_at_most("DelaySeconds", 900), "a delay is 15 minutes at most"),
        // Some of the 12 hours has always passed by the time of an extension.
        (all_at_most("VisibilityTimeout", TWELVE_HOURS - 1), "12 hours hidden in all"),
        (at_most(&call.json["VisibilityTimeout"], TWELVE_HOURS), "12 hours hidden at most"),
        (at_most(&call.json["WaitTimeSeconds"], 20), "a poll lasts 20 seconds at most"),
        (at_most(&call.json["MaxNumberOfMessages"], 10), "10 messages a poll"),
    ]
}

fn dynamodb_rules(call: &Call) -> Rules {
    let targets = targets(call);
    let sizes = || targets.iter().filter_map(|target| target.item).map(item_size);
    let (entries_max, bytes_max) = match call.action.as_str() {
        "BatchGetItem" => (100, 0),
        "BatchWriteItem" => (25, 16 * KB * KB),
        "TransactWriteItems" => (100, 4 * KB * KB),
        "PutItem" | "DeleteItem" => (1, usize::MAX),
        "Query" => {
            let mut values =
                call.json["ExpressionAttributeValues"].as_object().into_iter().flatten();
            let is_empty = values.any(|(_, value)| value["S"] == "");
            return vec![
                (!is_empty, "no key is empty"),
                (call.json["Limit"] != 0, "a limit of 1 or more"),
            ];
        }
        _ => return Vec::new(),
    };
    let distinct: HashSet<_> = targets.iter().map(|target| &target.key).collect();
    let key_fits = |Target { key: (partition, sort), .. }: &Target| {
        (1..=2 * KB).contains(&partition.len()) && (1..=KB).contains(&sort.len())
    };
    vec![
        ((1..=entries_max).contains(&targets.len()), "too many entries, or none"),
        (distinct.len() == targets.len(), "no key twice in a request"),
        (targets.iter().all(key_fits), "a key is empty or too long"),
        (sizes().all(|size| size <= 400 * KB), "400 KB an item"),
        (sizes().sum::<usize>() <= bytes_max, "too many bytes in a request"),
    ]
}

fn s3_rules(call: &Call) -> Rules {
    let body = || String::from_utf8_lossy(&call.bytes);
    let deletes_fit = || (1..=1000).contains(&body().matches("<Object>").count());
    let is_reserved = call.path_and_query.trim_end_matches('/').ends_with("-an");
    let names_namespace = call.headers.contains_key("x-amz-bucket-namespace");
    match call.action.as_str() {
        "DeleteObjects" => vec![(deletes_fit(), "1 to 1,000 objects a delete")],
        "CreateBucket" => vec![
            (is_reserved == names_namespace, "-an ends the account-regional names, and only those"),
            (!body().contains("us-east-1"), "us-east-1 is not a location constraint"),
        ],
        _ => Vec::new(),
    }
}

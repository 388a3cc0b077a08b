//! What a stack consists of, as data: `init` creates it, and a deployment template must match it.

use std::collections::BTreeMap;

use serde_json::json;

use crate::ports::{PortError, PortResult};

/// A key attribute and its DynamoDB type. Every write pays for the names, so they are one letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attribute {
    pub name: &'static str,
    pub kind: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeySchema {
    pub hash: Attribute,
    pub range: Attribute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    pub name: &'static str,
    pub key: KeySchema,
    pub projection: &'static str,
}

pub const BILLING_MODE: &str = "PAY_PER_REQUEST";

/// A record's partition and sort key.
pub const TABLE_KEY: KeySchema = KeySchema {
    hash: Attribute { name: "p", kind: "S" },
    range: Attribute { name: "s", kind: "S" },
};

/// A shard and a time, which only records that will be due have.
pub const DUE_INDEX: Index = Index {
    name: "due",
    key: KeySchema {
        hash: Attribute { name: "h", kind: "N" },
        range: Attribute { name: "t", kind: "N" },
    },
    projection: "KEYS_ONLY",
};

/// Attempts are counted in the table. This only catches messages that no worker can read.
pub const MAX_RECEIVE_COUNT: u32 = 50;

const DAY_SECONDS: u32 = 24 * 3600;

/// A queue's attributes, by their names in SQS.
pub type QueueAttributes = BTreeMap<&'static str, String>;

pub fn work_queue(dead_letter_arn: &str) -> QueueAttributes {
    let redrive =
        json!({ "deadLetterTargetArn": dead_letter_arn, "maxReceiveCount": MAX_RECEIVE_COUNT });
    let mut attributes = queue(4 * DAY_SECONDS);
    // Only Lambda receives without naming a lease, and it refuses one shorter than its timeout.
    attributes.insert("VisibilityTimeout", 900.to_string());
    attributes.insert("RedrivePolicy", redrive.to_string());
    attributes
}

/// A message keeps its age when SQS moves it here, so this queue must outlast the others.
pub fn dead_letter_queue() -> QueueAttributes {
    queue(14 * DAY_SECONDS)
}

fn queue(retention_seconds: u32) -> QueueAttributes {
    QueueAttributes::from([
        ("MessageRetentionPeriod", retention_seconds.to_string()),
        ("SqsManagedSseEnabled", true.to_string()),
    ])
}

/// Ends the names in S3's `account-regional` namespace, which no other account can take first.
pub(crate) const ACCOUNT_REGIONAL_SUFFIX: &str = "-an";

/// What is left of a bucket name's 63 characters beside the account and the longest region.
const STACK_LENGTH_MAX: usize = 32;

/// The names of one stack's resources.
#[derive(Clone, Debug)]
pub struct Names {
    stack: String,
}

impl Names {
    pub fn new(stack: &str) -> PortResult<Self> {
        let is_valid = stack.len() <= STACK_LENGTH_MAX
            && stack.starts_with(|first: char| first.is_ascii_lowercase())
            && stack.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if !is_valid {
            return Err(PortError::Unusable(format!(
                "{stack:?} cannot name an AWS stack; set PROMPTMILL_STACK to at most \
                 {STACK_LENGTH_MAX} lowercase letters, digits and hyphens, starting with a letter"
            )));
        }
        Ok(Self { stack: stack.to_owned() })
    }

    pub fn table(&self) -> String {
        format!("{}-records", self.stack)
    }

    pub fn queue(&self, queue: &str) -> String {
        format!("{}-{queue}", self.stack)
    }

    /// The path in SSM Parameter Store below which provider keys lie.
    pub(crate) fn parameters(&self) -> String {
        format!("/promptmill/{}", self.stack)
    }

    pub fn bucket(&self, account: &str, region: &str) -> String {
        format!("{}-{account}-{region}{ACCOUNT_REGIONAL_SUFFIX}", self.stack)
    }
}

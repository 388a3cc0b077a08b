//! A write's expectation as a condition expression.

use super::item::{self, Item, VERSION};
use crate::ports::{Change, Expect, Version, Write};

#[derive(Default)]
pub struct Condition {
    pub expression: Option<String>,
    pub values: Option<Item>,
}

impl Condition {
    /// A repeated delete passes. A repeated put fails, and DynamoDB then returns the stored item,
    /// for [`is_own`] to recognise. Passing would not do in a transaction, whose other writes
    /// would apply a second time.
    pub fn of(write: &Write) -> Self {
        let absent = format!("attribute_not_exists({VERSION})");
        match (write.expect, &write.change) {
            (Expect::Anything, Change::Delete) => Self::default(),
            (Expect::Anything, Change::Put(put)) => {
                Self::comparing(format!("{absent} OR {VERSION} <> :v"), put.version)
            }
            (Expect::Absent, _) => Self { expression: Some(absent), values: None },
            (Expect::Version(version), Change::Delete) => {
                Self::comparing(format!("{absent} OR {VERSION} = :v"), version)
            }
            (Expect::Version(version), Change::Put(_)) => {
                Self::comparing(format!("{VERSION} = :v"), version)
            }
        }
    }

    fn comparing(expression: String, version: Version) -> Self {
        let values = Item::from([(":v".to_owned(), item::number(version.0))]);
        Self { expression: Some(expression), values: Some(values) }
    }
}

/// Whether the item that failed a write's condition was left by that very write.
pub fn is_own(write: &Write, stored: &Item) -> bool {
    matches!(&write.change, Change::Put(put) if item::version(stored) == Some(put.version))
}

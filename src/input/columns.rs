//! A row's columns, found by name.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// The row's own id: its `id` column, else its `custom_id`.
pub fn row_id(json: &str) -> Option<Value> {
    let columns: Columns = serde_json::from_str(json).ok()?;
    ["id", "custom_id"].into_iter().find_map(|name| {
        serde_json::from_str(columns.find(name)?.get()).ok().filter(|id: &Value| !id.is_null())
    })
}

/// The members of a JSON object, in order. A value is parsed only by whoever needs it.
pub struct Columns<'a> {
    entries: Vec<(Name<'a>, &'a RawValue)>,
    /// Every name folded, each ending in a line break, which folding leaves in no name.
    folded_names: OnceCell<String>,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Columns<'a> {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.entries.iter().map(|(name, value)| (name.0.as_ref(), *value))
    }

    /// The column of exactly this name, else the only one that differs just in spelling.
    pub fn find(&self, name: &str) -> Option<&'a RawValue> {
        // Among repeated keys the last wins, as in most JSON parsers.
        if let Some((_, value)) = self.entries.iter().rfind(|(column, _)| column.0 == name) {
            return Some(value);
        }
        let mut alike = self.alike(name);
        let (_, value) = alike.next()?;
        alike.next().is_none().then_some(value)
    }

    /// The columns that match when case, outer spaces and the kind of separator are ignored.
    pub fn alike(&self, name: &str) -> impl Iterator<Item = (&str, &'a RawValue)> {
        let wanted = push_folded(String::with_capacity(name.len() + 1), name);
        let folded = self.folded_names.get_or_init(|| {
            self.iter().map(|(name, _)| name).fold(String::with_capacity(128), push_folded)
        });
        let names = folded.as_bytes().split_inclusive(|&byte| byte == b'\n');
        self.iter()
            .zip(names)
            .filter(move |(_, name)| *name == wanted.as_bytes())
            .map(|(entry, _)| entry)
    }
}

fn push_folded(mut folded: String, name: &str) -> String {
    for c in name.trim().chars() {
        match c {
            _ if c.is_ascii_alphanumeric() => folded.push(c.to_ascii_lowercase()),
            _ if c == '_' || c == '-' || c.is_whitespace() => {
                if !folded.ends_with('_') {
                    folded.push('_');
                }
            }
            _ => folded.extend(c.to_lowercase()),
        }
    }
    folded + "\n"
}

impl<'de> Deserialize<'de> for Columns<'de> {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_map(ColumnsVisitor)
    }
}

struct ColumnsVisitor;

impl<'de> Visitor<'de> for ColumnsVisitor {
    type Value = Columns<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::with_capacity(8);
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(Columns { entries, folded_names: OnceCell::new() })
    }
}

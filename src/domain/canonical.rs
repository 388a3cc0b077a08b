//! The form in which a value is hashed, written out field by field, so that no change to a Rust
//! type can change a stored hash.
//!
//! It is a MessagePack array. The fields of the first release come first, in a fixed order. A field
//! that was added later follows as a `[name, value]` pair, and only if it is in use.

use serde::Serialize;

use super::Digest;

pub struct Canonical {
    len: u16,
    fields: Vec<u8>,
}

impl Default for Canonical {
    /// With room for a usual prompt, since each call's request is hashed.
    fn default() -> Self {
        Self { len: 0, fields: Vec::with_capacity(2048) }
    }
}

impl Canonical {
    /// `value` is made of strings, numbers, JSON and tuples of those: no struct.
    pub fn field(mut self, value: &(impl Serialize + ?Sized)) -> Self {
        self.len += 1;
        rmp_serde::encode::write(&mut self.fields, value).expect("writing to memory cannot fail");
        self
    }

    /// Adds a field that is newer than the first release. `None` leaves the hash unchanged.
    pub fn extra(self, name: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.field(&(name, value)),
            None => self,
        }
    }

    pub fn nested(mut self, inner: &Self) -> Self {
        self.len += 1;
        self.fields.extend(inner.header());
        self.fields.extend_from_slice(&inner.fields);
        self
    }

    pub fn digest(&self) -> Digest {
        Digest::of_bytes(&[&self.header(), &self.fields])
    }

    fn header(&self) -> Vec<u8> {
        match self.len.to_be_bytes() {
            [0, short @ ..16] => vec![0x90 | short],
            [high, low] => vec![0xdc, high, low],
        }
    }
}

//! Every stored value is one byte of format version, then the value.
//!
//! Format 2 is CBOR, in which a struct's fields and an enum's variants are numbered in the order of
//! their declaration. A reader skips the fields that it does not know, so older workers keep
//! working during an upgrade. Add a field at the end, with `#[serde(default)]`, and a variant at
//! the end. Any other change to a stored type needs a new format. A `Duration` or a `Range` needs
//! [`as_pair`](crate::domain::as_pair).
//!
//! Format 1 was MessagePack, with structs as arrays and variants by name. It is still read.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ports::{PortError, PortResult};

pub const FORMAT: u8 = 2;

pub fn encode(value: &impl Serialize) -> Bytes {
    // Room for a chunk with a usual answer. Growing would copy it, and then leave half unused.
    let mut encoded = Vec::with_capacity(2048);
    encoded.push(FORMAT);
    let writer = serde_cbor_2::ser::IoWrite::new(&mut encoded);
    let mut serializer = serde_cbor_2::Serializer::new(writer).packed_format();
    value.serialize(&mut serializer).expect("writing to memory cannot fail");
    encoded.into_boxed_slice().into()
}

pub fn decode<T: DeserializeOwned>(encoded: &[u8]) -> PortResult<T> {
    let damaged = |error: &dyn std::error::Error| {
        format!(
            "a stored record is damaged, or is from a newer promptmill ({error}); upgrade, or restore the data from a backup"
        )
    };
    let decoded = match encoded.split_first() {
        Some((1, value)) => rmp_serde::from_slice(value).map_err(|error| damaged(&error)),
        Some((&FORMAT, value)) => serde_cbor_2::from_slice(value).map_err(|error| damaged(&error)),
        Some((format, _)) => Err(format!(
            "a stored record has format {format}, and this promptmill reads formats 1 to {FORMAT}; upgrade promptmill"
        )),
        None => Err("a stored record is empty; restore the data from a backup".into()),
    };
    decoded.map_err(PortError::Unusable)
}

//! Every stored value is one byte of format version, then MessagePack.
//!
//! Structs are encoded by position. A field may be added at the end with `#[serde(default)]`; any
//! other change to a stored type needs a new format and a migration.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ports::{PortError, PortResult};

pub const FORMAT: u8 = 1;

pub fn encode(value: &impl Serialize) -> Bytes {
    let mut encoded = Vec::with_capacity(256);
    encoded.push(FORMAT);
    rmp_serde::encode::write(&mut encoded, value).expect("writing to memory cannot fail");
    encoded.into()
}

pub fn decode<T: DeserializeOwned>(encoded: &[u8]) -> PortResult<T> {
    let problem = match encoded.split_first() {
        Some((&FORMAT, value)) => match rmp_serde::from_slice(value) {
            Ok(value) => return Ok(value),
            Err(rmp_serde::decode::Error::LengthMismatch(_)) => {
                "a stored record has fields that this promptmill does not know; upgrade promptmill"
                    .into()
            }
            Err(error) => {
                format!("a stored record is damaged ({error}); restore the data from a backup")
            }
        },
        Some((format, _)) => format!(
            "a stored record has format {format}, and this promptmill reads format {FORMAT}; upgrade promptmill"
        ),
        None => "a stored record is empty; restore the data from a backup".into(),
    };
    Err(PortError::Unusable(problem))
}

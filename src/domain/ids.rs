//! Names and hashes, each a distinct type that reads and writes as hexadecimal text.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, de};
use sha2::{Digest as _, Sha256};

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident($int:ty), prefix: $prefix:literal, digits: $digits:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name($int);

        impl $name {
            /// Keeps as many of the bits as the name has digits for.
            pub(crate) fn from_bits(bits: $int) -> Self {
                Self(bits >> (<$int>::BITS - 4 * $digits))
            }

            /// Most keys and records hold a name, and `{:016x}` writes its padding a digit at a time.
            fn with_text<T>(self, use_text: impl FnOnce(&str) -> T) -> T {
                let mut text = [0; $prefix.len() + $digits];
                let (prefix, digits) = text.split_at_mut($prefix.len());
                prefix.copy_from_slice($prefix.as_bytes());
                for (place, digit) in digits.iter_mut().rev().enumerate() {
                    *digit = b"0123456789abcdef"[(self.0 >> (4 * place)) as usize % 16];
                }
                use_text(str::from_utf8(&text).expect("it is ASCII"))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.with_text(|text| f.write_str(text))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = MalformedId;

            fn from_str(text: &str) -> Result<Self, MalformedId> {
                text.strip_prefix($prefix)
                    .filter(|digits| digits.len() == $digits && !digits.starts_with('+'))
                    .and_then(|digits| <$int>::from_str_radix(digits, 16).ok())
                    .map(Self)
                    .ok_or(MalformedId { prefix: $prefix, digits: $digits })
            }
        }

        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.with_text(|text| serializer.serialize_str(text))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    };
}

hex_id! {
    /// Names a job. It prints as, and parses from, `job_` and 24 hexadecimal digits.
    JobId(u128), prefix: "job_", digits: 24
}

hex_id!(FileId(u128), prefix: "file-", digits: 24);

hex_id! {
    /// An API key's public id: the start of its hash.
    KeyId(u128), prefix: "key_", digits: 16
}

hex_id! {
    /// Part of the key of every record that belongs to one job. An idempotency key can give a
    /// deleted job's id to a new job, but the nonce differs, so leftovers of the old job never
    /// match.
    Nonce(u64), prefix: "", digits: 16
}

hex_id! {
    /// One worker process.
    WorkerId(u64), prefix: "", digits: 16
}

hex_id! {
    /// One version of a job's manifest.
    ManifestId(u64), prefix: "", digits: 16
}

hex_id! {
    /// Our own name for a batch, by which it can be found before the provider's id for it is known.
    BatchTag(u64), prefix: "", digits: 16
}

hex_id! {
    /// A cryptographic hash.
    Digest(u128), prefix: "", digits: 32
}

impl Digest {
    pub fn of(value: &impl Serialize) -> Self {
        // Hashing one buffer is several times faster than hashing each field as it is written.
        let mut encoded = Vec::with_capacity(2048);
        rmp_serde::encode::write(&mut encoded, value).expect("writing to memory cannot fail");
        Self::of_bytes(&[&encoded])
    }

    pub(super) fn of_bytes(parts: &[&[u8]]) -> Self {
        // On a few kilobytes, the processor's SHA-256 is three times as fast as BLAKE3.
        let hasher = parts.iter().fold(Sha256::new(), Sha256::chain_update);
        Self::from_start_of(&hasher.finalize())
    }

    fn from_start_of(hash: &[u8]) -> Self {
        Self(u128::from_be_bytes(std::array::from_fn(|byte| hash[byte])))
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self::from_start_of(hash.as_bytes())
    }
}

impl From<Digest> for JobId {
    fn from(digest: Digest) -> Self {
        Self::from_bits(digest.0)
    }
}

impl From<Digest> for KeyId {
    fn from(digest: Digest) -> Self {
        Self::from_bits(digest.0)
    }
}

/// The bits of an id that sorts by creation time. Such ids can be listed in order, and recent ones
/// are close together in a database index.
pub(crate) fn in_order_of_age(made_at: super::Timestamp, random: u64) -> u128 {
    u128::from(made_at.0) << 84 | u128::from(random) << 20
}

/// Identifies exactly one job, and never a later job that has the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobRef {
    pub id: JobId,
    pub nonce: Nonce,
}

#[derive(Debug, thiserror::Error)]
#[error("expected `{prefix}` and {digits} hexadecimal digits")]
pub struct MalformedId {
    prefix: &'static str,
    digits: usize,
}

impl Nonce {
    /// Spreads jobs evenly over `count` shards.
    pub(crate) fn shard(self, count: usize) -> u8 {
        (self.0 % count as u64) as u8
    }
}

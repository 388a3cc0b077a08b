//! What a limit counts, and the limits that a user can configure.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// Requests and tokens a minute. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rates {
    pub rpm: Option<u64>,
    pub tpm: Option<u64>,
}

impl Rates {
    pub(crate) fn is_unlimited(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn tightest(self, other: Self) -> Self {
        Self { rpm: lower(self.rpm, other.rpm), tpm: lower(self.tpm, other.tpm) }
    }

    pub(crate) fn of(self, resource: Resource) -> Option<u64> {
        match resource {
            Resource::Requests => self.rpm,
            Resource::Tokens => self.tpm,
            Resource::InputTokens | Resource::OutputTokens => None,
        }
    }
}

pub(super) fn lower(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}

/// Something that a provider limits by the minute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Requests,
    /// Input and output together.
    Tokens,
    InputTokens,
    OutputTokens,
}

impl Resource {
    pub const ALL: [Self; 4] =
        [Self::Requests, Self::Tokens, Self::InputTokens, Self::OutputTokens];
    pub const TOKENS: [Self; 3] = [Self::Tokens, Self::InputTokens, Self::OutputTokens];

    /// As messages name it.
    pub(super) fn unit(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Tokens => "tokens",
            Self::InputTokens => "input tokens",
            Self::OutputTokens => "output tokens",
        }
    }
}

/// One value for each [`Resource`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PerResource<T>([T; 4]);

impl<T> PerResource<T> {
    pub fn from_fn(value: impl FnMut(Resource) -> T) -> Self {
        Self(Resource::ALL.map(value))
    }
}

impl<T> Index<Resource> for PerResource<T> {
    type Output = T;

    fn index(&self, resource: Resource) -> &T {
        &self.0[resource as usize]
    }
}

impl<T> IndexMut<Resource> for PerResource<T> {
    fn index_mut(&mut self, resource: Resource) -> &mut T {
        &mut self.0[resource as usize]
    }
}

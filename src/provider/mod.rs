//! One call to a model, and its classified outcome.

use async_trait::async_trait;
use serde_json::{Map, Value};

use crate::domain::{Outcome, QuotaHint};

/// Everything that is sent for one chunk.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Request<'a> {
    pub model: &'a str,
    pub system: Option<&'a str>,
    pub prompt: &'a str,
    pub max_tokens: Option<u32>,
    /// Further fields of the request body, such as `temperature`.
    pub params: &'a Map<String, Value>,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub outcome: Outcome,
    pub quota: QuotaHint,
}

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, quota: QuotaHint::default() }
    }
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Makes one billable call and never retries, so that attempts stay countable.
    ///
    /// The caller bounds the time; dropping the future abandons the call.
    async fn call(&self, request: Request<'_>) -> Reply;
}

//! Other forms of a request, for servers that refuse the usual one.
//!
//! Servers that claim the same protocol accept different fields, and only their refusals say which.
//! A refusal is free, so the request goes again in another form, and the form that works is kept.

use std::sync::OnceLock;

use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use super::api_error::ApiError;
use super::request::Request;
use crate::domain::Digest;

/// How many kinds of request a provider's workarounds are kept for.
const REMEMBERED_MAX: usize = 1024;

const MAX_TOKENS: &[&str] = &["max_tokens", "max_completion_tokens"];
/// A value that is merely too large must not cause a change of name, since a server may silently
/// ignore the other name and so leave the answer unbounded.
const UNKNOWN_FIELD: &[&str] = &[
    "unsupported",
    "not supported",
    "unrecognized",
    "unknown",
    "not permitted",
    "not allowed",
    "use 'max_",
];
const SCHEMA: &[&str] = &[
    "schema",
    "response_format",
    "response format",
    "output_config",
    "outputconfig",
    "output format",
    "text.format",
    "structured output",
    "json mode",
    "json_object",
    "response mime type",
    "grammar",
    "additionalproperties",
];
const CACHE_MARKER: &[&str] = &["prompt_cache", "cache_control", "cachepoint", "prompt caching"];

/// The default is the usual form.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workarounds {
    /// Sends `max_completion_tokens` where `max_tokens` is usual, and the other way round.
    pub renames_max_tokens: bool,
    pub schema: SchemaMode,
    pub caching: Caching,
    /// Models that do not reason refuse to be asked for their encrypted reasoning.
    pub omits_encrypted_reasoning: bool,
}

/// Which API and which workarounds a request needs. A batch cannot find that out by trying.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Form {
    pub(super) uses_responses_api: bool,
    pub(super) workarounds: Workarounds,
}

/// How a schema reaches the model, from the most reliable way to the most widely accepted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SchemaMode {
    /// The server enforces it.
    #[default]
    Enforced,
    /// It goes into the prompt, and the server enforces JSON of any shape.
    JsonMode,
    /// It only goes into the prompt.
    Prompt,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Caching {
    #[default]
    Usual,
    /// The model has billed for cache writes, so it is told what to cache, whatever its name.
    BillsWrites,
    /// The server refuses the fields that control caching.
    Refused,
}

impl Workarounds {
    /// The workarounds that might avoid `error`, best first. None undoes an earlier one, so
    /// resending always ends.
    pub fn after(self, error: &ApiError) -> Vec<Self> {
        let mut forms = Vec::new();
        if !error.rejects_fields() {
            return forms;
        }
        if error.mentions(MAX_TOKENS) && error.mentions(UNKNOWN_FIELD) {
            forms.push(Self { renames_max_tokens: true, ..self });
        }
        if error.mentions(CACHE_MARKER) {
            forms.push(Self { caching: Caching::Refused, ..self });
        }
        if error.mentions(&["encrypted content is not supported"]) {
            forms.push(Self { omits_encrypted_reasoning: true, ..self });
        }
        if error.mentions(SCHEMA) {
            let modes = [SchemaMode::JsonMode, SchemaMode::Prompt].into_iter();
            let later = modes.filter(|&mode| mode > self.schema);
            forms.extend(later.map(|schema| Self { schema, ..self }));
        }
        forms
    }
}

/// The workarounds that have worked with one provider. Most need none, and pay for no lookup.
#[derive(Default)]
pub struct Remembered(OnceLock<Cache<Digest, Workarounds>>);

impl Remembered {
    pub fn get(&self, request: &Request<'_>) -> Workarounds {
        self.0.get().and_then(|known| known.get(&key(request))).unwrap_or_default()
    }

    pub fn insert(&self, request: &Request<'_>, workarounds: Workarounds) {
        self.0.get_or_init(|| Cache::new(REMEMBERED_MAX)).insert(key(request), workarounds);
    }
}

/// A server that refuses one schema may enforce another, or the same one if there are no tools.
fn key(request: &Request<'_>) -> Digest {
    Digest::of(&(request.model, request.schema, request.tools.is_empty()))
}

//! What a wire format has to implement.

use reqwest::Url;
use serde_json::Value;

use super::framing::Framing;
use crate::domain::QuotaHint;
use crate::provider::error::CallError;
use crate::provider::generation::Generation;
use crate::provider::http::Response;
use crate::provider::reply::Route;
use crate::provider::request::Request;
use crate::provider::workarounds::Workarounds;

pub trait Protocol: Send + Sync {
    /// How a streamed reply is cut into events.
    type Framing: Framing;

    fn url(&self, request: &Request<'_>) -> Url;

    /// If `workarounds` call for the schema in the prompt, the caller has already added it.
    fn body(&self, request: &Request<'_>, workarounds: Workarounds) -> Value;

    /// Whether the server can enforce the request's schema. If not, the schema goes into the
    /// prompt.
    fn can_enforce_schema(&self, _request: &Request<'_>) -> bool {
        true
    }

    /// Adds what a successful reply, or one event of a stream, holds to `generation`.
    fn read(json: &[u8], generation: &mut Generation) -> Result<(), CallError>;

    fn quota(&self, _response: &Response) -> QuotaHint {
        QuotaHint::default()
    }

    /// Where the server takes requests in OpenAI's format, if it does.
    fn passthrough_base(&self) -> Option<&Url> {
        None
    }

    /// For a server that would silently cut a passthrough prompt: a cheap request that fails instead.
    fn overflow_trial(&self, _route: Route, _body: &[u8]) -> Option<(Url, Value)> {
        None
    }
}

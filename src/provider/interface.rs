//! The trait through which the engine calls every provider.

use async_trait::async_trait;
use bytes::Bytes;

use super::batch_api::BatchApi;
use super::reply::{PassthroughReply, Reply, Route};
use super::request::Request;

#[async_trait]
pub trait Provider: Send + Sync {
    /// Makes at most one billable call, so that attempts stay countable. A request is sent again
    /// only after a refusal that costs nothing, such as that of a field which the server lacks.
    ///
    /// The caller bounds the time; dropping the future abandons the call.
    async fn call(&self, request: Request<'_>) -> Reply;

    /// Like `call`, for a request in OpenAI's own format: `body` goes out unchanged.
    async fn passthrough(&self, route: Route, _body: Bytes) -> PassthroughReply {
        PassthroughReply::unsupported(route)
    }

    /// `None` for a kind of provider that has no Batch API.
    fn batches(&self) -> Option<&dyn BatchApi> {
        None
    }
}

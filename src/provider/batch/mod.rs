//! The Batch APIs of OpenAI and Anthropic, as a client.
//!
//! Neither has an idempotency key, so nothing here repeats a create. After a lost reply,
//! [`BatchApi::find`] tells whether the batch exists.

mod anthropic;
mod openai;
mod requests;

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;

pub use self::anthropic::AnthropicBatches;
pub use self::openai::OpenAiBatches;
use super::batch_api::BatchApi;
use super::interface::Provider;
use super::reply::{PassthroughReply, Reply, Route};
use super::request::Request;

/// A provider together with its Batch API.
pub struct WithBatches {
    pub live: Arc<dyn Provider>,
    pub batches: Box<dyn BatchApi>,
}

/// Written without `async_trait`, which would box each call's future a second time.
impl Provider for WithBatches {
    fn call<'a: 'call, 'r: 'call, 'call>(
        &'a self,
        request: Request<'r>,
    ) -> BoxFuture<'call, Reply> {
        self.live.call(request)
    }

    fn passthrough<'a: 'call, 'call>(
        &'a self,
        route: Route,
        body: Bytes,
    ) -> BoxFuture<'call, PassthroughReply> {
        self.live.passthrough(route, body)
    }

    fn batches(&self) -> Option<&dyn BatchApi> {
        Some(&*self.batches)
    }
}

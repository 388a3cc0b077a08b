//! Recognises Ollama behind an OpenAI or Anthropic URL.
//!
//! Through those protocols Ollama drops the start of an overlong prompt and answers as if all were
//! well. Only its own protocol can be told to refuse, so that is used wherever Ollama is found.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use reqwest::Url;
use tokio::sync::OnceCell;

use super::client::Client;
use super::interface::Provider;
use super::protocol::Ollama;
use super::reply::{PassthroughReply, Reply, Route};
use super::request::{Request, Streaming};
use super::transport::Transport;
use crate::domain::Outcome;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct OllamaDetector {
    configured: Arc<dyn Provider>,
    native: Client<Ollama>,
    transport: Transport,
    root: Url,
    /// Made before the first call; `None` inside if the server was down.
    first_check: OnceCell<Option<bool>>,
    /// Made once a server that was down has answered a call.
    second_check: OnceCell<bool>,
}

impl OllamaDetector {
    pub fn new(transport: Transport, root: &Url, configured: Arc<dyn Provider>) -> Self {
        Self {
            configured,
            native: Client::new(&transport, Ollama::new(root)),
            transport,
            root: root.clone(),
            first_check: OnceCell::new(),
            second_check: OnceCell::new(),
        }
    }

    /// Whether the server is Ollama, or `None` if it cannot be asked.
    async fn probe(&self) -> Option<bool> {
        tokio::time::timeout(PROBE_TIMEOUT, self.root_page_is_ollamas()).await.ok()?
    }

    async fn root_page_is_ollamas(&self) -> Option<bool> {
        let mut response = self.transport.get(self.root.clone()).await.ok()?;
        if matches!(response.status().as_u16(), 429 | 502..=504) {
            return None;
        }
        Some(response.chunk().await.ok()?.is_some_and(|body| body == "Ollama is running"))
    }

    /// The provider to use, if that is known by now.
    async fn chosen(&self) -> Option<&dyn Provider> {
        self.first_check.get_or_init(|| self.probe()).await;
        self.known()
    }

    fn known(&self) -> Option<&dyn Provider> {
        let is_ollama = self.first_check.get()?.or_else(|| self.second_check.get().copied())?;
        Some(if is_ollama { &self.native } else { &*self.configured })
    }

    /// Whether `reply` came from a server that has only now turned out to be Ollama. Such a reply
    /// cannot be trusted, since Ollama may have truncated the prompt.
    async fn came_from_ollama(&self, reply: &Reply) -> bool {
        let second_check = || async { self.probe().await.unwrap_or(false) };
        matches!(
            reply.outcome,
            Outcome::Answer { .. } | Outcome::ToolCalls { .. } | Outcome::Permanent { .. }
        ) && *Box::pin(self.second_check.get_or_init(second_check)).await
    }

    async fn detect_and_call(&self, request: Request<'_>) -> Reply {
        if let Some(provider) = self.chosen().await {
            return provider.call(request).await;
        }
        // No preview of an answer that may be thrown away.
        let stream = request.stream.map(|streaming| Streaming { sink: None, ..streaming });
        let reply = self.configured.call(Request { stream, ..request }).await;
        if self.came_from_ollama(&reply).await { self.native.call(request).await } else { reply }
    }

    async fn detect_and_pass_through(&self, route: Route, body: Bytes) -> PassthroughReply {
        if let Some(provider) = self.chosen().await {
            return provider.passthrough(route, body).await;
        }
        let passed = self.configured.passthrough(route, body.clone()).await;
        if self.came_from_ollama(&passed.reply).await {
            return self.native.passthrough(route, body).await;
        }
        passed
    }
}

/// Written without `async_trait`, so that once the server is known, a call holds no future of this type's.
impl Provider for OllamaDetector {
    fn call<'a: 'call, 'r: 'call, 'call>(
        &'a self,
        request: Request<'r>,
    ) -> BoxFuture<'call, Reply> {
        match self.known() {
            Some(provider) => provider.call(request),
            None => Box::pin(self.detect_and_call(request)),
        }
    }

    fn passthrough<'a: 'call, 'call>(
        &'a self,
        route: Route,
        body: Bytes,
    ) -> BoxFuture<'call, PassthroughReply> {
        Box::pin(self.detect_and_pass_through(route, body))
    }
}

//! Sends requests to one provider with its credentials, and keeps those out of messages.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Url};

use super::api_error::ApiError;
use super::error::CallError;
use super::http::{Connections, MakeBody, Response};
use super::limits;
use super::secrets::Secrets;
use crate::domain::Outcome;

/// Authenticates each request anew, where a fixed header will not do.
#[async_trait]
pub trait Signer: Send + Sync {
    /// Returns the headers to add to a POST, and the secrets in them.
    async fn sign(&self, url: &Url, body: &[u8]) -> Result<(HeaderMap, Secrets), CallError>;
}

#[derive(Clone)]
pub struct Transport {
    connections: Arc<Connections>,
    /// The base URL for messages, without its query, which may hold a key.
    address: String,
    secrets: Secrets,
    signer: Option<Arc<dyn Signer>>,
}

impl Transport {
    pub fn new(base: &Url, connections: Connections, secrets: Secrets) -> Self {
        let address = format!("{}{}", base.origin().ascii_serialization(), base.path());
        Self { connections: Arc::new(connections), address, secrets, signer: None }
    }

    pub fn signed_by(self, signer: Arc<dyn Signer>) -> Self {
        Self { signer: Some(signer), ..self }
    }

    pub async fn get(&self, url: Url) -> Result<Response, CallError> {
        self.connections.send(&url, &HeaderMap::new(), None).await
    }

    /// For the requests of a Batch API, which are few and large. It is not signed.
    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.connections.plain_client().request(method, url)
    }

    pub async fn post(&self, url: &Url, body: MakeBody<'_>) -> Result<Response, CallError> {
        match &self.signer {
            None => self.connections.send(url, &HeaderMap::new(), Some(body)).await,
            // Boxed, so that unsigned calls carry none of its state.
            Some(signer) => Box::pin(self.post_signed(&**signer, url, body)).await,
        }
    }

    async fn post_signed(
        &self,
        signer: &dyn Signer,
        url: &Url,
        body: MakeBody<'_>,
    ) -> Result<Response, CallError> {
        let body = body();
        let (headers, secrets) = signer.sign(url, &body).await?;
        let mut response = self.connections.send(url, &headers, Some(&|| body.clone())).await?;
        response.signed_with = Some(secrets);
        Ok(response)
    }

    /// Classifies `error`, with a message that is safe to store and show.
    pub fn outcome(&self, error: CallError, response: Option<&Response>) -> Outcome {
        let retry_after = response.and_then(|response| limits::retry_after(response.headers()));
        error.into_outcome(&self.address, retry_after, |message| self.hide(message, response))
    }

    /// `text` without the secrets that were sent to get `response`.
    pub fn hide(&self, text: String, response: Option<&Response>) -> String {
        let signed_with = response.and_then(|response| response.signed_with.as_ref());
        signed_with
            .into_iter()
            .chain([&self.secrets])
            .fold(text, |text, secrets| secrets.hide(text))
    }
}

pub fn check_status(response: &Response, body: &[u8]) -> Result<(), CallError> {
    if response.status().is_success() {
        return Ok(());
    }
    Err(ApiError::from_reply(response.status(), response.headers(), body).into())
}

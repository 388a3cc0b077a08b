//! A provider's reply, whose body is read up to a limit.

use bytes::{Bytes, BytesMut};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use super::slot::Slot;
use crate::domain::code;
use crate::provider::error::CallError;
use crate::provider::secrets::Secrets;

/// Far above the longest answer, and room for a large batch of embeddings.
pub const REPLY_BYTES_MAX: usize = 128 << 20;

/// Dropping it before the body's end tells the server to stop.
pub struct Response {
    inner: reqwest::Response,
    received_bytes: usize,
    /// AWS answers a bad signature by quoting the request, session token included.
    pub signed_with: Option<Secrets>,
    _slot: Option<Slot>,
}

impl Response {
    pub(super) fn new(inner: reqwest::Response, slot: Option<Slot>) -> Self {
        Self { inner, received_bytes: 0, signed_with: None, _slot: slot }
    }

    pub fn host(&self) -> Option<&str> {
        self.inner.url().host_str()
    }

    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, CallError> {
        let chunk = self.inner.chunk().await?;
        self.received_bytes += chunk.as_ref().map_or(0, Bytes::len);
        check_size(self.received_bytes as u64)?;
        Ok(chunk)
    }

    /// The whole body. A failing status is enough to classify a reply, so then it may be empty.
    pub async fn body(&mut self) -> Result<Bytes, CallError> {
        let body = self.read_to_end().await;
        if self.status().is_success() { body } else { Ok(body.unwrap_or_default()) }
    }

    async fn read_to_end(&mut self) -> Result<Bytes, CallError> {
        check_size(self.inner.content_length().unwrap_or(0))?;
        // Most replies come in one piece, which needs no copy.
        let Some(first) = self.chunk().await? else { return Ok(Bytes::new()) };
        let Some(second) = self.chunk().await? else { return Ok(first) };
        let mut body = BytesMut::from(first);
        body.extend_from_slice(&second);
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body.freeze())
    }
}

fn check_size(bytes: u64) -> Result<(), CallError> {
    if bytes > REPLY_BYTES_MAX as u64 {
        let megabytes = REPLY_BYTES_MAX >> 20;
        let message =
            format!("the reply is larger than {megabytes} MB; lower the option `max_tokens`");
        return Err(CallError::permanent(code::BAD_RESPONSE, message));
    }
    Ok(())
}

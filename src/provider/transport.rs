//! HTTP as every protocol uses it: one pool, bounded replies, no secrets in messages.

use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderValue, USER_AGENT};

use super::fault::Fault;
use super::pool::{Pool, Request, Response};
use super::report::Report;
use super::secrets::Secrets;
use super::{SetupError, limits};
use crate::domain::{Failure, Outcome, code};

/// Far above the longest answer, and room for a large batch of embeddings.
const REPLY_BYTES_MAX: usize = 128 << 20;

/// Authenticates each request anew, where a fixed header will not do.
#[async_trait]
pub trait Signer: Send + Sync {
    /// Returns the secrets that it used.
    async fn sign(&self, request: &mut Request) -> Result<Secrets, Fault>;
}

#[derive(Clone)]
pub struct Transport {
    pool: Arc<Pool>,
    secrets: Secrets,
    signer: Option<Arc<dyn Signer>>,
}

impl Transport {
    pub fn new(base: &Url, mut headers: HeaderMap, secrets: Secrets) -> Result<Self, SetupError> {
        headers
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(concat!("promptmill/", env!("CARGO_PKG_VERSION"))));
        Ok(Self { pool: Pool::new(base, headers)?, secrets, signer: None })
    }

    pub fn signed_by(self, signer: Arc<dyn Signer>) -> Self {
        Self { signer: Some(signer), ..self }
    }

    pub async fn get(&self, url: Url) -> Result<Response, Fault> {
        self.pool.send(Request::new(url, None)).await
    }

    pub async fn post(&self, url: Url, body: Bytes) -> Result<Response, Fault> {
        let mut request = Request::new(url, Some(body));
        let signed_with = match &self.signer {
            Some(signer) => Some(signer.sign(&mut request).await?),
            None => None,
        };
        let mut response = self.pool.send(request).await?;
        response.signed_with = signed_with;
        Ok(response)
    }

    /// Classifies `fault`, in words that are safe to store and show.
    pub fn outcome(&self, fault: Fault, response: Option<&Response>) -> Outcome {
        let base = &self.pool.base;
        let place = format!("{}{}", base.origin().ascii_serialization(), base.path());
        let retry_after = response.and_then(|response| limits::retry_after(response.headers()));
        fault.classify(&place, retry_after, |code, text| {
            Failure::new(code, self.hide(text, response))
        })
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

/// The whole body. Of a failed reply the status says enough, so there a cut body is no fault.
pub async fn read_body(response: &mut Response) -> Result<Vec<u8>, Fault> {
    let body = read_bounded(response).await;
    if response.status().is_success() { body } else { Ok(body.unwrap_or_default()) }
}

pub fn check_status(response: &Response, body: &[u8]) -> Result<(), Fault> {
    if response.status().is_success() {
        return Ok(());
    }
    Err(Fault::Reported(Report::from_reply(response, body)))
}

async fn read_bounded(response: &mut Response) -> Result<Vec<u8>, Fault> {
    check_size(response.content_length().map_or(0, |n| n.try_into().unwrap_or(usize::MAX)))?;
    let mut body = response.chunk().await?.unwrap_or_default();
    while let Some(chunk) = response.chunk().await? {
        check_size(body.len() + chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub fn check_size(bytes: usize) -> Result<(), Fault> {
    if bytes > REPLY_BYTES_MAX {
        let megabytes = REPLY_BYTES_MAX >> 20;
        let message = format!("the reply is larger than {megabytes} MB; lower --max-tokens");
        return Err(Fault::hopeless(code::BAD_RESPONSE, message));
    }
    Ok(())
}

/// `base` with further path segments. Its query, such as Azure's `api-version`, is kept.
pub fn join(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// `base` without its last path segment, if that is `segment`.
pub fn strip(base: &Url, segment: &str) -> Option<Url> {
    let parent = base.path().trim_end_matches('/').strip_suffix(segment)?.strip_suffix('/')?;
    let mut url = base.clone();
    url.set_path(parent);
    Some(url)
}

/// Whether `url` names this machine. Servers often print 0.0.0.0 as their address, and it does.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
    match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

//! HTTP as every protocol uses it: one pooled client, bounded replies, no secrets in messages.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Method, Response, Url};

use super::SetupError;
use super::fault::Fault;
use crate::domain::{Failure, Outcome, code};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Far above the longest answer, and room for a large batch of embeddings.
const REPLY_BYTES_MAX: usize = 128 << 20;

/// Shorter keys are placeholders for servers that want none; hiding them would garble messages.
const SECRET_BYTES_MIN: usize = 5;

#[derive(Clone)]
pub struct Transport {
    http: reqwest::Client,
    base: Url,
    secrets: Vec<String>,
}

impl Transport {
    pub fn new(base: &Url, headers: HeaderMap, secrets: Vec<String>) -> Result<Self, SetupError> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("promptmill/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would carry the prompt, and any custom key header, to another host.
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // HTTP/2 would put all calls on one connection, and so cap them at its stream limit.
            .http1_only();
        if base.scheme() == "http" {
            // Loading the system's roots takes longer than the rest of a short run.
            builder = builder.tls_certs_only([]);
        }
        if is_loopback(base) {
            builder = builder.no_proxy();
        }
        let http = builder.build().map_err(|e| SetupError::Tls { cause: root_cause(&e) })?;
        Ok(Self { http, base: base.clone(), secrets })
    }

    pub async fn post(&self, url: Url, body: Vec<u8>) -> Result<Response, Fault> {
        let pending = {
            let mut request = reqwest::Request::new(Method::POST, url);
            *request.body_mut() = Some(body.into());
            self.http.execute(request)
        };
        Ok(pending.await?)
    }

    /// Classifies `fault`, in words that are safe to store and show.
    pub fn outcome(&self, fault: Fault, retry_after: Option<Duration>) -> Outcome {
        let place = format!("{}{}", self.base.origin().ascii_serialization(), self.base.path());
        fault.classify(&place, retry_after, |code, message| {
            let secrets = self.secrets.iter().filter(|secret| secret.len() >= SECRET_BYTES_MIN);
            Failure::new(code, secrets.fold(message, |text, secret| text.replace(secret, "[key]")))
        })
    }
}

pub async fn read_body(response: &mut Response) -> Result<Vec<u8>, Fault> {
    check_size(response.content_length().map_or(0, |n| n.try_into().unwrap_or(usize::MAX)))?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        check_size(body.len() + chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn check_size(bytes: usize) -> Result<(), Fault> {
    if bytes > REPLY_BYTES_MAX {
        let megabytes = REPLY_BYTES_MAX >> 20;
        let message = format!("the reply is larger than {megabytes} MB; lower --max-tokens");
        return Err(Fault::Hopeless { code: code::BAD_RESPONSE, message });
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

/// Whether `url` names this machine. Servers often print 0.0.0.0 as their address, and it does.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
    match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// The innermost error says what happened; the outer ones only name layers and quote the URL.
fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = root_cause(&error);
        if error.is_connect() {
            return Self::Unreachable { cause };
        }
        Self::Broken { code: code::CONNECTION, message: format!("the connection broke: {cause}") }
    }
}

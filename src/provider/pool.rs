//! HTTP/1.1 connections to one origin, kept for the next call.
//!
//! A general client also carries redirects, retries and a pool for many hosts through each request,
//! which is 7 KB for every call in flight. HTTP/2 would put all calls on one connection, and so cap
//! them at its stream limit.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{HOST, HeaderMap, PROXY_AUTHORIZATION};
use hyper::{StatusCode, Uri};
use parking_lot::Mutex;
use reqwest::Url;

use super::SetupError;
use super::dialer::{Connection, Dialer};
use super::fault::{Fault, root_cause};
use super::secrets::Secrets;
use crate::domain::code;

/// Under the minute after which load balancers tend to drop a connection.
const IDLE_MAX: Duration = Duration::from_secs(50);

pub struct Pool {
    pub base: Url,
    dialer: Dialer,
    headers: HeaderMap,
    /// The latest last.
    idle: Mutex<VecDeque<(Connection, Instant)>>,
}

impl Pool {
    /// `headers` go with every request.
    pub fn new(base: &Url, mut headers: HeaderMap) -> Result<Arc<Self>, SetupError> {
        let dialer = Dialer::new(base)?;
        let host = base.authority().try_into().map_err(|_| SetupError::MalformedUrl)?;
        headers.entry(HOST).or_insert(host);
        if let Some(credentials) = dialer.forwarding_proxy().and_then(|proxy| proxy.basic_auth()) {
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        Ok(Arc::new(Self { base: base.clone(), dialer, headers, idle: Mutex::default() }))
    }

    /// Follows no redirect, which would carry the prompt and the key to another host.
    pub async fn send(self: &Arc<Self>, request: reqwest::Request) -> Result<Response, Fault> {
        let mut request = Box::new(self.for_the_wire(request)?);
        loop {
            let (mut connection, is_new) = match self.take_idle().await {
                Some(connection) => (connection, false),
                None => (self.dialer.connect().await?, true),
            };
            match connection.try_send_request(*request).await {
                Ok(reply) => {
                    let (pool, connection) = (self.clone(), Some(connection));
                    return Ok(Response {
                        reply: Box::new(reply),
                        signed_with: None,
                        pool,
                        connection,
                    });
                }
                // The server had closed it, and nothing was sent.
                Err(mut error) => match error.take_message().filter(|_| !is_new) {
                    Some(unsent) => *request = unsent,
                    None => return Err(broken(&error.into_error())),
                },
            }
        }
    }

    fn for_the_wire(
        &self,
        mut request: reqwest::Request,
    ) -> Result<hyper::Request<reqwest::Body>, Fault> {
        let mut wire = hyper::Request::new(request.body_mut().take().unwrap_or_default());
        let url = request.url();
        let target: Result<Uri, _> = match (self.dialer.forwarding_proxy(), url.query()) {
            (Some(_), _) => url.as_str().parse(),
            (None, Some(query)) => format!("{}?{query}", url.path()).parse(),
            (None, None) => url.path().parse(),
        };
        *wire.uri_mut() = target.map_err(|error| {
            Fault::hopeless(code::BAD_REQUEST, format!("the URL cannot be sent: {error}"))
        })?;
        *wire.method_mut() = request.method().clone();
        *wire.headers_mut() = self.headers.clone();
        wire.headers_mut().extend(std::mem::take(request.headers_mut()));
        Ok(wire)
    }

    async fn take_idle(&self) -> Option<Connection> {
        loop {
            let (mut connection, since) = self.idle.lock().pop_back()?;
            if since.elapsed() < IDLE_MAX && connection.ready().await.is_ok() {
                return Some(connection);
            }
        }
    }

    fn keep(&self, connection: Connection) {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        idle.pop_front_if(|(_, since)| now - *since > IDLE_MAX);
        idle.push_back((connection, now));
    }
}

fn broken(error: &hyper::Error) -> Fault {
    Fault::broken(code::CONNECTION, format!("the connection broke: {}", root_cause(error)))
}

/// Dropping it before the body's end closes its connection.
pub struct Response {
    reply: Box<hyper::Response<Incoming>>,
    /// AWS answers a bad signature by quoting the request, session token included.
    pub signed_with: Option<Secrets>,
    pool: Arc<Pool>,
    connection: Option<Connection>,
}

impl Response {
    pub fn host(&self) -> Option<&str> {
        self.pool.base.host_str()
    }

    pub fn status(&self) -> StatusCode {
        self.reply.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.reply.headers()
    }

    pub fn content_length(&self) -> Option<u64> {
        self.reply.body().size_hint().exact()
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        while let Some(frame) = self.reply.body_mut().frame().await {
            if let Ok(data) = frame.map_err(|error| broken(&error))?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}

impl Drop for Response {
    fn drop(&mut self) {
        self.connection.take().into_iter().for_each(|connection| self.pool.keep(connection));
    }
}

//! Spreads the calls to one provider over as many connections as they need.
//!
//! Over HTTP/1.1, reqwest opens a connection for each call. Over HTTP/2 it keeps only one, and calls
//! beyond the server's limit of streams would queue behind it. So there, each 100 calls in flight
//! get a reqwest client of their own.

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, iter};

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_LENGTH, HeaderMap};
use reqwest::{Body, Client, Method, Request, Url};
use tokio::sync::oneshot;

use super::response::Response;
use super::settings::{CONNECT_TIMEOUT, Settings, Version};
use super::slot::{Connection, Slot};
use crate::domain::root_cause;
use crate::provider::error::CallError;
use crate::provider::setup_error::SetupError;

/// The least limit that RFC 9113 recommends. reqwest does not reveal the server's own.
const STREAM_LIMIT_ASSUMED: usize = 100;

/// A call that waits this long for a stream, while others have theirs, has met a lower limit.
const STREAM_WAIT_MAX: Duration = Duration::from_secs(1);

/// After this a connection takes no new calls, so that a busy job still follows changes in DNS. A
/// lowered stream limit lasts as long, since a slow reconnection can be mistaken for one.
const AGE_MAX: Duration = Duration::from_secs(300);

/// How often a request is sent if the server keeps saying that it has not processed it.
const SENDS_MAX: u32 = 4;

/// Makes a request's body each time it is sent, so that no copy is held while the model works.
pub type MakeBody<'a> = &'a (dyn Fn() -> Bytes + Sync);

pub struct Connections {
    settings: Settings,
    http1: Client,
    state: Mutex<State>,
}

struct State {
    /// `Negotiated` until a reply has shown which version the server speaks.
    version: Version,
    http2: Vec<Arc<Connection>>,
    /// A limit below the assumed one, and when it was found.
    stream_limit: Option<(usize, Instant)>,
}

/// Why one attempt to send a request over HTTP/2 has brought no reply.
enum NoReply {
    /// The connection had no stream for it.
    Queued,
    /// The server has certainly not processed it, for this cause.
    Unprocessed(String),
    Failed(CallError),
}

impl Connections {
    pub fn new(base: &Url, headers: HeaderMap, http1_only: bool) -> Result<Self, SetupError> {
        let settings = Settings::new(base, headers)?;
        let http1 = settings.client(Version::Http1);
        let http1 = http1.map_err(|error| SetupError::Tls { cause: root_cause(&error) })?;
        let may_offer_http2 = base.scheme() == "https" && !http1_only;
        let version = if may_offer_http2 { Version::Negotiated } else { Version::Http1 };
        let state = Mutex::new(State { version, http2: Vec::new(), stream_limit: None });
        Ok(Self { settings, http1, state })
    }

    pub fn plain_client(&self) -> &Client {
        &self.http1
    }

    /// A POST if there is a `body`, and otherwise a GET. The server processes it at most once.
    pub async fn send(
        &self,
        url: &Url,
        headers: &HeaderMap,
        body: Option<MakeBody<'_>>,
    ) -> Result<Response, CallError> {
        if self.state.lock().version != Version::Http1 {
            // Boxed, so that calls over HTTP/1.1 carry none of its state.
            return Box::pin(self.send_multiplexed(url, headers, body)).await;
        }
        // reqwest would keep plain bytes for a redirect, even though it follows none.
        let body = body.map(|make| Body::wrap(Body::from(make())));
        let reply = self.http1.execute(request(url, headers, body));
        Ok(Response::new(reply.await?, None))
    }

    async fn send_multiplexed(
        &self,
        url: &Url,
        headers: &HeaderMap,
        body: Option<MakeBody<'_>>,
    ) -> Result<Response, CallError> {
        let mut sends = 0;
        loop {
            let mut slot = self.take_slot()?;
            let (sending, has_begun) = oneshot::channel();
            let reply = slot.connection.client.execute(announced(url, headers, body, sending));
            match await_reply(reply, has_begun, &mut slot).await {
                Ok(reply) => {
                    self.note_version(reply.version());
                    return Ok(Response::new(reply, Some(slot)));
                }
                Err(NoReply::Queued) => {
                    // The count can be too high: of a burst of calls, a few beyond the limit have
                    // their bodies taken, and then wait unseen until a stream is free.
                    let limit = (slot.connection.sent_calls() * 3 / 4).max(1);
                    self.state.lock().stream_limit = Some((limit, Instant::now()));
                }
                Err(NoReply::Unprocessed(_)) if sends + 1 < SENDS_MAX => sends += 1,
                Err(NoReply::Unprocessed(cause)) => return Err(CallError::Unreachable { cause }),
                Err(NoReply::Failed(error)) => {
                    if matches!(error, CallError::Unreachable { .. }) {
                        self.negotiate_again();
                    }
                    return Err(error);
                }
            }
        }
    }

    /// On the first connection that has room, so that the others fall idle when calls are few.
    fn take_slot(&self) -> Result<Slot, CallError> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.http2.retain(|connection| now - connection.created_at < AGE_MAX);
        state.stream_limit.take_if(|(_, found_at)| now - *found_at >= AGE_MAX);
        let limit = state.stream_limit.map_or(STREAM_LIMIT_ASSUMED, |(limit, _)| limit);
        if let Some(connection) = state.http2.iter().find(|it| it.calls() < limit) {
            return Ok(Slot::on(connection));
        }
        let connection = Connection::new(self.settings.client(state.version)?);
        state.http2.push(connection.clone());
        Ok(Slot::on(&connection))
    }

    fn note_version(&self, version: reqwest::Version) {
        let mut state = self.state.lock();
        if version == reqwest::Version::HTTP_2 {
            state.version = Version::Http2;
        } else {
            state.version = Version::Http1;
            state.http2.clear();
        }
    }

    /// A server that cannot be reached may come back without HTTP/2.
    fn negotiate_again(&self) {
        let mut state = self.state.lock();
        if state.version == Version::Http2 {
            state.version = Version::Negotiated;
            state.http2.clear();
        }
    }
}

fn request(url: &Url, headers: &HeaderMap, body: Option<Body>) -> Request {
    let method = if body.is_some() { Method::POST } else { Method::GET };
    let mut request = Request::new(method, url.clone());
    request.headers_mut().clone_from(headers);
    *request.body_mut() = body;
    request
}

/// A request whose body reports on `sending` when it gets a stream. If nobody listens by then, the
/// call has moved to another connection, and this copy is withheld.
fn announced(
    url: &Url,
    headers: &HeaderMap,
    body: Option<MakeBody<'_>>,
    sending: oneshot::Sender<()>,
) -> Request {
    let Some(body) = body.map(|make| make()) else { return request(url, headers, None) };
    let length = body.len();
    let body = Body::wrap_stream(futures::stream::once(async move {
        sending.send(()).map(|()| body).map_err(|()| io::Error::other("the call was withdrawn"))
    }));
    let mut request = request(url, headers, Some(body));
    request.headers_mut().insert(CONTENT_LENGTH, length.into());
    request
}

async fn await_reply(
    reply: impl Future<Output = reqwest::Result<reqwest::Response>>,
    mut has_begun: oneshot::Receiver<()>,
    slot: &mut Slot,
) -> Result<reqwest::Response, NoReply> {
    let (mut reply, started_at) = (pin!(reply), Instant::now());
    let result = loop {
        let gave_up = tokio::select! {
            biased;
            begun = &mut has_begun => {
                if begun.is_ok() {
                    slot.mark_sent();
                }
                break reply.await;
            }
            result = &mut reply => break result,
            () = tokio::time::sleep(STREAM_WAIT_MAX) => match slot.connection.sent_calls() {
                0 if started_at.elapsed() <= CONNECT_TIMEOUT => continue,
                // Calls that share a connection would otherwise take turns to time out.
                0 => NoReply::Failed(CallError::Unreachable { cause: "no connection in time".into() }),
                _ => NoReply::Queued,
            },
        };
        if withdraw(&mut has_begun) {
            return Err(gave_up);
        }
        slot.mark_sent();
        break reply.await;
    };
    result.map_err(|error| {
        if error.is_connect() || error.is_builder() {
            NoReply::Failed(error.into())
        } else if is_declined(&error) || (!slot.is_sent() && withdraw(&mut has_begun)) {
            NoReply::Unprocessed(root_cause(&error))
        } else {
            NoReply::Failed(error.into())
        }
    })
}

/// Stops the body from being sent, and returns whether that was in time.
fn withdraw(has_begun: &mut oneshot::Receiver<()>) -> bool {
    has_begun.close();
    has_begun.try_recv().is_err()
}

/// The two ways in which an HTTP/2 server promises that it has ignored a request (RFC 9113, 8.7).
fn is_declined(error: &reqwest::Error) -> bool {
    let mut causes = iter::successors(error.source(), |&cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref::<h2::Error>()).is_some_and(|error| {
        let promise = match error.is_go_away() {
            true => h2::Reason::NO_ERROR,
            false => h2::Reason::REFUSED_STREAM,
        };
        error.is_remote() && error.reason() == Some(promise)
    })
}

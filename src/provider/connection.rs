//! HTTP/1.1 on one stream. `ureq_proto` speaks the protocol, and this moves its bytes.
//!
//! A call spends nearly all its time waiting, so a connection has no buffer and no task of its own.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use futures::FutureExt;
use futures::future::poll_fn;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::task::coop::unconstrained;
use ureq_proto::BodyMode;
use ureq_proto::client::state::{Prepare, RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};
use ureq_proto::http::{HeaderName, HeaderValue, Response};

const READ_BYTES: usize = 16 * 1024;

/// Of a reply's head, or of one line between its chunks.
const UNPARSED_BYTES_MAX: usize = 256 * 1024;

/// Room for a host's name of 253 bytes, twice, and the rest of the request line and two headers.
const HEAD_BYTES_BEYOND_TARGET: usize = 640;
const LINE_END: &[u8] = b"\r\n";

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

pub struct Connection {
    stream: Box<dyn Stream>,
    unparsed: BytesMut,
}

/// A request as it goes on the wire, and what will read its reply.
pub struct Encoded {
    head: Bytes,
    body: Bytes,
    reader: Box<Call<RecvResponse>>,
}

/// What is left of a reply once its head has come.
pub enum Rest {
    Body(Box<Call<RecvBody>>),
    Nothing { keeps_alive: bool },
}

impl Encoded {
    /// `call` has only the host and the length of `body` among its headers. `ureq_proto` dumps what
    /// it writes to the trace log, so it is not shown the others, which hold keys.
    pub fn new<'a>(
        call: Call<Prepare>,
        headers: impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)>,
        body: Bytes,
    ) -> io::Result<Self> {
        let target = call.uri().path_and_query().map_or(0, |target| target.as_str().len());
        let (mut call, mut head) = (call.proceed(), vec![0; target + HEAD_BYTES_BEYOND_TARGET]);
        let written = call.write(&mut head).map_err(io::Error::other)?;
        head.truncate(written - LINE_END.len());
        for (name, value) in headers {
            for part in [name.as_str().as_bytes(), b": ", value.as_bytes(), LINE_END] {
                head.extend_from_slice(part);
            }
        }
        head.extend_from_slice(LINE_END);

        let reader = match call.proceed().map_err(io::Error::other)? {
            Some(SendRequestResult::RecvResponse(call)) => Some(call),
            Some(SendRequestResult::SendBody(mut call)) => {
                call.consume_direct_write(body.len()).map_err(io::Error::other)?;
                call.proceed()
            }
            Some(SendRequestResult::Await100(_)) | None => None,
        };
        let reader = reader.ok_or_else(|| io::Error::other("its host is too long"))?;
        Ok(Self { head: head.into(), body, reader: Box::new(reader) })
    }
}

impl Connection {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: Box::new(stream), unparsed: BytesMut::new() }
    }

    /// Between calls, anything that has come means that the server is done with the connection.
    pub fn is_quiet(&mut self) -> bool {
        self.unparsed.is_empty() && unconstrained(self.receive()).now_or_never().is_none()
    }

    pub async fn exchange(&mut self, request: Encoded) -> io::Result<(Response<()>, Rest)> {
        let Encoded { head, body, reader } = request;
        let sent = self.send(head.chain(body)).await;
        // A server may refuse a request and hang up before it has all of it. Its reply says why.
        let reply = self.read_head(reader).await;
        reply.map_err(|error| sent.err().unwrap_or(error))
    }

    async fn send(&mut self, mut bytes: impl Buf) -> io::Result<()> {
        self.stream.write_all_buf(&mut bytes).await?;
        self.stream.flush().await
    }

    async fn read_head(
        &mut self,
        mut reader: Box<Call<RecvResponse>>,
    ) -> io::Result<(Response<()>, Rest)> {
        let head = loop {
            if self.unparsed.is_empty() {
                self.receive_more().await?;
            }
            let (used, head) =
                reader.try_response(&self.unparsed, false).map_err(io::Error::other)?;
            self.consume(used);
            match head {
                Some(head) => break head,
                None if used == 0 => self.receive_more().await?,
                // That was an interim reply, such as 100 Continue.
                None => {}
            }
        };
        let rest = match reader.proceed() {
            Some(RecvResponseResult::RecvBody(reader)) => Rest::Body(Box::new(reader)),
            Some(RecvResponseResult::Cleanup(call)) => {
                Rest::Nothing { keeps_alive: !call.must_close_connection() }
            }
            Some(RecvResponseResult::Redirect(_)) | None => Rest::CLOSED,
        };
        Ok((head, rest))
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn read(&mut self, rest: &mut Rest) -> io::Result<Option<Vec<u8>>> {
        while let Rest::Body(reader) = rest {
            let mut piece = vec![0; self.unparsed.len()];
            let (used, len) = reader.read(&self.unparsed, &mut piece).map_err(io::Error::other)?;
            self.consume(used);
            let ends_with_stream = reader.body_mode() == BodyMode::CloseDelimited;
            if reader.can_proceed() && !ends_with_stream {
                rest.finish();
            } else if used == 0 && !ends_with_stream {
                self.receive_more().await?;
            } else if used == 0 && self.receive().await? == 0 {
                rest.finish();
            }
            if len > 0 {
                piece.truncate(len);
                return Ok(Some(piece));
            }
        }
        Ok(None)
    }

    fn consume(&mut self, bytes: usize) {
        self.unparsed.advance(bytes);
        if self.unparsed.is_empty() {
            self.unparsed = BytesMut::new();
        }
    }

    async fn receive_more(&mut self) -> io::Result<()> {
        if self.unparsed.len() > UNPARSED_BYTES_MAX {
            return Err(io::Error::other("the reply's headers are too large"));
        }
        match self.receive().await? {
            0 => Err(io::Error::other("it was closed before the reply was complete")),
            _ => Ok(()),
        }
    }

    /// Reads on the stack, and keeps only as much as came.
    async fn receive(&mut self) -> io::Result<usize> {
        poll_fn(|context| {
            let mut room = [MaybeUninit::uninit(); READ_BYTES];
            let mut room = ReadBuf::uninit(&mut room);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut room))?;
            self.unparsed.extend_from_slice(room.filled());
            Poll::Ready(Ok(room.filled().len()))
        })
        .await
    }
}

impl Rest {
    const CLOSED: Self = Self::Nothing { keeps_alive: false };

    /// How many bytes are still to come, if the reply has said so.
    pub fn stated_length(&self) -> Option<u64> {
        let Self::Body(reader) = self else { return None };
        match reader.body_mode() {
            BodyMode::LengthDelimited(bytes) => Some(bytes),
            BodyMode::NoBody | BodyMode::Chunked | BodyMode::CloseDelimited => None,
        }
    }

    fn finish(&mut self) {
        if let Self::Body(reader) = std::mem::replace(self, Self::CLOSED)
            && let Some(RecvBodyResult::Cleanup(call)) = reader.proceed()
        {
            *self = Self::Nothing { keeps_alive: !call.must_close_connection() };
        }
    }
}

//! Reads a streamed reply, and notices when it stalls.

use bytes::BytesMut;
use reqwest::header::CONTENT_TYPE;
use tokio::time::timeout;

use super::error::CallError;
use super::generation::Generation;
use super::http::Response;
use super::protocol::{Framing, Protocol};
use super::request::{Request, Streaming};
use super::think_tags::Preview;
use crate::domain::code;

/// Asked for a stream, a server may still send an error or a whole answer.
pub fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    response.status().is_success()
        && !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
}

pub async fn read<P: Protocol>(
    response: &mut Response,
    request: &Request<'_>,
    streaming: Streaming<'_>,
    generation: &mut Generation,
) -> Result<(), CallError> {
    let result = read_events::<P>(response, request, streaming, generation).await;
    // If the stream breaks after the model has stopped, only the usage is lost, so keep the answer.
    if generation.finish_reason.is_some() { Ok(()) } else { result }
}

async fn read_events<P: Protocol>(
    response: &mut Response,
    request: &Request<'_>,
    streaming: Streaming<'_>,
    generation: &mut Generation,
) -> Result<(), CallError> {
    let stalled = |_| {
        let silence = humantime::format_duration(streaming.idle_timeout);
        let message = format!("the answer stalled: nothing came for {silence}");
        CallError::incomplete(code::TIMEOUT, message)
    };
    let (mut framing, mut buffer) = (P::Framing::default(), BytesMut::new());
    let mut preview = Preview::default();
    let mut next = response.chunk().await?;
    while let Some(chunk) = next {
        buffer.extend_from_slice(&chunk);
        while let Some(event) = framing.next(&mut buffer)? {
            generation.read_event(|generation| P::read(&event, generation))?;
            streaming.show(preview.advance(&generation.text, request));
        }
        next = timeout(streaming.idle_timeout, response.chunk()).await.map_err(stalled)??;
    }
    Ok(())
}

//! Reads a streamed reply, and notices when it stalls.

use bytes::BytesMut;
use reqwest::header::CONTENT_TYPE;
use tokio::time::timeout;

use super::Streaming;
use super::fault::Fault;
use super::generation::Generation;
use super::pool::Response;
use super::protocol::{Framing, Protocol};
use super::transport::check_size;
use crate::domain::code;

impl Streaming<'_> {
    pub(super) fn show(&self, delta: &str) {
        if let Some(sink) = self.sink.filter(|_| !delta.is_empty()) {
            sink(delta);
        }
    }
}

/// Asked for a stream, a server may still send an error or a whole answer.
pub fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    response.status().is_success()
        && !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
}

pub async fn read<P: Protocol>(
    response: &mut Response,
    streaming: Streaming<'_>,
) -> Result<Generation, Fault> {
    let mut generation = Generation::default();
    match follow::<P>(response, streaming, &mut generation).await {
        // Once the model has stopped, only the usage is missing: not worth paying again for.
        Err(fault) if generation.stop.is_none() => Err(fault),
        _ => Ok(generation),
    }
}

async fn follow<P: Protocol>(
    response: &mut Response,
    streaming: Streaming<'_>,
    generation: &mut Generation,
) -> Result<(), Fault> {
    let stalled = |_| {
        let silence = humantime::format_duration(streaming.idle_timeout);
        Fault::broken(code::TIMEOUT, format!("the answer stalled: nothing came for {silence}"))
    };
    let (mut framing, mut buffer, mut received) = (P::Framing::default(), BytesMut::new(), 0);
    let mut next = response.chunk().await?;
    while let Some(chunk) = next {
        received += chunk.len();
        check_size(received)?;
        buffer.extend_from_slice(&chunk);
        while let Some(event) = framing.next(&mut buffer)? {
            let shown = generation.text.len();
            P::read(&event, generation)?;
            streaming.show(&generation.text[shown..]);
        }
        next = timeout(streaming.idle_timeout, response.chunk()).await.map_err(stalled)??;
    }
    Ok(())
}

//! The steps of a call, the same for every protocol.

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::Url;

use super::fault::Fault;
use super::generation::Generation;
use super::pool::Response;
use super::protocol::Protocol;
use super::transport::{Transport, check_status, join, read_body};
use super::{
    Provider, RawResponse, Relayed, Reply, Request, Route, Streaming, check_params, relay, stream,
};
use crate::domain::{Outcome, code};

pub struct Client<P> {
    transport: Transport,
    protocol: P,
}

impl<P: Protocol> Client<P> {
    pub fn new(transport: &Transport, protocol: P) -> Self {
        Self { transport: transport.clone(), protocol }
    }

    async fn receive(
        response: &mut Response,
        streaming: Option<Streaming<'_>>,
    ) -> Result<Outcome, Fault> {
        if let Some(streaming) = streaming.filter(|_| stream::is_stream(response)) {
            // Boxed, so that calls which do not stream carry none of its state.
            return Box::pin(stream::read::<P>(response, streaming)).await?.finish();
        }
        let body = read_body(response).await?;
        check_status(response, &body)?;
        let mut generation = Generation::default();
        P::read(&body, &mut generation)?;
        if let Some(streaming) = streaming {
            streaming.show(&generation.text);
        }
        generation.finish()
    }

    fn reply(&self, result: Result<Outcome, Fault>, response: &Response) -> Reply {
        let outcome = result.unwrap_or_else(|fault| self.transport.outcome(fault, Some(response)));
        Reply { outcome, quota: self.protocol.quota(response) }
    }

    async fn exchange(&self, url: Url, body: Bytes) -> Relayed {
        let mut response = match self.transport.post(url, body).await {
            Ok(response) => response,
            Err(fault) => return self.transport.outcome(fault, None).into(),
        };
        let body = match read_body(&mut response).await {
            Ok(body) => body,
            Err(fault) => {
                return Relayed { reply: self.reply(Err(fault), &response), response: None };
            }
        };
        let result = check_status(&response, &body).and_then(|()| relay::judge(&body));
        let mut raw = RawResponse::new(&response, &body);
        if result.is_err() {
            raw.body = self.transport.hide(raw.body, Some(&response));
        }
        Relayed { reply: self.reply(result, &response), response: Some(raw) }
    }
}

#[async_trait]
impl<P: Protocol> Provider for Client<P> {
    async fn call(&self, request: Request<'_>) -> Reply {
        if let Err(failure) = check_params(request.params) {
            return Outcome::Permanent { failure, text: None, usage: None }.into();
        }
        let body = encoded(&self.protocol.body(&request), request.prompt.len());
        let mut response = match self.transport.post(self.protocol.url(&request), body).await {
            Ok(response) => response,
            Err(fault) => return self.transport.outcome(fault, None).into(),
        };
        let result = Self::receive(&mut response, request.stream).await;
        self.reply(result, &response)
    }

    async fn relay(&self, route: Route, body: Bytes) -> Relayed {
        let Some(base) = self.protocol.relay_base() else { return Relayed::unsupported(route) };
        if let Err(fault) = relay::check_request(&body) {
            return self.transport.outcome(fault, None).into();
        }
        if let Some((url, trial)) = self.protocol.overflow_trial(route, &body) {
            let tried = self.exchange(url, trial.to_string().into()).await;
            match &tried.reply.outcome {
                Outcome::Answer { .. } => {}
                // Whatever else is wrong with the request, the real call will say.
                Outcome::Permanent { failure, .. } if failure.code != code::CONTEXT_OVERFLOW => {}
                _ => return tried,
            }
        }
        self.exchange(join(base, route.segments()), body).await
    }
}

/// It is held for the whole call, so it gets the room that it needs and not twice that.
fn encoded(body: &serde_json::Value, prompt_bytes: usize) -> Bytes {
    let mut bytes = Vec::with_capacity(prompt_bytes + prompt_bytes / 16 + 128);
    serde_json::to_writer(&mut bytes, body).expect("writing to memory cannot fail");
    bytes.into()
}

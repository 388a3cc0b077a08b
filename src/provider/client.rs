//! The steps of a call, the same for every protocol.

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::Url;
use serde_json::Value;

use super::error::CallError;
use super::finish_reason::FinishReason;
use super::generation::Generation;
use super::http::Response;
use super::interface::Provider;
use super::protocol::Protocol;
use super::reply::{PassthroughReply, RawResponse, Reply, Route};
use super::request::{Request, check_params};
use super::tool_names::with_accepted_names;
use super::transport::{Transport, check_status};
use super::url::join;
use super::workarounds::{Caching, Remembered, SchemaMode, Workarounds};
use super::{passthrough, stream, think_tags};
use crate::domain::{Outcome, code};

const SCHEMA_INSTRUCTION: &str = "Answer with nothing but JSON that fits this schema:";

pub struct Client<P> {
    transport: Transport,
    protocol: P,
    remembered: Remembered,
}

#[async_trait]
impl<P: Protocol> Provider for Client<P> {
    async fn call(&self, request: Request<'_>) -> Reply {
        if let Err(failure) = check_params(request.params) {
            return Outcome::Permanent { failure, text: None, usage: None }.into();
        }
        let known = self.remembered.get(&request);
        let mut workarounds = known;
        loop {
            let body = || encode(&self.body(&request, workarounds), request.prompt.len());
            let mut response = match self.transport.post(&self.protocol.url(&request), &body).await
            {
                Ok(response) => response,
                Err(error) => return self.transport.outcome(error, None).into(),
            };
            let mut generation = Generation::new(&request);
            let outcome = match Self::receive(&mut response, &request, &mut generation).await {
                Ok(()) => {
                    self.remember(&request, known, workarounds, &generation);
                    generation.finish(&request)
                }
                Err(error) => match self.next_form(&request, workarounds, &error) {
                    Some(next) if !generation.has_begun() => {
                        workarounds = next;
                        continue;
                    }
                    _ => generation.interrupted(self.transport.outcome(error, Some(&response))),
                },
            };
            return self.reply(outcome, &response);
        }
    }

    async fn passthrough(&self, route: Route, body: Bytes) -> PassthroughReply {
        let Some(base) = self.protocol.passthrough_base() else {
            return PassthroughReply::unsupported(route);
        };
        if let Err(error) = passthrough::check_request(&body) {
            return self.transport.outcome(error, None).into();
        }
        if let Some((url, trial)) = self.protocol.overflow_trial(route, &body) {
            let tried = self.passthrough_to(url, trial.to_string().into()).await;
            match &tried.reply.outcome {
                Outcome::Answer { .. } => {}
                // Whatever else is wrong with the request, the real call will say.
                Outcome::Permanent { failure, .. } if failure.code != code::CONTEXT_OVERFLOW => {}
                _ => return tried,
            }
        }
        self.passthrough_to(join(base, &route.segments()), body).await
    }
}

impl<P: Protocol> Client<P> {
    pub fn new(transport: &Transport, protocol: P) -> Self {
        Self { transport: transport.clone(), protocol, remembered: Remembered::default() }
    }

    /// The form in which the server last accepted such a request.
    pub fn workarounds_for(&self, request: &Request<'_>) -> Workarounds {
        self.remembered.get(request)
    }

    /// Classifies a whole reply with a successful status, which came in a batch.
    pub fn read(&self, request: &Request<'_>, body: &[u8]) -> Outcome {
        let mut generation = Generation::new(request);
        match read_whole::<P>(body, &mut generation) {
            Ok(()) => generation.finish(request),
            Err(error) => generation.interrupted(self.transport.outcome(error, None)),
        }
    }

    pub fn body(&self, request: &Request<'_>, mut workarounds: Workarounds) -> Value {
        if !self.protocol.can_enforce_schema(request) {
            workarounds.schema = SchemaMode::Prompt;
        }
        let prompt = request
            .schema
            .filter(|_| workarounds.schema != SchemaMode::Enforced)
            .map(|schema| format!("{}\n\n{SCHEMA_INSTRUCTION} {schema}", request.prompt));
        let prompt = prompt.as_deref().unwrap_or(request.prompt);
        let turns = with_accepted_names(request.turns);
        let request = Request { prompt, turns: &turns, ..*request };
        self.protocol.body(&request, workarounds)
    }

    async fn receive(
        response: &mut Response,
        request: &Request<'_>,
        generation: &mut Generation,
    ) -> Result<(), CallError> {
        if let Some(streaming) = request.stream.filter(|_| stream::is_stream(response)) {
            // Boxed, so that calls which do not stream carry none of its state.
            return Box::pin(stream::read::<P>(response, request, streaming, generation)).await;
        }
        let body = response.body().await?;
        check_status(response, &body)?;
        read_whole::<P>(&body, generation)?;
        if let Some(streaming) = request.stream {
            streaming.show(think_tags::answer(&generation.text, request));
        }
        Ok(())
    }

    /// A form of the request that might avoid `error`, and that differs from the one just sent.
    fn next_form(
        &self,
        request: &Request<'_>,
        sent: Workarounds,
        error: &CallError,
    ) -> Option<Workarounds> {
        let CallError::Api(error) = error else { return None };
        let differs = |form: &Workarounds| self.body(request, *form) != self.body(request, sent);
        sent.after(error).into_iter().find(differs)
    }

    /// Keeps the form that the server has accepted for later calls, if it is not the `known` one.
    fn remember(
        &self,
        request: &Request<'_>,
        known: Workarounds,
        mut accepted: Workarounds,
        generation: &Generation,
    ) {
        let has_written = generation.usage.is_some_and(|usage| usage.cache_write_tokens > 0);
        if has_written && accepted.caching == Caching::Usual {
            accepted.caching = Caching::BillsWrites;
        }
        if accepted != known {
            self.remembered.insert(request, accepted);
        }
    }

    async fn passthrough_to(&self, url: Url, body: Bytes) -> PassthroughReply {
        let mut response = match self.transport.post(&url, &|| body.clone()).await {
            Ok(response) => response,
            Err(error) => return self.transport.outcome(error, None).into(),
        };
        let body = match response.body().await {
            Ok(body) => body,
            Err(error) => {
                let outcome = self.transport.outcome(error, Some(&response));
                return PassthroughReply { reply: self.reply(outcome, &response), response: None };
            }
        };
        let mut raw = raw_response(&response, &body);
        let outcome =
            match check_status(&response, &body).and_then(|()| passthrough::read_reply(&body)) {
                Ok(outcome) => outcome,
                Err(error) => {
                    raw.body = self.transport.hide(raw.body, Some(&response));
                    self.transport.outcome(error, Some(&response))
                }
            };
        PassthroughReply { reply: self.reply(outcome, &response), response: Some(raw) }
    }

    fn reply(&self, outcome: Outcome, response: &Response) -> Reply {
        Reply { outcome, quota: self.protocol.quota(response) }
    }
}

/// Sizes the buffer from the prompt, so that it seldom has to grow.
fn encode(body: &Value, prompt_bytes: usize) -> Bytes {
    let mut bytes = Vec::with_capacity(prompt_bytes + prompt_bytes / 16 + 128);
    serde_json::to_writer(&mut bytes, body).expect("writing to memory cannot fail");
    bytes.into()
}

fn read_whole<P: Protocol>(body: &[u8], generation: &mut Generation) -> Result<(), CallError> {
    P::read(body, generation)?;
    if !generation.text.is_empty() || generation.call_count() > 0 {
        // Simple servers give no reason for stopping.
        generation.stop(FinishReason::Complete);
    }
    Ok(())
}

fn raw_response(response: &Response, body: &[u8]) -> RawResponse {
    let request_id = ["x-request-id", "apim-request-id"]
        .into_iter()
        .find_map(|name| response.headers().get(name)?.to_str().ok());
    RawResponse {
        status: response.status().as_u16(),
        request_id: request_id.map(str::to_owned),
        body: String::from_utf8_lossy(body).into_owned(),
    }
}

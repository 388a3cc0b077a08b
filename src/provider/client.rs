//! The steps of a call, the same for every protocol.

use async_trait::async_trait;
use reqwest::Response;

use super::fault::{Fault, Report};
use super::generation::Generation;
use super::protocol::Protocol;
use super::transport::{Transport, read_body};
use super::{Provider, Reply, Request, check_params, limits};
use crate::domain::Outcome;

pub struct Client<P> {
    transport: Transport,
    protocol: P,
}

impl<P: Protocol> Client<P> {
    pub fn new(transport: Transport, protocol: P) -> Self {
        Self { transport, protocol }
    }

    async fn receive(&self, response: &mut Response) -> Result<Outcome, Fault> {
        let status = response.status();
        let body = read_body(response).await;
        if !status.is_success() {
            // The status says enough even if the body was cut.
            let body = body.unwrap_or_default();
            return Err(Fault::Reported(Report::from_reply(status.as_u16(), &body)));
        }
        let mut generation = Generation::default();
        P::read(&body?, &mut generation)?;
        generation.finish()
    }
}

#[async_trait]
impl<P: Protocol> Provider for Client<P> {
    async fn call(&self, request: Request<'_>) -> Reply {
        if let Err(failure) = check_params(request.params) {
            return Outcome::Permanent { failure, text: None, usage: None }.into();
        }
        let body = self.protocol.body(&request).to_string().into_bytes();
        let mut response = match self.transport.post(self.protocol.url(&request), body).await {
            Ok(response) => response,
            Err(fault) => return self.transport.outcome(fault, None).into(),
        };
        let outcome = self.receive(&mut response).await.unwrap_or_else(|fault| {
            self.transport.outcome(fault, limits::retry_after(response.headers()))
        });
        Reply { outcome, quota: self.protocol.quota(&response) }
    }
}

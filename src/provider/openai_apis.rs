//! Chooses between OpenAI's two APIs.
//!
//! Every imitator speaks chat completions, so that is tried first. But OpenAI's newer models refuse
//! tools together with reasoning there, and some refuse everything, naming the Responses API.

use async_trait::async_trait;
use bytes::Bytes;
use quick_cache::sync::Cache;
use reqwest::Url;
use serde_json::Value;

use super::client::Client;
use super::interface::Provider;
use super::options::{OpenAiApi, Options};
use super::protocol::{ChatCompletions, Responses};
use super::reply::{PassthroughReply, Reply, Route};
use super::request::Request;
use super::transport::Transport;
use super::workarounds::Form;
use crate::domain::Outcome;

const REMEMBERED_MAX: usize = 256;

pub struct OpenAiApis {
    chat: Client<ChatCompletions>,
    responses: Client<Responses>,
    configured: Option<OpenAiApi>,
    /// By model, and by whether the request had tools.
    refused_by_chat: Cache<(String, bool), ()>,
}

impl OpenAiApis {
    pub fn new(transport: &Transport, base: &Url, options: &Options) -> Self {
        Self {
            chat: Client::new(transport, ChatCompletions::new(base, options)),
            responses: Client::new(transport, Responses::new(base)),
            configured: options.api,
            refused_by_chat: Cache::new(REMEMBERED_MAX),
        }
    }

    pub fn form_of(&self, request: &Request<'_>) -> Form {
        let uses_responses_api = self.known_api(request) == Some(OpenAiApi::Responses);
        let workarounds = match uses_responses_api {
            true => self.responses.workarounds_for(request),
            false => self.chat.workarounds_for(request),
        };
        Form { uses_responses_api, workarounds }
    }

    pub fn body(&self, request: &Request<'_>, form: Form) -> Value {
        match form.uses_responses_api {
            true => self.responses.body(request, form.workarounds),
            false => self.chat.body(request, form.workarounds),
        }
    }

    pub fn read(&self, request: &Request<'_>, uses_responses_api: bool, body: &[u8]) -> Outcome {
        match uses_responses_api {
            true => self.responses.read(request, body),
            false => self.chat.read(request, body),
        }
    }

    /// `None` if chat completions are to be tried first.
    fn known_api(&self, request: &Request<'_>) -> Option<OpenAiApi> {
        let was_refused =
            || !self.refused_by_chat.is_empty() && self.refused_by_chat.contains_key(&key(request));
        // Another process may have begun the conversation, with reasoning that has to go back.
        let needs_responses = || Responses::has_written(request.turns) || was_refused();
        self.configured.or_else(|| needs_responses().then_some(OpenAiApi::Responses))
    }
}

#[async_trait]
impl Provider for OpenAiApis {
    async fn call(&self, request: Request<'_>) -> Reply {
        match self.known_api(&request) {
            Some(OpenAiApi::ChatCompletions) => return self.chat.call(request).await,
            Some(OpenAiApi::Responses) => return self.responses.call(request).await,
            None => {}
        }
        // In a block of its own, so that this future has no room for a reply while it waits.
        {
            let reply = self.chat.call(request).await;
            if !names_responses_api(&reply.outcome) {
                return reply;
            }
        }
        let reply = self.responses.call(request).await;
        if matches!(reply.outcome, Outcome::Answer { .. } | Outcome::ToolCalls { .. }) {
            self.refused_by_chat.insert(key(&request), ());
        }
        reply
    }

    async fn passthrough(&self, route: Route, body: Bytes) -> PassthroughReply {
        self.chat.passthrough(route, body).await
    }
}

fn key(request: &Request<'_>) -> (String, bool) {
    (request.model.to_owned(), !request.tools.is_empty())
}

/// Whether this is a free refusal that points to the other API.
fn names_responses_api(outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Permanent { failure, text: None, usage: None } | Outcome::Blocked(failure) => {
            failure.message.contains("v1/responses")
        }
        _ => false,
    }
}

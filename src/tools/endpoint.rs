//! The address and key of a tool or an MCP server that is reached over HTTP.

use std::time::Duration;

use reqwest::{Client, Url};

use crate::domain::{Failure, ToolOutcome, code, root_cause};
use crate::provider::{Secrets, is_loopback};

/// Shorter keys are placeholders for servers that want none; hiding them would garble replies.
const KEY_BYTES_MIN: usize = 8;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Below common servers' keep-alive times. A call on a connection that the server is just closing
/// has an unknown outcome, which fails the row of a tool that is not idempotent.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ToolEndpoint {
    pub url: Url,
    /// Sent as a bearer token.
    pub api_key: Option<String>,
}

impl ToolEndpoint {
    /// It gives up connecting well within `timeout`, so that a host that is down counts as not
    /// called. It follows no redirect, which could repeat a call or carry the key elsewhere.
    pub(super) fn client(&self, timeout: Duration) -> Result<Client, Failure> {
        let builder = Client::builder()
            .connect_timeout(CONNECT_TIMEOUT.min(timeout / 2))
            .pool_idle_timeout(IDLE_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            .user_agent("promptmill");
        let builder = if is_loopback(&self.url) { builder.no_proxy() } else { builder };
        builder.build().map_err(|error| Failure::new(code::TOOL_UNAVAILABLE, root_cause(&error)))
    }

    /// For messages. The path and query are left out, since they may hold a secret.
    pub(super) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Removes the key from a reply that echoes it, since replies are stored and shown to models.
    pub(super) fn hide_key(&self, text: String) -> String {
        Secrets::new(self.api_key.as_deref().filter(|key| key.len() >= KEY_BYTES_MIN)).hide(text)
    }

    /// What became of a call that got no whole response.
    pub(super) fn outcome_of(&self, error: &reqwest::Error) -> ToolOutcome {
        let (origin, cause) = (self.origin(), root_cause(error));
        if error.is_connect() || error.is_builder() {
            let message = format!("cannot reach {origin}: {cause}; check the URL and the server");
            return ToolOutcome::NotSent(Failure::new(code::CONNECTION, message));
        }
        let message = format!("the connection to {origin} broke during the call: {cause}");
        ToolOutcome::Unknown(Failure::new(code::CONNECTION, message))
    }
}

//! Where a provider is, and how its settings become a client.

use std::fmt;
use std::sync::Arc;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::client::Client;
use super::protocol::OpenAi;
use super::transport::{Transport, is_loopback};
use super::{Options, Provider};

/// The protocol that a provider speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    OpenAi,
}

impl Kind {
    fn default_url(self) -> &'static str {
        match self {
            Self::OpenAi => "https://api.openai.com/v1",
        }
    }

    fn key_variable(self) -> &'static str {
        match self {
            Self::OpenAi => "OPENAI_API_KEY",
        }
    }
}

#[derive(Clone, Default)]
pub struct Endpoint {
    pub kind: Kind,
    /// `None` for the kind's public default.
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub options: Options,
}

/// No message quotes a URL or a header's value, since a misplaced key could be in either.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the base URL is not an http or https URL; write it like http://localhost:8000/v1")]
    MalformedUrl,
    #[error("the base URL holds a user name or password; give the secret as the API key instead")]
    CredentialsInUrl,
    #[error("no API key for {url}; set {variable}, or set the base URL to a server of your own")]
    MissingKey { url: &'static str, variable: &'static str },
    #[error("the API key has a character that a header cannot carry; copy it again")]
    MalformedKey,
    #[error("`{name}` or its value cannot be sent as a header; correct the provider's options")]
    MalformedHeader { name: String },
    #[error("cannot set up HTTPS ({cause}); install the system's CA certificates")]
    Tls { cause: String },
}

impl Endpoint {
    /// The effective base URL.
    pub fn url(&self) -> &str {
        non_blank(self.base_url.as_deref()).unwrap_or(self.kind.default_url())
    }

    pub fn is_loopback(&self) -> bool {
        self.parsed_url().is_ok_and(|url| is_loopback(&url))
    }

    /// Checks the settings and builds the client, without contacting the provider.
    pub fn connect(&self) -> Result<Arc<dyn Provider>, SetupError> {
        let base = self.parsed_url()?;
        let (url, variable) = (self.kind.default_url(), self.kind.key_variable());
        if self.key().is_none() && self.url().trim_end_matches('/') == url {
            return Err(SetupError::MissingKey { url, variable });
        }
        let transport = Transport::new(&base, self.headers()?, self.secrets())?;
        Ok(match self.kind {
            Kind::OpenAi => Arc::new(Client::new(transport, OpenAi::new(&base, &self.options))),
        })
    }

    fn key(&self) -> Option<&str> {
        non_blank(self.api_key.as_deref())
    }

    fn secrets(&self) -> Vec<String> {
        self.key().into_iter().map(str::to_owned).collect()
    }

    fn parsed_url(&self) -> Result<Url, SetupError> {
        let url = Url::parse(self.url()).map_err(|_| SetupError::MalformedUrl)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(SetupError::MalformedUrl);
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(SetupError::CredentialsInUrl);
        }
        Ok(url)
    }

    fn headers(&self) -> Result<HeaderMap, SetupError> {
        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &str| {
            let malformed = || SetupError::MalformedHeader { name: name.to_owned() };
            let mut value = HeaderValue::from_str(value).map_err(|_| malformed())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| malformed())?, value);
            Ok(())
        };
        set("content-type", "application/json")?;
        if let Some(key) = self.key() {
            if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                return Err(SetupError::MalformedKey);
            }
            match &self.options.api_key_header {
                Some(name) => set(name, key)?,
                None => set("authorization", &format!("Bearer {key}"))?,
            }
        }
        for (name, value) in &self.options.headers.0 {
            set(name, value)?;
        }
        Ok(headers)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("kind", &self.kind)
            .field("origin", &self.parsed_url().map(|url| url.origin().ascii_serialization()))
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// An exported but empty variable means "unset", and a pasted value often ends in a line break.
fn non_blank(setting: Option<&str>) -> Option<&str> {
    setting.map(str::trim).filter(|value| !value.is_empty())
}

//! Where a provider is, and how its settings become a client.

use std::fmt;
use std::sync::Arc;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::aws;
use super::batch::{AnthropicBatches, OpenAiBatches, WithBatches};
use super::batch_api::BatchApi;
use super::client::Client;
use super::detect::OllamaDetector;
use super::http::Connections;
use super::interface::Provider;
use super::openai_apis::OpenAiApis;
use super::options::{MaxTokensField, Options};
use super::protocol::{Anthropic, Bedrock, ChatCompletions, Ollama};
use super::secrets::Secrets;
use super::setup_error::SetupError;
use super::transport::Transport;
use super::url::{is_loopback, strip};

const OPENAI_URL: &str = "https://api.openai.com/v1";
const ANTHROPIC_URL: &str = "https://api.anthropic.com";
const OLLAMA_URL: &str = "http://127.0.0.1:11434";

/// The protocol that a provider speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    OpenAi,
    Anthropic,
    Bedrock,
    Ollama,
}

impl Kind {
    /// The vendor's own service, which needs a key, and the variable that usually holds that key.
    fn public_service(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::OpenAi => Some((OPENAI_URL, "OPENAI_API_KEY")),
            Self::Anthropic => Some((ANTHROPIC_URL, "ANTHROPIC_API_KEY")),
            Self::Bedrock | Self::Ollama => None,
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

impl Endpoint {
    /// The effective base URL. Empty for a Bedrock with no region, which `connect` refuses.
    pub fn url(&self) -> &str {
        non_blank(self.base_url.as_deref()).unwrap_or_else(|| match self.kind {
            Kind::OpenAi => OPENAI_URL,
            Kind::Anthropic => ANTHROPIC_URL,
            Kind::Bedrock => aws::default_url(self.options.region.as_ref()).unwrap_or_default(),
            Kind::Ollama => OLLAMA_URL,
        })
    }

    pub fn is_loopback(&self) -> bool {
        self.parsed_url().is_ok_and(|url| is_loopback(&url))
    }

    /// The name of the bound on output that the server is known to obey.
    pub fn max_tokens_field(&self) -> MaxTokensField {
        let of_base = |base| ChatCompletions::max_tokens_field(&base, &self.options);
        self.parsed_url().map_or(MaxTokensField::MaxTokens, of_base)
    }

    /// Checks the settings and builds the client, without contacting the provider.
    pub fn connect(&self) -> Result<Arc<dyn Provider>, SetupError> {
        let base = self.parsed_url()?;
        let public = self.kind.public_service();
        let public = public.filter(|(url, _)| self.url().trim_end_matches('/') == *url);
        if let (Some((url, variable)), None) = (public, self.key()) {
            return Err(SetupError::MissingKey { url, variable });
        }

        let connections = Connections::new(&base, self.headers()?, self.options.http1_only)?;
        let mut transport = Transport::new(&base, connections, self.secrets());
        if self.kind == Kind::Bedrock && self.key().is_none() {
            transport = transport.signed_by(aws::signer(self.options.region.as_ref())?);
        }
        // Users write the URL of an Anthropic or Ollama server both with and without /v1.
        let above_v1 = strip(&base, "v1");
        let root = above_v1.as_ref().unwrap_or(&base);
        let (mut live, batches): (Arc<dyn Provider>, Option<Box<dyn BatchApi>>) = match self.kind {
            Kind::OpenAi => {
                let apis = Arc::new(OpenAiApis::new(&transport, &base, &self.options));
                (apis.clone(), Some(Box::new(OpenAiBatches::new(&transport, &base, apis))))
            }
            Kind::Anthropic => {
                let client = Arc::new(Client::new(&transport, Anthropic::new(root)));
                (client.clone(), Some(Box::new(AnthropicBatches::new(&transport, root, client))))
            }
            Kind::Bedrock => (Arc::new(Client::new(&transport, Bedrock::new(&base))), None),
            Kind::Ollama => (Arc::new(Client::new(&transport, Ollama::new(root))), None),
        };

        let ollama_imitates = match self.kind {
            Kind::OpenAi => above_v1.is_some(),
            Kind::Anthropic => true,
            Kind::Bedrock | Kind::Ollama => false,
        };
        if ollama_imitates && public.is_none() && !self.options.skip_ollama_check {
            live = Arc::new(OllamaDetector::new(transport, root, live));
        }
        Ok(match batches {
            Some(batches) => Arc::new(WithBatches { live, batches }),
            None => live,
        })
    }

    fn key(&self) -> Option<&str> {
        non_blank(self.api_key.as_deref())
    }

    fn secrets(&self) -> Secrets {
        Secrets::new(self.key().into_iter().chain(self.options.headers.credentials()))
    }

    fn parsed_url(&self) -> Result<Url, SetupError> {
        if self.kind == Kind::Bedrock && self.url().is_empty() {
            return Err(SetupError::MissingRegion);
        }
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
        if self.kind == Kind::Anthropic {
            set("anthropic-version", Anthropic::VERSION)?;
        }
        if let Some(key) = self.key() {
            if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                return Err(SetupError::MalformedKey);
            }
            match &self.options.api_key_header {
                Some(name) => set(name, key)?,
                None if self.kind == Kind::Anthropic => set("x-api-key", key)?,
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

//! The providers that jobs may name: the built-in ones, and those of `[providers.NAME]`.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::{Settings, SettingsError, Variables, quotable};
use crate::domain::{Digest, Price, Rates};
use crate::engine::{Upstream, Upstreams};
use crate::provider::{Endpoint, Kind, Options};

const LOOPBACK_ROUND_TRIP: Duration = Duration::from_millis(6);

struct BuiltIn {
    name: &'static str,
    kind: Kind,
    url_variable: Option<&'static str>,
    key_variable: Option<&'static str>,
}

const BUILT_IN: [BuiltIn; 4] = [
    BuiltIn {
        name: "openai",
        kind: Kind::OpenAi,
        url_variable: Some("OPENAI_BASE_URL"),
        key_variable: Some("OPENAI_API_KEY"),
    },
    BuiltIn {
        name: "anthropic",
        kind: Kind::Anthropic,
        url_variable: Some("ANTHROPIC_BASE_URL"),
        key_variable: Some("ANTHROPIC_API_KEY"),
    },
    BuiltIn {
        name: "bedrock",
        kind: Kind::Bedrock,
        url_variable: None,
        key_variable: Some("AWS_BEARER_TOKEN_BEDROCK"),
    },
    BuiltIn { name: "ollama", kind: Kind::Ollama, url_variable: None, key_variable: None },
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    pub kind: Option<Kind>,
    pub base_url: Option<String>,
    /// The variable that holds the key. The key itself is never part of the settings.
    pub api_key_env: Option<String>,
    pub rpm: Option<NonZeroU64>,
    pub tpm: Option<NonZeroU64>,
    pub max_concurrency: Option<NonZeroUsize>,
    /// By model.
    pub prices: BTreeMap<String, Price>,
    /// Further parameters to allow under a budget or a list of models.
    pub allowed_params: Vec<String>,
    pub options: Options,
    /// Makes it a pool, which spreads calls over these providers.
    pub pool: Vec<String>,
}

impl ProviderSettings {
    pub(super) fn check(
        &self,
        name: &str,
        all: &BTreeMap<String, Self>,
    ) -> Result<(), SettingsError> {
        self.check_pool(name, all)
            .map_err(|fault| SettingsError(format!("in [providers.{name}]: {fault}")))?;
        match self.prices.iter().find(|(_, price)| !price.is_valid()) {
            Some((model, _)) => Err(SettingsError(format!(
                "the price of `{model}` under [providers.{name}] is negative; give USD per million tokens"
            ))),
            None => Ok(()),
        }
    }

    fn check_pool(&self, name: &str, all: &BTreeMap<String, Self>) -> Result<(), String> {
        let is_built_in = |name: &str| BUILT_IN.iter().any(|built_in| built_in.name == name);
        let has_own_server = is_built_in(name)
            || self.kind.is_some()
            || self.base_url.is_some()
            || self.api_key_env.is_some();
        let has_own_limits = self.rpm.or(self.tpm).is_some() || self.max_concurrency.is_some();
        if !self.pool.is_empty() && (has_own_server || has_own_limits) {
            return Err("a pool takes only `pool` and `prices`, under a name of its own; set the rest on its members".into());
        }
        let is_usable = |member: &&String| {
            all.get(*member).map_or(is_built_in(member), |it| it.pool.is_empty())
        };
        match self.pool.iter().find(|member| !is_usable(member)) {
            Some(member) => Err(format!(
                "the member `{member}` is unknown, or is a pool itself; name a configured provider"
            )),
            None => Ok(()),
        }
    }

    /// Stored answers are keyed by the pool's name, so they are still reused after its members
    /// change.
    fn pool_upstream(&self, name: &str, members: Vec<Arc<Upstream>>) -> Upstream {
        let mut pool = Upstream::new(&format!("pool:{name}"), move || {
            let connected = members
                .iter()
                .map(|member| member.provider().cloned().map_err(|error| error.to_string()));
            connected.reduce(Result::or).unwrap_or_else(|| Err("the pool has no members".into()))
        });
        pool.pool.clone_from(&self.pool);
        pool.prices.clone_from(&self.prices);
        pool
    }

    fn upstream(&self, name: &str, variable: Variables) -> Upstream {
        let built_in = BUILT_IN.iter().find(|built_in| built_in.name == name);
        let key_variable =
            self.api_key_env.as_deref().or(built_in.and_then(|built_in| built_in.key_variable));
        let endpoint = Endpoint {
            kind: self.kind.or(built_in.map(|built_in| built_in.kind)).unwrap_or_default(),
            base_url: built_in
                .and_then(|built_in| variable(built_in.url_variable?))
                .or(self.base_url.clone()),
            api_key: key_variable.and_then(variable),
            options: self.options.clone(),
        };
        let unset_variable = self.api_key_env.clone().filter(|_| endpoint.api_key.is_none());
        let (url, is_loopback) =
            (endpoint.url().trim_end_matches('/').to_owned(), endpoint.is_loopback());
        let (credential, name) = (Digest::of(&endpoint.api_key), name.to_owned());
        let max_tokens_field = endpoint.max_tokens_field();

        let mut upstream = Upstream::new(&url, move || match &unset_variable {
            Some(variable) => Err(missing_key(&name, variable)),
            None => endpoint.connect().map_err(|error| format!("provider `{name}`: {error}")),
        });
        upstream.credential = credential;
        upstream.max_tokens_field = max_tokens_field;
        upstream.rates = Rates { rpm: self.rpm.map(Into::into), tpm: self.tpm.map(Into::into) };
        upstream.max_concurrency = self.max_concurrency.map(Into::into);
        upstream.prices.clone_from(&self.prices);
        upstream.allowed_params.clone_from(&self.allowed_params);
        if is_loopback {
            upstream.round_trip = LOOPBACK_ROUND_TRIP;
        }
        upstream
    }
}

fn missing_key(provider: &str, variable: &str) -> String {
    let unquoted = "the variable in `api_key_env`, which takes a variable's name and not the key";
    format!("provider `{provider}` has no API key; set {}", quotable(variable).unwrap_or(unquoted))
}

impl Settings {
    pub(super) fn upstreams(&self, variables: Variables) -> Upstreams {
        let mut providers = self.providers.clone();
        for built_in in BUILT_IN {
            providers.entry(built_in.name.into()).or_default();
        }
        let (pools, servers): (Vec<_>, Vec<_>) =
            providers.into_iter().partition(|(_, it)| !it.pool.is_empty());
        let server = |(name, it): (String, ProviderSettings)| {
            (name.clone(), Arc::new(it.upstream(&name, variables)))
        };
        let mut upstreams: Upstreams = servers.into_iter().map(server).collect();
        for (name, pool) in pools {
            let members =
                pool.pool.iter().filter_map(|member| upstreams.get(member).cloned()).collect();
            upstreams.insert(name.clone(), Arc::new(pool.pool_upstream(&name, members)));
        }
        upstreams
    }
}

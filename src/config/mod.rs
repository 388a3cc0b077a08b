//! Settings, from `PROMPTMILL_*` variables and then `promptmill.toml`, and the engine they make.

pub mod logging;
mod providers;
mod storage;
mod tools;
mod webhooks;
mod wiring;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};

pub(crate) use self::providers::ProviderSettings;
pub(crate) use self::storage::Storage;
use self::tools::{McpSettings, ToolSettings};
#[cfg(feature = "aws")]
pub(crate) use self::webhooks::WEBHOOK_SECRET_VARIABLE;

pub(crate) const SETTINGS_FILE: &str = "promptmill.toml";

/// What `promptmill.toml` and the `PROMPTMILL_*` variables say.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[deny(missing_docs)]
pub struct Settings {
    /// Where jobs are kept.
    pub backend: Backend,
    /// The embedded back end's folder, if not the usual one.
    pub data_dir: Option<PathBuf>,
    /// The prefix of the AWS table, queues and bucket.
    pub stack: String,
    /// A server for the client commands to talk to, in place of a back end.
    pub url: Option<String>,
    /// For jobs that name none.
    pub model: Option<String>,
    /// For jobs that name none.
    pub provider: String,
    /// Beyond the built-in ones.
    pub queues: Vec<String>,
    /// How long a job is kept once it has ended.
    #[serde(deserialize_with = "duration")]
    pub retention: Duration,
    /// The web origins that may call the HTTP service.
    pub cors_origins: Vec<String>,
    /// Networks that webhooks may reach although they are not public.
    pub webhook_networks: Vec<String>,
    #[doc(hidden)]
    pub providers: BTreeMap<String, ProviderSettings>,
    #[doc(hidden)]
    pub tools: BTreeMap<String, ToolSettings>,
    #[doc(hidden)]
    pub mcp: BTreeMap<String, McpSettings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            backend: Backend::Embedded,
            data_dir: None,
            stack: "promptmill".into(),
            url: None,
            model: None,
            provider: "openai".into(),
            queues: Vec::new(),
            retention: Duration::from_secs(30 * 24 * 3600),
            cors_origins: Vec::new(),
            webhook_networks: Vec::new(),
            providers: BTreeMap::new(),
            tools: BTreeMap::new(),
            mcp: BTreeMap::new(),
        }
    }
}

/// Where jobs are kept.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[deny(missing_docs)]
pub enum Backend {
    /// One SQLite file, which the processes of one machine may share.
    Embedded,
    /// SQS, DynamoDB and S3. It needs the feature `aws`.
    Aws,
}

/// A bad setting, and how to fix it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(String);

#[deny(missing_docs)]
impl Settings {
    /// Reads the file, and then the variables, which win.
    ///
    /// Without a `file`, `promptmill.toml` in the working directory is read if it is there.
    pub fn load(file: Option<&Path>) -> Result<Self, SettingsError> {
        let default_file = Some(Path::new(SETTINGS_FILE)).filter(|file| file.exists());
        let settings = file.or(default_file).map(Self::read).transpose()?.unwrap_or_default();
        let settings = settings.with_variables()?;
        settings.check()?;
        Ok(settings)
    }

    fn read(file: &Path) -> Result<Self, SettingsError> {
        let name = file.display();
        let text = std::fs::read_to_string(file).map_err(|error| {
            SettingsError(format!("cannot read the settings in {name}: {error}"))
        })?;
        toml::from_str(&text).map_err(|error| {
            // The error's own text quotes the line, which may hold a misplaced key.
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            SettingsError(format!(
                "{name}, line {}: {}",
                before.matches('\n').count() + 1,
                error.message()
            ))
        })
    }

    fn with_variables(self) -> Result<Self, SettingsError> {
        let retention =
            parsed::<humantime::Duration>("PROMPTMILL_RETENTION", "a time such as 30d")?;
        Ok(Self {
            backend: parsed("PROMPTMILL_BACKEND", "`embedded` or `aws`")?.unwrap_or(self.backend),
            data_dir: variable("PROMPTMILL_DATA_DIR").map(PathBuf::from).or(self.data_dir),
            stack: variable("PROMPTMILL_STACK").unwrap_or(self.stack),
            url: variable("PROMPTMILL_URL").or(self.url),
            model: variable("PROMPTMILL_MODEL").or(self.model),
            provider: variable("PROMPTMILL_PROVIDER").unwrap_or(self.provider),
            queues: list("PROMPTMILL_QUEUES").unwrap_or(self.queues),
            retention: retention.map_or(self.retention, Into::into),
            cors_origins: list("PROMPTMILL_CORS_ORIGINS").unwrap_or(self.cors_origins),
            webhook_networks: list("PROMPTMILL_WEBHOOK_NETWORKS").unwrap_or(self.webhook_networks),
            ..self
        })
    }

    pub(crate) fn check(&self) -> Result<(), SettingsError> {
        let is_usable = |name: &String| {
            (1..=40).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
                && name != crate::ports::DEAD_LETTER_QUEUE
        };
        if let Some(name) = self.queues.iter().find(|name| !is_usable(name)) {
            return Err(SettingsError(format!(
                "`{name}` cannot name a queue; use up to 40 letters, digits, `-` and `_`, and not `dlq`"
            )));
        }
        self.check_webhooks()?;
        self.check_tools()?;
        self.providers.iter().try_for_each(|(name, provider)| provider.check(name, &self.providers))
    }
}

/// Looks up a provider's key or address by the name of its variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The name of a variable, if a message may quote it. People paste the key itself in place of its
/// variable's name, so only the usual capitals, digits and `_` are taken for a name.
fn quotable(name: &str) -> Option<&str> {
    name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_')).then_some(name)
}

fn duration<'de, D: Deserializer<'de>>(text: D) -> Result<Duration, D::Error> {
    humantime::parse_duration(&String::deserialize(text)?)
        .map_err(|error| de::Error::custom(format!("{error}; give a time such as 30d")))
}

fn list(name: &str) -> Option<Vec<String>> {
    variable(name).map(|items| items.split(',').map(|item| item.trim().to_owned()).collect())
}

fn parsed<T: FromStr>(name: &str, expected: &str) -> Result<Option<T>, SettingsError> {
    let parse = |value: String| {
        value
            .parse()
            .map_err(|_| SettingsError(format!("{name} is `{value}`; set it to {expected}")))
    };
    variable(name).map(parse).transpose()
}

//! What a user asks for. The CLI and HTTP share it.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::domain::{Fallback, OutputFormat, Price};
use crate::engine::{Error, Result};
use crate::provider::check_params;

const METADATA_BYTES_MAX: usize = 16 * 1024;
pub(super) const NAME_BYTES_MAX: usize = 256;

/// What to do if the same job has been asked for before.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Repeat {
    /// The key names one job for good, and must come with the same request.
    Key(String),
    /// The same request leads to the same job until that ends.
    WhileUnfinished,
    /// The same, for a client that never got its answer: a job that has just ended counts too.
    Resent,
    /// The same calls lead to the same job, however it ended and whatever the other settings are.
    Rerun,
    /// Start anew and reuse nothing, unless such a job is still unfinished. Later reruns find the new job.
    Afresh,
}

impl Repeat {
    pub fn is_run(&self) -> bool {
        matches!(self, Self::Rerun | Self::Afresh)
    }
}

/// A job's settings. Each has a default, except that some model must be named or configured.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[deny(missing_docs)]
pub struct JobRequest {
    /// What lists call the job; by default, its input's name. A repeated request finds its job
    /// whatever its name, and the job keeps the first.
    pub name: Option<String>,
    /// Whose job this is, among the tenant's users.
    pub user_id: Option<String>,
    /// A template over a row's columns, or over a document's chunk as `{{text}}`.
    pub prompt: Option<String>,
    /// The system prompt. It is a template too if it has `{{` or `{%`.
    pub system: Option<String>,
    /// A template that merges answers, given as `{{text}}`, until one is left.
    pub reduce: Option<String>,
    /// The model, if not the configured one.
    pub model: Option<String>,
    /// The name of a configured provider.
    pub provider: Option<String>,
    /// Further fields of each request to the model, such as `temperature`.
    pub params: Map<String, Value>,
    /// The longest answer.
    pub max_tokens: Option<u32>,
    /// Count an answer that was cut off at `max_tokens` as a success.
    pub allow_truncated: bool,
    /// A JSON Schema that every answer must fit.
    pub schema: Option<Map<String, Value>>,
    /// The answers to choose from. Each result's output is exactly one of them.
    pub choices: Option<Vec<String>>,
    /// The most characters in a document's chunk.
    pub chunk_size: Option<usize>,
    /// Use only the first so many rows.
    pub limit: Option<u32>,
    /// The encoding of an uploaded file that has no byte-order mark.
    pub encoding: Option<String>,
    /// Give a file that cannot be opened a failed result, and use the readable pages of a PDF that
    /// is mostly a scan, instead of refusing the job.
    pub skip_unreadable: bool,
    /// The most calls at once, across all workers. Without it, the job finds its own, up to 1,024.
    pub concurrency: Option<u32>,
    /// Requests a minute.
    pub rpm: Option<u64>,
    /// Tokens a minute.
    pub tpm: Option<u64>,
    /// The time allowed for one call.
    pub timeout_seconds: Option<f64>,
    /// The longest silence once an answer has begun.
    pub idle_timeout_seconds: Option<f64>,
    /// Failed calls allowed for one row. Rate limits and outages do not count.
    pub max_attempts: Option<u32>,
    /// The time allowed for one row from its first call, including retries.
    pub chunk_deadline_seconds: Option<f64>,
    /// `high`, `default`, `low` or a configured one.
    pub queue: Option<String>,
    /// Start no sooner than this.
    pub run_at: Option<jiff::Timestamp>,
    /// Give up whatever is unfinished by then.
    pub deadline: Option<jiff::Timestamp>,
    /// A hard cap: the job pauses just under it. It needs a price.
    pub budget_usd: Option<f64>,
    /// Replaces the model's configured price or list price.
    pub price: Option<Price>,
    /// Take answers from, and leave them for, this tenant's other jobs that set it.
    pub cache: bool,
    /// Gets a signed POST whenever the job ends or pauses.
    pub webhook_url: Option<String>,
    /// Anything of your own, which comes back with the job.
    pub metadata: Map<String, Value>,
    /// A flow: several steps for each row, by name. The job's own settings are their defaults.
    pub steps: Option<Map<String, Value>>,
    /// Where calls go while the first choice is down or blocked, in order.
    pub fallback: Vec<Fallback>,
    /// Send the calls through the provider's Batch API, which charges half and may take a day.
    pub batch: bool,
}

impl JobRequest {
    /// The first setting that changes what is sent. A batch file is sent unchanged, so it may
    /// have none.
    pub(super) fn shaping_setting(&self) -> Option<&'static str> {
        let settings = [
            ("prompt", self.prompt.is_some()),
            ("system", self.system.is_some()),
            ("reduce", self.reduce.is_some()),
            ("params", !self.params.is_empty()),
            ("max_tokens", self.max_tokens.is_some()),
            ("schema", self.schema.is_some()),
            ("choices", self.choices.is_some()),
            ("steps", self.steps.is_some()),
            ("fallback", !self.fallback.is_empty()),
        ];
        settings.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
    }

    pub(super) fn output_format(&self) -> Result<Option<OutputFormat>> {
        if self.schema.is_some() && self.choices.is_some() {
            return Err(Error::Invalid("give `schema` or `choices`, not both".into()));
        }
        let schema = self.schema.clone().map(|schema| OutputFormat::Schema(schema.into()));
        let output_format = schema.or(self.choices.clone().map(OutputFormat::Choices));
        // JSON mode is for a server that takes no schema, which then goes into the prompt.
        let conflicts =
            self.params.get("response_format").is_some_and(|it| it["type"] != "json_object");
        if output_format.is_some() && conflicts {
            return Err(Error::Invalid(
                "`schema` and `choices` set `response_format` themselves; remove it from the parameters".into(),
            ));
        }
        Ok(output_format)
    }
}

/// Moves the limit on output from `params` to `max_tokens`, where budgets and rate limits look for
/// it. Also refuses the parameters that a job cannot use.
pub(super) fn lift_max_tokens(request: &mut JobRequest) -> Result<()> {
    for name in ["max_tokens", "max_completion_tokens"] {
        if let Some(value) = request.params.shift_remove(name) {
            let tokens = value.as_u64().and_then(|tokens| u32::try_from(tokens).ok());
            let tokens = tokens.ok_or_else(|| {
                Error::Invalid(format!("`{name}` is {value}; give a whole number"))
            })?;
            request.max_tokens.get_or_insert(tokens);
        }
    }
    if request.params.get("n").is_some_and(|n| n != 1) {
        return Err(Error::Invalid(
            "`n` would pay for answers that are not kept; repeat the row instead".into(),
        ));
    }
    check_params(&request.params).map_err(|failure| Error::Invalid(failure.message))
}

pub(super) fn check_sizes(request: &JobRequest) -> Result<()> {
    request.limit.map(|limit| within("limit", limit, 1..=u32::MAX)).transpose()?;
    let metadata = serde_json::to_vec(&request.metadata).map_or(0, |json| json.len());
    let user_id = request.user_id.as_ref().map_or(0, String::len);
    let own_name = request.name.as_ref().map_or(0, String::len);
    for (name, bytes, most) in [
        ("name", own_name, NAME_BYTES_MAX),
        ("user_id", user_id, NAME_BYTES_MAX),
        ("metadata", metadata, METADATA_BYTES_MAX),
    ] {
        if bytes > most {
            return Err(Error::Invalid(format!(
                "`{name}` has {bytes} bytes; shorten it to {most}"
            )));
        }
    }
    Ok(())
}

/// One short line, which is safe to print on a terminal.
pub(super) fn job_name(text: &str) -> String {
    text[..text.floor_char_boundary(NAME_BYTES_MAX)].replace(char::is_control, " ")
}

pub(super) fn check_max_tokens(max_tokens: Option<u32>) -> Result<Option<u32>> {
    max_tokens.map(|tokens| within("max_tokens", tokens, 1..=10_000_000)).transpose()
}

pub(super) fn within<T: PartialOrd + std::fmt::Display>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::Invalid(format!(
        "the option `{name}` is {value}; give a value from {} to {}",
        range.start(),
        range.end()
    )))
}

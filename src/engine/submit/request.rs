//! What a user asks for, checked and with the defaults filled in. The CLI and HTTP share it.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::domain::{
    DEFAULT_QUEUE, Digest, Money, Policy, Price, Rates, Reuse, Spec, Terms, Timestamp,
};
use crate::engine::library::Brief;
use crate::engine::{Engine, Error, Result};
use crate::input::ReadOptions;
use crate::provider::check_params;

const DEFAULT_CONCURRENCY: u32 = 64;
const DEFAULT_TIMEOUT_SECONDS: f64 = 300.0;
const DEFAULT_ATTEMPTS: u32 = 7;

/// A budget can only be kept if each answer has a bound.
const BUDGETED_MAX_TOKENS: u32 = 4096;

const SECONDS: RangeInclusive<f64> = 0.001..=86_400.0;
const NAME_BYTES_MAX: usize = 256;
const METADATA_BYTES_MAX: usize = 16 * 1024;

/// A job's settings. Each has a default, except that some model must be named or configured.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobRequest {
    pub user_id: Option<String>,
    /// A template over a row's columns, or over a document's chunk as `{{text}}`.
    pub prompt: Option<String>,
    pub system: Option<String>,
    /// A template that merges answers, given as `{{text}}`, until one is left.
    pub reduce: Option<String>,
    pub model: Option<String>,
    /// The name of a configured provider.
    pub provider: Option<String>,
    /// Further fields of each request to the model, such as `temperature`.
    pub params: Map<String, Value>,
    pub max_tokens: Option<u32>,
    /// Count an answer that was cut off at `max_tokens` as a success.
    pub allow_truncated: bool,
    /// In characters.
    pub chunk_size: Option<usize>,
    /// Use only the first so many rows.
    pub limit: Option<u32>,
    /// Of an uploaded file that has no byte-order mark.
    pub encoding: Option<String>,
    /// Calls at once, across all workers.
    pub concurrency: Option<u32>,
    pub rpm: Option<u64>,
    pub tpm: Option<u64>,
    pub timeout_seconds: Option<f64>,
    pub max_attempts: Option<u32>,
    pub chunk_deadline_seconds: Option<f64>,
    pub queue: Option<String>,
    pub run_at: Option<jiff::Timestamp>,
    pub deadline: Option<jiff::Timestamp>,
    pub budget_usd: Option<f64>,
    /// Replaces the configured price of the model.
    pub price: Option<Price>,
    /// Take answers from, and leave them for, this tenant's other jobs that set it.
    pub cache: bool,
    pub metadata: Map<String, Value>,
}

/// What to do if the same job has been asked for before.
#[derive(Clone, Debug)]
pub enum Repeat {
    /// The key names one job for good, and must come with the same request.
    Key(String),
    /// The same request leads to the same job until that ends.
    WhileUnfinished,
    /// The same calls lead to the same job, however it ended and whatever the other settings are.
    Rerun,
    /// Start anew and reuse nothing. Later reruns find the new job.
    Afresh,
}

impl Repeat {
    pub fn is_run(&self) -> bool {
        matches!(self, Self::Rerun | Self::Afresh)
    }
}

/// A request that has passed every check that needs no input.
#[derive(Clone)]
pub struct JobOrder {
    pub tenant: String,
    pub user_id: Option<String>,
    pub terms: Terms,
    pub read: ReadOptions,
    pub limit: Option<u32>,
    pub repeat: Repeat,
    pub(super) brief: Arc<Brief>,
    pub(super) request: Digest,
    /// Of just what decides the calls.
    pub(super) calls: Digest,
}

impl JobOrder {
    pub fn spec(&self) -> &Spec {
        &self.brief.spec
    }
}

impl Engine {
    pub async fn check(
        &self,
        tenant: &str,
        mut request: JobRequest,
        repeat: Repeat,
    ) -> Result<JobOrder> {
        let digest = Digest::of(&request);
        lift_max_tokens(&mut request)?;
        check_sizes(&request)?;
        let provider =
            request.provider.clone().unwrap_or_else(|| self.setup.default_provider.clone());
        let upstream = self.setup.upstream(&provider)?;
        let policy = self.policy(tenant).await?;
        let terms = self.terms(&request, &repeat)?;
        let terms = self.vet(Terms { price: request.price, ..terms }, &provider, &policy)?;

        let defaults = ReadOptions::default();
        let read = ReadOptions {
            chunk_size: request.chunk_size.unwrap_or(defaults.chunk_size),
            encoding: request.encoding,
        };
        let spec = Spec {
            provider,
            system: request.system,
            prompt: request.prompt,
            reduce: request.reduce,
            params: request.params,
            allow_truncated: request.allow_truncated,
            chunk_size: read.chunk_size,
            metadata: request.metadata,
        };
        let calls = Digest::of(&(&spec, &upstream.url, &terms.model, request.max_tokens));
        let brief = Brief::new(spec);
        brief.check().map_err(Error::Invalid)?;
        let (tenant, brief) = (tenant.to_owned(), Arc::new(brief));
        let JobRequest { user_id, limit, .. } = request;
        Ok(JobOrder { tenant, user_id, terms, read, limit, repeat, brief, request: digest, calls })
    }

    fn terms(&self, request: &JobRequest, repeat: &Repeat) -> Result<Terms> {
        let model = request.model.clone().or_else(|| self.setup.default_model.clone());
        let seconds = |name, seconds| within(name, seconds, SECONDS).map(Duration::from_secs_f64);
        let rate = |name, rate: Option<u64>| {
            rate.map(|rate| within(name, rate, 1..=1_000_000_000_000)).transpose()
        };
        let (run_at, deadline) =
            (request.run_at.map(Timestamp::from), request.deadline.map(Timestamp::from));
        if deadline
            .is_some_and(|deadline| deadline <= run_at.unwrap_or_default().max(self.clock.now()))
        {
            return Err(Error::Invalid(
                "`deadline` would pass before the job starts; set a later one".into(),
            ));
        }
        Ok(Terms {
            model: model.unwrap_or_default(),
            max_tokens: request.max_tokens,
            queue: request.queue.clone().unwrap_or_else(|| DEFAULT_QUEUE.into()),
            concurrency: within(
                "concurrency",
                request.concurrency.unwrap_or(DEFAULT_CONCURRENCY),
                1..=10_000,
            )?,
            timeout: seconds(
                "timeout",
                request.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
            )?,
            max_attempts: within(
                "max_attempts",
                request.max_attempts.unwrap_or(DEFAULT_ATTEMPTS),
                1..=100,
            )?,
            chunk_deadline: request
                .chunk_deadline_seconds
                .map(|limit| seconds("chunk_deadline", limit))
                .transpose()?,
            run_at,
            deadline,
            retention: self.setup.retention,
            price: None,
            budget: request.budget_usd.map(budget).transpose()?,
            rates: Rates { rpm: rate("rpm", request.rpm)?, tpm: rate("tpm", request.tpm)? },
            reuse: match (request.cache, repeat) {
                (_, Repeat::Afresh) => Reuse::Offer,
                (true, _) => Reuse::OfferAndTake,
                (false, _) => Reuse::Off,
            },
        })
    }

    /// Holds new or changed terms against the configuration and the tenant's policy.
    pub(in crate::engine) fn vet(
        &self,
        mut terms: Terms,
        provider: &str,
        policy: &Policy,
    ) -> Result<Terms> {
        if terms.model.trim().is_empty() || terms.model.len() > NAME_BYTES_MAX {
            return Err(Error::Invalid("no usable model is named; give one with --model (`model` over HTTP), or set PROMPTMILL_MODEL".into()));
        }
        self.setup.check_queue(&terms.queue)?;
        allowed("model", &terms.model, policy.models.as_deref())?;
        allowed("queue", &terms.queue, policy.queues.as_deref())?;
        terms.max_tokens.map(|tokens| within("max_tokens", tokens, 1..=10_000_000)).transpose()?;

        // A tenant that could name its own price could also name its own budget.
        let own_price = terms.price.filter(|_| policy.budget.is_none());
        terms.price =
            own_price.or(self.setup.upstream(provider)?.prices.get(&terms.model).copied());
        if terms.price.is_some_and(|price| !price.is_valid()) {
            return Err(Error::Invalid(
                "a price cannot be negative; give USD per million tokens".into(),
            ));
        }
        if terms.budget.or(policy.budget).is_some() {
            if terms.price.is_none() {
                let own = if policy.budget.is_none() {
                    "give --price IN,OUT (`price` over HTTP), or "
                } else {
                    ""
                };
                return Err(Error::Invalid(format!(
                    "a budget needs the price of `{}`; {own}set it under [providers.{provider}.prices] in promptmill.toml",
                    terms.model
                )));
            }
            terms.max_tokens.get_or_insert(BUDGETED_MAX_TOKENS);
        }
        Ok(terms)
    }
}

pub fn budget(usd: f64) -> Result<Money> {
    Money::from_usd(usd)
        .ok_or_else(|| Error::Invalid(format!("the budget is {usd}; give US dollars, 0 or more")))
}

fn within<T: PartialOrd + std::fmt::Display>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::Invalid(format!(
        "`{name}` is {value}; give a value from {} to {}",
        range.start(),
        range.end()
    )))
}

fn allowed(what: &str, name: &String, list: Option<&[String]>) -> Result<()> {
    match list.filter(|list| !list.contains(name)) {
        Some(list) => Err(Error::Forbidden(format!(
            "this tenant may not use the {what} `{name}`; use one of {}",
            list.join(", ")
        ))),
        None => Ok(()),
    }
}

/// Budgets and limits must know the bound on an answer, under whichever name it is given.
fn lift_max_tokens(request: &mut JobRequest) -> Result<()> {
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

fn check_sizes(request: &JobRequest) -> Result<()> {
    request.limit.map(|limit| within("limit", limit, 1..=u32::MAX)).transpose()?;
    let metadata = serde_json::to_vec(&request.metadata).map_or(0, |json| json.len());
    let user_id = request.user_id.as_ref().map_or(0, String::len);
    for (name, bytes, most) in
        [("user_id", user_id, NAME_BYTES_MAX), ("metadata", metadata, METADATA_BYTES_MAX)]
    {
        if bytes > most {
            return Err(Error::Invalid(format!(
                "`{name}` has {bytes} bytes; shorten it to {most}"
            )));
        }
    }
    Ok(())
}

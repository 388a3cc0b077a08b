//! A job's options: the defaults, and what the configuration and the tenant's policy allow.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::pricing::{Pricing, allowed};
use super::request::{JobRequest, Repeat, check_max_tokens, within};
use crate::domain::{
    CONCURRENCY_DEFAULT, DEFAULT_QUEUE, JobOptions, Money, Policy, Rates, Reuse, Spec, Timestamp,
};
use crate::engine::error::{Error, Result};
use crate::engine::params::first_unbounded;
use crate::engine::setup::Setup;
use crate::engine::targets::targets;

const DEFAULT_TIMEOUT_SECONDS: f64 = 300.0;
const DEFAULT_ATTEMPTS: u32 = 7;

/// A budget can only be kept if each answer has a bound.
const BUDGETED_MAX_TOKENS: u32 = 4096;

const SECONDS: RangeInclusive<f64> = 0.001..=86_400.0;

pub(super) fn options_of(
    setup: &Setup,
    request: &JobRequest,
    repeat: &Repeat,
    now: Timestamp,
) -> Result<JobOptions> {
    let model = request.model.clone().or_else(|| setup.default_model.clone());
    let seconds = |name, seconds| within(name, seconds, SECONDS).map(Duration::from_secs_f64);
    let rate = |name, rate: Option<u64>| {
        rate.map(|rate| within(name, rate, 1..=1_000_000_000_000)).transpose()
    };
    let (run_at, deadline) =
        (request.run_at.map(Timestamp::from), request.deadline.map(Timestamp::from));
    if deadline.is_some_and(|deadline| deadline <= run_at.unwrap_or_default().max(now)) {
        return Err(Error::Invalid(
            "the option `deadline` would pass before the job starts; set a later one".into(),
        ));
    }
    if request.batch && request.chunk_deadline_seconds.is_some() {
        return Err(Error::Invalid("a row in a batch has no deadline of its own; with the option `batch`, use the option `deadline`".into()));
    }
    Ok(JobOptions {
        model: model.unwrap_or_default(),
        max_tokens: request.max_tokens,
        is_bound_implied: false,
        queue: request.queue.clone().unwrap_or_else(|| DEFAULT_QUEUE.into()),
        concurrency: within(
            "concurrency",
            request.concurrency.unwrap_or(CONCURRENCY_DEFAULT),
            1..=10_000,
        )?,
        is_concurrency_automatic: request.concurrency.is_none(),
        timeout: seconds(
            "timeout_seconds",
            request.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        )?,
        max_attempts: within(
            "max_attempts",
            request.max_attempts.unwrap_or(DEFAULT_ATTEMPTS),
            1..=100,
        )?,
        chunk_deadline: request
            .chunk_deadline_seconds
            .map(|limit| seconds("chunk_deadline_seconds", limit))
            .transpose()?,
        run_at,
        deadline,
        retention: setup.retention,
        price: request.price,
        budget: request.budget_usd.map(budget).transpose()?,
        rates: Rates { rpm: rate("rpm", request.rpm)?, tpm: rate("tpm", request.tpm)? },
        reuse: match (request.cache, repeat) {
            (_, Repeat::Afresh) => Reuse::WriteOnly,
            (true, _) => Reuse::ReadAndWrite,
            (false, _) => Reuse::Off,
        },
        idle_timeout: request
            .idle_timeout_seconds
            .map(|limit| seconds("idle_timeout_seconds", limit))
            .transpose()?,
        batch_file_models: BTreeMap::new(),
        step_names: Vec::new(),
        fallback: request.fallback.clone(),
        moved_to: None,
        replaced_models: BTreeMap::new(),
        retry_max_tokens: None,
        uses_batch_api: request.batch,
        priced_models: Vec::new(),
        unbounded_param: None,
        is_price_unconfigured: false,
    })
}

/// Checks new or changed options against the configuration and the tenant's policy, and fills in
/// the prices and the bound on answers that a budget needs.
pub fn validate(
    setup: &Setup,
    mut options: JobOptions,
    spec: &Spec,
    policy: &Policy,
    now: Timestamp,
) -> Result<JobOptions> {
    setup.check_queue(&options.queue)?;
    allowed("queue", &options.queue, policy.queues.as_deref())?;
    check_max_tokens(options.max_tokens)?;
    options.step_names = spec.steps.iter().map(|step| step.name.clone()).collect();

    let is_capped = options.budget.or(policy.budget).is_some();
    let start = options.run_at.unwrap_or_default().max(now);
    Pricing { setup, policy, is_capped, start }.set_prices(&mut options, spec)?;

    // For a batch file, this was set as the file was read.
    if !options.is_batch_file() {
        options.unbounded_param = unbounded_param(setup, spec, &options)?;
    }
    if let Some(name) = &options.unbounded_param
        && (is_capped || policy.models.is_some())
    {
        let rule = if is_capped { "a budget" } else { "a tenant's list of models" };
        return Err(Error::Invalid(format!(
            "`{name}` could raise the price or change the model, so it does not go with {rule}; remove it or, if it does neither, add it to the provider's `allowed_params` in promptmill.toml"
        )));
    }
    if is_capped && options.max_tokens.is_none() {
        if options.is_batch_file() {
            return Err(Error::Invalid(
                    "a budget needs a limit on every answer's length; give each request `max_tokens` (at OpenAI and Azure `max_completion_tokens`; for /v1/responses `max_output_tokens`)".into(),
                ));
        }
        (options.max_tokens, options.is_bound_implied) = (Some(implied_bound(spec)), true);
    }
    Ok(options)
}

/// A row first reserves money for an answer this long, so it is no longer than a flow's steps allow.
fn implied_bound(spec: &Spec) -> u32 {
    let own_bounds: Option<Vec<u32>> = spec.model_steps().map(|step| step.max_tokens).collect();
    own_bounds.and_then(|bounds| bounds.into_iter().max()).unwrap_or(BUDGETED_MAX_TOKENS)
}

fn unbounded_param(setup: &Setup, spec: &Spec, options: &JobOptions) -> Result<Option<String>> {
    for step in spec.model_steps().map(Some).chain([None]) {
        let params = step.map_or(&spec.params, |step| &step.params);
        for target in targets(setup, spec, options, step)? {
            if let Some(name) = first_unbounded(params, &target.upstream.allowed_params) {
                return Ok(Some(format!("{name:.100}")));
            }
        }
    }
    Ok(None)
}

pub fn budget(usd: f64) -> Result<Money> {
    Money::from_usd(usd)
        .ok_or_else(|| Error::Invalid(format!("the budget is {usd}; give US dollars, 0 or more")))
}

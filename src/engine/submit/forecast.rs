//! What a job would send and cost, with nothing stored and nothing called.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::step_forecast::{StepForecast, forecast_steps};
use super::stored_answers::{Measured, StoredAnswers};
use super::{CheckedRequest, Estimate, Prepared, Submitter};
use crate::domain::{CONCURRENCY_MAX, JobOptions, Price, Usage};
use crate::engine::error::Result;
use crate::input::Kind;

/// These cannot be known without calling the model, so a forecast states them as assumptions.
const ASSUMED_ANSWER_TOKENS: u32 = 250;
const ASSUMED_TOKENS_PER_SECOND: f64 = 50.0;

/// It counts neither a single prompt's chunks that have a stored answer, nor a reduce's calls.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Forecast {
    pub chunks: u32,
    /// Whether `chunks` counts the rows of tables, and no parts of documents.
    #[serde(default)]
    pub is_table: bool,
    /// How many of the chunks have a stored answer to reuse.
    #[serde(default)]
    pub reused: u32,
    pub first_prompt: String,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Null if the model has no price, or if several models have different ones.
    pub price: Option<Price>,
    /// Null if the model has no price.
    pub cost_usd: Option<f64>,
    /// With live calls.
    pub seconds: f64,
    /// The expected length of each answer.
    pub answer_tokens: u32,
    /// How many stored answers the lengths are taken from. With none, they are assumed.
    #[serde(default)]
    pub measured_answers: u32,
    /// The assumed speed of each call.
    pub tokens_per_second: f64,
    /// For a flow. The figures above are their sums.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepForecast>,
}

impl Submitter {
    pub async fn forecast(
        &self,
        checked: &CheckedRequest,
        mut input: Prepared,
    ) -> Result<Forecast> {
        let options = checked.options_for(&input)?;
        let rates = self.setup.upstream(&checked.spec().provider)?.rates.tightest(options.rates);
        let stored = StoredAnswers::find(&self.records, checked, &options, &mut input).await?;
        let is_table = input.sources.iter().all(|source| source.kind != Kind::Document);
        let Estimate { chunks, mut first_prompt, input_tokens, steps, .. } = input.estimate;
        let answer_tokens = answer_tokens(&options, &stored.measured);
        let mut calls = u64::from(chunks.saturating_sub(stored.count));
        let input_tokens = input_tokens.saturating_sub(stored.estimated_input_tokens);
        let output_tokens = (calls as f64 * answer_tokens).round() as u64;
        let mut usage = Usage { output_tokens, ..input_usage(input_tokens, &stored.measured) };
        let mut cost_usd = options.price.map(|price| price.of_calls(calls, usage).usd());

        let mut steps = forecast_steps(checked.spec(), &options, steps, answer_tokens as u32);
        if let Some(first) = steps.first() {
            let sum = |figure: fn(&StepForecast) -> u64| steps.iter().map(figure).sum();
            calls = sum(|step| step.calls);
            usage = Usage::new(sum(|step| step.input_tokens), sum(|step| step.output_tokens));
            cost_usd = steps.iter().map(|step| step.cost_usd).sum();
            first_prompt.clone_from(&first.first_prompt);
        }
        if options.uses_batch_api {
            let costs = steps.iter_mut().map(|step| &mut step.cost_usd).chain([&mut cost_usd]);
            costs.flatten().for_each(|cost| *cost /= 2.0);
        }
        let call_seconds = 1.0 + answer_tokens / ASSUMED_TOKENS_PER_SECOND;
        let may_grow = options.is_concurrency_automatic && !rates.is_unlimited();
        let concurrency = if may_grow { CONCURRENCY_MAX } else { options.concurrency };
        let by_concurrency = calls.div_ceil(concurrency.into()) as f64 * call_seconds;
        let paced = |units: u64, per_minute: Option<u64>| {
            per_minute.map_or(0.0, |limit| units as f64 / limit as f64 * 60.0)
        };
        Ok(Forecast {
            chunks,
            is_table,
            reused: stored.count,
            first_prompt,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            price: options.average_price(),
            cost_usd,
            steps,
            seconds: by_concurrency
                .max(paced(calls, rates.rpm))
                .max(paced(usage.total(), rates.tpm)),
            answer_tokens: answer_tokens.round() as u32,
            measured_answers: stored.measured.answers,
            tokens_per_second: ASSUMED_TOKENS_PER_SECOND,
        })
    }
}

fn answer_tokens(options: &JobOptions, measured: &Measured) -> f64 {
    if measured.answers > 0 {
        return measured.usage.output_tokens as f64 / f64::from(measured.answers);
    }
    let bound = options.max_tokens.filter(|_| options.is_batch_file() || !options.is_bound_implied);
    bound.unwrap_or(ASSUMED_ANSWER_TOKENS).into()
}

/// Corrects an estimate of input tokens by how far off it was for the measured answers.
fn input_usage(estimated: u64, measured: &Measured) -> Usage {
    if measured.estimated_input_tokens == 0 {
        return Usage::new(estimated, 0);
    }
    let factor = estimated as f64 / measured.estimated_input_tokens as f64;
    let scaled = |tokens: u64| (tokens as f64 * factor).round() as u64;
    Usage {
        cache_read_tokens: scaled(measured.usage.cache_read_tokens),
        ..Usage::new(scaled(measured.usage.input_tokens), 0)
    }
}

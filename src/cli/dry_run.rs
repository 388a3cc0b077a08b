//! `--dry-run`: what a job would send and cost, with nothing stored and nothing called.

use std::time::Duration;

use indicatif::{HumanCount, HumanDuration};
use serde::Serialize;

use super::exit::{Exit, Stop};
use super::job_args::JobArgs;
use super::terminal::{Reporter, fields};
use crate::config::Settings;
use crate::domain::{DEFAULT_TENANT, Money, Rates, Terms, Usage};
use crate::engine::{Estimate, Repeat};
use crate::input::open_paths;

/// Only calling could tell these, so the report says that it assumes them.
const ASSUMED_ANSWER_TOKENS: u32 = 250;
const ASSUMED_TOKENS_PER_SECOND: f64 = 50.0;

#[derive(Serialize)]
struct Forecast {
    chunks: u32,
    first_prompt: String,
    input_tokens: u64,
    output_tokens: u64,
    cost_usd: Option<f64>,
    seconds: f64,
}

pub async fn show(settings: &Settings, args: JobArgs, reporter: &Reporter) -> Result<Exit, Stop> {
    let engine = settings.open().await?;
    let order = engine.check(DEFAULT_TENANT, args.request(), Repeat::WhileUnfinished).await?;
    let input = order.prepare_aside(open_paths(&args.inputs, &order.read)).await?;
    let terms = engine.terms_for(&order, &input)?;
    let rates = engine.setup().upstream(&order.spec().provider)?.rates.tightest(order.terms.rates);

    let answer_tokens = terms
        .max_tokens
        .filter(|_| terms.is_batch() || !args.lacks_max_tokens())
        .unwrap_or(ASSUMED_ANSWER_TOKENS);
    let forecast = Forecast::of(input.estimate, answer_tokens, &terms, rates);
    reporter
        .report(&forecast, || forecast.describe(answer_tokens, order.spec().reduce.is_some()))?;
    Ok(Exit::Success)
}

impl Forecast {
    fn of(estimate: Estimate, answer_tokens: u32, terms: &Terms, rates: Rates) -> Self {
        let Estimate { chunks, first_prompt, input_tokens, .. } = estimate;
        let usage =
            Usage { input_tokens, output_tokens: u64::from(chunks) * u64::from(answer_tokens) };
        let call_seconds = 1.0 + f64::from(answer_tokens) / ASSUMED_TOKENS_PER_SECOND;
        let by_concurrency = f64::from(chunks.div_ceil(terms.concurrency)) * call_seconds;
        let paced = |units: u64, per_minute: Option<u64>| {
            per_minute.map_or(0.0, |limit| units as f64 / limit as f64 * 60.0)
        };
        Self {
            chunks,
            first_prompt,
            input_tokens,
            output_tokens: usage.output_tokens,
            cost_usd: terms.price.map(|price| price.of(usage).usd()),
            seconds: by_concurrency
                .max(paced(chunks.into(), rates.rpm))
                .max(paced(usage.total(), rates.tpm)),
        }
    }

    fn describe(&self, answer_tokens: u32, reduces: bool) -> String {
        let cost = self.cost_usd.and_then(Money::from_usd).map(|cost| format!("about {cost}"));
        let time =
            HumanDuration(Duration::try_from_secs_f64(self.seconds).unwrap_or(Duration::MAX));
        let figures = fields([
            ("chunks", Some(HumanCount(self.chunks.into()).to_string())),
            ("input tokens", Some(format!("about {}", HumanCount(self.input_tokens)))),
            (
                "output tokens",
                Some(format!("{}, at {answer_tokens} an answer", HumanCount(self.output_tokens))),
            ),
            ("cost", cost.or(Some("unknown; give --price IN,OUT".into()))),
            (
                "time",
                Some(format!(
                    "about {time}, at {ASSUMED_TOKENS_PER_SECOND} tokens a second and call"
                )),
            ),
            (
                "not counted",
                Some(
                    if reduces { "the reduce's calls, and " } else { "" }.to_owned()
                        + "what reuse would save",
                ),
            ),
        ]);
        format!("{figures}\n\nThe first prompt:\n{}", self.first_prompt)
    }
}

//! What each step of a flow would ask and cost, as far as that is known before it runs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::flow_rows::StepEstimate;
use crate::domain::{JobOptions, Spec, StepSpec, Usage, tokens_likely};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StepForecast {
    pub name: String,
    /// Null for a tool step.
    pub model: Option<String>,
    pub tools: Vec<String>,
    pub when: Option<String>,
    pub each: Option<String>,
    /// For the first row, with `<name>` for what another step will give. For a tool step, its arguments.
    pub first_prompt: String,
    pub max_tokens: Option<u32>,
    /// Null unless the step is an agent.
    pub max_turns: Option<u16>,
    /// It counts one call for each row that waits on other steps, and one turn for an agent.
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
}

/// An answer without a bound is taken to have `answer_tokens`.
pub(super) fn forecast_steps(
    spec: &Spec,
    options: &JobOptions,
    estimates: Vec<StepEstimate>,
    answer_tokens: u32,
) -> Vec<StepForecast> {
    let forecast = |(step, estimate): (&StepSpec, StepEstimate)| {
        let (settings, calls) = (step.model_step(), estimate.known_calls + estimate.undecided_rows);
        let model = settings.map(|settings| options.model_of(Some(settings)).clone());
        let usage = settings.map_or_else(Usage::default, |settings| {
            // Each call that waits on other steps is taken to read one answer.
            let undecided =
                tokens_likely(estimate.first_request.len() as u64) + u64::from(answer_tokens);
            let input = tokens_likely(estimate.known_bytes) + estimate.undecided_rows * undecided;
            Usage::new(input, calls * u64::from(settings.max_tokens.unwrap_or(answer_tokens)))
        });
        let cost_usd = match settings.zip(model.as_ref()) {
            Some((settings, model)) => options
                .price_at(&settings.provider, model)
                .map(|price| price.of_calls(calls, usage).usd()),
            None => Some(0.0),
        };
        StepForecast {
            name: step.name.clone(),
            model,
            tools: step.tools().to_vec(),
            when: step.when.clone(),
            each: step.each.clone(),
            first_prompt: estimate.first_request,
            max_tokens: settings.and_then(|settings| settings.max_tokens.or(options.max_tokens)),
            max_turns: settings.filter(|it| !it.tools.is_empty()).map(|agent| agent.max_turns),
            calls,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cost_usd,
        }
    };
    spec.steps.iter().zip(estimates).map(forecast).collect()
}

//! What a job asks of its model, in the terms of the request that made it.

use serde::Serialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::Jobs;
use crate::domain::{Fallback, JobId, JobOptions, OutputFormat, Spec, StepAction, StepSpec};
use crate::engine::error::Result;
use crate::engine::job_cache::Scope;

const INPUTS_SHOWN_MAX: usize = 100;

/// A job's settings, with the defaults filled in and with the changes of any resume or retry.
#[derive(Debug, Serialize, ToSchema)]
pub struct JobSettings {
    /// The names of its first 100 files. Empty until an upload has been read.
    pub inputs: Vec<String>,
    pub prompt: Option<String>,
    pub system: Option<String>,
    pub reduce: Option<String>,
    pub provider: String,
    pub model: String,
    pub fallback: Vec<Fallback>,
    pub params: Map<String, Value>,
    pub max_tokens: Option<u32>,
    pub allow_truncated: bool,
    pub schema: Option<Value>,
    pub choices: Option<Vec<String>>,
    /// A flow's steps, by name.
    pub steps: Option<Map<String, Value>>,
    pub chunk_size: usize,
    pub run_at: Option<jiff::Timestamp>,
    pub deadline: Option<jiff::Timestamp>,
}

impl Jobs {
    pub async fn settings(&self, scope: Scope<'_>, id: JobId) -> Result<JobSettings> {
        let job = self.cache.read(scope, id).await?.value;
        let spec = self.data.spec(&job).await?.spec.clone();
        let mut inputs = Vec::new();
        if job.size.is_some() {
            let manifest = self.data.manifest(&job).await?;
            inputs.extend(manifest.sources.iter().take(INPUTS_SHOWN_MAX).map(|it| it.name.clone()));
        }
        let options = job.options;
        let describe = |step: &StepSpec| (step.name.clone(), as_requested(step, &spec, &options));
        let steps: Map<_, _> = spec.steps.iter().map(describe).collect();
        let (schema, choices) = schema_or_choices(spec.output_format);
        Ok(JobSettings {
            inputs,
            prompt: spec.prompt,
            system: spec.system,
            reduce: spec.reduce,
            max_tokens: options.max_tokens.filter(|_| !options.is_batch_file()),
            provider: options.moved_to.unwrap_or(spec.provider),
            model: options.model,
            fallback: options.fallback,
            params: spec.params,
            allow_truncated: spec.allow_truncated,
            schema,
            choices,
            steps: Some(steps).filter(|steps| !steps.is_empty()),
            chunk_size: spec.chunk_size,
            run_at: options.run_at.map(Into::into),
            deadline: options.deadline.map(Into::into),
        })
    }
}

fn schema_or_choices(format: Option<OutputFormat>) -> (Option<Value>, Option<Vec<String>>) {
    match format {
        Some(OutputFormat::Schema(schema)) => (Some(schema), None),
        Some(OutputFormat::Choices(choices)) => (None, Some(choices)),
        None => (None, None),
    }
}

/// A step as it now runs, without the fields that are not set.
fn as_requested(step: &StepSpec, spec: &Spec, options: &JobOptions) -> Value {
    let StepSpec { when, each, action, .. } = step;
    let mut step = match action {
        StepAction::Tool { name, arguments } => {
            json!({"when": when, "each": each, "tool": name, "arguments": arguments})
        }
        StepAction::Model(step) => {
            let (schema, choices) = schema_or_choices(step.output_format.clone());
            let is_agent = !step.tools.is_empty();
            json!({
                "when": when,
                "each": each,
                "prompt": step.prompt,
                "system": step.system,
                "provider": options.provider_of(spec, Some(step)),
                "model": step.model.is_some().then(|| options.model_of(Some(step))),
                "fallback": step.fallback,
                "params": (!step.params.is_empty()).then_some(&step.params),
                "max_tokens": options.own_max_tokens(step),
                "schema": schema,
                "choices": choices,
                "tools": is_agent.then_some(&step.tools),
                "max_turns": is_agent.then_some(step.max_turns),
            })
        }
    };
    if let Value::Object(fields) = &mut step {
        fields.retain(|_, value| !value.is_null());
    }
    step
}

//! What a job asks for.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ModelStep, StepAction, StepSpec};

/// The part of a job's settings that never changes. It may be large, so it has a record of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    pub provider: String,
    pub system: Option<String>,
    pub prompt: Option<String>,
    pub reduce: Option<String>,
    pub params: Map<String, Value>,
    pub allow_truncated: bool,
    /// In characters: of a document's chunks, and of the groups that are reduced.
    pub chunk_size: usize,
    pub metadata: Map<String, Value>,
    pub output_format: Option<OutputFormat>,
    pub webhook_url: Option<String>,
    /// False for a job from before system prompts were templates, whose braces are only text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_system_template: bool,
    /// Empty for a job with a single prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepSpec>,
}

impl Spec {
    /// The steps that call a model.
    pub fn model_steps(&self) -> impl Iterator<Item = &ModelStep> {
        self.steps.iter().filter_map(StepSpec::model_step)
    }

    /// Whether the job calls its own model outside any step: for its single prompt, or its reduce.
    pub fn has_own_calls(&self) -> bool {
        self.steps.is_empty() || self.reduce.is_some()
    }

    /// With the job's own provider left blank, in its steps too.
    pub fn without_provider(&self) -> Self {
        let mut spec = Self { provider: String::new(), ..self.clone() };
        for step in &mut spec.steps {
            if let StepAction::Model(step) = &mut step.action
                && step.provider == self.provider
            {
                step.provider.clear();
            }
        }
        spec
    }

    /// Whether the output is JSON that fits a schema: a row's output if `is_row`, or else a
    /// reduce's.
    pub fn gives_json(&self, is_row: bool) -> bool {
        let format = match self.steps.last().filter(|_| is_row) {
            Some(step) => step.model_step().and_then(|step| step.output_format.as_ref()),
            None => self.output_format.as_ref(),
        };
        matches!(format, Some(OutputFormat::Schema(_)))
    }

    /// A model step, as if it were a job with a single prompt.
    pub fn of_step(&self, step: &ModelStep) -> Self {
        Self {
            provider: step.provider.clone(),
            system: step.system.clone(),
            is_system_template: step.system.as_deref().is_some_and(is_template),
            prompt: Some(step.prompt.clone()),
            params: step.params.clone(),
            allow_truncated: self.allow_truncated,
            output_format: step.output_format.clone(),
            ..Self::default()
        }
    }
}

/// What every answer has to look like.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OutputFormat {
    Choices(Vec<String>),
    Schema(Value),
}

/// Whether a submitted system prompt is a template. Any other is sent exactly as it is.
pub fn is_template(system: &str) -> bool {
    system.contains("{{") || system.contains("{%")
}

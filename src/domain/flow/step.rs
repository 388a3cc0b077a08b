//! A step as a job's spec stores it, with the job's own settings filled in as defaults.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::domain::{Fallback, OutputFormat};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepSpec {
    pub name: String,
    pub when: Option<String>,
    pub each: Option<String>,
    pub action: StepAction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StepAction {
    Model(Box<ModelStep>),
    /// Each string in `arguments` is a template.
    Tool {
        name: String,
        arguments: Map<String, Value>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelStep {
    pub prompt: String,
    pub system: Option<String>,
    pub provider: String,
    /// `None` means the job's model. The same goes for `max_tokens`. A retry may override either.
    pub model: Option<String>,
    pub max_tokens: Option<u32>,
    pub params: Map<String, Value>,
    pub output_format: Option<OutputFormat>,
    /// The names of tools, or of MCP servers, that the model may call.
    pub tools: Vec<String>,
    pub max_turns: u16,
    /// `None` is the job's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Vec<Fallback>>,
}

impl StepSpec {
    pub fn model_step(&self) -> Option<&ModelStep> {
        match &self.action {
            StepAction::Model(step) => Some(step),
            StepAction::Tool { .. } => None,
        }
    }

    pub fn tools(&self) -> &[String] {
        match &self.action {
            StepAction::Model(step) => &step.tools,
            StepAction::Tool { name, .. } => std::slice::from_ref(name),
        }
    }
}

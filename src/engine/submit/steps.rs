//! A request's `steps`, checked, and with the job's own settings filled in as defaults.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::request::{JobRequest, check_max_tokens, lift_max_tokens, within};
use crate::domain::{
    DEFAULT_TURNS, Fallback, ModelStep, Policy, STEPS_MAX, StepAction, StepSpec, TURNS_MAX, code,
};
use crate::engine::error::{Error, Result};
use crate::tools::Toolbox;

const NAME_BYTES_MAX: usize = 64;
/// Templates give these a meaning of their own.
const RESERVED_NAMES: [&str; 6] = ["row", "item", "loop", "range", "true", "false"];

/// A step as a user writes it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StepRequest {
    when: Option<String>,
    each: Option<String>,
    prompt: Option<String>,
    system: Option<String>,
    model: Option<String>,
    provider: Option<String>,
    max_tokens: Option<u32>,
    params: Map<String, Value>,
    schema: Option<Map<String, Value>>,
    choices: Option<Vec<String>>,
    tools: Vec<String>,
    max_turns: Option<u16>,
    fallback: Option<Vec<WrittenFallback>>,
    tool: Option<String>,
    arguments: Option<Map<String, Value>>,
}

/// As on the command line, or as over HTTP.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a fallback such as \"PROVIDER\" or \"PROVIDER:MODEL\"")]
enum WrittenFallback {
    Text(String),
    Fields(Fallback),
}

impl From<WrittenFallback> for Fallback {
    fn from(written: WrittenFallback) -> Self {
        match written {
            WrittenFallback::Text(text) => {
                let Ok(fallback) = text.parse();
                fallback
            }
            WrittenFallback::Fields(fallback) => fallback,
        }
    }
}

/// The steps in the text of a flow file, as a request takes them.
pub fn steps_from_toml(text: &str) -> Result<Map<String, Value>, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct FlowFile {
        steps: Map<String, Value>,
    }

    toml::from_str(text).map(|FlowFile { steps }| steps).map_err(|error| {
        format!("{:.1000}\nEach step is a table such as [steps.NAME]", error.to_string())
    })
}

/// Empty for a job with a single prompt. `provider` is the job's.
pub(super) fn steps_of(job: &JobRequest, provider: &str) -> Result<Vec<StepSpec>> {
    let Some(steps) = &job.steps else { return Ok(Vec::new()) };
    if !(1..=STEPS_MAX).contains(&steps.len()) {
        let count = steps.len();
        return Err(Error::Invalid(format!("the flow has {count} steps; give 1 to {STEPS_MAX}")));
    }
    let parse = |(name, step): (&String, &Value)| {
        step_of(name, step, job, provider).map_err(|error| error.in_step(name))
    };
    steps.iter().map(parse).collect()
}

fn step_of(name: &str, json: &Value, job: &JobRequest, provider: &str) -> Result<StepSpec> {
    check_name(name)?;
    let mut step: StepRequest = serde_path_to_error::deserialize(json)
        .map_err(|error| Error::Invalid(format!("{:.400}", error.to_string())))?;
    let (when, each) = (step.when.take(), step.each.take());
    let action = match (step.tool.take(), step.arguments.take()) {
        (Some(tool), arguments) => {
            let is_for_models = |field: &&String| {
                !["tool", "arguments", "when", "each"].contains(&field.as_str())
                    && !json[field].is_null()
            };
            if let Some(field) = json.as_object().and_then(|step| step.keys().find(is_for_models)) {
                return Err(Error::Invalid(format!(
                    "a step with `tool` calls no model; remove `{field}`, or give the model `tools` instead"
                )));
            }
            StepAction::Tool { name: tool, arguments: arguments.unwrap_or_default() }
        }
        (None, Some(_)) => {
            return Err(Error::Invalid("`arguments` need a `tool`; name one".into()));
        }
        (None, None) => StepAction::Model(Box::new(model_step(step, job, provider)?)),
    };
    Ok(StepSpec { name: name.to_owned(), when, each, action })
}

fn check_name(name: &str) -> Result<()> {
    let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_identifier && name.len() <= NAME_BYTES_MAX && !RESERVED_NAMES.contains(&name) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "a template could not name this step; use a letter followed by letters, digits or `_`, {NAME_BYTES_MAX} at most, and none of {}",
        RESERVED_NAMES.join(", ")
    )))
}

fn model_step(step: StepRequest, job: &JobRequest, provider: &str) -> Result<ModelStep> {
    let has_format = step.schema.is_some() || step.choices.is_some();
    // As a request of its own, the step passes the same checks as a job.
    let mut own = JobRequest {
        params: job.params.clone().into_iter().chain(step.params).collect(),
        max_tokens: step.max_tokens,
        schema: if has_format { step.schema } else { job.schema.clone() },
        choices: if has_format { step.choices } else { job.choices.clone() },
        ..JobRequest::default()
    };
    lift_max_tokens(&mut own)?;
    let prompt = step.prompt.or_else(|| job.prompt.clone());
    Ok(ModelStep {
        prompt: prompt.ok_or_else(|| Error::Invalid("give it a `prompt`, or a `tool`".into()))?,
        system: step.system.or_else(|| job.system.clone()),
        provider: step.provider.unwrap_or_else(|| provider.to_owned()),
        model: step.model,
        max_tokens: check_max_tokens(own.max_tokens)?,
        output_format: own.output_format()?,
        params: own.params,
        tools: step.tools,
        fallback: step.fallback.map(|all| all.into_iter().map(Fallback::from).collect()),
        max_turns: within("max_turns", step.max_turns.unwrap_or(DEFAULT_TURNS), 1..=TURNS_MAX)?,
    })
}

/// Refuses a tool that is not granted or not known. Returns the versions of those that have one.
///
/// A process that only submits may be unable to reach a tool. So an unreachable tool is refused
/// only if this process `will_run` the job itself.
pub(super) async fn check_tools(
    steps: &[StepSpec],
    toolbox: &Toolbox,
    policy: &Policy,
    will_run: bool,
) -> Result<Vec<String>> {
    let mut versions = Vec::new();
    for step in steps {
        for name in step.tools() {
            let refuse = |message: String| Err(Error::Invalid(message).in_step(&step.name));
            policy
                .check_tool(name)
                .map_err(|refusal| Error::Forbidden(refusal).in_step(&step.name))?;
            match toolbox.resolve(name).await {
                Ok(tools) if step.model_step().is_none() && tools.len() != 1 => {
                    return refuse(format!(
                        "`{name}` is an MCP server; name one of its tools, as `{name}.TOOL`"
                    ));
                }
                Ok(tools) => versions.extend(tools.iter().filter_map(|tool| tool.version.clone())),
                Err(failure) if will_run || failure.code == code::UNKNOWN_TOOL => {
                    return refuse(failure.message);
                }
                Err(_) => {}
            }
        }
    }
    Ok(versions)
}

//! What a row of a flow has done: the value of each step, and every call that it has made.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Results;
use crate::domain::{
    CallId, Chunk, Entry, Failure, FlowState, JobId, Output, Part, Usage, Verdict,
};
use crate::engine::error::{Error, Result};
use crate::engine::job_cache::Scope;
use crate::engine::spec::{Action, RowScope};
use crate::input::Kind;
use crate::records::keys;

/// The calls that one row has finished, in the order in which they finished.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Transcript {
    pub index: u32,
    pub calls: Vec<TranscriptCall>,
    /// Why the row has failed, if it has.
    pub error: Option<Failure>,
}

/// A call to a model, or to a tool.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TranscriptCall {
    /// Null in a job with a single prompt.
    pub step: Option<String>,
    /// Which item of the step's `each`, from 0.
    pub item: Option<u16>,
    /// How many replies of the model came before, for this step and item.
    pub turn: u16,
    /// What the model was asked, on its first turn.
    pub prompt: Option<String>,
    /// Set for a call to a tool.
    pub tool: Option<ToolUse>,
    /// What the model wrote, or the tool's result.
    pub output: String,
    /// The tools that the model asked for in this reply.
    pub tool_calls: Vec<ToolUse>,
    /// Whether the tool answered with an error.
    pub is_error: bool,
    /// Taken from an earlier job.
    pub reused: bool,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub latency_ms: Option<u64>,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ToolUse {
    pub name: String,
    /// A string, if what the model wrote is not JSON.
    pub arguments: Value,
}

/// A row's history, with the values that follow from it.
pub(super) struct Replay<'a> {
    scope: RowScope<'a>,
    entries: BTreeMap<CallId, Entry>,
    state: FlowState,
}

impl<'a> Replay<'a> {
    pub fn new(scope: RowScope<'a>, history: Vec<Entry>) -> Self {
        let entries = history.into_iter().map(|entry| (entry.call, entry)).collect();
        let mut state = FlowState::new(&scope.flow.graph);
        state.next(&scope.flow.graph, &entries, &scope);
        Self { scope, entries, state }
    }

    /// An object with each step's value. A step that has none is null.
    pub fn step_values(&self) -> Option<Box<RawValue>> {
        let steps = self.scope.flow.steps.iter().zip(&self.state.steps);
        let mut pieces = vec!["{"];
        for (place, (step, value)) in steps.enumerate() {
            let opening = if place == 0 { "\"" } else { ",\"" };
            pieces.extend([opening, &step.name, "\":", value.json().unwrap_or("null")]);
        }
        pieces.push("}");
        RawValue::from_string(pieces.concat()).ok()
    }

    /// What earlier jobs used for the calls that this row has reused.
    pub fn reused_usage(&self) -> Usage {
        let reused = self.entries.values().filter(|entry| entry.is_reused);
        let mut usage = Usage::default();
        reused
            .filter_map(|entry| entry.provenance.as_ref()?.original_usage)
            .for_each(|used| usage += used);
        usage
    }

    fn describe(&self, entry: &Entry, kind: Option<Kind>) -> TranscriptCall {
        let (id, step) = (entry.call, usize::from(entry.call.step));
        let Self { scope, state, .. } = self;
        let action = &scope.flow.steps[step].action;
        let variables = scope.of_call(id, state);
        let mut call = TranscriptCall {
            step: Some(scope.flow.steps[step].name.clone()),
            item: scope.flow.graph.nodes()[step].has_each.then_some(id.item),
            turn: id.turn,
            ..TranscriptCall::of(entry)
        };
        match (action, id.tool_call) {
            (Action::Tool { name, arguments }, _) => {
                let arguments = arguments.render(&variables, &Value::Null).unwrap_or_default();
                call.tool = Some(ToolUse { name: name.clone(), arguments });
            }
            (_, Some(number)) => {
                let reply = self.entries.get(&CallId { tool_call: None, ..id });
                call.tool =
                    reply.and_then(|reply| tool_uses(&reply.output).into_iter().nth(number.into()));
            }
            (Action::Model { prompt, .. }, None) if id.turn == 0 => {
                call.prompt =
                    prompt.render(action.kind_for(kind), &variables).ok().map(|prompt| prompt.text);
            }
            _ => {}
        }
        call
    }
}

impl TranscriptCall {
    fn of(entry: &Entry) -> Self {
        let provenance = entry.provenance.as_deref();
        let output = match &entry.output {
            Output::ToolCalls(parts) => parts.iter().filter_map(Part::text).collect(),
            other => other.text().unwrap_or_default().to_owned(),
        };
        Self {
            output,
            tool_calls: tool_uses(&entry.output),
            is_error: matches!(entry.output, Output::ToolResult { is_error: true, .. }),
            reused: entry.is_reused,
            provider: provenance.map(|call| call.provider.clone()),
            model: provenance.map(|call| call.model.clone()),
            latency_ms: provenance.map(|call| call.latency_ms),
            usage: provenance.and_then(|call| call.original_usage),
            ..Self::default()
        }
    }
}

fn tool_uses(output: &Output) -> Vec<ToolUse> {
    let Output::ToolCalls(parts) = output else { return Vec::new() };
    let parse = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| text.into());
    Part::tool_calls(parts)
        .map(|call| ToolUse { name: call.name.clone(), arguments: parse(&call.arguments) })
        .collect()
}

impl Results {
    /// It can be read while the row is still running.
    pub async fn transcript(&self, scope: Scope<'_>, id: JobId, index: u32) -> Result<Transcript> {
        let job = self.jobs.read(scope, id).await?.value;
        if index >= job.positions() {
            let rows = job.positions();
            return Err(Error::Invalid(format!(
                "the job has {rows} rows, counted from 0; there is no row {index}"
            )));
        }
        let chunk = self.records.value(&keys::chunk(job.nonce, index)).await?;
        let error = chunk.as_ref().and_then(Chunk::failure).cloned();
        let Some(chunk) = chunk else { return Ok(Transcript { index, calls: Vec::new(), error }) };
        let (compiled, manifest) = (self.data.spec(&job).await?, self.data.manifest(&job).await?);
        let (row, kind) = (
            self.data.row(&job, &manifest, index).await?,
            manifest.source_of(index).map(|source| source.kind),
        );

        let flow = compiled.flow(kind);
        let calls = if flow.is_single() {
            let answer = self.data.text_of(Some(&chunk)).await?.map(|text| {
                let is_reused =
                    chunk.settlement().is_some_and(|settled| settled.verdict == Verdict::Reused);
                let entry = Entry {
                    call: CallId::default(),
                    output: Output::Answer(text),
                    cache_key: None,
                    is_reused,
                    provenance: chunk.provenance_for_reuse(),
                    rejection: None,
                };
                TranscriptCall {
                    prompt: compiled.render(kind, &row.json).ok().map(|prompt| prompt.text),
                    ..TranscriptCall::of(&entry)
                }
            });
            answer.into_iter().collect()
        } else {
            let history = self.data.history(&chunk).await?;
            let replay = Replay::new(RowScope { flow, row: &row.json }, history.clone());
            history.iter().map(|entry| replay.describe(entry, kind)).collect()
        };
        Ok(Transcript { index, calls, error })
    }
}

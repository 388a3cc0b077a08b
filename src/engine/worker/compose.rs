//! From a row and its history to the next request, for a model or for a tool.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::Worker;
use super::admission::Obstacle;
use super::cache_key::CacheKeys;
use super::request::{Body, Call, ModelRequest, Request, Row, ToolRequest};
use crate::domain::{
    CallId, Entry, Failure, FlowState, OpenCall, Output, Part, Quote, TokenEstimate, ToolSpec,
    Turn, code, tokens_likely, turns_of,
};
use crate::engine::error::{Error, Result};
use crate::engine::job_cache::JobHandle;
use crate::engine::passthrough::BatchFileRequest;
use crate::engine::spec::Action;
use crate::engine::targets::{Target, targets};
use crate::input::Kind;
use crate::records::PageRow;
use crate::tools::Tool;

/// What a provider adds to a request to tell the model how to call tools.
const TOOL_INSTRUCTION_TOKENS_MAX: u64 = 1024;

pub(super) enum Composed<'a> {
    Call(Box<Call<'a>>),
    /// The model has called a tool wrongly. This goes back to it as the tool's error.
    Mistake(String),
}

impl Worker {
    /// The inner error is a reason to pause the job: one of its tools cannot be used here.
    pub(super) async fn load_row(
        &self,
        handle: &Arc<JobHandle>,
        index: u32,
    ) -> Result<Result<Box<Row>, Failure>> {
        let (job, data) = (handle.job_without_open_chunks()?, &self.engine.shared.job_data);
        let (compiled, manifest) = (data.spec(&job).await?, data.manifest(&job).await?);
        let input = PageRow::clone(&*data.row(&job, &manifest, index).await?);
        let kind = manifest.source_of(index).map(|source| source.kind);
        let mut tools = Vec::new();
        for step in compiled.spec.steps.iter().filter(|_| kind.is_some()) {
            let mut of_step: Vec<Arc<Tool>> = Vec::new();
            for name in step.tools() {
                let granted = self.engine.policies.get(&job.origin.tenant).await?.check_tool(name);
                let found = match granted {
                    Ok(()) => self.engine.shared.setup.tools.resolve(name).await,
                    Err(refusal) => Err(Failure::new(code::UNKNOWN_TOOL, refusal)),
                };
                let found = match found {
                    Ok(found) => found,
                    Err(reason) => return Ok(Err(reason)),
                };
                of_step.retain(|known| found.iter().all(|tool| tool.name != known.name));
                of_step.extend(found);
            }
            tools.push(of_step);
        }
        Ok(Ok(Box::new(Row { handle: handle.clone(), job, compiled, index, kind, input, tools })))
    }
}

pub(super) struct Composer<'a> {
    worker: &'a Worker,
    row: &'a Row,
    keys: CacheKeys<'a>,
}

impl<'a> Composer<'a> {
    pub fn new(worker: &'a Worker, row: &'a Row) -> Self {
        Self { worker, row, keys: CacheKeys::new(row) }
    }

    pub fn compose(
        &mut self,
        id: CallId,
        earlier: Option<&OpenCall>,
        state: &FlowState,
        entries: &BTreeMap<CallId, Entry>,
    ) -> Result<Composed<'a>, Obstacle> {
        let row = self.row;
        if let Some(failure) = &row.input.failure {
            return Err(Obstacle::Fail(Failure::clone(failure)));
        }
        let (step, may_repeat) =
            (usize::from(id.step), earlier.is_some_and(|call| call.may_repeat));
        let tools = row.tools.get(step).map_or(&[][..], Vec::as_slice);
        let mut request = match (&row.flow().steps[step].action, id.tool_call) {
            (Action::Tool { arguments, .. }, _) => {
                let tool =
                    tools.first().ok_or_else(|| bad_input("its MCP server has no tools".into()))?;
                let arguments = arguments.render(&row.scope().of_call(id, state), &tool.parameters);
                let arguments =
                    arguments.map_err(|error| bad_input(format!("in `arguments`: {error}")))?;
                tool.check_arguments(&arguments).map_err(bad_input)?;
                Request::Tool(ToolRequest { tool, arguments })
            }
            (_, Some(number)) => match asked_for(id, number, entries, tools) {
                Ok(request) => Request::Tool(request),
                Err(mistake) => return Ok(Composed::Mistake(mistake)),
            },
            (action, None) => {
                let variables = row.scope().of_call(id, state);
                Request::Model(self.model_request(
                    action,
                    &variables,
                    tools,
                    turns_of(id, entries),
                    answered_rejections(id, entries).count(),
                    earlier,
                )?)
            }
        };
        let cache_key = self.keys.of(id, &request, state);
        if let Request::Model(request) = &mut request {
            let current = earlier.and_then(|call| Some((id.turn, call.rejection.as_deref()?)));
            for (turn, rejection) in answered_rejections(id, entries).chain(current) {
                request.add_correction(turn, rejection);
            }
        }
        Ok(Composed::Call(Box::new(Call { id, cache_key, may_repeat, request })))
    }

    fn model_request(
        &self,
        action: &'a Action,
        variables: &str,
        tools: &[Arc<Tool>],
        turns: Vec<Turn>,
        earlier_corrections: usize,
        earlier: Option<&OpenCall>,
    ) -> Result<ModelRequest<'a>, Obstacle> {
        let (row, options) = (self.row, &self.row.job.options);
        let (prompt, step) = match action {
            Action::Model { settings, prompt, .. } => (&**prompt, Some(&**settings)),
            Action::Single | Action::Tool { .. } => (&*row.compiled, None),
        };
        let unusable = |error: Error| {
            Obstacle::PauseJob(Failure::new(code::UNKNOWN_PROVIDER, error.to_string()))
        };
        let setup = &self.worker.engine.shared.setup;
        let all = targets(setup, &row.compiled.spec, options, step).map_err(unusable)?;
        let first_choice =
            (&*setup.upstream(&prompt.spec.provider).unwrap_or(all[0].upstream).url, all[0].model);
        let connect = |target: &Target<'a>| Ok((*target, &**target.upstream.provider()?));
        let mut targets = Vec::with_capacity(all.len());
        targets.extend(all.iter().map(connect).filter_map(Result::ok));
        let (target, provider) =
            targets.first().copied().map_or_else(|| connect(&all[0]), Ok).map_err(unusable)?;
        let max_tokens = step.and_then(|step| options.own_max_tokens(step));
        let is_bound_implied = max_tokens.is_none() && options.is_bound_implied;
        let (mut model, mut max_tokens) =
            (Cow::from(target.model), max_tokens.or(options.max_tokens));
        let tools: Vec<_> = tools
            .iter()
            .map(|tool| ToolSpec {
                name: tool.name_for_model.clone(),
                description: tool.description.clone(),
                parameters: tool.parameters.clone(),
            })
            .collect();

        let (body, bytes, bytes_max) = if row.kind == Some(Kind::BatchFile) {
            let line = BatchFileRequest::parse(&row.input.json).map_err(bad_input)?;
            let (body, bytes) = (Bytes::copy_from_slice(line.body.as_bytes()), line.input_bytes());
            (model, max_tokens) = (line.model.into(), line.output_tokens_max);
            (Body::Passthrough { route: line.route, body }, bytes.likely, bytes.most)
        } else {
            let text = prompt.render(action.kind_for(row.kind), variables).map_err(bad_input)?;
            let correction = prompt.validator().map_or(0, |it| it.correction_bytes_max());
            let conversation =
                conversation_bytes(&tools, &turns) + (earlier_corrections * correction) as u64;
            let (bytes, bytes_max) = (prompt.request_bytes(&text), prompt.request_bytes_max(&text));
            (Body::Prompt(text), bytes + conversation, bytes_max + conversation)
        };
        let quote_at = |target: &Target| {
            let model = if row.kind == Some(Kind::BatchFile) { &*model } else { target.model };
            Quote::new(options.price_at(target.provider, model), bytes_max, max_tokens)
        };
        let worst_case =
            targets.iter().map(|(target, _)| quote_at(target).worst_case).max().unwrap_or_default();
        Ok(ModelRequest {
            tokens: TokenEstimate {
                input: tokens_likely(bytes),
                max_output: max_tokens.map(u64::from),
            },
            quote: Quote { worst_case, ..quote_at(&target) },
            shares_system: row.job.chunks() > 1 && !prompt.has_system_by_row(),
            targets,
            chosen: 0,
            trial: None,
            upstream: target.upstream,
            first_choice,
            provider,
            prompt,
            model,
            max_tokens,
            is_bound_implied,
            body,
            tools,
            turns,
            attempts: earlier.map_or(0, |call| call.attempts),
            has_timed_out: earlier
                .and_then(|call| call.last_failure.as_ref())
                .is_some_and(|last| last.code == code::TIMEOUT),
        })
    }
}

fn bad_input(message: String) -> Obstacle {
    Obstacle::Fail(Failure::new(code::BAD_INPUT, message))
}

/// The earlier turns in which the model answered a correction by calling tools, and what it was told.
fn answered_rejections(
    id: CallId,
    entries: &BTreeMap<CallId, Entry>,
) -> impl Iterator<Item = (u16, &str)> {
    (0..id.turn).filter_map(move |turn| {
        Some((turn, entries.get(&CallId { turn, ..id })?.rejection.as_deref()?))
    })
}

/// What an agent's tools and earlier turns add to its request.
fn conversation_bytes(tools: &[ToolSpec], turns: &[Turn]) -> u64 {
    if tools.is_empty() {
        return 0;
    }
    serde_json::to_vec(&(tools, turns)).map_or(0, |json| json.len() as u64)
        + TOOL_INSTRUCTION_TOKENS_MAX
}

/// The tool call that the model has asked for, or else what to tell it of its mistake.
fn asked_for<'a>(
    id: CallId,
    number: u16,
    entries: &BTreeMap<CallId, Entry>,
    tools: &'a [Arc<Tool>],
) -> Result<ToolRequest<'a>, String> {
    let asked = match entries.get(&CallId { tool_call: None, ..id }).map(|reply| &reply.output) {
        Some(Output::ToolCalls(parts)) => Part::tool_calls(parts).nth(number.into()),
        _ => None,
    };
    let asked = asked.expect("the flow lists only the tool calls of a stored reply");
    let tool = tools.iter().find(|tool| tool.name_for_model == asked.name).ok_or_else(|| {
        let names: Vec<_> = tools.iter().map(|tool| tool.name_for_model.as_str()).collect();
        format!("there is no tool `{:.100}`; use one of {}", asked.name, names.join(", "))
    })?;
    // Some models write nothing at all for a tool that takes no arguments.
    let text = Some(asked.arguments.trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
    let arguments = serde_json::from_str(text)
        .map_err(|error| format!("the arguments are not valid JSON: {error}"))?;
    tool.check_arguments(&arguments)?;
    Ok(ToolRequest { tool, arguments })
}

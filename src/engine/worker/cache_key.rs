//! The keys by which a later job finds a call's result. They are stored, so they never change.
//!
//! A key covers everything that is sent, and where to. It also tells apart identical requests of one
//! job, so that three samples stay three answers.

use std::collections::BTreeMap;

use super::request::{Body, ModelRequest, Request, Row, ToolRequest};
use crate::domain::{CallId, Canonical, Digest, FlowState, Reuse};
use crate::engine::request_key::RequestKey;

pub(super) struct CacheKeys<'a> {
    row: &'a Row,
    /// For each step with an `each`, and each of its items: what it asks, and how many earlier items
    /// ask the same.
    item_requests: BTreeMap<u16, Vec<(Digest, u32)>>,
}

impl<'a> CacheKeys<'a> {
    pub fn new(row: &'a Row) -> Self {
        Self { row, item_requests: BTreeMap::new() }
    }

    pub fn of(&mut self, id: CallId, request: &Request, state: &FlowState) -> Option<Digest> {
        match request {
            _ if self.row.job.options.reuse == Reuse::Off => None,
            Request::Model(request) => Some(self.of_model_call(id, request, state)),
            Request::Tool(request) => {
                (!request.tool.is_idempotent).then(|| self.of_tool_call(request))
            }
        }
    }

    fn of_model_call(&mut self, id: CallId, request: &ModelRequest, state: &FlowState) -> Digest {
        let (row, step) = (self.row, usize::from(id.step));
        let repeat = self.row_repeat(id);
        let key = RequestKey::new(&row.job.origin.tenant, request.first_choice.0, repeat);
        let prompt = match &request.body {
            Body::Passthrough { route, body } => return key.of_passthrough(*route, body),
            Body::Prompt(prompt) => prompt,
        };
        let max_tokens = request.max_tokens.filter(|_| !request.is_bound_implied);
        let tools =
            request.tools.iter().map(|tool| (&tool.name, &tool.description, &tool.parameters));
        let unless_zero = |number: u32| (number > 0).then_some(number);
        key.of_prompt(request.prompt, prompt, request.first_choice.1, max_tokens)
            .extra("tools", (tools.len() > 0).then(|| tools.collect::<Vec<_>>()))
            .extra("turns", (id.turn > 0).then(|| serde_json::json!(request.turns)))
            .extra("row", row.scope().hidden_identity(step))
            .extra("twin", unless_zero(row.flow().steps[step].twins))
            .extra("item", unless_zero(self.item_repeat(id, state)))
            .digest()
    }

    /// Of the tool, its arguments and the whole row. No edit to a step changes it.
    fn of_tool_call(&self, request: &ToolRequest) -> Digest {
        let (row, mut arguments) = (self.row, request.arguments.clone());
        arguments.sort_all_objects();
        let call = ("tool", &request.tool.name, arguments);
        Canonical::default()
            .field(&row.job.origin.tenant)
            .field(&call)
            .field(&(&row.input.json, row.input.repeat))
            .digest()
    }

    /// How many earlier rows make the same call.
    fn row_repeat(&self, id: CallId) -> u32 {
        let (flow, input) = (self.row.flow(), &self.row.input);
        if flow.is_single() {
            return input.repeat;
        }
        let is_numbered_by_item = flow.steps[usize::from(id.step)].is_known_from_input();
        input.call_repeat(id.step, if is_numbered_by_item { id.item } else { 0 })
    }

    fn item_repeat(&mut self, id: CallId, state: &FlowState) -> u32 {
        if id.item == 0 {
            return 0;
        }
        let (row, step) = (self.row, usize::from(id.step));
        let requests = self.item_requests.entry(id.step).or_insert_with(|| {
            let items = state.items(step).iter().map(|item| Some(item.as_str()));
            row.scope().requests(step, row.kind, &state.steps, items)
        });
        requests[usize::from(id.item)].1
    }
}

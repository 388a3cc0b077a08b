//! Checks each row of the input against a flow, and works out what the row's calls will ask.

use std::collections::BTreeMap;

use super::repeats::Repeats;
use crate::domain::{CallId, Expressions, FlowState, Plan, StepValue, code, items_of};
use crate::engine::spec::{Action, Flow, Prompt, RowScope};
use crate::input::Kind;
use crate::records::CallRepeat;

/// Stands in for an answer that no model has given yet.
fn placeholder(name: &str) -> String {
    format!("\"<{name}>\"")
}

/// What is known of one step before anything has run.
#[derive(Clone, Debug, Default)]
pub struct StepEstimate {
    /// For the first row, with placeholders for the values of other steps. For a tool, its arguments.
    pub first_request: String,
    /// The number and total size of the calls that can be worked out from the input alone.
    pub known_calls: u64,
    pub known_bytes: u64,
    /// The number of rows in which this step's calls depend on other steps.
    pub undecided_rows: u64,
}

pub(super) struct FlowRows<'a> {
    flow: &'a Flow,
    pub steps: Vec<StepEstimate>,
    /// `None` if the job takes no part in reuse.
    repeats: Option<Repeats>,
}

/// What a row's first calls ask, and how the row differs from identical ones before it.
pub(super) struct CheckedRow {
    /// The most bytes that those calls send together.
    pub request_bytes_max: u64,
    pub call_repeats: Vec<CallRepeat>,
}

impl<'a> FlowRows<'a> {
    pub fn new(flow: &'a Flow, takes_part_in_reuse: bool) -> Self {
        let steps = vec![StepEstimate::default(); flow.steps.len()];
        Self { flow, steps, repeats: takes_part_in_reuse.then(Repeats::default) }
    }

    /// Finds the unknown names in every step, even in those that this row would skip.
    pub fn check_first_row(&mut self, kind: Kind, row: &str) -> Result<(), String> {
        let scope = self.scope_of(row)?;
        let values: Vec<_> =
            self.flow.steps.iter().map(|step| StepValue::Done(placeholder(&step.name))).collect();
        for (place, (step, estimate)) in self.flow.steps.iter().zip(&mut self.steps).enumerate() {
            let item = self.flow.graph.nodes()[place].has_each.then(|| placeholder("item"));
            let variables = scope.of_step(place, &values, item.as_deref());
            let in_step = |error| format!("step `{}`: {error}", step.name);
            step.templates()
                .try_for_each(|template| template.check_names(&variables))
                .map_err(|error| in_step(error.to_string()))?;
            // A placeholder has none of the fields that the real value may have.
            let first_request = match &step.action {
                Action::Model { settings, prompt, reads_other_steps } => {
                    if !reads_other_steps && !self.flow.graph.nodes()[place].has_condition {
                        prompt.check_first_row(kind, &variables).map_err(in_step)?;
                    }
                    let rendered = prompt.render(step.action.kind_for(Some(kind)), &variables);
                    rendered.map_or_else(|_| settings.prompt.clone(), |prompt| prompt.text)
                }
                Action::Tool { arguments, .. } => arguments
                    .render(&variables, &().into())
                    .map(|json| json.to_string())
                    .unwrap_or_default(),
                Action::Single => String::new(),
            };
            if estimate.first_request.is_empty() {
                estimate.first_request = first_request;
            }
        }
        Ok(())
    }

    /// Renders the calls that need no other step, so that a bad row is found before money is spent.
    pub fn add(&mut self, kind: Kind, row: &str) -> Result<CheckedRow, String> {
        let (scope, flow) = (self.scope_of(row)?, self.flow);
        let in_step =
            |step: usize, error: String| format!("step `{}`: {error}", flow.steps[step].name);
        let mut state = FlowState::new(&flow.graph);
        let first_calls = match state.next(&flow.graph, &BTreeMap::new(), &scope) {
            Plan::Run(calls) => calls,
            Plan::Fail { step, failure } if failure.code == code::BAD_INPUT => {
                return Err(in_step(step, failure.message));
            }
            Plan::Fail { .. } | Plan::Done => Vec::new(),
        };
        let mut request_bytes_max = 0;
        for call in first_calls {
            let step = usize::from(call.step);
            let (bytes, most) =
                request_bytes(&scope, kind, call, &state).map_err(|error| in_step(step, error))?;
            self.steps[step].known_calls += 1;
            self.steps[step].known_bytes += bytes;
            request_bytes_max += most;
        }
        for (estimate, value) in self.steps.iter_mut().zip(&state.steps) {
            estimate.undecided_rows += u64::from(*value == StepValue::Waiting);
        }
        Ok(CheckedRow { request_bytes_max, call_repeats: self.number(&scope, kind, &state.steps) })
    }

    /// Numbers the calls that repeat earlier ones. Where a step's requests are not known yet, it is
    /// the rows that look the same to that step which are numbered, as its item 0.
    fn number(&mut self, scope: &RowScope, kind: Kind, values: &[StepValue]) -> Vec<CallRepeat> {
        let Some(repeats) = &mut self.repeats else { return Vec::new() };
        let mut numbers = Vec::new();
        for (place, step) in self.flow.steps.iter().enumerate() {
            if values[place] == StepValue::Skipped || matches!(step.action, Action::Tool { .. }) {
                continue;
            }
            if let Some(identity) = scope.hidden_identity(place) {
                numbers.push((place as u16, 0, repeats.number(&(place, identity))));
                continue;
            }
            let requests = if self.flow.graph.nodes()[place].has_each {
                // A list that is not valid fails its row, if the step runs.
                let items = scope.each(place, values).and_then(|list| items_of(&list));
                let items = items.iter().flatten().map(|item| Some(item.as_str()));
                scope.requests(place, Some(kind), values, items)
            } else {
                scope.requests(place, Some(kind), values, [None])
            };
            numbers.extend(requests.into_iter().zip(0..).map(|(request, item)| {
                let call = (step.first_with_same_settings, step.twins, request);
                (place as u16, item, repeats.number(&call))
            }));
        }
        numbers.retain(|(.., number)| *number > 0);
        numbers
    }

    fn scope_of<'r>(&self, row: &'r str) -> Result<RowScope<'r>, String>
    where
        'a: 'r,
    {
        let scope = RowScope { flow: self.flow, row };
        match scope.step_named_like_column() {
            Some(name) => {
                Err(format!("step `{name}` is named like a column of the input; rename the step"))
            }
            None => Ok(scope),
        }
    }
}

/// The size of one call's request: when it is first sent, and with the longest correction.
fn request_bytes(
    scope: &RowScope,
    kind: Kind,
    call: CallId,
    state: &FlowState,
) -> Result<(u64, u64), String> {
    let (action, variables) =
        (&scope.flow.steps[usize::from(call.step)].action, scope.of_call(call, state));
    match action {
        Action::Model { prompt, .. } => {
            let rendered: Prompt = prompt.render(action.kind_for(Some(kind)), &variables)?;
            Ok((prompt.request_bytes(&rendered), prompt.request_bytes_max(&rendered)))
        }
        Action::Tool { arguments, .. } => arguments
            .render(&variables, &().into())
            .map(|_| (0, 0))
            .map_err(|error| format!("in `arguments`: {error}")),
        Action::Single => Ok((0, 0)),
    }
}

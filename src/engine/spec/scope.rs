//! A flow applied to one row: what each step's templates see.

use std::borrow::Cow;
use std::collections::HashMap;

use super::flow::{Action, Flow};
use crate::domain::{CallId, Digest, Expressions, Failure, FlowState, StepValue, code};
use crate::input::{Columns, Kind};
use crate::template::Template;

#[derive(Clone, Copy)]
pub struct RowScope<'a> {
    pub flow: &'a Flow,
    /// JSON: an object, or one string.
    pub row: &'a str,
}

impl<'a> RowScope<'a> {
    /// The variables for a call's templates, as JSON: the row's columns, the steps that the call's
    /// step names, and its item.
    pub fn of_call(&self, call: CallId, state: &FlowState) -> Cow<'a, str> {
        self.of_step(call.step.into(), &state.steps, state.item(call))
    }

    /// A step that has no value yet is null.
    pub fn of_step(&self, step: usize, values: &[StepValue], item: Option<&str>) -> Cow<'a, str> {
        let needs = self.flow.graph.nodes()[step].needs.iter();
        let named = needs.map(|needed| {
            (&*self.flow.steps[*needed].name, values[*needed].json().unwrap_or("null"))
        });
        let mut added = named.chain(item.map(|item| ("item", item))).peekable();
        if added.peek().is_none() {
            return self.row.into();
        }
        let row = self.row;
        let mut pieces = match row.trim_end().strip_suffix('}').filter(|_| !row.starts_with('"')) {
            Some(open_object) => vec![open_object.trim_end()],
            None => vec![r#"{"text":"#, row, r#","prompt":"#, row, r#","item":"#, row],
        };
        // Step names need no escaping. Of two members with one name, templates see the last.
        for (name, json) in added {
            let is_first = pieces.last().is_some_and(|last| last.ends_with('{'));
            pieces.extend([if is_first { "\"" } else { ",\"" }, name, "\":", json]);
        }
        pieces.push("}");
        pieces.concat().into()
    }

    /// The name of a step that is also a column of this row, if there is one.
    pub fn step_named_like_column(&self) -> Option<&'a str> {
        let columns = self.columns();
        let mut names = self.flow.steps.iter().map(|step| step.name.as_str());
        names.find(|name| columns.find(name).is_some())
    }

    /// A hash of the columns that this step depends on. An edit to any other column leaves it
    /// unchanged.
    fn identity(&self, step: usize) -> Digest {
        let wanted = &self.flow.steps[step].columns;
        if wanted.whole_row || self.row.starts_with('"') {
            return Digest::of(&self.row);
        }
        let columns = self.columns();
        let values = wanted.names.iter().map(|name| columns.find(name).map(|value| value.get()));
        Digest::of(&values.collect::<Vec<_>>())
    }

    /// The identity, if the step reads other steps. Different rows can then lead to one request,
    /// which cannot be seen before they run.
    pub fn hidden_identity(&self, step: usize) -> Option<Digest> {
        (!self.flow.steps[step].is_known_from_input()).then(|| self.identity(step))
    }

    /// For each item of a model step: a hash of what it asks, and how many earlier items ask the
    /// same. A step without an `each` has the one item `None`.
    pub fn requests<'i>(
        &self,
        step: usize,
        kind: Option<Kind>,
        values: &[StepValue],
        items: impl IntoIterator<Item = Option<&'i str>>,
    ) -> Vec<(Digest, u32)> {
        let action = &self.flow.steps[step].action;
        let Action::Model { prompt, .. } = action else { return Vec::new() };
        let mut counts = HashMap::new();
        let number = |item| {
            let rendered = prompt.render(action.kind_for(kind), &self.of_step(step, values, item));
            let asked = rendered.as_ref().ok().map(|it| (&it.text, prompt.system_for(it)));
            let asked = Digest::of(&asked);
            (asked, *counts.entry(asked).and_modify(|count| *count += 1).or_insert(0))
        };
        items.into_iter().map(number).collect()
    }

    fn columns(&self) -> Columns<'a> {
        Columns::of_row(serde_json::from_str(self.row).ok()).unwrap_or_default()
    }

    fn evaluate(
        &self,
        field: &str,
        template: Option<&Template>,
        step: usize,
        values: &[StepValue],
    ) -> Result<String, Failure> {
        let rendered = template.map(|template| template.render(&self.of_step(step, values, None)));
        let rendered = rendered.transpose().map(Option::unwrap_or_default);
        rendered.map_err(|error| Failure::new(code::BAD_INPUT, format!("in `{field}`: {error}")))
    }
}

impl Expressions for RowScope<'_> {
    fn when(&self, step: usize, values: &[StepValue]) -> Result<bool, Failure> {
        Ok(!self.evaluate("when", self.flow.steps[step].when.as_ref(), step, values)?.is_empty())
    }

    fn each(&self, step: usize, values: &[StepValue]) -> Result<String, Failure> {
        self.evaluate("each", self.flow.steps[step].each.as_ref(), step, values)
    }
}

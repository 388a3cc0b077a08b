//! Works out from a row's history which steps are done, and which calls come next.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::graph::{Graph, Node};
use super::history::{CallId, Entry, Output};
use super::{ITEMS_MAX, TOOL_CALLS_MAX};
use crate::domain::{Failure, Part, code};

/// Evaluates a step's `when` and `each` for one row. `steps` has the values so far.
pub trait Expressions {
    fn when(&self, step: usize, steps: &[StepValue]) -> Result<bool, Failure>;
    /// Returns the list as JSON.
    fn each(&self, step: usize, steps: &[StepValue]) -> Result<String, Failure>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum StepValue {
    /// It needs a step that is not done.
    #[default]
    Waiting,
    Running,
    Skipped,
    /// As JSON.
    Done(String),
}

impl StepValue {
    /// A skipped step's value is null. `None` until the step is over.
    pub fn json(&self) -> Option<&str> {
        match self {
            Self::Done(json) => Some(json),
            Self::Skipped => Some("null"),
            Self::Waiting | Self::Running => None,
        }
    }
}

/// What a row needs next.
#[derive(Debug, PartialEq)]
pub enum Plan {
    /// The calls that can be made now. There is at least one.
    Run(Vec<CallId>),
    Done,
    Fail {
        step: usize,
        failure: Failure,
    },
}

/// The value of each step of one row. It can always be worked out again from the history.
#[derive(Clone, Debug)]
pub struct FlowState {
    pub steps: Vec<StepValue>,
    /// For each step whose `each` has been evaluated: the items, as JSON.
    items: BTreeMap<usize, Vec<String>>,
}

type Entries = BTreeMap<CallId, Entry>;

impl FlowState {
    pub fn new(graph: &Graph) -> Self {
        Self { steps: vec![StepValue::Waiting; graph.nodes().len()], items: BTreeMap::new() }
    }

    /// The items of a step's `each`, as JSON.
    pub fn items(&self, step: usize) -> &[String] {
        self.items.get(&step).map_or(&[], Vec::as_slice)
    }

    pub fn item(&self, call: CallId) -> Option<&str> {
        self.items(call.step.into()).get(usize::from(call.item)).map(String::as_str)
    }

    /// Brings the steps' values up to date with `entries`, and says what comes next. If one step
    /// fails, the others still get their values.
    pub fn next(&mut self, graph: &Graph, entries: &Entries, row: &dyn Expressions) -> Plan {
        let (mut calls, mut failed) = (Vec::new(), None);
        for (step, node) in graph.in_order() {
            if let Err(failure) = self.advance(step, node, entries, row, &mut calls) {
                failed.get_or_insert(Plan::Fail { step, failure });
            }
        }
        failed.unwrap_or(if calls.is_empty() { Plan::Done } else { Plan::Run(calls) })
    }

    fn advance(
        &mut self,
        step: usize,
        node: &Node,
        entries: &Entries,
        row: &dyn Expressions,
        calls: &mut Vec<CallId>,
    ) -> Result<(), Failure> {
        let is_over = |needed: &usize| self.steps[*needed].json().is_some();
        if self.steps[step] == StepValue::Waiting && node.needs.iter().all(is_over) {
            self.steps[step] = self.start(step, node, row)?;
        }
        if self.steps[step] != StepValue::Running {
            return Ok(());
        }
        let count = if node.has_each { self.items(step).len() } else { 1 };
        let mut answers = Vec::new();
        for item in 0..count as u16 {
            let first = CallId { step: step as u16, item, ..CallId::default() };
            answers.extend(answer_of(first, node, entries, calls)?);
        }
        if answers.len() == count {
            let mut values: Vec<_> = answers.iter().map(|answer| json_of(answer, node)).collect();
            self.steps[step] = StepValue::Done(match node.has_each {
                true => format!("[{}]", values.join(",")),
                false => values.remove(0),
            });
        }
        Ok(())
    }

    fn start(
        &mut self,
        step: usize,
        node: &Node,
        row: &dyn Expressions,
    ) -> Result<StepValue, Failure> {
        let runs = if node.has_condition {
            row.when(step, &self.steps)?
        } else {
            node.needs.iter().all(|needed| self.steps[*needed] != StepValue::Skipped)
        };
        if !runs {
            return Ok(StepValue::Skipped);
        }
        if node.has_each {
            self.items.insert(step, items_of(&row.each(step, &self.steps)?)?);
        }
        Ok(StepValue::Running)
    }
}

/// The items of the list that an `each` has given, as JSON.
pub fn items_of(json: &str) -> Result<Vec<String>, Failure> {
    let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| {
        let message = format!(
            "`each` must give a list, and gave {json:.100}; to go over an answer, give its step a schema"
        );
        Failure::new(code::BAD_INPUT, message)
    })?;
    if items.len() > ITEMS_MAX {
        let message = format!(
            "`each` gave {} items, and the limit is {ITEMS_MAX}; make the items rows of a job of their own",
            items.len()
        );
        return Err(Failure::new(code::TOO_MANY_ITEMS, message));
    }
    Ok(items.into_iter().map(|item| item.get().to_owned()).collect())
}

/// Follows one item through its turns and returns its answer. If it has none yet, adds the calls
/// that it needs to `calls`.
fn answer_of<'a>(
    mut call: CallId,
    node: &Node,
    entries: &'a Entries,
    calls: &mut Vec<CallId>,
) -> Result<Option<&'a Output>, Failure> {
    loop {
        let tool_calls = match entries.get(&call).map(|entry| &entry.output) {
            Some(Output::ToolCalls(parts)) => Part::tool_calls(parts).count(),
            Some(answer) => return Ok(Some(answer)),
            None => {
                calls.push(call);
                return Ok(None);
            }
        };
        check_turn(call, node, tool_calls)?;
        let known = calls.len();
        let asked = (0..tool_calls as u16).map(|number| CallId { tool_call: Some(number), ..call });
        calls.extend(asked.filter(|asked| !entries.contains_key(asked)));
        if calls.len() > known {
            return Ok(None);
        }
        call.turn += 1;
    }
}

/// The tools of the last turn are not run, since no model call would read their results.
fn check_turn(call: CallId, node: &Node, tool_calls: usize) -> Result<(), Failure> {
    let message = if call.turn + 1 >= node.max_turns {
        format!(
            "the model was still calling tools after {} turns; raise `max_turns`",
            node.max_turns
        )
    } else if tool_calls > TOOL_CALLS_MAX {
        format!(
            "the model made {tool_calls} tool calls in one turn, and the limit is {TOOL_CALLS_MAX}; ask it for fewer"
        )
    } else {
        return Ok(());
    };
    Err(Failure::new(code::TOO_MANY_TURNS, message))
}

fn json_of(answer: &Output, node: &Node) -> String {
    let is_json = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    match answer {
        Output::Answer(json) if node.has_schema => json.clone(),
        // Valid JSON has line breaks only between its tokens.
        Output::ToolResult { content, .. } if is_json(content) => {
            content.trim().replace(['\r', '\n'], "")
        }
        Output::Answer(text) | Output::ToolResult { content: text, .. } => {
            // With room for the escapes, since growing would double what the row holds.
            let mut json = Vec::with_capacity(text.len() + text.len() / 16 + 2);
            serde_json::to_writer(&mut json, text).expect("writing to memory cannot fail");
            String::from_utf8(json).expect("JSON is UTF-8")
        }
        Output::ToolCalls(_) => "null".into(),
    }
}

//! A job's steps, compiled, with the order that the names in their templates imply.

use std::sync::LazyLock;

use super::CompiledSpec;
use super::arguments::{Arguments, json_of};
use crate::domain::{Graph, GraphError, ModelStep, Node, OutputFormat, Spec, StepAction, StepSpec};
use crate::input::Kind;
use crate::template::Template;

pub struct Flow {
    pub graph: Graph,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub name: String,
    pub(super) when: Option<Template>,
    pub(super) each: Option<Template>,
    pub action: Action,
    /// The columns whose values decide what the step asks.
    pub(super) columns: Columns,
    /// How many earlier steps make exactly the same request. Each gets an answer of its own.
    pub twins: u32,
    /// The first step with the same model and settings, whose requests could equal this one's.
    pub first_with_same_settings: usize,
}

pub enum Action {
    /// The one step of a job with a single prompt, of a reduce, or of an OpenAI batch file.
    Single,
    Model {
        settings: Box<ModelStep>,
        prompt: Box<CompiledSpec>,
        reads_other_steps: bool,
    },
    Tool {
        name: String,
        arguments: Arguments,
    },
}

#[derive(Clone, Default)]
pub(super) struct Columns {
    pub names: Vec<String>,
    pub whole_row: bool,
    /// Some of them are the columns of the steps that it reads.
    pub are_inherited: bool,
}

impl Flow {
    pub fn single() -> &'static Self {
        static SINGLE: LazyLock<Flow> = LazyLock::new(|| {
            let step = Step {
                name: String::new(),
                when: None,
                each: None,
                action: Action::Single,
                columns: Columns::default(),
                twins: 0,
                first_with_same_settings: 0,
            };
            let graph = Graph::new(vec![Node::default()]).expect("one step makes no cycle");
            Flow { graph, steps: vec![step] }
        });
        &SINGLE
    }

    pub fn is_single(&self) -> bool {
        matches!(self.steps[0].action, Action::Single)
    }

    /// Whether any step names this column. A step of that name would hide it.
    pub(super) fn uses_column(&self, name: &str) -> bool {
        self.steps.iter().all(|step| step.name != name)
            && self.steps.iter().flat_map(Step::templates).any(|template| template.uses(name))
    }

    pub(super) fn new(spec: &Spec) -> Result<Self, String> {
        let place_of = |name: &str| spec.steps.iter().position(|step| step.name == name);
        let (mut steps, mut nodes) = (Vec::new(), Vec::new());
        for (place, source) in spec.steps.iter().enumerate() {
            let mut step = Step::new(source, spec)
                .map_err(|error| format!("step `{}`: {error}", source.name))?;
            let is_twin = |earlier: &&StepSpec| earlier.action == source.action;
            step.twins = spec.steps[..place].iter().filter(is_twin).count() as u32;
            step.first_with_same_settings =
                spec.steps.iter().position(|it| have_same_settings(it, source)).unwrap_or(place);
            let mut needs: Vec<_> =
                step.templates().flat_map(Template::variable_names).filter_map(place_of).collect();
            needs.sort_unstable();
            needs.dedup();
            let settings = source.model_step();
            nodes.push(Node {
                needs,
                has_condition: source.when.is_some(),
                has_each: source.each.is_some(),
                has_schema: settings
                    .is_some_and(|it| matches!(it.output_format, Some(OutputFormat::Schema(_)))),
                max_turns: settings.map_or(1, |settings| settings.max_turns),
            });
            steps.push(step);
        }
        let graph =
            Graph::new(nodes).map_err(|GraphError::Cycle(cycle)| describe_cycle(&cycle, &steps))?;
        for (place, _) in graph.in_order() {
            steps[place].columns = columns_of(&steps[place], &steps);
        }
        Ok(Self { graph, steps })
    }
}

fn have_same_settings(one: &StepSpec, other: &StepSpec) -> bool {
    let [one, other] = [one, other].map(|step| {
        let ModelStep { provider, model, max_tokens, params, output_format, tools, .. } =
            step.model_step()?;
        Some((provider, model, max_tokens, params, output_format, tools))
    });
    one == other
}

fn describe_cycle(cycle: &[usize], steps: &[Step]) -> String {
    let names: Vec<_> =
        cycle.iter().chain(&cycle[..1]).map(|step| format!("`{}`", steps[*step].name)).collect();
    format!(
        "step {} would wait for itself ({}); remove one of these references or, if you meant a column of that name, rename the step",
        names[0],
        names.join(" uses ")
    )
}

/// `steps` already has the columns of those that `step` needs. Its `when` is left out: that decides
/// whether the step asks, and not what.
fn columns_of(step: &Step, steps: &[Step]) -> Columns {
    let mut columns = Columns::default();
    for template in step.action.templates().into_iter().chain(&step.each) {
        columns.whole_row |= template.uses_whole_row();
        for name in template.variable_names().filter(|name| step.each.is_none() || *name != "item")
        {
            match steps.iter().find(|other| other.name == name) {
                Some(other) => {
                    columns.names.extend_from_slice(&other.columns.names);
                    columns.whole_row |= other.columns.whole_row;
                    columns.are_inherited = true;
                }
                None => columns.names.push(name.to_owned()),
            }
        }
    }
    // A prompt that names nothing gets the row's text appended.
    columns.whole_row |= columns.names.is_empty();
    columns.names.sort_unstable();
    columns.names.dedup();
    columns
}

impl Step {
    fn new(source: &StepSpec, job: &Spec) -> Result<Self, String> {
        let condition = |when| Template::exact(&format!("{{% if {when} %}}true{{% endif %}}"));
        let when = source.when.as_deref().map(condition).transpose();
        let each = source.each.as_deref().map(json_of).transpose();
        Ok(Self {
            name: source.name.clone(),
            when: when.map_err(|error| {
                format!("in `when`, which is an expression without braces: {error}")
            })?,
            each: each.map_err(|error| {
                format!("in `each`, which is an expression without braces: {error}")
            })?,
            action: Action::new(source, job)?,
            columns: Columns::default(),
            twins: 0,
            first_with_same_settings: 0,
        })
    }

    /// Whether its requests can be worked out from the input alone.
    pub fn is_known_from_input(&self) -> bool {
        !self.columns.are_inherited
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.action.templates().into_iter().chain(&self.when).chain(&self.each)
    }
}

impl Action {
    fn new(source: &StepSpec, job: &Spec) -> Result<Self, String> {
        let settings = match &source.action {
            StepAction::Model(settings) => settings.clone(),
            StepAction::Tool { name, arguments } => {
                let arguments = Arguments::new(arguments)
                    .map_err(|error| format!("in `arguments`: {error}"))?;
                return Ok(Self::Tool { name: name.clone(), arguments });
            }
        };
        let prompt = CompiledSpec::new(job.of_step(&settings));
        prompt.check()?;
        let is_from_flow = |name: &str| {
            (name == "item" && source.each.is_some())
                || job.steps.iter().any(|step| step.name == name)
        };
        let reads_other_steps =
            prompt.template(Some(Kind::Table))?.variable_names().any(is_from_flow);
        Ok(Self::Model { settings, prompt: Box::new(prompt), reads_other_steps })
    }

    fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Single => Vec::new(),
            Self::Model { prompt, .. } => prompt.row_templates().collect(),
            Self::Tool { arguments, .. } => arguments.templates(),
        }
    }

    /// The kind of input to render its prompt as. A document's chunk is appended only to a prompt
    /// that has no other step's value to work on.
    pub fn kind_for(&self, input: Option<Kind>) -> Option<Kind> {
        match self {
            Self::Model { reads_other_steps: true, .. } => Some(Kind::Table),
            _ => input,
        }
    }
}

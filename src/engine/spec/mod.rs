//! A job's spec, compiled: its templates, and the validator of its answers.

mod arguments;
mod flow;
mod scope;
mod system;
mod validator;

use std::hash::{Hash, Hasher};

pub use self::flow::{Action, Flow};
pub use self::scope::RowScope;
use self::system::SystemPrompt;

use self::validator::Validator;
use crate::domain::Spec;
use crate::input::{Kind, PageStart, add_variables};
use crate::template::Template;

/// A spec with its templates compiled.
pub struct CompiledSpec {
    pub spec: Spec,
    /// A prompt may be valid for only one kind of input, so its error is kept until that kind turns
    /// up.
    documents: Result<Template, String>,
    tables: Result<Template, String>,
    reduce: Result<Template, String>,
    system: Result<SystemPrompt, String>,
    /// `None` for a single prompt.
    flow: Result<Option<Flow>, String>,
    validator: Result<Option<Validator>, String>,
    /// Some parameters, such as `tools`, are input to the model.
    params_bytes: usize,
}

/// What the templates give for one row.
pub struct Prompt {
    pub text: String,
    /// Set only if the system prompt varies by row. [`CompiledSpec::system_for`] covers both cases.
    pub system: Option<String>,
}

/// This hash is used to number identical prompts, and those numbers are part of stored cache keys.
/// So it must not change: a prompt without its own system text hashes as its text alone.
impl Hash for Prompt {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.text.hash(hasher);
        self.system.iter().for_each(|system| system.hash(hasher));
    }
}

impl CompiledSpec {
    pub fn new(spec: Spec) -> Self {
        let system = SystemPrompt::new(&spec);
        let system_varies = matches!(system, Ok(SystemPrompt::ByRow(_)));
        let params = spec.params.iter().map(|(name, value)| name.len() + value.to_string().len());
        let compile = |source: &Option<String>, kind| {
            let template = Template::new(source.as_deref(), kind).map_err(|e| e.to_string())?;
            Ok(if system_varies { template.allowing_no_column() } else { template })
        };
        Self {
            documents: compile(&spec.prompt, Kind::Document),
            tables: compile(&spec.prompt, Kind::Table),
            reduce: compile(&spec.reduce, Kind::Document),
            flow: (!spec.steps.is_empty()).then(|| Flow::new(&spec)).transpose(),
            validator: spec.output_format.as_ref().map(Validator::new).transpose(),
            system,
            params_bytes: params.sum(),
            spec,
        }
    }

    /// Finds the errors that do not depend on the input.
    pub fn check(&self) -> Result<(), String> {
        self.flow.as_ref()?;
        self.validator.as_ref()?;
        self.system.as_ref()?;
        self.template(Some(Kind::Table)).or(self.template(Some(Kind::Document)))?;
        let checked = self.template(None).and_then(|template| {
            template
                .check_first_row(r#"{"text":"an answer","source":"a file"}"#)
                .map_err(|error| error.to_string())
        });
        checked.map_err(|error| format!("in the reduce template: {error}"))
    }

    /// The prompt for this kind of input. `None` asks for the reduce's.
    pub fn template(&self, kind: Option<Kind>) -> Result<&Template, String> {
        let template = match kind {
            Some(Kind::Document) => &self.documents,
            Some(Kind::Table | Kind::BatchFile) => &self.tables,
            None => &self.reduce,
        };
        template.as_ref().map_err(Clone::clone)
    }

    /// The steps that a chunk of this kind goes through. Submit has refused a flow that is not valid.
    pub fn flow(&self, kind: Option<Kind>) -> &Flow {
        match (&self.flow, kind) {
            (Ok(Some(flow)), Some(_)) => flow,
            _ => Flow::single(),
        }
    }

    /// The templates that are rendered for each row of a table.
    fn row_templates(&self) -> impl Iterator<Item = &Template> {
        let system = match &self.system {
            Ok(SystemPrompt::ByRow(template)) => Some(&**template),
            _ => None,
        };
        self.tables.iter().chain(system)
    }

    /// Finds errors that rendering this row could miss, such as an unknown name in a branch that it
    /// skips.
    pub fn check_first_row(&self, kind: Kind, row_json: &str) -> Result<(), String> {
        self.system.as_ref()?.check_first_row(row_json)?;
        self.template(Some(kind))?.check_first_row(row_json).map_err(|error| error.to_string())
    }

    pub fn render(&self, kind: Option<Kind>, row_json: &str) -> Result<Prompt, String> {
        let text = self.template(kind)?.render(row_json).map_err(|error| error.to_string())?;
        Ok(Prompt { text, system: self.system.as_ref()?.render(row_json)? })
    }

    /// The system prompt to send with `prompt`.
    pub fn system_for<'a>(&'a self, prompt: &'a Prompt) -> Option<&'a str> {
        match &self.system {
            Ok(SystemPrompt::Fixed(text)) => text.as_deref(),
            _ => prompt.system.as_deref(),
        }
    }

    /// Adds to a document's chunk the variables that say where it is from, if the job uses any.
    /// `kind` is as for [`Self::template`].
    pub fn with_origin(
        &self,
        kind: Option<Kind>,
        row_json: String,
        source: &str,
        pages: &[PageStart],
    ) -> String {
        let uses = |name: &str| match kind {
            None => self.reduce.as_ref().is_ok_and(|reduce| reduce.uses(name)),
            Some(Kind::Document) => {
                self.row_templates().any(|template| template.uses(name))
                    || self.flow(kind).uses_column(name)
            }
            Some(Kind::Table | Kind::BatchFile) => false,
        };
        add_variables(row_json, source, pages, uses)
    }

    /// `None` if the job has no schema or choices. Invalid ones were refused at submit.
    pub fn validator(&self) -> Option<&Validator> {
        self.validator.as_ref().ok()?.as_ref()
    }

    pub fn has_system_by_row(&self) -> bool {
        matches!(self.system, Ok(SystemPrompt::ByRow(_)))
    }

    /// The size of all the text that a request with this prompt sends.
    pub fn request_bytes(&self, prompt: &Prompt) -> u64 {
        let system = self.system_for(prompt).map_or(0, str::len);
        let schema = self.validator().map_or(0, Validator::bytes);
        (prompt.text.len() + system + schema + self.params_bytes) as u64
    }

    /// Like [`Self::request_bytes`], plus the longest correction that a retry could add.
    pub fn request_bytes_max(&self, prompt: &Prompt) -> u64 {
        self.request_bytes(prompt)
            + self.validator().map_or(0, Validator::correction_bytes_max) as u64
    }
}

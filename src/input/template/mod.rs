//! Rows to prompts, through Jinja templates that may come from strangers.

mod analysis;
mod error;
mod sandbox;
mod scope;
mod shape;

use minijinja::{Environment, ErrorKind};

use super::limits::{PROMPT_BYTES_MAX, TEMPLATE_BYTES_MAX};
use super::source::Kind;
use analysis::Variables;
pub use error::TemplateError;
use scope::Record;

const SUMMARISE: &str = "Summarise the following text concisely, keeping its key facts.";
const NAME: &str = "prompt";

/// A compiled prompt template.
#[derive(Debug)]
pub struct Template {
    kind: Kind,
    /// Absent for a table whose rows are prompts already.
    jinja: Option<(Environment<'static>, Variables)>,
}

impl Template {
    /// Without a source, documents are summarised and tables send their `prompt` column.
    pub fn new(source: Option<&str>, kind: Kind) -> Result<Self, TemplateError> {
        let source = source.or((kind == Kind::Document).then_some(SUMMARISE));
        Ok(Self { kind, jinja: source.map(compile).transpose()? })
    }

    pub fn render(&self, row_json: &str) -> Result<String, TemplateError> {
        let record = Record::parse(row_json)?;
        let prompt = match &self.jinja {
            None => record
                .text_of("prompt")?
                .ok_or_else(|| TemplateError::NoPrompt { columns: record.names() })?,
            Some((jinja, variables)) if variables.is_empty() => {
                self.append_text(evaluate(jinja, variables, &record)?, &record)?
            }
            Some((jinja, variables)) => evaluate(jinja, variables, &record)?,
        };
        if prompt.len() > PROMPT_BYTES_MAX {
            return Err(TemplateError::PromptTooLarge);
        }
        if prompt.trim_start().is_empty() {
            return Err(TemplateError::Empty);
        }
        Ok(prompt)
    }

    /// Catches what rendering one row can miss: an unknown variable in a branch that the row does
    /// not take, and a prompt that would be the same for every row.
    pub fn check_first_row(&self, row_json: &str) -> Result<(), TemplateError> {
        let record = Record::parse(row_json)?;
        if let Some((_, variables)) = &self.jinja {
            record.require(variables)?;
            if !variables.is_empty() && !record.supplies_any(variables) {
                return Err(TemplateError::NoColumn { columns: record.names() });
            }
        }
        self.render(row_json).map(drop)
    }

    fn append_text(&self, prompt: String, record: &Record) -> Result<String, TemplateError> {
        let has_one_text = self.kind == Kind::Document || matches!(record, Record::Bare(_));
        let Some(text) = record.text_of("text")?.filter(|_| has_one_text) else {
            return Err(TemplateError::NoColumn { columns: record.names() });
        };
        let prompt = prompt.trim_end_matches(['\r', '\n']);
        Ok(if prompt.is_empty() { text } else { [prompt, "\n\n", &text].concat() })
    }
}

fn compile(source: &str) -> Result<(Environment<'static>, Variables), TemplateError> {
    if source.len() > TEMPLATE_BYTES_MAX {
        return Err(TemplateError::TooLarge);
    }
    let mut jinja = sandbox::environment()?;
    let (metered, variables) = analysis::analyse(source, &jinja)?;
    jinja.add_template_owned(NAME, metered)?;
    Ok((jinja, variables))
}

fn evaluate(
    jinja: &Environment,
    variables: &Variables,
    record: &Record,
) -> Result<String, TemplateError> {
    jinja.get_template(NAME)?.render(record.scope(variables)?).or_else(|error| {
        if error.kind() == ErrorKind::UndefinedError {
            record.require(variables)?;
        }
        Err(error.into())
    })
}

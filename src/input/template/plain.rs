//! Templates of only text and `{{column}}`. Most are, and filling them needs no Jinja engine.

use minijinja::machinery::ast::Stmt;

use super::error::TemplateError;
use super::scope::Record;
use super::syntax::variable_name;
use crate::input::limits::PROMPT_BYTES_MAX;

/// Each part looks its column up, where Jinja looks each column up once.
const PARTS_MAX: usize = 64;

#[derive(Debug)]
pub struct Plain(Vec<Part>);

#[derive(Debug)]
enum Part {
    Text(String),
    Column(String),
}

impl Plain {
    pub fn of(tree: &Stmt) -> Option<Self> {
        let Stmt::Template(template) = tree else { return None };
        let parts = template.children.iter().map(|statement| match statement {
            Stmt::EmitRaw(text) => Some(Part::Text(text.raw.to_owned())),
            Stmt::EmitExpr(emit) => Some(Part::Column(variable_name(&emit.expr)?.to_owned())),
            _ => None,
        });
        parts.collect::<Option<Vec<_>>>().filter(|parts| parts.len() <= PARTS_MAX).map(Self)
    }

    /// None if the row lacks a column, which is left for Jinja to report.
    pub fn fill(&self, record: &Record) -> Result<Option<String>, TemplateError> {
        let mut prompt = String::with_capacity(256);
        for part in &self.0 {
            match part {
                Part::Text(text) => prompt += text,
                Part::Column(name) => match record.text_of(name)? {
                    Some(text) => prompt += &text,
                    None => return Ok(None),
                },
            }
            if prompt.len() > PROMPT_BYTES_MAX {
                return Err(TemplateError::PromptTooLarge);
            }
        }
        Ok(Some(prompt))
    }
}

//! Reads and checks the whole input before anything is stored, so bad input costs nothing.

use super::repeats::Repeats;
use super::{JobOrder, Pager};
use crate::domain::{Digest, Reuse, tokens_likely};
use crate::engine::{Error, Result};
use crate::input::{InputError, Row, Source};
use crate::records::{PageRow, SourceSpan};

const CHUNKS_MAX: u32 = 10_000_000;

/// An input that is ready to submit.
pub struct Prepared {
    pub(in crate::engine) pages: Pager,
    pub(in crate::engine) sources: Vec<SourceSpan>,
    pub(super) digest: Digest,
    pub estimate: Estimate,
}

/// What an input will send, not counting a reduce.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    pub chunks: u32,
    pub first_prompt: String,
    pub input_tokens: u64,
    pub prompt_bytes_max: u64,
}

impl JobOrder {
    /// [`JobOrder::prepare`] on a thread that may block.
    pub async fn prepare_aside(
        &self,
        sources: impl IntoIterator<Item = Result<Source, InputError>> + Send + 'static,
    ) -> Result<Prepared> {
        let order = self.clone();
        let prepared = tokio::task::spawn_blocking(move || order.prepare(sources)).await;
        prepared.unwrap_or_else(|error| {
            Err(Error::Invalid(format!("reading the input failed: {error}")))
        })
    }

    /// Blocks for as long as reading takes.
    pub fn prepare(
        &self,
        sources: impl IntoIterator<Item = Result<Source, InputError>>,
    ) -> Result<Prepared> {
        let mut reading = Reading {
            order: self,
            pages: Pager::starting_at(0),
            hasher: blake3::Hasher::new(),
            unhashed: Vec::new(),
            repeats: (self.terms.reuse != Reuse::Off).then(Repeats::default),
            estimate: Estimate::default(),
        };
        let mut spans = Vec::new();
        let mut sources = sources.into_iter();
        while reading.rows_wanted() > 0
            && let Some(source) = sources.next()
        {
            spans.push(reading.add_source(source?)?);
        }
        if spans.is_empty() {
            return Err(Error::Invalid("the input is empty; give at least one file or row".into()));
        }
        let digest = reading.hasher.update(&reading.unhashed).finalize().into();
        let estimate = Estimate { chunks: reading.pages.next_index(), ..reading.estimate };
        Ok(Prepared { pages: reading.pages, sources: spans, digest, estimate })
    }
}

struct Reading<'a> {
    order: &'a JobOrder,
    pages: Pager,
    hasher: blake3::Hasher,
    /// BLAKE3 is several times faster on long slices than row by row.
    unhashed: Vec<u8>,
    repeats: Option<Repeats>,
    estimate: Estimate,
}

impl Reading<'_> {
    fn rows_wanted(&self) -> usize {
        (self.order.limit.unwrap_or(u32::MAX) - self.pages.next_index()) as usize
    }

    fn add_source(&mut self, Source { name, kind, rows }: Source) -> Result<SourceSpan> {
        let order = self.order;
        let template = order.brief.template(Some(kind)).map_err(Error::Invalid)?;
        let first = self.pages.next_index();
        self.hash(&format!("{kind:?} {name:?}"));
        for (nth, row) in rows.take(self.rows_wanted()).enumerate() {
            let Row { json, line } = row?;
            let checked = if nth == 0 { template.check_first_row(&json) } else { Ok(()) };
            let prompt = checked.and_then(|()| template.render(&json)).map_err(|error| {
                let place =
                    line.map_or_else(|| format!("item {}", nth + 1), |line| format!("line {line}"));
                Error::Invalid(format!("{name}, {place}: {error}"))
            })?;
            self.add_row(json, prompt)?;
        }
        let positions = first..self.pages.next_index();
        Ok(SourceSpan { name, kind, frontier: positions.clone(), positions })
    }

    fn add_row(&mut self, json: String, prompt: String) -> Result<()> {
        let index = self.pages.next_index();
        if index == CHUNKS_MAX {
            return Err(Error::Invalid(format!(
                "the input has over {CHUNKS_MAX} chunks; split it into several jobs"
            )));
        }
        let bytes = self.order.brief.request_bytes(&prompt);
        self.estimate.input_tokens += tokens_likely(bytes);
        self.estimate.prompt_bytes_max = self.estimate.prompt_bytes_max.max(bytes);
        let repeat = self.repeats.as_mut().map_or(0, |repeats| repeats.number(&prompt));
        if index == 0 {
            self.estimate.first_prompt = prompt;
        }
        self.hash(&json);
        self.pages.push(PageRow { json, repeat })
    }

    fn hash(&mut self, line: &str) {
        const BLOCK: usize = 64 * 1024;
        self.unhashed.extend_from_slice(line.as_bytes());
        self.unhashed.push(b'\n');
        if self.unhashed.len() >= BLOCK {
            let whole_blocks = self.unhashed.len() / BLOCK * BLOCK;
            self.hasher.update(&self.unhashed[..whole_blocks]);
            self.unhashed.drain(..whole_blocks);
        }
    }
}

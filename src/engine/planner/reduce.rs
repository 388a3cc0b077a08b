//! Plans the next round of a reduce: each file's latest answers, grouped in order.

use std::ops::Range;

use super::Planner;
use crate::domain::{InputSize, Job, Planned};
use crate::engine::error::{Error, Result};
use crate::engine::job_data::read_ranges;
use crate::engine::spec::CompiledSpec;
use crate::engine::submit::PageWriter;
use crate::records::{Manifest, PageRow};

const SEPARATOR: &str = "\n\n";

impl Planner {
    pub(super) async fn plan_reduce(&self, job: &Job, size: InputSize) -> Result<Planned> {
        let (compiled, mut manifest) =
            (self.data.spec(job).await?, Manifest::clone(&*self.data.manifest(job).await?));
        let mut round = Round::new(&compiled, size);
        let mut last = true;
        for source in manifest.sources.iter_mut().filter(|source| source.frontier.len() > 1) {
            // A reduce never runs over missing answers; the other files go on without this one.
            if job.counters.failures > 0
                && self.data.first_unanswered(job, source.frontier.clone()).await?.is_some()
            {
                continue;
            }
            round.source.clone_from(&source.name);
            source.frontier = self.group_answers(job, source.frontier.clone(), &mut round).await?;
            last &= source.frontier.len() == 1;
        }
        let chunks = round.pages.next_index();
        if chunks == size.chunks {
            return Ok(Planned::NothingMore);
        }
        manifest.pages.extend(round.pages.store(&self.records, job.nonce).await?);
        let (manifest, write) = self.records.prepare_manifest(job.nonce, &manifest).await?;
        self.records.apply(&write).await?;
        let size = InputSize { manifest, chunks, request_bytes: round.prompt_bytes_max, ..size };
        Ok(Planned::Extended { size, last })
    }

    /// Returns the indices of the groups.
    async fn group_answers(
        &self,
        job: &Job,
        answers: Range<u32>,
        round: &mut Round<'_>,
    ) -> Result<Range<u32>> {
        let first = round.pages.next_index();
        for range in read_ranges(answers.clone()) {
            let mut chunks = self.data.answers(job, range).await?;
            while let Some((index, chunk)) = chunks.next().await? {
                // A row whose last step was skipped has no text.
                let chunk = chunk.ok_or(Error::NotFound)?;
                let text = self.data.text_of(Some(&chunk)).await?.unwrap_or_default();
                round.add(&text, index + 1 == answers.end)?;
            }
        }
        Ok(first..round.pages.next_index())
    }
}

/// Groups answers up to the chunk size, but always at least two, so that every round makes progress.
struct Round<'a> {
    compiled: &'a CompiledSpec,
    pages: PageWriter,
    prompt_bytes_max: u64,
    /// The name of the file whose answers are being grouped.
    source: String,
    group: String,
    members: usize,
    chars: usize,
}

impl<'a> Round<'a> {
    fn new(compiled: &'a CompiledSpec, size: InputSize) -> Self {
        let (pages, prompt_bytes_max) = (PageWriter::starting_at(size.chunks), size.request_bytes);
        let (source, group) = (String::new(), String::new());
        Self { compiled, pages, prompt_bytes_max, source, group, members: 0, chars: 0 }
    }

    fn add(&mut self, answer: &str, is_last: bool) -> Result<()> {
        let chars = answer.chars().count();
        // The last answer joins the group before it rather than stand alone.
        if self.members >= 2 && self.chars + chars > self.compiled.spec.chunk_size && !is_last {
            self.close_group()?;
        }
        if !self.group.is_empty() && !answer.is_empty() {
            self.group.push_str(SEPARATOR);
        }
        self.group.push_str(answer);
        self.members += 1;
        self.chars += chars + SEPARATOR.len();
        if is_last { self.close_group() } else { Ok(()) }
    }

    fn close_group(&mut self) -> Result<()> {
        let json = serde_json::json!({ "text": std::mem::take(&mut self.group) }).to_string();
        let json = self.compiled.with_origin(None, json, &self.source, &[]);
        (self.members, self.chars) = (0, 0);
        // A prompt that cannot be rendered fails its own chunk, when a worker tries.
        if let Ok(prompt) = self.compiled.render(None, &json) {
            self.prompt_bytes_max =
                self.prompt_bytes_max.max(self.compiled.request_bytes_max(&prompt));
        }
        self.pages.push(PageRow { json, ..PageRow::default() })
    }
}

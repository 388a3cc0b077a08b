//! Reads what a job has stored: its spec, manifest and rows, which are cached, and its answers.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::answers::Answers;
use super::error::{Error, Result};
use super::spec::CompiledSpec;
use crate::domain::{Chunk, Entry, Job, ManifestId, Nonce};
use crate::records::{Cache, Manifest, Page, PageRow, Records, decode, keys};

const MB: u64 = 1 << 20;
const READ_AT_ONCE: usize = 256;

/// One row of a cached page.
pub struct RowRef {
    page: Arc<Page>,
    offset: usize,
}

impl Deref for RowRef {
    type Target = PageRow;

    fn deref(&self) -> &PageRow {
        &self.page[self.offset]
    }
}

/// Every method fails with [`Error::NotFound`] if the job has been deleted.
pub struct JobData {
    records: Records,
    specs: Cache<Nonce, CompiledSpec>,
    manifests: Cache<ManifestId, Manifest>,
    pages: Cache<(ManifestId, u32), Page>,
}

impl JobData {
    pub fn new(records: Records) -> Self {
        Self {
            records,
            specs: Cache::new(16 * MB),
            manifests: Cache::new(32 * MB),
            pages: Cache::new(4 * MB),
        }
    }

    pub async fn spec(&self, job: &Job) -> Result<Arc<CompiledSpec>> {
        let load = async || {
            let (spec, bytes) =
                self.records.read_large(&keys::spec(job.nonce)).await?.ok_or(Error::NotFound)?;
            // A compiled template takes several times the memory of its source.
            Ok((CompiledSpec::new(spec), 4096 + bytes * 4))
        };
        self.specs.get(job.nonce, load).await
    }

    pub async fn manifest(&self, job: &Job) -> Result<Arc<Manifest>> {
        let Some(size) = job.size else { return Ok(Arc::default()) };
        let address = keys::manifest(job.nonce, size.manifest);
        let load = async || self.records.read_large(&address).await?.ok_or(Error::NotFound);
        self.manifests.get(size.manifest, load).await
    }

    pub async fn row(&self, job: &Job, manifest: &Manifest, index: u32) -> Result<RowRef> {
        let (size, (first, payload)) =
            job.size.zip(manifest.page_of(index)).ok_or(Error::NotFound)?;
        let load = async || {
            let bytes = self.records.fetch(payload).await?.ok_or(Error::NotFound)?;
            let page: Page = decode(&bytes)?;
            let size = bytes.len() + page.len() * size_of::<PageRow>();
            Result::<_>::Ok((page, size))
        };
        let page = self.pages.get((size.manifest, *first), load).await?;
        let offset = (index - first) as usize;
        (offset < page.len()).then_some(RowRef { page, offset }).ok_or(Error::NotFound)
    }

    pub async fn first_unanswered(
        &self,
        job: &Job,
        indices: Range<u32>,
    ) -> Result<Option<(u32, Option<Chunk>)>> {
        let is_answered =
            |chunk: &Chunk| chunk.settlement().is_some_and(|settled| settled.verdict.is_success());
        for range in read_ranges(indices) {
            let found = self
                .chunks(job, range)
                .await?
                .find(|(_, chunk)| !chunk.as_ref().is_some_and(is_answered));
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub async fn chunks(
        &self,
        job: &Job,
        indices: Range<u32>,
    ) -> Result<impl Iterator<Item = (u32, Option<Chunk>)> + use<>> {
        let addresses = indices.clone().map(|index| keys::chunk(job.nonce, index)).collect();
        Ok(indices.zip(self.records.values(addresses).await?))
    }

    pub async fn history(&self, chunk: &Chunk) -> Result<Vec<Entry>> {
        self.records.read_history(chunk).await?.ok_or(Error::NotFound)
    }

    /// Like [`JobData::chunks`], for a caller that wants their answers.
    pub async fn answers(&self, job: &Job, indices: Range<u32>) -> Result<Answers<'_, u32>> {
        Ok(Answers::new(&self.records, self.chunks(job, indices).await?))
    }

    pub async fn text_of(&self, chunk: Option<&Chunk>) -> Result<Option<String>> {
        match chunk.and_then(Chunk::text) {
            Some(text) => Ok(Some(self.records.fetch_text(text).await?.ok_or(Error::NotFound)?)),
            None => Ok(None),
        }
    }
}

/// Splits `indices` into ranges that are each small enough to read at once.
pub fn read_ranges(indices: Range<u32>) -> impl Iterator<Item = Range<u32>> {
    let end = indices.end;
    indices.step_by(READ_AT_ONCE).map(move |start| start..end.min(start + READ_AT_ONCE as u32))
}

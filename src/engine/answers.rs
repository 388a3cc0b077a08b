//! Reading a job's stored chunks, for its readers and for its reduce.

use std::ops::Range;

use super::{Engine, Error, Result};
use crate::domain::{Chunk, Job};
use crate::records::keys;

const READ_AT_ONCE: usize = 256;

impl Engine {
    pub(super) async fn first_unanswered(
        &self,
        job: &Job,
        indices: Range<u32>,
    ) -> Result<Option<(u32, Option<Chunk>)>> {
        let is_answered =
            |chunk: &Chunk| chunk.settlement().is_some_and(|settled| settled.verdict.is_success());
        for batch in batches(indices) {
            let found = self
                .chunks(job, batch)
                .await?
                .find(|(_, chunk)| !chunk.as_ref().is_some_and(is_answered));
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub(super) async fn chunks(
        &self,
        job: &Job,
        indices: Range<u32>,
    ) -> Result<impl Iterator<Item = (u32, Option<Chunk>)> + use<>> {
        let addresses = indices.clone().map(|index| keys::chunk(job.nonce, index)).collect();
        Ok(indices.zip(self.records.values(addresses).await?))
    }

    pub(super) async fn text_of(&self, chunk: Option<&Chunk>) -> Result<Option<String>> {
        match chunk.and_then(Chunk::text) {
            Some(text) => Ok(Some(self.records.fetch_text(text).await?.ok_or(Error::NotFound)?)),
            None => Ok(None),
        }
    }
}

pub(super) fn batches(indices: Range<u32>) -> impl Iterator<Item = Range<u32>> {
    let end = indices.end;
    indices.step_by(READ_AT_ONCE).map(move |start| start..end.min(start + READ_AT_ONCE as u32))
}

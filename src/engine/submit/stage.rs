//! Puts a job's input in storage. Until the job is committed, a tombstone marks it for deletion.

use std::time::Duration;

use super::{CheckedRequest, Prepared, Submitter};
use crate::domain::{FileId, InputSize, Nonce, Timestamp};
use crate::engine::error::Result;
use crate::ports::{Expect, Write};
use crate::records::{INLINE_BYTES_MAX, Manifest, Records, SplitSettings, encode, keys};

/// The longest that a submit may take. The blobs of one that has died are deleted after twice as
/// long.
pub(super) const SUBMIT_TIME_MAX: Duration = Duration::from_secs(3600);

pub(super) enum Input {
    Split(Box<Prepared>),
    /// A worker will split it.
    Upload(FileId),
}

/// An input that has been stored, and the writes to commit together with its job.
pub(super) struct Staged {
    pub input_name: String,
    pub size: Option<InputSize>,
    pub writes: Vec<Write>,
    pub began: Timestamp,
    pub has_blobs: bool,
}

impl Submitter {
    pub(super) async fn stage(
        &self,
        checked: &CheckedRequest,
        input: &mut Input,
        nonce: Nonce,
    ) -> Result<Staged> {
        let (began, spec) = (self.clock.now(), encode(checked.spec()));
        let input_name = match input {
            Input::Split(input) => input.name(),
            Input::Upload(file) => {
                let start = checked.options.run_at.unwrap_or_default().max(began);
                self.uploads.keep_for(&checked.tenant, *file, start).await?
            }
        };
        let has_blobs = spec.len() > INLINE_BYTES_MAX
            || matches!(input, Input::Split(input) if !input.is_small());
        let mut writes = Vec::new();
        if has_blobs {
            self.records.put_tombstone(nonce, began + SUBMIT_TIME_MAX * 2, Expect::Absent).await?;
            writes.push(keys::tombstone(nonce).delete(Expect::Anything));
        }
        let spec = self.records.store_large(nonce, spec).await?;
        writes.push(self.records.prepare(keys::spec(nonce), &spec, Expect::Anything).write);
        let size = match input {
            Input::Split(input) => {
                let (size, manifest) = input.store(&self.records, nonce).await?;
                writes.push(manifest);
                Some(size)
            }
            Input::Upload(file) => {
                let settings = SplitSettings {
                    file: *file,
                    encoding: checked.read.encoding.clone(),
                    limit: checked.limit,
                    endpoint: checked.endpoint,
                    skip_unreadable: checked.read.skip_unreadable,
                    shaping_setting: checked.shaping_setting.clone(),
                    price: checked.price,
                    claim: None,
                };
                writes.push(
                    self.records
                        .prepare(keys::split_settings(nonce), &settings, Expect::Anything)
                        .write,
                );
                None
            }
        };
        Ok(Staged { input_name, size, writes, began, has_blobs })
    }
}

impl Prepared {
    fn name(&self) -> String {
        match &self.sources[..] {
            [] => String::new(),
            [only] => only.name.clone(),
            [first, others @ ..] => format!("{} and {} more", first.name, others.len()),
        }
    }

    /// Whether storing it writes no blob.
    fn is_small(&self) -> bool {
        self.pages.is_small() && self.sources.len() <= 1 && self.warnings.is_empty()
    }

    /// Stores the pages, and prepares the write of the manifest that lists them.
    pub(super) async fn store(
        &mut self,
        records: &Records,
        nonce: Nonce,
    ) -> Result<(InputSize, Write)> {
        let pages = self.pages.store(records, nonce).await?;
        let sources = std::mem::take(&mut self.sources);
        let manifest = Manifest { pages, sources, warnings: self.warnings.clone() };
        let (manifest, write) = records.prepare_manifest(nonce, &manifest).await?;
        let (chunks, request_bytes) = (self.estimate.chunks, self.estimate.typical_request_bytes());
        Ok((InputSize { manifest, positions: chunks, chunks, request_bytes }, write))
    }
}

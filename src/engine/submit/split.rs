//! A worker's part of submitting an upload: it reads the file and splits it into the job's chunks.

use std::iter;

use super::{CheckedRequest, Prepared, Repeat, Submitter};
use crate::domain::{Failure, Job, JobOptions, Planned, code};
use crate::engine::error::{Error, Result};
use crate::input::{ReadOptions, open_reader};
use crate::records::{SplitSettings, keys};

impl Submitter {
    pub async fn split_upload(&self, job: &Job) -> Result<Planned> {
        tracing::info!(job_id = %job.id, "splitting an upload");
        let (mut input, options) = match self.read_upload_of(job).await {
            Ok(read) => read,
            Err(error @ (Error::Storage(_) | Error::NotFound)) => return Err(error),
            Err(error) => {
                return Ok(Planned::Impossible(Failure::new(code::BAD_INPUT, error.to_string())));
            }
        };
        let (size, write) = input.store(&self.records, job.nonce).await?;
        self.records.apply(&write).await?;
        if options.is_batch_file() {
            return Ok(Planned::BatchFile { size, options: Box::new(options) });
        }
        Ok(Planned::Extended { size, last: !job.origin.reduces })
    }

    async fn read_upload_of(&self, job: &Job) -> Result<(Prepared, JobOptions)> {
        let SplitSettings {
            file,
            encoding,
            limit,
            endpoint,
            skip_unreadable,
            shaping_setting,
            price,
            claim: _,
        } = self.records.value(&keys::split_settings(job.nonce)).await?.ok_or(Error::NotFound)?;
        let compiled = self.data.spec(job).await?;
        let read = ReadOptions {
            chunk_size: compiled.spec.chunk_size,
            encoding,
            skip_unreadable,
            ..ReadOptions::default()
        };
        let checked = CheckedRequest {
            tenant: job.origin.tenant.clone(),
            user_id: job.origin.user_id.clone(),
            name: job.origin.name.clone(),
            options: job.options.clone(),
            read: read.clone(),
            limit,
            repeat: Repeat::WhileUnfinished,
            endpoint,
            sends_in_background: false,
            shaping_setting,
            unless_batch_file: Ok(()),
            setup: self.setup.clone(),
            policy: self.policies.get(&job.origin.tenant).await?,
            checked_at: self.clock.now(),
            price,
            compiled,
            request: job.origin.fingerprint,
            calls: job.origin.fingerprint,
            calls_anywhere: job.origin.fingerprint,
        };
        let open = |mut name: String, content| {
            // OpenAI takes a batch under any name.
            if endpoint.is_some() && !name.ends_with(".jsonl") {
                name += ".jsonl";
            }
            iter::once_with(move || open_reader(&name, Box::new(content), &read))
        };
        let input = self.prepare_upload(&checked, file, open).await?;
        let options = checked.options_for(&input)?;
        Ok((input, options))
    }
}

//! A worker's part of submitting an upload: reading it, and making its chunks the job's.

use std::iter;

use super::{JobOrder, Prepared, Repeat};
use crate::domain::{Failure, Job, Planned, code};
use crate::engine::{Engine, Error, Result};
use crate::input::{ReadOptions, open_reader};
use crate::records::{Intake, keys};

impl Engine {
    pub(in crate::engine) async fn plan_upload(&self, job: &Job) -> Result<Planned> {
        let mut input = match self.read_upload_of(job).await {
            Ok(input) => input,
            Err(error @ (Error::Storage(_) | Error::NotFound)) => return Err(error),
            Err(error) => {
                return Ok(Planned::Impossible(Failure::new(code::BAD_INPUT, error.to_string())));
            }
        };
        let (extent, write) = self.store_input(&mut input, job.nonce).await?;
        self.records.apply(&write).await?;
        Ok(Planned::Extended { extent, last: !job.origin.reduces })
    }

    async fn read_upload_of(&self, job: &Job) -> Result<Prepared> {
        let Intake { file, encoding, limit } =
            self.records.value(&keys::intake(job.nonce)).await?.ok_or(Error::NotFound)?;
        let brief = self.brief(job).await?;
        let read = ReadOptions { chunk_size: brief.spec.chunk_size, encoding };
        let order = JobOrder {
            tenant: job.origin.tenant.clone(),
            user_id: job.origin.user_id.clone(),
            terms: job.terms.clone(),
            read: read.clone(),
            limit,
            repeat: Repeat::WhileUnfinished,
            brief,
            request: job.origin.fingerprint,
            calls: job.origin.fingerprint,
        };
        let open = |name: String, content| {
            iter::once_with(move || open_reader(&name, Box::new(content), &read))
        };
        self.prepare_upload(&order, file, open).await
    }
}

//! A worker's part of submitting an upload: reading it, and making its chunks the job's.

use std::iter;

use super::{JobOrder, Prepared, Repeat};
use crate::domain::{Failure, Job, Planned, Terms, code};
use crate::engine::{Engine, Error, Result};
use crate::input::{ReadOptions, open_reader};
use crate::records::{Intake, keys};

impl Engine {
    pub(in crate::engine) async fn plan_upload(&self, job: &Job) -> Result<Planned> {
        let (mut input, terms) = match self.read_upload_of(job).await {
            Ok(read) => read,
            Err(error @ (Error::Storage(_) | Error::NotFound)) => return Err(error),
            Err(error) => {
                return Ok(Planned::Impossible(Failure::new(code::BAD_INPUT, error.to_string())));
            }
        };
        let (extent, write) = self.store_input(&mut input, job.nonce).await?;
        self.records.apply(&write).await?;
        if terms.is_batch() {
            return Ok(Planned::Batch { extent, terms: Box::new(terms) });
        }
        Ok(Planned::Extended { extent, last: !job.origin.reduces })
    }

    async fn read_upload_of(&self, job: &Job) -> Result<(Prepared, Terms)> {
        let Intake { file, encoding, limit, endpoint, skip_unreadable, shaping_setting, price } =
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
            endpoint,
            skip_unreadable,
            shaping_setting,
            unless_batch: Ok(()),
            policy: self.policy(&job.origin.tenant).await?,
            price,
            brief,
            request: job.origin.fingerprint,
            calls: job.origin.fingerprint,
        };
        let open = |mut name: String, content| {
            // OpenAI takes a batch under any name.
            if endpoint.is_some() && !name.ends_with(".jsonl") {
                name += ".jsonl";
            }
            iter::once_with(move || open_reader(&name, Box::new(content), &read))
        };
        let input = self.prepare_upload(&order, file, open).await?;
        let terms = self.terms_for(&order, &input)?;
        Ok((input, terms))
    }
}

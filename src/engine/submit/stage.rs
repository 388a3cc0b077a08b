//! Puts a job's input in storage, where it counts as rubbish until the job's commit.

use std::time::Duration;

use super::{Estimate, JobOrder, Prepared};
use crate::domain::{Extent, FileId, Nonce, PlanId, Timestamp};
use crate::engine::{Engine, Result};
use crate::ports::{Expect, Write};
use crate::records::{INLINE_BYTES_MAX, Intake, Plan, Tombstone, encode, keys};

/// A submit may take this long. The blobs of one that has died are swept after twice that.
pub(super) const SUBMIT_TIME_MAX: Duration = Duration::from_secs(3600);

pub(super) enum Input {
    Split(Box<Prepared>),
    /// A worker will split it.
    Upload(FileId),
}

/// A job's input in storage, and the writes that will make it the job's.
pub(super) struct Staged {
    pub extent: Option<Extent>,
    pub writes: Vec<Write>,
    pub began: Timestamp,
    pub has_blobs: bool,
}

impl Engine {
    pub(super) async fn stage(
        &self,
        order: &JobOrder,
        input: &mut Input,
        nonce: Nonce,
    ) -> Result<Staged> {
        let (began, spec) = (self.clock.now(), encode(order.spec()));
        if let Input::Upload(file) = input {
            let start = order.terms.run_at.unwrap_or_default().max(began);
            self.hold_upload(&order.tenant, *file, start).await?;
        }
        let has_blobs = spec.len() > INLINE_BYTES_MAX
            || matches!(input, Input::Split(input) if !input.pages.is_small() || input.sources.len() > 1);
        let mut writes = Vec::new();
        if has_blobs {
            self.mark_as_rubbish(nonce, began + SUBMIT_TIME_MAX * 2, Expect::Absent).await?;
            writes.push(keys::tombstone(nonce).delete(Expect::Anything));
        }
        let spec = self.records.enclose(nonce, spec).await?;
        writes.push(self.records.draft(keys::spec(nonce), &spec, Expect::Anything).write);
        let extent = match input {
            Input::Split(input) => {
                let (extent, plan) = self.store_input(input, nonce).await?;
                writes.push(plan);
                Some(extent)
            }
            Input::Upload(file) => {
                let intake = Intake {
                    file: *file,
                    encoding: order.read.encoding.clone(),
                    limit: order.limit,
                    endpoint: order.endpoint,
                    skip_unreadable: order.skip_unreadable,
                    shaping_setting: order.shaping_setting.clone(),
                    price: order.price,
                };
                writes
                    .push(self.records.draft(keys::intake(nonce), &intake, Expect::Anything).write);
                None
            }
        };
        Ok(Staged { extent, writes, began, has_blobs })
    }

    /// Stores the pages, and drafts the plan that lists them.
    pub(super) async fn store_input(
        &self,
        input: &mut Prepared,
        nonce: Nonce,
    ) -> Result<(Extent, Write)> {
        let pages = input.pages.store(&self.records, nonce).await?;
        let plan = Plan { pages, sources: std::mem::take(&mut input.sources) };
        let (plan, write) = self.draft_plan(nonce, &plan).await?;
        let Estimate { chunks, prompt_bytes_max, .. } = input.estimate;
        Ok((Extent { plan, positions: chunks, chunks, prompt_bytes_max }, write))
    }

    pub(in crate::engine) async fn draft_plan(
        &self,
        nonce: Nonce,
        plan: &Plan,
    ) -> Result<(PlanId, Write)> {
        let id = PlanId::from_bits(self.dice.bits());
        let enclosed = self.records.enclose(nonce, encode(plan)).await?;
        Ok((id, self.records.draft(keys::plan(nonce, id), &enclosed, Expect::Anything).write))
    }

    pub(in crate::engine) async fn mark_as_rubbish(
        &self,
        nonce: Nonce,
        purge_at: Timestamp,
        expect: Expect,
    ) -> Result<()> {
        let tombstone = Tombstone { purge_at, ..Tombstone::default() };
        self.records.put(keys::tombstone(nonce), &tombstone, expect).await?;
        Ok(())
    }
}

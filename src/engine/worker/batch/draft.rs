//! Writes the calls of a pending batch's rows into a file, for as long as they fit one batch.

use std::pin::pin;

use futures::{StreamExt, TryStreamExt, stream};

use super::driver::{Driver, ROWS_AT_ONCE, Setback};
use super::trial::{batch_target, trial_key};
use crate::domain::{BatchTag, BatchTarget, CallId, LineId, PendingBatch, RowSet};
use crate::engine::error::Result;
use crate::engine::passthrough::embedding_inputs;
use crate::engine::worker::record::Recorder;
use crate::engine::worker::request::{Body, Call, Request, Row};
use crate::provider::{BatchApi, BatchError, BatchFile, Form};

pub(super) struct Draft {
    pub file: BatchFile,
    pub rows: RowSet,
    pub requests: u32,
    pub tokens: u64,
}

/// One row's part of a batch.
#[derive(Default)]
struct RowLines {
    lines: Vec<Vec<u8>>,
    tokens: u64,
    /// What counts toward the limit on requests. Each input of an embedding does.
    weight: u64,
}

impl Driver<'_> {
    /// A row is never split between batches, and the first is always taken.
    pub(super) async fn draft(
        &self,
        api: &dyn BatchApi,
        pending: &PendingBatch,
        tag: BatchTag,
    ) -> Result<Draft, Setback> {
        let file = BatchFile::new().map_err(BatchError::from)?;
        let mut draft = Draft { file, rows: RowSet::new(), requests: 0, tokens: 0 };
        let (limits, mut weight) = (api.limits(), 0);
        let tokens_max = pending.quota.map_or(u64::MAX, |quota| quota.tokens_per_batch);
        let lines_of = |row| async move {
            self.lines_of(api, &pending.target, tag, row).await.map(|lines| (row, lines))
        };
        let mut rows = pin!(stream::iter(&pending.rows).map(lines_of).buffered(ROWS_AT_ONCE));
        while let Some((row, lines)) = rows.try_next().await? {
            let bytes: u64 = lines.lines.iter().map(|line| line.len() as u64 + 1).sum();
            let fits = weight + lines.weight <= limits.requests
                && draft.file.bytes() + bytes <= limits.bytes
                && draft.tokens + lines.tokens <= tokens_max;
            if !fits && draft.requests > 0 {
                break;
            }
            let written = lines.lines.iter().try_for_each(|line| draft.file.push(line));
            written.map_err(BatchError::from)?;
            draft.rows.insert(row);
            draft.requests += lines.lines.len() as u32;
            draft.tokens += lines.tokens;
            weight += lines.weight;
        }
        Ok(draft)
    }

    async fn lines_of(
        &self,
        api: &dyn BatchApi,
        target: &BatchTarget,
        tag: BatchTag,
        index: u32,
    ) -> Result<RowLines, Setback> {
        let (chunk, row) = (self.load_chunk(index).await?, self.load_row(index).await?);
        let mut recorder = self.recorder(&row, chunk).await?;
        let mut all = RowLines::default();
        for (call, form) in self.calls_for(target, &row, &mut recorder).await? {
            let Request::Model(request) = &call.request else { continue };
            let id = LineId { tag, row: index, call: call.id };
            match &request.body {
                Body::Prompt(prompt) => {
                    all.lines.push(api.line(id, &request.for_provider(prompt), form));
                    all.weight += 1;
                }
                Body::Passthrough { route, body } => {
                    all.lines.extend(api.passthrough_line(id, *route, body));
                    all.weight += embedding_inputs(*route, body).max(1);
                }
            }
            all.tokens += request.tokens.input;
        }
        Ok(all)
    }

    /// The row's calls that are marked for a batch and go to `target`, each with its form.
    pub(super) async fn calls_for<'r>(
        &self,
        target: &BatchTarget,
        row: &Row,
        recorder: &mut Recorder<'r>,
    ) -> Result<Vec<(Box<Call<'r>>, Form)>> {
        let marked: Vec<CallId> = recorder.chunk().batched_calls().collect();
        let mut calls = Vec::new();
        for id in marked {
            let Ok(call) = recorder.compose_batched(id) else { continue };
            let Request::Model(request) = &call.request else { continue };
            let Some(trial) = self.worker.passed_trial(row, trial_key(row, id, request)).await?
            else {
                continue;
            };
            if batch_target(request, trial.form).is_ok_and(|own| own == *target) {
                calls.push((call, trial.form));
            }
        }
        Ok(calls)
    }
}

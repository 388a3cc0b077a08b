//! Stores a batch's results. Each line goes through the same `judge` and the same fenced write as
//! a live reply.
//!
//! That write also clears the call's mark, so a driver that follows a crash can read the results
//! again from their start.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::driver::{Driver, ROWS_AT_ONCE, Setback};
use crate::domain::{
    Attempt, BatchEvent, BatchTarget, Billing, CallId, Failure, Job, Outcome, RemoteBatch,
    Returned, RowSet, code,
};
use crate::engine::error::Result;
use crate::engine::passthrough::BatchResponse;
use crate::engine::worker::admission::Obstacle;
use crate::engine::worker::call::Ending;
use crate::engine::worker::request::{Body, Call, ModelRequest, Request};
use crate::provider::{BatchApi, BatchError, LineResult, PassthroughReply, RawResponse};
use crate::records::keys;

/// Results come in any order. This many bytes of them are put into the order of their rows, which
/// are stored in pages.
const SORTED_BYTES_MAX: usize = 12 << 20;
const OVERHEAD_PER_LINE: usize = 256;

/// Anthropic keeps results for this long, and OpenAI for a day more.
const RESULTS_KEPT_FOR: Duration = Duration::from_secs(29 * 24 * 3600);

/// How long results that lack some answers are read again, in case they were not yet whole.
const SHORT_RESULTS_PATIENCE: Duration = Duration::from_secs(600);

type Unstored = BTreeMap<u32, Vec<(CallId, LineResult)>>;

impl Driver<'_> {
    /// For a batch that has ended, in which the provider has answered `billed` requests. Returns a
    /// reason to pause the job, if a line gave one.
    pub(super) async fn collect(
        &self,
        job: &Job,
        api: &dyn BatchApi,
        batch: &RemoteBatch,
        id: &str,
        billed: u32,
    ) -> Result<Option<Failure>, Setback> {
        let now = self.worker.now();
        let has_expired = now.since(batch.progress.created_at) >= RESULTS_KEPT_FOR;
        let (answers, pause) = match self.store_results(api, batch, id).await {
            Err(Setback::Provider(BatchError::NotFound(_))) if has_expired => (0, None),
            stored => stored?,
        };
        if answers >= billed {
            return self.finish_batch(job, batch, None, answers > 0).await.map(|()| pause);
        }

        // The missing answers are paid for, so sending them again is the last resort.
        let message = format!(
            "the batch {id} has answered {billed} requests, but only {answers} can be read from its results"
        );
        let failure = Failure::new(code::BAD_RESPONSE, message);
        if !has_expired && batch.progress.failing_for(now) < SHORT_RESULTS_PATIENCE {
            return Err(BatchError::Unknown(failure).into());
        }
        if !has_expired && answers == 0 {
            return Err(BatchError::Blocked(failure).into());
        }
        let lost =
            Outcome::Transient { failure, retry_after: None, maybe_billed: true, usage: None };
        self.finish_batch(job, batch, Some(&lost), answers > 0).await.map(|()| pause)
    }

    /// Returns how many lines have an answer, and a reason to pause the job if one gave any.
    async fn store_results(
        &self,
        api: &dyn BatchApi,
        batch: &RemoteBatch,
        id: &str,
    ) -> Result<(u32, Option<Failure>), Setback> {
        let mut lines = api.results(id).await?;
        let (mut unstored, mut bytes, mut answers, mut pause) = (Unstored::new(), 0, 0, None);
        loop {
            // What has arrived is stored even if the download then breaks off.
            let line = lines.try_next().await;
            if bytes >= SORTED_BYTES_MAX || !matches!(line, Ok(Some(_))) {
                let rows = stream::iter(std::mem::take(&mut unstored));
                let stored = rows.map(|(row, lines)| self.store_row(api, batch, row, lines));
                let mut stored = stored.buffer_unordered(ROWS_AT_ONCE);
                while let Some(reason) = stored.try_next().await? {
                    pause = pause.or(reason);
                }
                bytes = 0;
            }
            let Some(line) = line? else { return Ok((answers, pause)) };
            if line.id.tag == batch.tag && batch.rows.contains(line.id.row) {
                if let LineResult::Reply(reply) = &line.result {
                    bytes += reply.body.len();
                    answers += u32::from(reply.status < 300);
                }
                bytes += OVERHEAD_PER_LINE;
                let of_row = unstored.entry(line.id.row).or_insert_with(|| Vec::with_capacity(1));
                of_row.push((line.id.call, line.result));
            }
        }
    }

    async fn store_row(
        &self,
        api: &dyn BatchApi,
        batch: &RemoteBatch,
        index: u32,
        lines: Vec<(CallId, LineResult)>,
    ) -> Result<Option<Failure>, Setback> {
        let mut current = self.load_chunk(index).await?;

        while lines.iter().any(|(id, _)| current.chunk.is_batched(*id)) {
            let row = self.load_row(index).await?;
            let (mut recorder, mut pause) = (self.recorder(&row, current).await?, None);
            for (id, result) in &lines {
                if !recorder.chunk().is_batched(*id) {
                    continue;
                }
                // Pausing keeps the paid answer at the provider until it can be stored.
                let mut call = recorder.compose_batched(*id).map_err(BatchError::Blocked)?;
                price_as_sent(&mut call, batch, &row.job);
                let ending = match (result, &call.request) {
                    (LineResult::Reply(reply), Request::Model(request)) => {
                        let (outcome, response) = read(api, batch, request, reply);
                        self.answered(batch, request, outcome, response)
                    }
                    _ => Ending::NeverBegan,
                };
                if let Some(Obstacle::PauseJob(reason)) = recorder.judge_batched(&call, ending) {
                    pause = Some(reason);
                }
            }
            let needed = recorder.plan();
            if recorder.commit(&needed).await? {
                return Ok(pause);
            }
            current = recorder.into_chunk();
        }
        Ok(None)
    }

    fn answered(
        &self,
        batch: &RemoteBatch,
        request: &ModelRequest,
        outcome: Outcome,
        response: Option<String>,
    ) -> Ending {
        let latency = self.worker.now().since(batch.progress.created_at);
        let observer = &self.worker.engine.observer;
        observer.called(&batch.target.provider, &outcome, None, request.quote.price);
        Ending::Answered(Attempt {
            outcome,
            response,
            provider_is_up: true,
            latency,
            test_request: Billing::Free,
        })
    }

    /// Returns the batch's rows to the job. Its calls that are still marked get `outcome` if there
    /// is one, and otherwise go into another batch.
    pub(super) async fn finish_batch(
        &self,
        job: &Job,
        batch: &RemoteBatch,
        outcome: Option<&Outcome>,
        has_answers: bool,
    ) -> Result<(), Setback> {
        if let Some(outcome) = outcome {
            let rows = stream::iter(&batch.rows).map(|row| self.judge_rest(batch, row, outcome));
            rows.buffer_unordered(ROWS_AT_ONCE).try_collect::<()>().await?;
        }
        let returned = self.returned(job, &batch.target, &batch.rows).await?;
        Ok(self
            .return_rows(BatchEvent::Collected { tag: batch.tag, returned, has_answers })
            .await?)
    }

    async fn judge_rest(
        &self,
        batch: &RemoteBatch,
        index: u32,
        outcome: &Outcome,
    ) -> Result<(), Setback> {
        let mut current = self.load_chunk(index).await?;
        while current.chunk.batched_calls().next().is_some() {
            let row = self.load_row(index).await?;
            let mut recorder = self.recorder(&row, current).await?;
            for (mut call, _) in self.calls_for(&batch.target, &row, &mut recorder).await? {
                price_as_sent(&mut call, batch, &row.job);
                let Request::Model(request) = &call.request else { continue };
                let ending = self.answered(batch, request, outcome.clone(), None);
                recorder.judge_batched(&call, ending);
            }
            let needed = recorder.plan();
            if recorder.commit(&needed).await? {
                break;
            }
            current = recorder.into_chunk();
        }
        Ok(())
    }

    /// For a halted job that cannot learn what became of a batch. Whatever its rows have reserved
    /// counts as spent.
    pub(super) async fn abandon(&self, job: &Job, batch: &RemoteBatch) -> Result<()> {
        let write_off = |index| async move {
            let mut current = self.load_chunk(index).await?;
            while current.chunk.write_off_batched_calls()
                && !self.worker.engine.reconciler.write(job, &mut current).await?
            {}
            Result::<()>::Ok(())
        };
        let rows = job.batching.waiting_only_for(&batch.target, &batch.rows);
        stream::iter(&rows)
            .map(write_off)
            .buffer_unordered(ROWS_AT_ONCE)
            .try_collect::<()>()
            .await?;
        let returned = self.returned(job, &batch.target, &batch.rows).await?;
        self.return_rows(BatchEvent::Collected { tag: batch.tag, returned, has_answers: false })
            .await
    }

    /// Returns a pending batch's rows to the job, unsent.
    pub(super) async fn withdraw(&self, job: &Job, target: BatchTarget) -> Result<()> {
        let rows = job.batching.pending_for(&target).map(|it| it.rows.clone()).unwrap_or_default();
        let returned = self.returned(job, &target, &rows).await?;
        self.return_rows(BatchEvent::Withdrawn { target, rows, returned }).await
    }

    async fn return_rows(&self, event: BatchEvent) -> Result<()> {
        self.report(event).await?;
        // An advance opens only the rows that had returned before it.
        self.advance(Vec::new()).await.map(drop)
    }

    async fn returned(
        &self,
        job: &Job,
        target: &BatchTarget,
        rows: &RowSet,
    ) -> Result<Box<Returned>> {
        let rows = Vec::from_iter(job.batching.waiting_only_for(target, rows));
        let mut returned = Box::<Returned>::default();
        for indices in rows.chunks(ROWS_AT_ONCE) {
            let addresses = indices.iter().map(|index| keys::chunk(job.nonce, *index)).collect();
            let chunks = self.worker.engine.shared.records.values(addresses).await?;
            for (index, chunk) in indices.iter().zip(chunks) {
                returned.add(*index, &chunk.unwrap_or_default());
            }
        }
        Ok(returned)
    }
}

/// Gives the call the batch's provider and its prices.
fn price_as_sent(call: &mut Call, batch: &RemoteBatch, job: &Job) {
    if let Request::Model(request) = &mut call.request {
        let place = request.targets.iter().position(|(it, _)| it.provider == batch.target.provider);
        request.switch_to(place.unwrap_or(0), &job.options);
        request.quote = request.quote.in_batch();
    }
}

/// The outcome and, for a passthrough request, the whole response as it is to be stored.
fn read(
    api: &dyn BatchApi,
    batch: &RemoteBatch,
    request: &ModelRequest,
    reply: &RawResponse,
) -> (Outcome, Option<String>) {
    match &request.body {
        Body::Prompt(prompt) => {
            (api.outcome(&request.for_provider(prompt), &batch.target.endpoint, reply), None)
        }
        Body::Passthrough { .. } => {
            let PassthroughReply { reply, response } = api.passthrough_outcome(reply.clone());
            (reply.outcome, response.and_then(BatchResponse::stored))
        }
    }
}

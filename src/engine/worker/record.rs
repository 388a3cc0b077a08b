//! What a row has done so far, and the fenced writes that store it.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Worker;
use super::admission::{ChunkClock, Obstacle};
use super::call::Ending;
use super::compose::{Composed, Composer};
use super::request::{Call, Request, Row};
use super::reuse::{CacheWrites, Cached};
use crate::domain::{
    CallId, Chunk, Entry, Failure, FlowState, HISTORY_BYTES_MAX, Job, Judgement, Money, NextAction,
    Output, Plan, Provenance, RetryRules, Rules, Settlement, StepStatus, StepValue, Timestamp,
    Verdict, code, judge, judge_tool, unknown_outcome,
};
use crate::engine::error::Result;
use crate::engine::limiter::PROBE_TIMEOUT;
use crate::engine::reconciler::VersionedChunk;
use crate::records::INLINE_BYTES_MAX;

pub(super) struct Recorder<'a> {
    worker: &'a Worker,
    row: &'a Row,
    composer: Composer<'a>,
    /// As last stored, with the changes made since.
    current: VersionedChunk,
    entries: BTreeMap<CallId, Entry>,
    flow: FlowState,
    /// The calls that are claimed and not finished, each with its worst case.
    running: BTreeMap<CallId, Money>,
    claimed_until: Timestamp,
    /// The row's result, with its text, until the next write.
    result: Option<(Settlement, Option<String>)>,
    cache_writes: CacheWrites,
    has_changes: bool,
    has_new_claims: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(
        worker: &'a Worker,
        row: &'a Row,
        current: VersionedChunk,
        history: Vec<Entry>,
    ) -> Self {
        Self {
            worker,
            row,
            composer: Composer::new(worker, row),
            current,
            entries: history.into_iter().map(|entry| (entry.call, entry)).collect(),
            flow: FlowState::new(&row.flow().graph),
            running: BTreeMap::new(),
            claimed_until: Timestamp(0),
            result: None,
            cache_writes: CacheWrites::default(),
            has_changes: false,
            has_new_claims: false,
        }
    }

    pub fn chunk(&self) -> &Chunk {
        &self.current.chunk
    }

    pub fn into_chunk(self) -> VersionedChunk {
        self.current
    }

    pub fn has_changes(&self) -> bool {
        self.has_changes
    }

    /// Whether the row has its result, or has failed and only waits for its calls in flight.
    pub fn is_ending(&self) -> bool {
        self.result.is_some()
            || self.chunk().failing.is_some()
            || self.chunk().settlement().is_some()
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        self.chunk().deadline(&self.row.job)
    }

    pub fn clock(&self) -> ChunkClock {
        ChunkClock { deadline: self.deadline(), has_started: self.chunk().started_at.is_some() }
    }

    /// Whether the job and the chunk's deadline allow more calls. With none in flight, this is decided
    /// as for a chunk that nobody has claimed.
    pub fn may_start_calls(&mut self, needed: &[CallId], job: &Job, now: Timestamp) -> bool {
        if !self.running.is_empty() {
            return self.deadline().is_none_or(|deadline| now < deadline);
        }
        if self.has_changes {
            self.current.chunk.release(needed);
        }
        self.chunk().next_action(self.row.index, job, now) == NextAction::Call
    }

    pub fn unwritten_cache_entries(&self) -> usize {
        self.cache_writes.count()
    }

    /// When the first of the `needed` calls that are in backoff may be made again.
    pub fn next_retry(&self, needed: &[CallId]) -> Option<Timestamp> {
        let now = self.worker.now();
        let waiting = self
            .chunk()
            .calls
            .iter()
            .filter(|call| now < call.not_before && needed.contains(&call.id));
        waiting.map(|call| call.not_before).min()
    }

    /// Returns the calls that the row needs now, the running ones included.
    pub fn plan(&mut self) -> Vec<CallId> {
        let flow = self.row.flow();
        let plan = if flow.is_single() && !self.entries.is_empty() {
            Plan::Done
        } else {
            self.flow.next(&flow.graph, &self.entries, &self.row.scope())
        };
        self.update_step_statuses();
        match plan {
            Plan::Run(mut calls) => {
                self.chunk().limit_open_calls(&mut calls);
                return calls;
            }
            _ if self.is_ending() => {}
            Plan::Done => self.succeed(),
            Plan::Fail { step, failure } => {
                self.fail(CallId { step: step as u16, ..CallId::default() }, failure)
            }
        }
        Vec::new()
    }

    /// `None` if the call has been answered on the spot.
    pub fn compose(&mut self, id: CallId) -> Result<Option<Box<Call<'a>>>, Obstacle> {
        let open = self.current.chunk.call(id);
        if open.is_some_and(|call| call.may_have_acted) {
            return Err(Obstacle::Fail(unknown_outcome("its worker stopped during the call")));
        }
        if self.chunk().history.size() > HISTORY_BYTES_MAX {
            let message = format!(
                "the row's answers and tool results take over {} MB; make them shorter, or fewer",
                HISTORY_BYTES_MAX >> 20
            );
            return Err(Obstacle::Fail(Failure::new(code::HISTORY_TOO_LARGE, message)));
        }
        match self.composer.compose(id, open, &self.flow, &self.entries)? {
            Composed::Call(call) => Ok(Some(call)),
            Composed::Mistake(content) => {
                let output = Output::ToolResult { content, is_error: true };
                self.add_entry(Entry {
                    call: id,
                    output,
                    cache_key: None,
                    is_reused: false,
                    provenance: None,
                    rejection: None,
                });
                Ok(None)
            }
        }
    }

    pub fn claim(&mut self, call: &Call) {
        let now = self.worker.now();
        let longest = self.worker.timeout_of(&self.row.job, call);
        self.claimed_until =
            self.claimed_until.max(now + longest + PROBE_TIMEOUT + self.worker.options.lease);
        self.running.insert(call.id, call.worst_case());
        self.has_new_claims = true;
        let open = self.change().start(now).call_mut(call.id);
        (open.cache_key, open.is_batched) = (call.cache_key, false);
        open.may_have_acted = call.has_side_effects();
        if call.has_side_effects() {
            // So that another job, too, finds out that this tool may have acted.
            self.cache_writes.add_atomically(call.cache_key);
        }
    }

    /// Returns what keeps the row from making more calls now, if anything does.
    pub fn judge(&mut self, call: &Call, ending: Ending) -> Option<Obstacle> {
        self.running.remove(&call.id);
        let retry = RetryRules {
            max_attempts: self.row.job.options.max_attempts,
            jitter: self.worker.engine.shared.random.fraction(),
            now: self.worker.now(),
        };
        let bill_before = self.chunk().bill;
        let (chunk, mut provenance) = (self.change(), None);
        let judgement = match (ending, &call.request) {
            (Ending::Answered(attempt), Request::Model(model)) => {
                provenance = Some(Box::new(Provenance::new(
                    model.provider_name(),
                    &model.model,
                    attempt.latency,
                )));
                let validator = model.prompt.validator();
                let rules = Rules {
                    quote: model.quote,
                    allow_truncated: model.prompt.spec.allow_truncated,
                    has_tools: !model.tools.is_empty(),
                    validate: &|text| validator.map(|validator| validator.accept(text)).transpose(),
                    retry,
                };
                Some(judge(chunk, call.id, attempt, &rules))
            }
            (Ending::ToolEnded(outcome), _) => Some(judge_tool(chunk, call.id, outcome, retry)),
            (Ending::Interrupted, Request::Model(model)) => {
                chunk.bill.add_call(model.quote, None);
                None
            }
            (Ending::NeverBegan, _) => {
                chunk.call_mut(call.id).may_have_acted = false;
                None
            }
            (Ending::Interrupted | Ending::Answered(_), Request::Tool(_)) => None,
        };
        let (usage, cost) = self.chunk().bill.since(&bill_before);
        if let Some(step) = self.current.chunk.steps.get_mut(usize::from(call.id.step)) {
            step.usage += usage;
            step.cost += cost;
            provenance.iter_mut().for_each(|call| call.original_usage = Some(usage));
        }

        match judgement {
            Some(Judgement::Keep { output, is_reusable }) => {
                let cache_key = call.cache_key.filter(|_| is_reusable);
                // The entry for a tool was written with its claim.
                self.cache_writes.add(cache_key.filter(|_| !call.has_side_effects()));
                let open = self.chunk().call(call.id).filter(|_| output.text().is_none());
                let rejection = open.and_then(|open| open.rejection.clone());
                self.add_entry(Entry {
                    call: call.id,
                    output,
                    cache_key,
                    is_reused: false,
                    provenance,
                    rejection,
                });
            }
            Some(Judgement::Fail { failure, text }) => {
                self.fail_with(call.id, failure, text, provenance)
            }
            Some(Judgement::Retry) => {}
            Some(Judgement::PauseJob(reason)) => {
                let step = &self.row.flow().steps[usize::from(call.id.step)].name;
                let step = Some(step.clone()).filter(|name| !name.is_empty());
                return Some(Obstacle::PauseJob(Failure { step, ..reason }));
            }
            None => return Some(Obstacle::Recheck),
        }
        None
    }

    /// A call that has been marked for a batch, as it was then.
    /// It can fail if this process has other providers, or another version, than the one that marked it.
    pub fn compose_batched(&mut self, id: CallId) -> Result<Box<Call<'a>>, Failure> {
        match self.composer.compose(id, self.current.chunk.call(id), &self.flow, &self.entries) {
            Ok(Composed::Call(call)) => Ok(call),
            Err(Obstacle::PauseJob(reason) | Obstacle::Fail(reason)) => Err(reason),
            Ok(Composed::Mistake(_)) | Err(_) => Err(Failure::new(
                code::PROVIDER_BATCH,
                "a request of the batch cannot be built again; resume the job with the version of promptmill that sent it",
            )),
        }
    }

    /// Like [`Self::judge`], for a call that has come back in a batch, at half the live price.
    pub fn judge_batched(&mut self, call: &Call, ending: Ending) -> Option<Obstacle> {
        let (cost_before, revision) = (self.chunk().bill.cost, self.row.job.revision);
        self.change().unmark(call.id);
        let obstacle = self.judge(call, ending);
        let chunk = self.change();
        chunk.bill.saved += chunk.bill.cost - cost_before;
        // A worker that still has a message for the row must find out that it is parked.
        chunk.revision = revision;
        obstacle
    }

    pub fn reuse(&mut self, call: &Call, cached: Cached) {
        self.cache_writes.add_atomically(call.cache_key);
        match cached {
            Cached::Result { output, provenance, rejection } => {
                self.add_entry(Entry {
                    call: call.id,
                    output,
                    cache_key: call.cache_key,
                    is_reused: true,
                    provenance,
                    rejection,
                });
            }
            Cached::UnknownOutcome => {
                let open = self.change().call_mut(call.id);
                (open.cache_key, open.may_have_acted) = (call.cache_key, true);
                self.fail(call.id, unknown_outcome("an earlier job called it for this row"));
            }
        }
    }

    /// The result that this row has already taken from an earlier job for the same tool and
    /// arguments. The cache entry points to this row since then, so a lookup would miss it.
    pub fn reused_earlier(&self, call: &Call) -> Option<Cached> {
        let key = call.cache_key.filter(|_| call.has_side_effects())?;
        let entry =
            self.entries.values().find(|entry| entry.is_reused && entry.cache_key == Some(key))?;
        Some(Cached::Result { output: entry.output.clone(), provenance: None, rejection: None })
    }

    /// An outage counts toward the chunk's deadline, even before its first call.
    pub fn start_deadline(&mut self, id: CallId, outage: Failure) {
        let now = self.worker.now();
        self.change().start(now).call_mut(id).last_failure = Some(outage.into());
    }

    pub fn fail(&mut self, id: CallId, failure: Failure) {
        self.fail_with(id, failure, None, None);
    }

    /// The first failure is the row's.
    fn fail_with(
        &mut self,
        id: CallId,
        mut failure: Failure,
        text: Option<String>,
        provenance: Option<Box<Provenance>>,
    ) {
        let step = usize::from(id.step);
        if let Some(progress) = self.change().steps.get_mut(step) {
            progress.status = StepStatus::Failed;
            failure.step = Some(self.row.flow().steps[step].name.clone());
        }
        if !self.is_ending() {
            self.result =
                Some((Settlement { provenance, ..Verdict::Failed(failure).into() }, text));
        }
    }

    /// The row's output is the answer of the flow's last step.
    fn succeed(&mut self) {
        self.has_changes = true;
        let last_step = self.flow.steps.len() - 1;
        let mut model_calls = self
            .entries
            .values()
            .filter(|entry| entry.provenance.is_some() || entry.is_reused)
            .peekable();
        let is_reused = model_calls.peek().is_some() && model_calls.all(|entry| entry.is_reused);
        let mut settlement =
            Settlement::from(if is_reused { Verdict::Reused } else { Verdict::Answered });
        let last =
            self.entries.last_entry().filter(|last| usize::from(last.key().step) == last_step);
        let mut text = last.and_then(|last| {
            settlement.provenance.clone_from(&last.get().provenance);
            settlement.cached_as = last.get().cache_key.filter(|_| self.row.flow().is_single());
            last.get().output.as_answer()
        });
        if let StepValue::Done(list) = &self.flow.steps[last_step]
            && self.row.flow().graph.nodes()[last_step].has_each
        {
            text = Some(list.clone());
        }
        self.result = Some((settlement, text));
    }

    /// A single prompt's answer is stored only as the chunk's result.
    fn add_entry(&mut self, entry: Entry) {
        let is_single = self.row.flow().is_single();
        let chunk = self.change();
        chunk.calls.retain(|call| {
            call.id != entry.call || call.cache_key.is_some_and(|key| Some(key) != entry.cache_key)
        });
        chunk.unmark(entry.call);
        if !is_single {
            chunk.history.recent.push(entry.clone());
        }
        self.entries.insert(entry.call, entry);
    }

    fn update_step_statuses(&mut self) {
        if self.row.flow().is_single() {
            return;
        }
        let is_ending = self.is_ending();
        let steps = &mut self.current.chunk.steps;
        steps.resize_with(self.flow.steps.len(), Default::default);
        for (progress, value) in steps.iter_mut().zip(&self.flow.steps) {
            progress.status = match value {
                StepValue::Done(_) => StepStatus::Succeeded,
                StepValue::Skipped => StepStatus::Skipped,
                _ if is_ending => progress.status,
                StepValue::Waiting | StepValue::Running => StepStatus::Unfinished,
            };
        }
    }

    fn change(&mut self) -> &mut Chunk {
        self.has_changes = true;
        &mut self.current.chunk
    }

    /// Stores the changes. Returns false if someone else has written the chunk
    /// meanwhile; [`Self::into_chunk`] then gives it as it is stored.
    pub async fn commit(&mut self, needed: &[CallId]) -> Result<bool> {
        self.has_changes = false;
        let (worker, job) = (self.worker, &self.row.job);
        let records = &worker.engine.shared.records;
        let chunk = &mut *self.current.chunk;
        if chunk.history.recent_size() > INLINE_BYTES_MAX {
            let segment =
                worker.persist(|| records.store_history(job.nonce, &chunk.history.recent)).await?;
            chunk.history.segments.push(segment);
            chunk.history.recent.clear();
        }
        let mut result = chunk.failing.take().map(|failing| *failing);
        if let Some((mut settlement, text)) = self.result.take() {
            if let Some(text) = text.map(Bytes::from) {
                settlement.text =
                    Some(worker.persist(|| records.store_payload(job.nonce, text.clone())).await?);
            }
            result = Some(settlement);
        }
        match result {
            _ if !self.running.is_empty() => {
                chunk.failing = result.map(Box::new);
                chunk.claim(
                    worker.engine.liveness.me,
                    self.claimed_until,
                    self.running.values().copied().sum(),
                );
            }
            // Its other calls may still be answered, and billed, in their batches.
            Some(failing) if chunk.batched_calls().next().is_some() => {
                chunk.failing = Some(Box::new(failing));
                chunk.release(&[]);
            }
            Some(settlement) => chunk.settle(settlement),
            None => chunk.release(needed),
        }

        let cache_writes = std::mem::take(&mut self.cache_writes);
        let is_applied = worker.write_chunk(job, &mut self.current, cache_writes).await?;
        if is_applied && std::mem::take(&mut self.has_new_claims) {
            // A deleted job's chunk has no record, so it can be claimed like a new one.
            worker.persist(|| worker.engine.job_cache.refresh_if_stale(&self.row.handle)).await?;
        }
        Ok(is_applied)
    }
}

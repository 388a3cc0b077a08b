//! A row's calls, from the first to its result: decide, admit, claim, call, judge, commit.
//!
//! The worker holds the chunk's claim exactly while it has calls in flight. Calls that can run at
//! the same time do, each with its own permits and slot. One task makes all the chunk's writes, and
//! each write covers whatever has happened since the one before. So the write that stores a result
//! also claims the next call, unless that call has to wait for a limit or a slot.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::Worker;
use super::admission::{Admitted, Obstacle};
use super::batch::{Routed, SetAside};
use super::call::Finished;
use super::record::Recorder;
use super::request::{Call, Request, Row};
use super::slots::SlotRequest;
use crate::domain::{CallId, Event, Failure, Money, Timestamp};
use crate::engine::error::{Error, Result};
use crate::engine::reconciler::VersionedChunk;

/// The limit for one row. It also keeps their cache entries within one transaction.
const CALLS_AT_ONCE_MAX: usize = 64;

/// What to do with a chunk after a round of work on it.
pub(super) enum Next {
    /// See what it needs now.
    Changed(VersionedChunk),
    Defer(Duration),
    /// The job must pause.
    Blocked(Box<Failure>),
    /// It waits for money or for a batch. The job is to be told, and sends a new message later.
    Suspended(Box<Event>),
    /// Its claim went to another worker, who may hold this very message.
    Lost,
}

/// How a call's wait for its permits and its slot has ended.
type Admission<'a> = (Box<Call<'a>>, Result<Result<Admitted, Obstacle>>);

/// Why the row starts no more calls here. Those in flight finish first.
enum Stop {
    Recheck,
    Defer(Duration),
    PauseJob(Failure),
    Fault(Error),
}

pub(super) struct RowRun<'a> {
    worker: &'a Worker,
    row: &'a Row,
    recorder: Recorder<'a>,
    /// The calls that are being prepared or are in flight, each with the worst case that it holds.
    active: BTreeMap<CallId, Money>,
    /// The calls that wait for money, each with its worst case.
    unfunded: BTreeMap<CallId, Money>,
    set_aside: SetAside,
    waiting: FuturesUnordered<BoxFuture<'a, Admission<'a>>>,
    admitted: Vec<(Box<Call<'a>>, Admitted)>,
    in_flight: FuturesUnordered<BoxFuture<'a, Finished<'a>>>,
    /// A finished call keeps its slot until its result is stored, so a crash loses only calls that
    /// hold one.
    unstored: Vec<Admitted>,
    stop: Option<Stop>,
}

impl<'a> RowRun<'a> {
    pub fn new(worker: &'a Worker, row: &'a Row, recorder: Recorder<'a>) -> Self {
        Self {
            worker,
            row,
            recorder,
            active: BTreeMap::new(),
            unfunded: BTreeMap::new(),
            set_aside: SetAside::default(),
            waiting: FuturesUnordered::new(),
            admitted: Vec::new(),
            in_flight: FuturesUnordered::new(),
            unstored: Vec::new(),
            stop: None,
        }
    }

    /// The larger steps are boxed, to keep the task small while it waits for a call.
    pub async fn run(mut self: Box<Self>, slot_request: &mut SlotRequest) -> Result<Next> {
        loop {
            // Decide which calls the row needs now. Those that follow from a new result are prepared
            // at once, to share its write.
            let mut needed = self.recorder.plan();
            if !self.unstored.is_empty() && !needed.is_empty() {
                self.prepare(&needed, slot_request).await?;
                self.take_ready_events();
                needed = self.recorder.plan();
            }
            self.drop_unclaimed_calls_if_stopping();

            // Claim the calls that were admitted, and commit the results that have come in.
            self.admitted.iter().for_each(|(call, _)| self.recorder.claim(call));
            if self.recorder.has_changes() && !Box::pin(self.recorder.commit(&needed)).await? {
                return Ok(self.after_conflict());
            }
            self.unstored.clear();

            // Call.
            for (call, admitted) in std::mem::take(&mut self.admitted) {
                let deadline = self.recorder.deadline();
                self.in_flight.push(self.worker.call(self.row, call, admitted, deadline).boxed());
            }

            // Prepare the further calls, and judge what comes back.
            self.prepare(&needed, slot_request).await?;
            self.drop_unclaimed_calls_if_stopping();
            if !self.recorder.has_changes() {
                if self.waiting.is_empty() && self.in_flight.is_empty() {
                    return Box::pin(self.finish(&needed)).await;
                }
                self.await_event(self.recorder.next_retry(&needed)).await;
            }
            self.take_ready_events();
        }
    }

    fn is_stopping(&self) -> bool {
        self.stop.is_some() || self.recorder.is_ending()
    }

    fn drop_unclaimed_calls_if_stopping(&mut self) {
        if self.is_stopping() && !(self.waiting.is_empty() && self.admitted.is_empty()) {
            self.waiting.clear();
            self.admitted.clear();
        }
    }

    /// A call that is set aside for a batch leaves its place to the next, so that may take rounds.
    async fn prepare(&mut self, needed: &[CallId], slot_request: &mut SlotRequest) -> Result<()> {
        loop {
            let set_aside = self.set_aside.len();
            let calls = self.compose(needed)?;
            if !calls.is_empty() {
                Box::pin(self.begin(calls, slot_request)).await;
            }
            if self.set_aside.len() == set_aside {
                return Ok(());
            }
        }
    }

    /// Each call is answered from an earlier job, is set aside for a batch, or else starts to wait for
    /// its admission.
    #[expect(clippy::vec_box, reason = "each call stays in its box until it has been judged")]
    async fn begin(&mut self, calls: Vec<Box<Call<'a>>>, slot_request: &mut SlotRequest) {
        let lookups = calls.iter().map(|call| self.worker.find_cached(self.row, call));
        let found = join_all(lookups).await;
        let (mut admissions, sends_batches) = (0, self.row.job.sends_batches());
        for (mut call, cached) in calls.into_iter().zip(found) {
            let id = call.id;
            // A marked call may be in a batch already, if this worker's copy of the job is old.
            let is_marked = sends_batches && self.recorder.chunk().is_batched(id);
            match cached.map(|cached| cached.filter(|_| !is_marked)) {
                Ok(None) if sends_batches && !Box::pin(self.goes_live(&mut call)).await => {}
                Ok(None) if self.active[&id] == call.worst_case() => {
                    let mut slot_request = slot_request.take();
                    if let Some(finished) = self.unstored.get_mut(admissions) {
                        finished.make_way_for(&mut slot_request);
                    }
                    self.admit(call, slot_request);
                    admissions += 1;
                    continue;
                }
                Ok(None) => self.unfunded.extend([(id, call.worst_case())]),
                Ok(Some(cached)) => self.recorder.reuse(&call, cached),
                Err(error) => self.stop = Some(Stop::Fault(error)),
            }
            self.release_funds(id);
        }
    }

    /// In a job that sends batches. Otherwise the call has been set aside, or the row stops.
    async fn goes_live(&mut self, call: &mut Call<'a>) -> bool {
        let is_funded = self.active[&call.id] == call.worst_case();
        match self.worker.route_to_batch(self.row, call, is_funded).await {
            Ok(Routed::Live) => return true,
            Ok(Routed::Batch(batched)) => self.set_aside.add(call.id, Some(batched)),
            Ok(Routed::Later) => self.set_aside.add(call.id, None),
            Ok(Routed::PauseJob(reason)) => self.stop = Some(Stop::PauseJob(reason)),
            Err(error) => self.stop = Some(Stop::Fault(error)),
        }
        false
    }

    /// Adds the calls to `active`. One that does not fit the chunk's reservation holds no money.
    #[expect(clippy::vec_box, reason = "each call stays in its box until it has been judged")]
    fn compose(&mut self, needed: &[CallId]) -> Result<Vec<Box<Call<'a>>>> {
        let (job, now, mut calls) = (self.row.handle.job()?, self.worker.now(), Vec::new());
        if self.is_stopping() || !self.recorder.may_start_calls(needed, &job, now) {
            return Ok(calls);
        }
        let limit = job.spending_limit(self.row.index);
        for &id in needed {
            let begun = self.active.len() + self.unfunded.len();
            if begun >= job.calls_per_chunk()
                || begun + self.recorder.unwritten_cache_entries() >= CALLS_AT_ONCE_MAX
                || self.is_stopping()
            {
                break;
            }
            let is_begun = self.active.contains_key(&id)
                || self.unfunded.contains_key(&id)
                || self.set_aside.contains(id);
            if is_begun || self.recorder.chunk().call(id).is_some_and(|call| now < call.not_before)
            {
                continue;
            }
            match self.recorder.compose(id) {
                Ok(Some(call)) => {
                    let held: Money = self.active.values().copied().sum();
                    let fits = self.recorder.chunk().can_afford(held + call.worst_case(), limit);
                    self.active.insert(id, if fits { call.worst_case() } else { Money::ZERO });
                    calls.push(call);
                }
                Ok(None) => {}
                Err(obstacle) => self.meet(id, obstacle),
            }
        }
        Ok(calls)
    }

    fn admit(&mut self, mut call: Box<Call<'a>>, mut slot_request: SlotRequest) {
        let (worker, row, clock) = (self.worker, self.row, self.recorder.clock());
        if let Request::Model(request) = &mut call.request {
            worker.route(row, request);
        }
        self.waiting.push(Box::pin(async move {
            let admitted = worker.admit(row, &call, clock, &mut slot_request).await;
            (call, admitted)
        }));
    }

    async fn await_event(&mut self, next_retry: Option<Timestamp>) {
        tokio::select! {
            biased;
            Some(finished) = self.in_flight.next() => self.on_finished(finished),
            Some(admission) = self.waiting.next() => self.on_admission(admission),
            () = self.worker.until_deadline(next_retry) => {}
        }
    }

    /// Takes all that has happened already, to share one write.
    fn take_ready_events(&mut self) {
        while let Some(Some(finished)) = self.in_flight.next().now_or_never() {
            self.on_finished(finished);
        }
        while let Some(Some(admission)) = self.waiting.next().now_or_never() {
            self.on_admission(admission);
        }
    }

    fn on_admission(&mut self, (call, admitted): Admission<'a>) {
        match admitted {
            Ok(Ok(admitted)) => match self.recorder.reused_earlier(&call) {
                Some(cached) => self.recorder.reuse(&call, cached),
                None => return self.admitted.push((call, admitted)),
            },
            Ok(Err(obstacle)) => self.meet(call.id, obstacle),
            Err(error) => self.stop = Some(Stop::Fault(error)),
        }
        self.release_funds(call.id);
    }

    fn on_finished(&mut self, Finished { call, admitted, ending }: Finished<'a>) {
        self.unstored.push(admitted);
        self.release_funds(call.id);
        if let Some(obstacle) = self.recorder.judge(&call, ending) {
            self.meet(call.id, obstacle);
        }
    }

    /// What the call held may be enough for one that waits.
    fn release_funds(&mut self, id: CallId) {
        if self.active.remove(&id).is_some_and(|held| !held.is_zero()) {
            self.unfunded.clear();
        }
    }

    fn meet(&mut self, id: CallId, obstacle: Obstacle) {
        let stop = match obstacle {
            Obstacle::Fail(failure) => return self.recorder.fail(id, failure),
            Obstacle::PauseJob(reason) => return self.stop = Some(Stop::PauseJob(reason)),
            Obstacle::Defer(delay) => Stop::Defer(delay),
            Obstacle::Recheck => Stop::Recheck,
            Obstacle::Outage(failure) => {
                self.recorder.start_deadline(id, failure);
                Stop::Recheck
            }
        };
        self.stop.get_or_insert(stop);
    }

    /// Someone else has written the chunk. The calls in flight are dropped: their results could not
    /// be stored.
    fn after_conflict(self) -> Next {
        let had_claim = !self.in_flight.is_empty() || !self.unstored.is_empty();
        let stored = self.recorder.into_chunk();
        match self.stop {
            Some(Stop::PauseJob(reason)) => Next::Blocked(reason.into()),
            _ if had_claim && stored.chunk.settlement().is_none() => Next::Lost,
            _ => Next::Changed(stored),
        }
    }

    async fn finish(self, needed: &[CallId]) -> Result<Next> {
        let next_retry = self.recorder.next_retry(needed);
        let current = self.recorder.into_chunk();
        match self.stop {
            Some(Stop::PauseJob(reason)) => Ok(Next::Blocked(reason.into())),
            _ if current.chunk.settlement().is_some() => Ok(Next::Changed(current)),
            Some(Stop::Defer(delay)) => Ok(Next::Defer(delay)),
            Some(Stop::Fault(error)) => Err(error),
            None if !self.unfunded.is_empty() => {
                let job = self.row.handle.job()?;
                let wanted = job.amount_to_ask_for(&Vec::from_iter(self.unfunded.into_values()));
                let asked =
                    self.worker.engine.reconciler.ask_for_funds(&job, current, wanted).await?;
                Ok(asked.map_or_else(Next::Changed, |event| Next::Suspended(event.into())))
            }
            None if !self.set_aside.is_empty() => {
                if let Some(delay) = self.set_aside.delay(self.worker, self.row, next_retry) {
                    return Ok(Next::Defer(delay));
                }
                let parked = self.worker.park(self.row, current, self.set_aside).await?;
                Ok(parked.map_or_else(Next::Changed, |event| Next::Suspended(event.into())))
            }
            Some(Stop::Recheck) | None => Ok(Next::Changed(current)),
        }
    }
}

//! Budgets. A call starts only once its worst case is reserved, so a budget is never passed.
//!
//! A chunk opens with enough reserved for one typical call. For a longer request or a further call,
//! its worker asks the job for more. Settling frees whatever the chunk did not spend.

use serde::{Deserialize, Serialize};

use super::{Context, Dispatch, Job, JobAdmission, OpenChunk, State, Wait};
use crate::domain::{ChunkRef, Failure, JobOptions, Money, Quote, code};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spending {
    pub cost: Money,
    /// The worst case of calls whose usage never became known.
    pub unconfirmed: Money,
    /// What open chunks may spend.
    pub reserved: Money,
}

impl Spending {
    pub fn total(self) -> Money {
        self.cost + self.unconfirmed + self.reserved
    }

    /// This sum, with one of its parts replaced.
    pub fn replacing(self, old: Self, new: Self) -> Self {
        Self {
            cost: self.cost - old.cost + new.cost,
            unconfirmed: self.unconfirmed - old.unconfirmed + new.unconfirmed,
            reserved: self.reserved - old.reserved + new.reserved,
        }
    }
}

impl std::iter::Sum for Spending {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| sum.replacing(Self::default(), part))
    }
}

/// A tenant's budget, as one of its jobs sees it.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub budget: Money,
    /// If the budget is monthly: what the tenant spent before this month, which does not count.
    pub earlier_months: Option<Money>,
    /// Since the tenant began.
    pub other_jobs: Spending,
}

impl Allowance {
    /// The most that the tenant may have spent since it began.
    pub fn limit(self) -> Money {
        self.budget + self.earlier_months.unwrap_or_default()
    }
}

impl Job {
    pub fn is_capped(&self) -> bool {
        self.options.budget.is_some() || self.tenant_capped
    }

    pub fn spending(&self) -> Spending {
        // A chunk that waits for funds has spent all that it holds, and will free none of it.
        let spent_by_waiting: Money = self.waiting_for_funds().map(|open| open.reserved).sum();
        let own = Spending {
            cost: self.counters.cost,
            unconfirmed: self.counters.unconfirmed + spent_by_waiting,
            reserved: self.funded().map(|open| open.reserved).sum(),
        };
        [own, self.batching.spending()].into_iter().sum()
    }

    /// The most that an open chunk may spend in all, or `None` if no budget bounds the job.
    pub fn spending_limit(&self, index: u32) -> Option<Money> {
        let open = self.open.get(index).filter(|open| !open.is_revoked);
        self.is_capped().then(|| open.map_or(Money::ZERO, |open| open.reserved))
    }

    /// Whether fewer calls run than the job's concurrency allows, for lack of room in a budget.
    pub fn is_slowed_by_budget(&self) -> bool {
        self.is_capped()
            && self.is_active()
            && self.admission != JobAdmission::Awaited
            && self.funded().count() < self.concurrency() as usize
            && (self.next < self.chunks() || self.waiting_for_funds().next().is_some())
    }

    /// What a chunk opens with: the worst case of a typical call.
    pub(super) fn first_reservation(&self) -> Money {
        let request_bytes = self.size.map_or(0, |size| size.request_bytes);
        let quote = Quote::new(self.options.price, request_bytes, self.options.max_tokens);
        if self.sends_batches() { quote.in_batch() } else { quote }.worst_case
    }

    /// What a chunk should ask for when these calls, by their worst cases, wait for money: enough
    /// for all of them, unless that would take a large share of what is left.
    pub fn amount_to_ask_for(&self, worst_cases: &[Money]) -> Money {
        const SHARES: u64 = 10;
        let least = worst_cases.iter().copied().min().unwrap_or_default();
        let all: Money = worst_cases.iter().copied().sum();
        let is_small = |budget| all * SHARES <= budget - self.spending().total();
        // What a tenant's budget leaves is not known here.
        if self.options.budget.is_none_or(is_small) && !self.tenant_capped { all } else { least }
    }

    fn funded(&self) -> impl Iterator<Item = &OpenChunk> {
        self.open.0.values().filter(|open| !open.needs_funds)
    }

    fn waiting_for_funds(&self) -> impl Iterator<Item = &OpenChunk> {
        self.open.0.values().filter(|open| open.needs_funds)
    }

    /// The lower of the job's own budget and what its tenant's leaves to it.
    fn cap(&self, context: &Context) -> Option<Money> {
        let left_by_tenant =
            context.allowance.map(|tenant| tenant.limit() - tenant.other_jobs.total());
        self.options.budget.into_iter().chain(left_by_tenant).min()
    }

    /// How many more chunks may open. None do while an earlier one is about to get its funds.
    pub(super) fn affordable_chunks(&self, context: &Context) -> usize {
        let Some(cap) = self.cap(context) else { return usize::MAX };
        let spending = self.spending();
        let left = cap - spending.total();
        if self.waiting_for_funds().any(|open| open.wanted <= left + spending.reserved) {
            return 0;
        }
        usize::try_from(left.buys(self.first_reservation())).unwrap_or(usize::MAX)
    }

    /// A budget may be lowered, or set, after chunks have opened.
    pub(super) fn revoke_if_over_budget(&mut self, context: &Context) {
        if self.cap(context).is_some_and(|cap| cap < self.spending().total()) {
            for open in self.open.0.values_mut().filter(|open| !open.needs_funds) {
                open.is_revoked = true;
            }
            self.replan_pending_batches();
        }
    }

    /// Takes on new options. What waiting chunks have asked for may now be too much, so it is
    /// lowered to a typical call. A chunk that then gets too little asks again.
    pub(super) fn change_options(&mut self, options: &JobOptions) {
        self.take_first_price(options);
        if self.options != *options {
            self.replan_pending_batches();
        }
        if self.options.deadline != options.deadline && self.batching.is_taken_back {
            self.batching_mut().is_taken_back = false;
        }
        self.options = options.clone();
        let typical = self.first_reservation();
        for open in self.open.0.values_mut() {
            open.wanted = open.wanted.min(typical);
        }
    }

    /// If the job had no price, takes the one in `options`, for the tokens used so far too.
    pub(super) fn take_first_price(&mut self, options: &JobOptions) {
        if let Some(price) = options.average_price()
            && options.model == self.options.model
            && self.options.price.is_none()
            && self.counters.cost.is_zero()
        {
            self.options.price = options.price;
            self.options.batch_file_models.clone_from(&options.batch_file_models);
            self.options.priced_models.clone_from(&options.priced_models);
            self.counters.cost = price.of_total(self.counters.usage);
        }
    }

    /// A tenant's budget may be set while a job runs that it could not bound.
    pub(super) fn pause_if_unbounded(&mut self) {
        let has_calls_left = self.size.is_some() && !self.is_drained();
        if self.tenant_capped
            && self.is_active()
            && has_calls_left
            && !self.options.suits_tenant_budget()
        {
            let message = "the tenant now has a budget, which needs a configured price and a bound on each answer; resume the job to go on under it";
            self.state = State::Paused(Failure::new(code::BUDGET, message));
        }
    }

    /// A request from before the chunk's latest message is stale: the chunk may have been funded
    /// since, and have a call in flight.
    pub(super) fn mark_out_of_funds(
        &mut self,
        chunk: ChunkRef,
        revision: u64,
        spent: Money,
        wanted: Money,
    ) {
        if let Some(open) = self.open.0.get_mut(&chunk.index)
            && open.generation == chunk.generation
            && open.dispatch.revision <= revision
            && open.backoff.until.is_none()
        {
            open.wait_for_funds(spent, wanted);
        }
    }

    /// Earlier positions go first. Later ones pass a chunk only if it would not fit even once the
    /// running chunks had settled.
    pub(super) fn fund_waiting_chunks(&mut self, context: &Context) {
        if self.waiting_for_funds().next().is_none() {
            return;
        }
        let dispatch = Dispatch::new(self.revision, context.now);
        let spending = self.spending();
        let mut left = self.cap(context).map_or(Money::MAX, |cap| cap - spending.total());
        let (once_settled, mut places) = (left + spending.reserved, self.free_places());
        for open in self.open.0.values_mut().filter(|open| open.needs_funds) {
            if open.wanted <= left && places > 0 {
                (left, places) = (left - open.wanted, places - 1);
                open.fund(dispatch);
            } else if open.wanted <= once_settled {
                break;
            }
        }
    }

    /// The least money that would let some work start, if any is held back.
    fn least_to_proceed(&self) -> Option<Money> {
        let has_more = self.next < self.chunks() || self.retrying.is_some();
        let new_chunk =
            (has_more && self.room_for_new_rows() > 0).then(|| self.first_reservation());
        self.waiting_for_funds().map(|open| open.wanted).chain(new_chunk).min()
    }

    fn has_room_for(&self, amount: Money, cap: Option<Money>) -> bool {
        cap.is_none_or(|cap| amount <= cap - self.spending().total())
    }

    /// The amount that the job cannot afford, if it also has no running chunk that could free some.
    fn stuck_on(&self, context: &Context) -> Option<Money> {
        if self.funded().next().is_some()
            || self.batching.has_funded_rows()
            || !self.rows_to_wake(0).is_empty()
        {
            return None;
        }
        self.least_to_proceed().filter(|amount| !self.has_room_for(*amount, self.cap(context)))
    }

    /// Only the reservations of the tenant's other jobs are in the way, and those will shrink.
    pub(super) fn waits_for_other_jobs(&self, context: &Context) -> bool {
        let Some(tenant) = context.allowance else { return false };
        let once_settled =
            tenant.limit() - (tenant.other_jobs.total() - tenant.other_jobs.reserved);
        self.stuck_on(context).is_some_and(|amount| {
            self.has_room_for(amount, self.options.budget)
                && self.has_room_for(amount, Some(once_settled))
        })
    }

    pub(super) fn pause_if_out_of_money(&mut self, context: &Context) {
        if self.waits_for_other_jobs(context) {
            let reason =
                Failure::new(code::BUDGET, "the tenant's other jobs have reserved its budget");
            self.waiting = Some(Wait::new(reason, context.now + context.send_timeout * 4));
        } else if let Some(amount) = self.stuck_on(context) {
            self.state = State::Paused(Failure::new(code::BUDGET, self.shortfall(amount, context)));
        }
    }

    fn shortfall(&self, next: Money, context: &Context) -> String {
        let spent = self.spending().total();
        match (self.options.budget, context.allowance) {
            (Some(budget), _) if !self.has_room_for(next, Some(budget)) => format!(
                "{spent} of the {budget} budget is used, and the next call could cost {next}; resume with a larger budget"
            ),
            (_, Some(Allowance { budget, earlier_months: Some(_), .. })) => format!(
                "the tenant's budget of {budget} a month has no room for a call that could cost {next}; resume next month, or after raising it with `promptmill tenants set`"
            ),
            (_, tenant) => format!(
                "the tenant's budget of {} has no room for a call that could cost {next}; raise it with `promptmill tenants set`, then resume",
                tenant.map(|tenant| tenant.budget).unwrap_or_default()
            ),
        }
    }
}

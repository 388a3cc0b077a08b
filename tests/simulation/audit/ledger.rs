//! Every call that a provider has had, and what must hold when one arrives.

use std::cmp::Reverse;

use promptmill::domain::{JobId, Money, Outcome, Timestamp, Usage};
use promptmill::provider::Request;

use super::{Audit, Claim, promise};
use crate::world::{MAIN, OTHER, OTHER_PRICE, PRICE};

#[derive(Clone, Debug)]
pub struct Call {
    pub process: usize,
    /// `None` for a probe.
    pub claim: Option<usize>,
    pub is_to_main: bool,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    /// `None` until it has reached the provider.
    pub outcome: Option<Outcome>,
    pub billed: Option<Usage>,
    /// Whether the reply got back to a caller that was still waiting.
    pub was_heard: bool,
}

impl Call {
    pub fn is_answered(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Answer { .. }))
    }

    pub fn provider(&self) -> &'static str {
        if self.is_to_main { MAIN } else { OTHER }
    }

    pub fn cost(&self) -> Money {
        let price = if self.is_to_main { PRICE } else { OTHER_PRICE };
        price.of(self.billed.unwrap_or_default())
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Throttled { .. }))
    }
}

impl Audit {
    pub fn claim_of(&self, call: &Call) -> Option<&Claim> {
        call.claim.map(|claim| &self.claims[claim])
    }

    pub fn calls_of(&self, id: JobId) -> Vec<Call> {
        let nonce = self.job(id).job.nonce;
        let is_its = |call: &&Call| self.claim_of(call).is_some_and(|claim| claim.nonce == nonce);
        self.calls.iter().filter(is_its).cloned().collect()
    }

    /// Returns the number of the call.
    pub fn call_begins(
        &mut self,
        process: usize,
        request: &Request<'_>,
        is_to_main: bool,
    ) -> usize {
        let is_probe = request.max_tokens == Some(1);
        let claim = self.use_claim(process, request.prompt);
        promise!(
            self,
            is_probe || claim.is_some(),
            "`{}` was sent without a claim",
            request.prompt
        );
        self.calls.push(Call {
            process,
            claim,
            is_to_main,
            began: Timestamp(0),
            ended: None,
            outcome: None,
            billed: None,
            was_heard: false,
        });
        self.calls.len() - 1
    }

    /// Jobs may share a prompt. A worker calls as soon as it hears that it has a claim, and in the
    /// order in which it hears, so that tells them apart.
    fn use_claim(&mut self, process: usize, prompt: &str) -> Option<usize> {
        let unused = &mut self.processes[process].unused_claims;
        let fitting = unused.iter().enumerate().filter(|(_, claim)| {
            let Claim { nonce, index, acknowledged, .. } = &self.claims[**claim];
            acknowledged.is_some() && self.jobs[nonce].prompts[*index as usize] == prompt
        });
        let (place, _) =
            fitting.min_by_key(|(_, claim)| Reverse(self.claims[**claim].acknowledged))?;
        Some(unused.remove(place))
    }

    pub fn call_arrives(
        &mut self,
        number: usize,
        outcome: &Outcome,
        billed: Option<Usage>,
        now: Timestamp,
    ) {
        let call = &mut self.calls[number];
        (call.began, call.outcome, call.billed) = (now, Some(outcome.clone()), billed);
        if let Some(claim) = call.claim {
            self.in_flight.push(number);
            self.check_concurrency(claim);
            self.check_budgets(claim, self.calls[number].cost());
        }
    }

    pub fn call_ends(&mut self, number: usize, now: Timestamp) {
        self.calls[number].ended = Some(now);
        self.in_flight.retain(|other| *other != number);
    }

    /// Nobody can count the call of a worker that has been given up for dead.
    fn check_concurrency(&mut self, claim: usize) {
        let history = &self.jobs[&self.claims[claim].nonce];
        let (job, mut of_job, mut seated) = (&history.job, 0, 0);
        for call in self.in_flight.iter().map(|number| &self.calls[*number]) {
            let claim = self.claim_of(call).unwrap();
            of_job += u32::from(claim.nonce == job.nonce && !claim.was_lost && !history.is_deleted);
            seated += usize::from(call.is_to_main && self.has_been_well(call.process, claim.at));
        }
        promise!(self, of_job <= job.concurrency(), "{} has {of_job} calls in flight", job.id);
        promise!(
            self,
            self.max_concurrency.is_none_or(|most| seated <= most),
            "the provider has {seated} calls in flight"
        );
    }

    fn check_budgets(&mut self, claim: usize, cost: Money) {
        let history = self.jobs.get_mut(&self.claims[claim].nonce).unwrap();
        let (job, tenant) = (&history.job, &history.job.origin.tenant);
        history.billed += cost;
        let is_within = job.options.budget.is_none_or(|budget| history.billed <= budget);
        promise!(self, is_within, "{} was billed {}, over its budget", job.id, history.billed);

        let billed = self.billed_to_tenant.entry(tenant.clone()).or_default();
        *billed += cost;
        let budget = self.policies.get(tenant).and_then(|policy| policy.budget);
        promise!(
            self,
            budget.is_none_or(|budget| *billed <= budget),
            "{tenant} was billed {billed}, over its budget"
        );
    }
}

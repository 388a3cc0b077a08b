//! At the end of a run, what the jobs say must agree with the provider's ledger.

use std::collections::BTreeMap;

use promptmill::domain::{Chunk, Job, Money, Nonce, Outcome, State, Usage, Verdict};

use super::{Audit, Call, JobHistory, promise};
use crate::world::labels;

#[derive(Default)]
struct Verdicts {
    findings: Vec<String>,
}

impl Audit {
    pub fn close_the_books(&mut self) {
        let mut calls = BTreeMap::<(Nonce, u32, u32), Vec<&Call>>::new();
        for call in &self.calls {
            if let Some(claim) = self.claim_of(call) {
                calls.entry((claim.nonce, claim.index, claim.generation)).or_default().push(call);
            }
        }
        let mut verdicts = Verdicts::default();
        // The calls of flows and of batches have ledgers of their own.
        let is_plain = |job: &Job| job.options.step_names.is_empty() && !job.options.uses_batch_api;
        for (nonce, history) in self.jobs.iter().filter(|(_, history)| is_plain(&history.job)) {
            for ((index, generation), (chunk, text)) in &history.settled {
                let calls = calls.remove(&(*nonce, *index, *generation)).unwrap_or_default();
                let name = format!("chunk {index} of {}", history.job.id);
                let kept: Vec<_> =
                    calls.iter().copied().filter(|call| self.was_kept(call)).collect();
                verdicts.check_bill(&name, chunk, &calls);
                verdicts.check_answer(&name, chunk, text.as_deref(), &kept);
                let is_its_own =
                    |text: &String| labels(text) == labels(&history.prompts[*index as usize]);
                promise!(
                    verdicts,
                    text.as_ref().is_none_or(is_its_own),
                    "{name} has another's answer"
                );
            }
            if history.job.is_final() {
                verdicts.check_totals(history);
            }
        }
        self.findings.extend(verdicts.findings);
    }

    /// Whether its worker had both the reply and the claim, and so no excuse to pay again.
    fn was_kept(&self, call: &Call) -> bool {
        call.was_heard && self.claim_of(call).is_some_and(|claim| !claim.was_lost)
    }
}

impl Verdicts {
    fn check_answer(&mut self, name: &str, chunk: &Chunk, text: Option<&str>, kept: &[&Call]) {
        let (mut answers, mut usage, mut cost) = (Vec::new(), Usage::default(), Money::ZERO);
        for call in kept {
            match &call.outcome {
                Some(Outcome::Answer { text, .. }) => {
                    answers.push((text.as_str(), call.provider()))
                }
                Some(Outcome::Permanent { .. }) => {}
                _ => continue,
            }
            usage += call.billed.unwrap_or_default();
            cost += call.cost();
        }
        let is_answered =
            chunk.settlement().is_some_and(|settled| settled.verdict == Verdict::Answered);
        let provider = chunk.provenance().map(|call| call.provider.as_str());
        let stored = Vec::from_iter(text.zip(provider).filter(|_| is_answered));
        promise!(self, answers == stored, "{name} paid for {answers:?}, and stored {stored:?}");
        promise!(
            self,
            (chunk.bill.usage, chunk.bill.cost) == (usage, cost),
            "{name} used {usage:?} for {cost}, and has {:?}",
            chunk.bill
        );
    }

    fn check_bill(&mut self, name: &str, chunk: &Chunk, calls: &[&Call]) {
        let billed = calls.iter().filter(|call| call.billed.is_some()).count() as u32;
        promise!(
            self,
            billed <= chunk.bill.calls,
            "{name} was billed {billed} times, and has {:?}",
            chunk.bill
        );
        let has_failed = |call: &&&Call| {
            !call.was_heard || matches!(call.outcome, Some(Outcome::Transient { .. }))
        };
        let failures = calls.iter().filter(has_failed).count() as u32;
        promise!(
            self,
            chunk.attempts <= failures,
            "{name} spent {} attempts on {failures} failures",
            chunk.attempts
        );
    }

    fn check_totals(&mut self, history: &JobHistory) {
        let (job, counters, id) = (&history.job, &history.job.counters, history.job.id);
        let (mut succeeded, mut failed, mut usage) = (0, 0, Usage::default());
        let mut cost = Money::ZERO;
        for index in 0..job.next {
            let chunk = history.chunks.get(&index).map(|stored| &stored.chunk);
            let generations = history.settled.range((index, 0)..=(index, u32::MAX));
            for (_, (chunk, _)) in generations.clone() {
                usage += chunk.bill.usage;
                cost += chunk.bill.cost;
            }
            let last = generations.last().map(|(_, (chunk, _))| chunk);
            promise!(
                self,
                last.is_some() && (history.is_deleted || last == chunk),
                "{id} ended without chunk {index}"
            );
            if let Some(settled) =
                last.and_then(Chunk::settlement).filter(|_| index < job.positions())
            {
                succeeded += u32::from(settled.verdict.is_success());
                failed += u32::from(matches!(settled.verdict, Verdict::Failed(_)));
            }
        }
        promise!(
            self,
            (counters.succeeded, counters.failed) == (succeeded, failed),
            "{id} has {succeeded} answers and {failed} errors, and counts {counters:?}"
        );
        promise!(
            self,
            (counters.usage, counters.cost) == (usage, cost),
            "{id} used {usage:?}, and counts {counters:?}"
        );
        promise!(
            self,
            history.is_deleted || history.billed <= counters.cost + counters.unconfirmed,
            "{id} was billed {}, and counts {counters:?}",
            history.billed
        );
        if job.state == State::Succeeded {
            promise!(self, succeeded == job.positions(), "{id} succeeded with {succeeded} answers");
            let input = history.prompts[..job.positions() as usize].join(" ");
            let covers_all =
                history.prompts.last().is_some_and(|last| labels(last) == labels(&input));
            promise!(
                self,
                !job.origin.reduces || covers_all,
                "the summary of {id} is not of all its rows, in order"
            );
        }
    }
}

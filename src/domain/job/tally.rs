//! A job's running totals.

use serde::{Deserialize, Serialize};

use crate::domain::{Bill, Failure, Money, Usage, Verdict};

const ERROR_KINDS_MAX: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Of the input's positions; the chunks of a reduce are not counted.
    pub succeeded: u32,
    pub failed: u32,
    pub reused: u32,
    pub answer_bytes: u64,
    /// All failed chunks, those of a reduce included.
    pub failures: u32,
    pub usage: Usage,
    pub cost: Money,
    /// The worst case of the calls whose usage never became known.
    pub unconfirmed: Money,
    /// The first few kinds of error, each with one example.
    errors: Vec<(Failure, u32)>,
}

impl Tally {
    pub fn commonest_error(&self) -> Option<(&Failure, u32)> {
        self.errors
            .iter()
            .rev()
            .max_by_key(|(_, count)| count)
            .map(|(failure, count)| (failure, *count))
    }

    pub(super) fn charge(&mut self, bill: Bill, worst_call: Money) {
        self.usage += bill.usage;
        self.cost += bill.cost;
        self.unconfirmed += worst_call * bill.unconfirmed_calls.into();
    }

    pub(super) fn count(&mut self, verdict: &Verdict, text_bytes: u64, is_position: bool) {
        if let Verdict::Failed(failure) = verdict {
            self.count_failure(failure, is_position);
        } else if verdict.is_success() && is_position {
            self.succeeded += 1;
            self.reused += u32::from(*verdict == Verdict::Reused);
            self.answer_bytes += text_bytes;
        }
    }

    fn count_failure(&mut self, failure: &Failure, is_position: bool) {
        self.failures += 1;
        self.failed += u32::from(is_position);
        if let Some((_, count)) = self.errors.iter_mut().find(|(kind, _)| kind.code == failure.code)
        {
            *count += 1;
        } else if self.errors.len() < ERROR_KINDS_MAX {
            self.errors.push((failure.clone(), 1));
        }
    }

    pub(super) fn uncount_failure(&mut self, code: &str, is_position: bool) {
        self.failures -= 1;
        self.failed -= u32::from(is_position);
        self.errors.retain_mut(|(kind, count)| {
            *count -= u32::from(kind.code == code);
            *count > 0
        });
    }
}

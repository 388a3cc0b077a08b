//! A job's running totals.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::map::Gaps;
use crate::domain::{Bill, Failure, Money, StepCounters, StepProgress, Usage, Verdict};

const ERROR_KINDS_MAX: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// This and the next three count the input's positions, and not the chunks of a reduce.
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
    /// The positions without an answer, for each cell of the job's chunk map.
    pub(super) gaps: BTreeMap<u32, Gaps>,
    /// For each step of a flow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepCounters>,
    /// How much more the calls that went through batches would have cost live.
    #[serde(default, skip_serializing_if = "Money::is_zero")]
    pub saved: Money,
}

impl Counters {
    pub fn commonest_error(&self) -> Option<(&Failure, u32)> {
        self.errors
            .iter()
            .rev()
            .max_by_key(|(_, count)| count)
            .map(|(failure, count)| (failure, *count))
    }

    pub(super) fn charge(&mut self, bill: Bill) {
        self.usage += bill.usage;
        self.cost += bill.cost;
        self.unconfirmed += bill.unconfirmed;
        self.saved += bill.saved;
    }

    /// `cell` is the chunk's cell in the chunk map, or `None` for a chunk of a reduce.
    pub(super) fn count(&mut self, verdict: &Verdict, text_bytes: u64, cell: Option<u32>) {
        if let Verdict::Failed(failure) = verdict {
            self.count_failure(failure);
        }
        let Some(cell) = cell else { return };
        match verdict {
            Verdict::Answered | Verdict::Reused => {
                self.succeeded += 1;
                self.reused += u32::from(*verdict == Verdict::Reused);
                self.answer_bytes += text_bytes;
            }
            Verdict::Failed(_) => {
                self.failed += 1;
                self.gaps.entry(cell).or_default().failed += 1;
            }
            Verdict::Canceled => self.gaps.entry(cell).or_default().canceled += 1,
        }
    }

    pub(super) fn count_steps(&mut self, row: &[StepProgress]) {
        self.steps.resize(self.steps.len().max(row.len()), StepCounters::default());
        self.steps.iter_mut().zip(row).for_each(|(counters, step)| counters.count(step));
    }

    fn count_failure(&mut self, failure: &Failure) {
        self.failures += 1;
        if let Some((_, count)) = self.errors.iter_mut().find(|(kind, _)| kind.code == failure.code)
        {
            *count += 1;
        } else if self.errors.len() < ERROR_KINDS_MAX {
            self.errors.push((failure.clone(), 1));
        }
    }

    pub(super) fn uncount_failure(&mut self, code: &str, cell: Option<u32>) {
        self.failures -= 1;
        if let Some(gaps) = cell.and_then(|cell| self.gaps.get_mut(&cell)) {
            self.failed -= 1;
            gaps.failed -= 1;
        }
        self.errors.retain_mut(|(kind, count)| {
            *count -= u32::from(kind.code == code);
            *count > 0
        });
    }
}

//! What a chunk's calls have cost, and which call gave its result.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Money, Quote, Usage};

/// What a chunk's calls have cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bill {
    /// Calls that were billed, or may have been.
    pub calls: u32,
    /// Format 1 counted the calls whose usage never became known.
    #[serde(default)]
    format_1_unconfirmed_calls: u32,
    pub usage: Usage,
    pub cost: Money,
    /// The worst case of the calls whose usage never became known.
    #[serde(default)]
    pub unconfirmed: Money,
    /// How much more the calls that went through batches would have cost live.
    #[serde(default, skip_serializing_if = "Money::is_zero")]
    pub saved: Money,
}

impl Bill {
    /// What counts against a budget.
    pub fn spent(&self) -> Money {
        self.cost + self.unconfirmed
    }

    /// The usage and cost that have been added since the bill was `earlier`.
    pub fn since(&self, earlier: &Self) -> (Usage, Money) {
        (self.usage.less(earlier.usage), self.cost - earlier.cost)
    }

    pub(super) fn upgrade(&mut self, worst_call: Money) {
        self.unconfirmed +=
            worst_call * std::mem::take(&mut self.format_1_unconfirmed_calls).into();
    }

    /// Adds a call that was billed, or may have been.
    pub fn add_call(&mut self, quote: Quote, usage: Option<Usage>) {
        self.calls += 1;
        match usage {
            Some(usage) => {
                self.usage += usage;
                self.cost += quote.cost_of(usage);
            }
            None => self.unconfirmed += quote.worst_case,
        }
    }
}

/// The call that gave a result. A reused answer keeps the original's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    pub provider: String,
    pub model: String,
    pub latency_ms: u64,
    /// The call's own usage. Set when the chunk's bill does not show it: for a reused answer, and
    /// in a flow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_usage: Option<Usage>,
}

impl Provenance {
    pub fn new(provider: &str, model: &str, latency: Duration) -> Self {
        let latency_ms = latency.as_millis() as u64;
        Self { provider: provider.into(), model: model.into(), latency_ms, original_usage: None }
    }
}

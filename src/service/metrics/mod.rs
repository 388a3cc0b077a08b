//! This process's metrics. Every label is a configured name or one of a fixed set.

#[cfg(feature = "aws")]
mod cloudwatch;
mod prometheus;

use std::time::Duration;

use parking_lot::Mutex;

use crate::domain::{Outcome, Price};
use crate::engine::Observer;

/// In seconds.
const BUCKETS: [f64; 12] = [0.01, 0.05, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0];

struct Metric {
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
    is_timing: bool,
}

const fn counter(
    name: &'static str,
    labels: &'static [&'static str],
    help: &'static str,
) -> Metric {
    Metric { name, help, labels, is_timing: false }
}

const fn timing(name: &'static str, labels: &'static [&'static str], help: &'static str) -> Metric {
    Metric { name, help, labels, is_timing: true }
}

static CALLS: Metric =
    counter("promptmill_calls_total", &["provider", "outcome"], "Calls to a model.");
static TOKENS: Metric =
    counter("promptmill_tokens_total", &["provider", "direction"], "Tokens billed.");
static COST: Metric =
    counter("promptmill_cost_usd_total", &["provider"], "The cost of calls that have a price.");
static DEAD_LETTERS: Metric =
    counter("promptmill_dead_letters_total", &["code"], "Chunks that failed for good.");
static LATENCY: Metric = timing("promptmill_call_seconds", &["provider"], "How long calls took.");
static LIMITER_WAIT: Metric = timing(
    "promptmill_limiter_wait_seconds",
    &["provider"],
    "How long calls waited for limits and a slot.",
);
static QUEUE_AGE: Metric =
    timing("promptmill_queue_age_seconds", &["queue"], "How long chunks waited to be received.");

static ALL: [&Metric; 7] =
    [&CALLS, &TOKENS, &COST, &DEAD_LETTERS, &LATENCY, &LIMITER_WAIT, &QUEUE_AGE];

/// One metric with one set of labels.
#[derive(Clone)]
struct Series {
    metric: &'static Metric,
    labels: Vec<String>,
    sum: f64,
    count: u64,
    max: f64,
    /// How many values were at most each of [`BUCKETS`].
    at_most: [u64; BUCKETS.len()],
}

impl Series {
    fn named_labels(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.metric.labels.iter().copied().zip(self.labels.iter().map(String::as_str))
    }
}

/// There are a few dozen series at most, so a list is quicker than a map.
#[derive(Default)]
pub struct Metrics(Mutex<Vec<Series>>);

impl Observer for Metrics {
    fn called(
        &self,
        provider: &str,
        outcome: &Outcome,
        took: Option<Duration>,
        price: Option<Price>,
    ) {
        let kind = match outcome {
            Outcome::Answer { .. } | Outcome::ToolCalls { .. } => "answer",
            Outcome::Throttled { .. } => "throttled",
            Outcome::Transient { .. } => "transient",
            Outcome::Blocked(_) => "blocked",
            Outcome::Permanent { .. } => "permanent",
        };
        self.add(&CALLS, &[provider, kind], 1.0);
        if let Some(took) = took {
            self.add(&LATENCY, &[provider], took.as_secs_f64());
        }
        let Some(usage) = outcome.usage() else { return };
        self.add(&TOKENS, &[provider, "input"], usage.input_tokens as f64);
        self.add(&TOKENS, &[provider, "output"], usage.output_tokens as f64);
        if let Some(price) = price {
            self.add(&COST, &[provider], price.of(usage).usd());
        }
    }

    fn admitted(&self, provider: &str, waited: Duration) {
        self.add(&LIMITER_WAIT, &[provider], waited.as_secs_f64());
    }

    fn received(&self, queue: &str, age: Duration) {
        self.add(&QUEUE_AGE, &[queue], age.as_secs_f64());
    }

    fn dead_letter(&self, code: &str) {
        self.add(&DEAD_LETTERS, &[code], 1.0);
    }
}

impl Metrics {
    fn add(&self, metric: &'static Metric, labels: &[&str], value: f64) {
        let mut all = self.0.lock();
        let known = all
            .iter()
            .position(|series| std::ptr::eq(series.metric, metric) && series.labels == labels);
        let at = known.unwrap_or_else(|| {
            let labels = labels.iter().map(ToString::to_string).collect();
            all.push(Series {
                metric,
                labels,
                sum: 0.0,
                count: 0,
                max: 0.0,
                at_most: Default::default(),
            });
            all.len() - 1
        });
        let series = &mut all[at];
        series.sum += value;
        series.count += 1;
        series.max = series.max.max(value);
        for (count, bound) in series.at_most.iter_mut().zip(BUCKETS) {
            *count += u64::from(value <= bound);
        }
    }
}

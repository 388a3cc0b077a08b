//! The calls that all workers have made in the last 10 minutes, for the dashboard's charts.
//!
//! A process counts its calls in memory, and adds the counts to the store every few seconds. The
//! records form a ring, so they need no cleanup, and reading them costs the same for any fleet.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use super::error::Result;
use super::job_cache::Scope;
use super::setup::Tuning;
use super::shared::Shared;
use crate::domain::{Outcome, Timestamp, Usage};
use crate::ports::{Clock, PortResult, Random};
use crate::records::{ActivityMinute, CallCounts, Records, keys, unchanged};

/// Calls are counted in steps of this many seconds, which must divide a minute.
const STEP_SECONDS: u64 = 2;
const MINUTES_REPORTED: u64 = 10;

/// The reported span, which ends a few seconds ago, and the minutes at each end of it.
const MINUTES_KEPT: u64 = MINUTES_REPORTED + 2;

/// No process should be held up for long by a chart.
const FLUSH_TIME_MAX: Duration = Duration::from_secs(2);

/// Calls to models, counted when they end. Test requests during an outage are not among them.
#[derive(Debug, Serialize, ToSchema)]
pub struct Activity {
    /// When the last step ends. That is a few seconds ago, so that every worker has reported it.
    pub until: jiff::Timestamp,
    pub step_seconds: u64,
    /// How many steps each list has.
    pub steps: usize,
    pub models: Vec<ModelActivity>,
}

/// Each list has a count for each step, oldest first.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ModelActivity {
    /// Both names are empty for the calls beyond a minute's first 100 pairs of tenant and model.
    pub provider: String,
    pub model: String,
    pub answered: Vec<u64>,
    pub failed: Vec<u64>,
    /// Refused because of a rate limit.
    pub throttled: Vec<u64>,
    pub tokens: Vec<u64>,
}

pub struct ActivityLog {
    records: Records,
    clock: Clock,
    random: Random,
    tuning: Tuning,
    /// What this process has not stored yet, by minute.
    unstored: Mutex<BTreeMap<u64, ActivityMinute>>,
}

impl ActivityLog {
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            random: shared.random.clone(),
            tuning: shared.setup.tuning,
            unstored: Mutex::default(),
        }
    }

    pub(super) fn count(&self, tenant: &str, provider: &str, model: &str, outcome: &Outcome) {
        let now = step_start(self.clock.now());
        let (number, second) = (now / 60, (now % 60) as u8);
        let mut unstored = self.unstored.lock();
        let minute = unstored.entry(number).or_insert_with(|| ActivityMinute::new(number));
        *minute.seconds_of([tenant, provider, model]).entry(second).or_default() +=
            counts_of(outcome);
    }

    /// Stores the counts so far. If the store fails, the charts lack them.
    pub(super) async fn flush(&self) {
        let unstored = std::mem::take(&mut *self.unstored.lock());
        for minute in unstored.into_values() {
            if !matches!(tokio::time::timeout(FLUSH_TIME_MAX, self.add(&minute)).await, Ok(Ok(())))
            {
                tracing::debug!("could not store the counts of recent calls");
            }
        }
    }

    async fn add(&self, counted: &ActivityMinute) -> PortResult<()> {
        let address = || keys::activity(counted.number % MINUTES_KEPT);
        for conflicts in 0.. {
            let stored = self.records.get(&address()).await?;
            let expect = unchanged(stored.as_ref());
            let current = stored.map(|it| it.value).filter(|it| it.number == counted.number);
            let mut minute = current.unwrap_or_else(|| ActivityMinute::new(counted.number));
            minute.add(counted);
            if self.records.put(address(), &minute, expect).await? {
                break;
            }
            self.tuning.back_off(conflicts, &self.random).await;
        }
        Ok(())
    }

    pub async fn report(&self, scope: Scope<'_>) -> Result<Activity> {
        let lag = self.tuning.activity_interval.as_millis() as u64;
        let end = step_start(Timestamp(self.clock.now().0.saturating_sub(lag)));
        let span = end.saturating_sub(MINUTES_REPORTED * 60)..end;
        let steps = ((span.end - span.start) / STEP_SECONDS) as usize;

        let minutes = self.records.values((0..MINUTES_KEPT).map(keys::activity).collect()).await?;
        let mut by_model = BTreeMap::new();
        for ActivityMinute { number, series } in minutes.into_iter().flatten() {
            for series in series {
                if scope.tenant().is_some_and(|tenant| tenant != series.tenant) {
                    continue;
                }
                for (second, counts) in series.seconds {
                    let at = number * 60 + u64::from(second);
                    if span.contains(&at) {
                        let names = (series.provider.clone(), series.model.clone());
                        let all: &mut Vec<CallCounts> = by_model.entry(names).or_default();
                        all.resize(steps, CallCounts::default());
                        all[((at - span.start) / STEP_SECONDS) as usize] += counts;
                    }
                }
            }
        }
        let models = by_model.into_iter().map(|((provider, model), all)| ModelActivity {
            provider,
            model,
            answered: all.iter().map(|counts| counts.answered).collect(),
            failed: all.iter().map(|counts| counts.failed).collect(),
            throttled: all.iter().map(|counts| counts.throttled).collect(),
            tokens: all.iter().map(|counts| counts.tokens).collect(),
        });
        Ok(Activity {
            until: Timestamp(end * 1000).into(),
            step_seconds: STEP_SECONDS,
            steps,
            models: models.collect(),
        })
    }
}

/// In seconds since the Unix epoch.
fn step_start(time: Timestamp) -> u64 {
    time.0 / 1000 / STEP_SECONDS * STEP_SECONDS
}

fn counts_of(outcome: &Outcome) -> CallCounts {
    let tokens = outcome.usage().map_or(0, Usage::total);
    let counts = CallCounts { tokens, ..CallCounts::default() };
    match outcome {
        Outcome::Answer { .. } | Outcome::ToolCalls { .. } => CallCounts { answered: 1, ..counts },
        Outcome::Throttled { .. } => CallCounts { throttled: 1, ..counts },
        Outcome::Transient { .. } | Outcome::Permanent { .. } | Outcome::Blocked(_) => {
            CallCounts { failed: 1, ..counts }
        }
    }
}

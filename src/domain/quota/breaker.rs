//! While a provider is down, one probe at a time goes out for the whole fleet.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::{Failure, Timestamp, code};

const PROBE_INTERVAL_MIN: Duration = Duration::from_millis(250);
const PROBE_INTERVAL_MAX: Duration = Duration::from_secs(4);

/// If nobody has probed for this long, nobody knows that it has been down all the while.
const UNWATCHED: Duration = Duration::from_secs(120);

/// Whoever waits on the spot gives up after this long; workers never do.
const PATIENCE: Duration = Duration::from_secs(600);
const PATIENCE_IF_NEVER_ANSWERED: Duration = Duration::from_secs(3);

const NEVER_ANSWERED: &str = "the provider has never answered";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub since: Timestamp,
    pub failure: Failure,
    pub next_probe: Timestamp,
}

impl Outage {
    pub(super) fn after_failed_probe(
        known: Option<Self>,
        failure: Failure,
        now: Timestamp,
    ) -> Self {
        let mut outage =
            Self { since: known.map_or(now, |known| known.since), failure, next_probe: now };
        outage.schedule_probe(now);
        outage
    }

    /// What its jobs say that they wait for.
    pub fn reason(&self, has_answered: bool) -> Failure {
        let what = if has_answered { "the provider is down" } else { NEVER_ANSWERED };
        Failure::new(code::OUTAGE, format!("{what} ({})", self.failure))
    }

    /// How long `run` sits out such a reason. Through a server, the reason is all that it knows.
    pub fn patience(reason: &Failure) -> Duration {
        if reason.message.starts_with(NEVER_ANSWERED) {
            PATIENCE_IF_NEVER_ANSWERED
        } else {
            PATIENCE
        }
    }

    /// Takes the fleet's next probe for the caller.
    pub(crate) fn take_probe(&mut self, now: Timestamp) {
        if now.since(self.next_probe) > UNWATCHED {
            self.since = now;
        }
        self.schedule_probe(now);
    }

    fn schedule_probe(&mut self, now: Timestamp) {
        self.next_probe =
            now + (now.since(self.since) / 2).clamp(PROBE_INTERVAL_MIN, PROBE_INTERVAL_MAX);
    }
}

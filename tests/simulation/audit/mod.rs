//! Holds every run to the engine's promises. It sees each write as it applies and each call as the
//! provider gets it, so a promise that is broken only for a moment is found too.

mod books;
mod history;
mod ledger;

use std::collections::BTreeMap;
use std::time::Duration;

use promptmill::domain::{JobId, Money, Nonce, Policy, Timestamp};

pub use self::history::{Claim, JobHistory};
pub use self::ledger::Call;

/// How long after a freeze or an outage a worker may still be taken for dead.
const RECOVERY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Audit {
    pub findings: Vec<String>,
    pub jobs: BTreeMap<Nonce, JobHistory>,
    pub claims: Vec<Claim>,
    pub calls: Vec<Call>,
    pub policies: BTreeMap<String, Policy>,
    /// The latest job of each id.
    nonces: BTreeMap<JobId, Nonce>,
    /// By the version of the write that made the claim.
    claim_numbers: BTreeMap<u64, usize>,
    processes: Vec<Health>,
    in_flight: Vec<usize>,
    billed_to_tenant: BTreeMap<String, Money>,
    store_down_until: Timestamp,
    max_concurrency: Option<usize>,
}

#[derive(Default)]
struct Health {
    is_dead: bool,
    frozen_until: Timestamp,
    /// The claims that it has not yet made a call for.
    unused_claims: Vec<usize>,
}

/// Notes a finding unless the condition holds. The run goes on, as the first is not always the
/// most telling.
macro_rules! promise {
    ($audit:expr, $holds:expr, $($finding:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            $audit.findings.push(format!($($finding)+));
        }
    };
}
use promise;

impl Audit {
    pub fn new(max_concurrency: Option<usize>) -> Self {
        Self { max_concurrency, ..Self::default() }
    }

    pub fn job(&self, id: JobId) -> &JobHistory {
        &self.jobs[&self.nonces[&id]]
    }

    pub fn living(&self) -> impl Iterator<Item = &JobHistory> {
        self.jobs.values().filter(|history| !history.is_deleted)
    }

    pub fn unfinished(&self) -> String {
        let jobs = self.living().map(|history| &history.job).filter(|job| !job.is_final());
        format!("unfinished: {:?}", jobs.collect::<Vec<_>>())
    }

    /// Returns the number of the new process.
    pub fn note_birth(&mut self) -> usize {
        self.processes.push(Health::default());
        self.processes.len() - 1
    }

    pub fn note_death(&mut self, process: usize) {
        self.processes[process].is_dead = true;
    }

    pub fn note_freeze(&mut self, process: usize, until: Timestamp) {
        self.processes[process].frozen_until = until;
    }

    pub fn note_store_outage(&mut self, until: Timestamp) {
        self.store_down_until = until;
    }

    /// Whether nothing since `time` could have made the process look dead.
    fn has_been_well(&self, process: usize, time: Timestamp) -> bool {
        let health = &self.processes[process];
        !health.is_dead && health.frozen_until.max(self.store_down_until) + RECOVERY < time
    }
}

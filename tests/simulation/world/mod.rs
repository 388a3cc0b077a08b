//! A fleet in one thread: real engines on virtual time, with all that is around them made up.

mod aws;
mod batches;
mod capacity;
mod faults;
mod flows;
mod link;
mod model;
mod ports;
mod process;
mod provider_limits;
mod run;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use promptmill::domain::{Job, JobId, Price, Rates, State, Timestamp};
use promptmill::engine::Tuning;
use promptmill::ports::{Clock, Random};

pub use self::aws::{Bill, Deployment, Lambda};
use self::aws::{Meter, Transactions};
pub use self::batches::BATCHER;
use self::batches::BatchLedger;
use self::capacity::Capacity;
pub use self::faults::Faults;
pub use self::flows::AGENT;
use self::flows::FlowLedger;
pub use self::model::{Model, failure, labels, rejected, server_error, throttled};
pub use self::process::{MAIN, OTHER, POOL, Process, Submission, rows};
pub use self::provider_limits::{RateLimit, RetryAfter, ServerSlots};
pub use self::run::{Report, attempt, simulate, variable};
use crate::audit::{Audit, Call};
use crate::memory::{MemoryBlobs, MemoryQueue, MemoryStore};

/// A dollar for a thousand tokens, so that budgets are easy to read.
pub const PRICE: Price = Price::new(1000.0, 1000.0);

/// The other provider costs more, so that a call that is billed at the wrong price is found.
pub const OTHER_PRICE: Price = Price::new(2000.0, 2000.0);

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub async fn pass(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

/// What is fixed for a whole run.
#[derive(Clone, Debug)]
pub struct Config {
    pub seed: u64,
    /// Whether the back end behaves like AWS, or like one SQLite file.
    pub is_remote: bool,
    /// Of a call to any port, in milliseconds.
    pub round_trip: Range<u64>,
    /// What a call to the blobs takes beyond that.
    pub blob_latency: Range<u64>,
    pub has_transaction_conflicts: bool,
    pub retention: Duration,
    /// What the workers are told of the main provider.
    pub rates: Rates,
    pub max_concurrency: Option<usize>,
}

impl Config {
    pub fn remote() -> Self {
        Self {
            seed: variable("SIM_SEED").unwrap_or(1),
            is_remote: true,
            round_trip: 5..6,
            blob_latency: 15..45,
            has_transaction_conflicts: variable("SIM_CONFLICTS").is_some(),
            retention: secs(86_400),
            rates: Rates::default(),
            max_concurrency: None,
        }
    }

    pub fn local() -> Self {
        Self { is_remote: false, round_trip: 1..2, blob_latency: 0..1, ..Self::remote() }
    }

    fn tuning(&self) -> Tuning {
        if self.is_remote { Tuning::REMOTE } else { Tuning::LOCAL }
    }
}

/// What the fleet has asked of the ports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub messages: usize,
    pub reads: usize,
    pub writes: usize,
    pub throttled: usize,
    pub errors: usize,
    pub crashes: usize,
    pub freezes: usize,
    /// Invocations that Lambda has ended.
    pub timeouts: usize,
}

pub struct World {
    pub config: Config,
    pub store: MemoryStore,
    pub queue: MemoryQueue,
    pub blobs: MemoryBlobs,
    pub faults: Mutex<Faults>,
    pub main: Mutex<Model>,
    pub other: Mutex<Model>,
    pub flows: Mutex<FlowLedger>,
    pub batches: Mutex<BatchLedger>,
    pub audit: Mutex<Audit>,
    pub traffic: Mutex<Traffic>,
    pub meter: Mutex<Meter>,
    pub transactions: Mutex<Transactions>,
    clock: Clock,
    random: Random,
    capacity: Mutex<Capacity>,
    /// How often each message has been sent.
    copies: Mutex<BTreeMap<String, usize>>,
    /// Of who called a port when. Two runs that agree in it are the same run.
    trace: Mutex<DefaultHasher>,
}

impl World {
    fn new(config: Config) -> Arc<Self> {
        let time = Timestamp(1_800_000_000_000);
        let steady = Clock::Virtual { time, instant: tokio::time::Instant::now() };
        Arc::new(Self {
            store: MemoryStore::default(),
            queue: MemoryQueue::default(),
            blobs: MemoryBlobs::default(),
            faults: Mutex::default(),
            main: Mutex::default(),
            other: Mutex::default(),
            flows: Mutex::default(),
            batches: Mutex::default(),
            audit: Mutex::new(Audit::new(config.max_concurrency)),
            traffic: Mutex::default(),
            clock: Clock::Shifted(Box::leak(Box::new((steady, 0.into())))),
            meter: Mutex::default(),
            transactions: Mutex::default(),
            random: Random::seeded(config.seed),
            capacity: Mutex::default(),
            copies: Mutex::default(),
            trace: Mutex::default(),
            config,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Moves every process's clock forward, or back. Timers are not affected.
    pub fn set_clock_by(&self, seconds: i64) {
        let Clock::Shifted((_, shift)) = self.clock else { unreachable!() };
        shift.fetch_add(seconds * 1000, std::sync::atomic::Ordering::Relaxed);
    }

    pub fn chance(&self, probability: f64) -> bool {
        probability > 0.0 && self.random.fraction() < probability
    }

    pub fn within(&self, range: Range<u64>) -> u64 {
        range.start + self.random.bits() % (range.end - range.start)
    }

    /// A log-normal factor whose mean is 1.
    fn scatter(&self, sigma: f64) -> f64 {
        let radius = (-2.0 * (1.0 - self.random.fraction()).ln()).sqrt();
        let normal = radius * (std::f64::consts::TAU * self.random.fraction()).cos();
        (sigma * normal - sigma * sigma / 2.0).exp()
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.within(0..choices.len() as u64) as usize].clone()
    }

    fn trace(&self, event: impl Hash) {
        (self.now().0, event).hash(&mut *self.trace.lock());
    }

    /// The job as it was last stored.
    pub fn job(&self, id: JobId) -> Job {
        self.audit.lock().job(id).job.clone()
    }

    /// In the order in which they were made, without probes.
    pub fn calls(&self, id: JobId) -> Vec<Call> {
        self.audit.lock().calls_of(id)
    }

    pub fn attempts_spent(&self, id: JobId) -> u32 {
        self.audit.lock().job(id).chunks.values().map(|stored| stored.chunk.attempts).sum()
    }

    /// Waits for the job to succeed, and returns how many calls that took.
    pub async fn succeeds(&self, id: JobId) -> usize {
        assert_eq!(self.at_rest(id).await.state, State::Succeeded);
        self.calls(id).len()
    }

    pub async fn until_calls(&self, id: JobId, count: usize) {
        self.until("the calls are made", || self.calls(id).len() >= count).await;
    }

    /// Lets time pass until the condition holds.
    pub async fn until(&self, what: &str, holds: impl Fn() -> bool) {
        let began = self.now();
        while !holds() {
            let waited = self.now().since(began);
            assert!(
                waited < secs(1800),
                "waited half an hour until {what}; {}",
                self.audit.lock().unfinished()
            );
            tokio::time::sleep((waited / 50).max(Duration::from_millis(5))).await;
        }
    }

    /// The job once it has paused, or ended with nothing open.
    pub async fn at_rest(&self, id: JobId) -> Job {
        let rests = || {
            let audit = self.audit.lock();
            let job = &audit.job(id).job;
            !job.is_active() && (job.is_final() || !job.has_ended())
        };
        self.until("the job rests", rests).await;
        self.job(id)
    }

    /// The records and blobs that belong to some job, or once did.
    pub fn remains(&self) -> Vec<String> {
        let lasting = ["quota/", "activity/", "account/", "policies", "lease/", "dlq/imported"];
        let mut names: Vec<_> =
            self.store.0.lock().rows.keys().map(|key| key.partition.clone()).collect();
        names.retain(|name| !lasting.iter().any(|kind| name.starts_with(kind)));
        names.extend(self.blobs.0.lock().keys().cloned());
        names
    }

    /// Once every job has been deleted, or can expire.
    pub async fn assert_all_is_swept_away(self: &Arc<Self>) {
        let janitor = self.client().services;
        for _ in 0..3 {
            pass(86_400.0).await;
            janitor.engine.sweeper.sweep().await.unwrap();
            janitor.engine.shared.cleanups.finish().await;
        }
        assert_eq!(self.remains(), [""; 0], "left behind after every job was deleted");
    }
}

//! Memory and storage: level while jobs come and go, and empty once they have gone.

use std::fmt;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::RETENTION;
use crate::client::Client;
use crate::fleet::{Fleet, STEADY};
use crate::support::Rig;
use crate::user::Outcome;

/// Records that belong to no job, or that mark one as deleted for a time.
const LASTING: [&str; 9] =
    ["dlq", "keys", "policies", "account", "quota", "activity", "line", "lease", "tombstone"];

/// A sweep, or the rest of a purge whose process was killed, comes well within this.
const TIDYING_TIME_MAX: Duration = Duration::from_secs(120);

/// What a single round may add, while the processes warm up and before any job has expired.
const MEMORY_ALLOWANCE: u64 = 16 << 20;
const STORAGE_ALLOWANCE: u64 = 1 << 20;

/// In bytes, after each fault.
#[derive(Default)]
pub struct Footprint {
    memory: Vec<u64>,
    storage: Vec<u64>,
}

impl Footprint {
    pub fn measure(&mut self, rig: &Rig, fleet: &Fleet) {
        self.memory.push(heap_and_stacks(fleet.process_id(STEADY)));
        self.storage.push(rig.inventory().bytes);
    }

    pub fn assert_level(&self) {
        for (name, series, allowance) in [
            ("memory", &self.memory, MEMORY_ALLOWANCE),
            ("storage", &self.storage, STORAGE_ALLOWANCE),
        ] {
            let (earlier, later) = series.split_at(series.len().div_ceil(2));
            let (earlier, later) = (peak(earlier), peak(later));
            assert!(later <= earlier + earlier / 4 + allowance, "{name} keeps growing: {self}");
        }
    }
}

fn peak(series: &[u64]) -> u64 {
    series.iter().copied().max().unwrap()
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [memory, storage] = [&self.memory, &self.storage].map(|series| {
            let sixths = series.chunks(series.len().div_ceil(6));
            sixths.map(|sixth| peak(sixth) >> 10).collect::<Vec<_>>()
        });
        write!(f, "peak KB in each part of the run: memory {memory:?}, storage {storage:?}")
    }
}

/// Leaves out the program's own pages, which come in as its code is first run.
fn heap_and_stacks(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

/// Returns how many jobs had expired.
pub fn delete_what_has_not_expired(admin: &Client, outcomes: &[Outcome]) -> usize {
    let has_expired = |job: &&Outcome| {
        let age = job.time.end.elapsed();
        let answer = admin.call(&format!("DELETE {}", job.job));
        if answer.status == 404 {
            assert!(job.time.start.elapsed() > RETENTION, "{} is lost", job.job);
            return true;
        }
        answer.is(200);
        assert!(age < RETENTION + TIDYING_TIME_MAX, "{} has not expired", job.job);
        false
    };
    let expired = outcomes.iter().filter(|job| !job.is_deleted).filter(has_expired).count();
    assert_eq!(admin.get("/jobs")["jobs"], Value::Array(Vec::new()), "a submit has made two jobs");
    expired
}

/// A process that is struck may leave a write behind, for a purge's second pass to find much later.
/// Returns the names of those.
pub fn await_empty_storage(rig: &Rig, admin: &Client, strikes: usize) -> Vec<String> {
    assert_eq!(admin.get("/dlq")["count"], 0);
    let began = Instant::now();
    loop {
        let mut strays = rig.inventory().names;
        strays.retain(|name| !LASTING.contains(&name.split('/').next().unwrap()));
        let overview = admin.get("/overview");
        let mut queues = overview["queues"].as_array().unwrap().iter();
        let is_drained = queues
            .all(|queue| queue["name"] == "dlq" || (queue["ready"] == 0 && queue["hidden"] == 0));
        if is_drained && strays.len() <= strikes {
            return strays;
        }
        assert!(began.elapsed() < TIDYING_TIME_MAX, "left behind: {strays:?} and {overview}");
        std::thread::sleep(Duration::from_millis(500));
    }
}

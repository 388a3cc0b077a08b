//! Runs a story in a new world, and has the audit judge it.

use std::cell::RefCell;
use std::hash::Hasher;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};
use std::time::Duration;

use super::{Config, Traffic, World};

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// The promises that were broken, and any panic.
    pub findings: Vec<String>,
    pub trace: u64,
    pub took: Duration,
    pub traffic: Traffic,
    pub jobs: usize,
    pub chunks: usize,
    pub calls: usize,
    pub takeovers: usize,
}

pub fn variable(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} is `{value}`; give a whole number")))
}

thread_local! {
    static PANICS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Tokio swallows the panic of a spawned task, and the engine would recover as from any crash.
fn record_panics() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.with_borrow_mut(|panics| panics.push(panic.to_string()));
            print(panic);
        }));
    });
}

pub fn attempt(config: Config, story: impl AsyncFnOnce(&Arc<World>)) -> Report {
    record_panics();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let _context = runtime.enter();
    let world = World::new(config);
    let began = world.now();
    panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(story(&world)))).ok();

    let mut audit = world.audit.lock();
    audit.close_the_books();
    Report {
        findings: [std::mem::take(&mut audit.findings), PANICS.take()].concat(),
        trace: world.trace.lock().finish(),
        took: world.now().since(began),
        traffic: *world.traffic.lock(),
        jobs: audit.jobs.len(),
        chunks: audit.jobs.values().map(|history| history.job.next as usize).sum(),
        calls: audit.calls.len(),
        takeovers: audit.claims.iter().filter(|claim| claim.was_lost).count(),
    }
}

/// Fails unless the story's own assertions and every promise hold.
pub fn simulate(config: Config, story: impl AsyncFnOnce(&Arc<World>)) -> Report {
    let seed = config.seed;
    let report = attempt(config, story);
    let thread = std::thread::current();
    assert!(
        report.findings.is_empty(),
        "seed {seed}:\n{}\nreplay it with: SIM_SEED={seed} cargo test --test simulation {}",
        report.findings[..report.findings.len().min(5)].join("\n"),
        thread.name().unwrap_or_default(),
    );
    report
}

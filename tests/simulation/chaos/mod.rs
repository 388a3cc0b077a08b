//! Random runs: users at work while everything fails, then calm, in which all must come right.

mod fleet;
mod reader;
mod users;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use promptmill::domain::{Money, Policy, QUEUES, Rates, State};
use promptmill::engine::{ResumeRequest, Scope};
use promptmill::ports::Queue;

use self::fleet::Fleet;
use self::users::{CAPPED, FREE, Users};
use crate::world::{Config, Faults, Report, World, attempt, pass, secs, simulate, variable};

const QUICK_RUNS: u64 = 12;
const STORM: Duration = Duration::from_secs(40);
/// With every fault, retry and redrive counted.
const MESSAGES_PER_CALL_MAX: usize = 12;
const WRITES_PER_CALL_MAX: usize = 60;

fn config(seed: u64) -> Config {
    let mut rng = fastrand::Rng::with_seed(seed);
    let base = if seed.is_multiple_of(3) {
        Config { round_trip: 1..4, ..Config::local() }
    } else {
        Config { round_trip: 2..30, has_transaction_conflicts: true, ..Config::remote() }
    };
    Config {
        seed,
        retention: secs(if rng.u8(..4) == 0 { 20 } else { 86_400 }),
        rates: Rates {
            rpm: (rng.u8(..4) == 0).then_some(600),
            tpm: (rng.u8(..4) == 0).then_some(200_000),
        },
        max_concurrency: (rng.u8(..5) == 0).then_some(4),
        ..base
    }
}

/// Each run leaves some faults out, so that those that remain get further.
fn brew_faults(world: &World) {
    let some = |most: f64| world.pick(&[0.0, most / 5.0, most]);
    let faults = &mut *world.faults.lock();
    (faults.errors, faults.stalls) = (some(0.05), some(0.005));
    (faults.lost_messages, faults.duplicate_messages) = (some(0.05), some(0.3));
    faults.late_messages = some(0.5);
    faults.due_lag = secs(world.pick(&[0, 2, 10]));
    for mut model in [world.main.lock(), world.other.lock()] {
        model.latency = world.pick(&[1..20, 100..1500, 500..6000]);
        model.failures = some(0.05);
        model.bills_the_most = true;
    }
}

async fn story(world: &Arc<World>) {
    let budget = Money::from_usd(world.within(1..8) as f64);
    let jobs_per_user = Some(world.within(1..3) as u32);
    world.set_policy(CAPPED, Policy { budget, jobs_per_user, ..Policy::default() }).await;
    world.set_policy(FREE, Policy { jobs_per_user, ..Policy::default() }).await;
    brew_faults(world);

    let (mut fleet, mut users) = (Fleet::new(world), Users::new(world));
    let calm_at = world.now() + STORM;
    while world.now() < calm_at {
        if world.chance(0.25) {
            fleet.strike()
        } else {
            users.act()
        }
        pass(world.within(0..1200) as f64 / 1000.0).await;
    }
    *world.faults.lock() = Faults::default();
    world.main.lock().failures = 0.0;
    world.other.lock().failures = 0.0;
    fleet.add_a_sound_worker();
    // Freezes and outages run out.
    pass(fleet.trouble_left().as_secs_f64()).await;
    users.finish_acting().await;

    see_all_jobs_end(world).await;
    users.check_readers().await;
    check_accounts(world).await;
    check_traffic(world);
    delete_everything(world, &fleet).await;
}

/// Does only what a job says that it waits for: more money, or a resume.
async fn see_all_jobs_end(world: &Arc<World>) {
    let plenty = 1e6;
    let policy = world.audit.lock().policies[CAPPED].clone();
    world.set_policy(CAPPED, Policy { budget: Money::from_usd(plenty), ..policy }).await;
    let paused = || {
        let audit = world.audit.lock();
        let mut jobs = audit.living().map(|history| &history.job);
        jobs.find(|job| matches!(job.state, State::Paused(_))).map(|job| job.id)
    };
    let have_ended = || world.audit.lock().living().all(|history| history.job.is_final());
    let operator = world.client().services;
    loop {
        world.until("every job ends", || have_ended() || paused().is_some()).await;
        if let Some(id) = paused() {
            let request = ResumeRequest { budget_usd: Some(plenty), ..Default::default() };
            // It may have met its deadline meanwhile.
            operator.engine.jobs.resume(Scope::Everyone, id, &request).await.ok();
        } else if are_queues_empty(world).await && have_ended() {
            return;
        }
        pass(1.0).await;
    }
}

/// A redriven letter that is still on its way would open its job again.
async fn are_queues_empty(world: &World) -> bool {
    let depths = join_all(QUEUES.map(|queue| world.queue.depth(queue))).await;
    depths.into_iter().all(|depth| depth == Ok(Default::default()))
}

async fn check_accounts(world: &Arc<World>) {
    for tenant in [CAPPED, FREE] {
        let account = world.client().services.tenants.account(tenant).await.unwrap().spending();
        let audit = world.audit.lock();
        let jobs = audit.jobs.values().filter(|history| history.job.origin.tenant == tenant);
        let cost = jobs.fold(Money::ZERO, |cost, history| cost + history.job.counters.cost);
        assert_eq!(
            (account.cost, account.reserved),
            (cost, Money::ZERO),
            "the account of {tenant}"
        );
    }
}

fn check_traffic(world: &World) {
    let (audit, traffic) = (world.audit.lock(), *world.traffic.lock());
    let settled: usize = audit.jobs.values().map(|history| history.settled.len()).sum();
    // Leases and commands cost a little however few chunks there are.
    let calls = audit.calls.len().max(settled) + 20;
    assert!(traffic.messages <= calls * MESSAGES_PER_CALL_MAX, "{calls} calls, {traffic:?}");
    assert!(traffic.writes <= calls * WRITES_PER_CALL_MAX, "{calls} calls, {traffic:?}");
}

/// Deletes some jobs, and leaves the others to expire.
async fn delete_everything(world: &Arc<World>, fleet: &Fleet) {
    fleet.stop().await;
    let janitor = world.client().services;
    let living: Vec<_> = world.audit.lock().living().map(|history| history.job.id).collect();
    for id in living.into_iter().filter(|_| world.chance(0.5)) {
        janitor.engine.jobs.delete(Scope::Everyone, id).await.unwrap();
    }
    world.assert_all_is_swept_away().await;
}

#[test]
fn every_promise_holds_whatever_fails() {
    let first = variable("SIM_SEED");
    let runs = variable("SIM_RUNS").unwrap_or(if first.is_some() { 1 } else { QUICK_RUNS });
    let seeds = (first.unwrap_or(1)..).take(runs as usize);
    let reports: Vec<_> = seeds.map(|seed| simulate(config(seed), story)).collect();
    let total = |count: fn(&Report) -> usize| reports.iter().map(count).sum::<usize>();
    assert!(total(|run| run.jobs) >= reports.len(), "next to nothing was submitted");
    println!(
        "{runs} runs: {} jobs, {} chunks, {} calls, {} crashes, {} freezes, {} port errors, {} takeovers, {} messages, {} writes",
        total(|run| run.jobs),
        total(|run| run.chunks),
        total(|run| run.calls),
        total(|run| run.traffic.crashes),
        total(|run| run.traffic.freezes),
        total(|run| run.traffic.errors),
        total(|run| run.takeovers),
        total(|run| run.traffic.messages),
        total(|run| run.traffic.writes),
    );
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let [local, remote] = [3, 4].map(|seed| attempt(config(seed), story));
    assert_eq!(local, attempt(config(3), story));
    assert_eq!(remote, attempt(config(4), story));
    assert_ne!(local.trace, remote.trace);
}

fn is_caught(unfenced: &'static str, finding: &str) -> bool {
    (1..=QUICK_RUNS).any(|seed| {
        let report = attempt(config(seed), async |world| {
            world.faults.lock().ignores_conditions_under = Some(unfenced);
            story(world).await;
        });
        report.findings.iter().any(|found| found.contains(finding))
    })
}

#[test]
fn a_removed_fence_on_chunks_is_caught() {
    assert!(is_caught("c/", "was settled, and then written again"));
}

#[test]
fn a_removed_fence_on_jobs_is_caught() {
    assert!(is_caught("job/", "was overwritten"));
}

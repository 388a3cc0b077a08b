//! The engine on AWS as its documentation describes it. These tests print the figures of
//! `docs/aws.md`.

mod cost;
mod lambda;
mod services;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use promptmill::domain::JobId;

use crate::world::{Config, Deployment, Lambda, World, pass, simulate};

/// Calls take 5 s on average. Half take under 4.4 s, and one in a hundred over 14 s.
fn vary_calls_as_real_ones_do(world: &World) {
    let mut model = world.main.lock();
    (model.latency, model.scatter) = (5000..5001, Some(0.5));
}

fn aws() -> Config {
    Config { round_trip: 5..12, has_transaction_conflicts: true, ..Config::remote() }
}

/// Runs a story on a quiet stack. No invocation may run into its time limit.
pub fn on_lambda(deployment: Deployment, story: impl AsyncFnOnce(&Arc<World>, &Lambda)) {
    let report = simulate(aws(), async |world| {
        vary_calls_as_real_ones_do(world);
        let lambda = Lambda::deploy(world, deployment);
        pass(30.0).await;
        story(world, &lambda).await;
    });
    assert_eq!(report.traffic.timeouts, 0);
}

fn time_in_calls(world: &World, id: JobId) -> Duration {
    world.calls(id).iter().map(|call| call.ended.unwrap().since(call.began)).sum()
}

/// From its submit to its end.
fn time_taken(world: &World, id: JobId) -> Duration {
    let job = world.job(id);
    job.ended_at.unwrap().since(job.origin.created_at)
}

/// Waits for the job to succeed. Returns its speed against that of a scheduler which takes no time,
/// and makes the same calls with the concurrency that the job had at each moment.
async fn run_against_ideal(world: &World, id: JobId) -> f64 {
    const STEP: Duration = Duration::from_millis(10);
    const STEPS_PER_LOOK: usize = 25;
    let mut allowed = Vec::new();
    while world.job(id).is_active() {
        allowed.extend([world.job(id).concurrency() as usize; STEPS_PER_LOOK]);
        tokio::time::sleep(STEP * STEPS_PER_LOOK as u32).await;
    }
    world.succeeds(id).await;

    let (mut step, mut ends) = (0, BinaryHeap::new());
    for call in world.calls(id) {
        while ends.len() >= allowed[step] {
            step += 1;
            while ends.peek().is_some_and(|Reverse(end)| *end <= STEP * step as u32) {
                ends.pop();
            }
        }
        ends.push(Reverse(STEP * step as u32 + call.ended.unwrap().since(call.began)));
    }
    let Reverse(ideal) = ends.into_iter().min().unwrap();
    ideal.div_duration_f64(time_taken(world, id))
}

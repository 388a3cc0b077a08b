//! A crash or a freeze at each step in turn of a worker, a submit and a delete.

use std::sync::Arc;

use promptmill::domain::JobId;
use promptmill::engine::Scope::Everyone;

use crate::world::{Config, Submission, World, pass, rows, secs, simulate};

/// Runs the story with a crash at step 0, 1, 2 and so on, until it says that none came.
fn at_every_step(config: &Config, story: impl AsyncFn(&Arc<World>, u64) -> bool) {
    for step in 0.. {
        let mut has_crashed = false;
        simulate(config.clone(), async |world| has_crashed = story(world, step).await);
        if !has_crashed {
            return assert!(step > 10, "the story is too short to show anything");
        }
    }
}

/// Kills the worker of a job at each step in turn. Another worker must then bring the job through
/// `finish`, and deleting the job must leave nothing behind.
pub fn kill_worker_at_every_step(
    submit: impl AsyncFn(&Arc<World>) -> JobId,
    finish: impl AsyncFn(&Arc<World>, JobId),
) {
    at_every_step(&Config::remote(), async |world, step| {
        let id = submit(world).await;
        let victim = world.worker();
        victim.crash_at_step(step);
        world.until("either ends", || victim.is_dead() || world.job(id).is_final()).await;
        let (has_crashed, worker) = (victim.is_dead(), world.worker());
        finish(world, id).await;

        [victim, worker].iter().for_each(|process| process.stop());
        world.client().services.engine.jobs.delete(Everyone, id).await.unwrap();
        world.assert_all_is_swept_away().await;
        has_crashed
    });
}

fn with_blobs_and_a_reduce() -> Submission {
    let mut job =
        rows("a", 2).with(|job| (job.reduce, job.cache) = (Some("{{text}}".into()), true));
    job.rows[0].push_str(&" wordy".repeat(2000));
    job
}

#[test]
fn a_job_finishes_whichever_step_its_worker_dies_at() {
    kill_worker_at_every_step(
        async |world| world.submit(with_blobs_and_a_reduce()).await,
        async |world, id| assert!(world.succeeds(id).await <= 5),
    );
}

#[test]
fn a_submit_that_dies_at_any_step_leaves_a_whole_job_or_nothing() {
    at_every_step(&Config::remote(), async |world, step| {
        let client = world.client();
        client.crash_at_step(step);
        tokio::time::timeout(secs(1), client.submit(&with_blobs_and_a_reduce())).await.ok();
        let (has_crashed, worker) = (client.is_dead(), world.worker());
        assert_eq!(world.succeeds(world.submit(with_blobs_and_a_reduce()).await).await, 3);
        worker.stop();
        world.assert_all_is_swept_away().await;
        has_crashed
    });
}

#[test]
fn a_delete_that_dies_at_any_step_is_finished_by_the_sweeper() {
    at_every_step(&Config::remote(), async |world, step| {
        let worker = world.worker();
        let id = world.submit(with_blobs_and_a_reduce()).await;
        world.succeeds(id).await;
        worker.stop();
        let client = world.client();
        client.crash_at_step(step);
        tokio::time::timeout(secs(3), client.services.engine.jobs.delete(Everyone, id)).await.ok();
        world.assert_all_is_swept_away().await;
        client.is_dead()
    });
}

#[test]
fn a_worker_that_sleeps_through_a_delete_recreates_nothing() {
    // From before its first claim until it has planned the reduce.
    for millis in (0..500).step_by(5) {
        simulate(Config::remote(), async |world| {
            world.main.lock().latency = 50..51;
            let id = world.submit(with_blobs_and_a_reduce()).await;
            let sleeper = world.worker();
            pass(f64::from(millis) / 1000.0).await;
            sleeper.freeze(secs(40));
            world.client().services.engine.jobs.delete(Everyone, id).await.unwrap();
            pass(41.0).await;
            sleeper.stop();
            world.assert_all_is_swept_away().await;
        });
    }
}

#[test]
fn a_worker_that_dies_on_waking_from_a_delete_leaves_no_offer() {
    for step in 0..12 {
        simulate(Config::remote(), async |world| {
            world.main.lock().latency = 2000..2001;
            let id = world.submit(rows("a", 1).with(|job| job.cache = true)).await;
            let sleeper = world.worker();
            world.until_calls(id, 1).await;
            sleeper.freeze(secs(40));
            world.client().services.engine.jobs.delete(Everyone, id).await.unwrap();
            sleeper.crash_at_step(step);
            pass(41.0).await;
            world.assert_all_is_swept_away().await;
        });
    }
}

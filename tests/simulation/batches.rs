//! Provider batches among crashes, lost replies, budgets, deadlines and cancels.

use std::sync::Arc;

use promptmill::domain::{Halt, Job, JobId, Money, State, code};
use promptmill::engine::Scope::Everyone;
use promptmill::engine::{Cursor, Error, JobFilter, Order, ResultStatus, ResumeRequest};
use serde_json::json;

use crate::aws::on_lambda;
use crate::every_step::kill_worker_at_every_step;
use crate::world::{
    BATCHER, Config, Deployment, Faults, Submission, World, pass, rows, secs, simulate, variable,
};

fn batched(count: usize) -> Submission {
    rows("b", count)
        .with(|job| (job.provider, job.batch, job.cache) = (Some(BATCHER.into()), true, true))
}

/// Two waves, the second with three calls a row.
fn flow(count: usize) -> Submission {
    let steps = json!({
        "first": {"prompt": "1 {{text}}"},
        "samples": {"each": "range(3)", "prompt": "{{item}} {{first}}"},
    });
    batched(count).with(|job| (job.prompt, job.steps) = (None, steps.as_object().cloned()))
}

/// Waits for up to two days.
async fn at_rest(world: &World, id: JobId) -> Job {
    for _ in 0..2 * 24 * 360 {
        let job = world.job(id);
        if job.is_final() || matches!(job.state, State::Paused(_)) {
            return job;
        }
        pass(10.0).await;
    }
    panic!("the job never rests: {:?}", world.job(id));
}

/// Checks a job that is final. Returns how many calls were billed live.
async fn audit(world: &Arc<World>, id: JobId) -> u32 {
    let (job, results) = (world.job(id), world.client().services.engine.results.clone());
    let (mut cursor, mut all) = (Cursor::start(Order::Input), Vec::new());
    while all.len() < job.positions() as usize {
        all.extend(
            results.read(&job, &mut cursor, 1000).await.unwrap().into_iter().map(|(_, it)| it),
        );
    }
    for (index, result) in all.iter().enumerate() {
        let is_its_own =
            result.output.as_ref().is_some_and(|it| it.contains(&format!("[b.{index}]")));
        assert!(is_its_own || result.status != ResultStatus::Succeeded, "{result:?}");
    }

    let audit = world.audit.lock();
    let takeovers: u32 = audit.job(id).chunks.values().map(|stored| stored.chunk.takeovers).sum();
    let mut ledger = world.batches.lock();
    ledger.catch_up(world);
    for (prompt, (live, batched)) in &ledger.billed {
        assert!(
            *batched <= 1 && live + batched <= 1 + takeovers,
            "`{prompt}`: {live} live, {batched} batched"
        );
    }
    let (cost, unconfirmed) = (job.counters.cost, job.counters.unconfirmed);
    assert!(
        (cost..=cost + unconfirmed).contains(&ledger.cost),
        "billed {}: {:?}",
        ledger.cost,
        job.counters
    );
    assert_eq!(job.spending().total(), cost + unconfirmed, "money is still reserved");
    assert!(ledger.is_clean());
    ledger.billed.values().map(|(live, _)| live).sum()
}

async fn succeeds(world: &Arc<World>, id: JobId) -> u32 {
    assert_eq!(at_rest(world, id).await.state, State::Succeeded);
    audit(world, id).await
}

#[test]
fn no_line_is_billed_twice_whichever_step_the_worker_dies_at() {
    let submit = async |world: &Arc<World>| {
        world.batches.lock().turnaround = 1..2;
        world.submit(flow(2)).await
    };
    kill_worker_at_every_step(submit, async |world, id| {
        succeeds(world, id).await;
    });
}

#[test]
fn batches_keep_their_promises_among_faults_pauses_and_cancels() {
    let first = variable("SIM_SEED").unwrap_or(1);
    for seed in first..first + variable("SIM_SEEDS").unwrap_or(24) {
        let config = if seed % 2 == 0 { Config::remote() } else { Config::local() };
        simulate(Config { seed, ..config }, async |world| {
            {
                let mut ledger = world.batches.lock();
                (ledger.line_failures, ledger.losses, ledger.turnaround) = (0.1, 0.1, 1..15);
                ledger.queue_limit = world.pick(&[60, u64::MAX]);
            }
            let (budget, jobs) =
                (world.pick(&[None, Some(2.0)]), world.client().services.engine.jobs.clone());
            let job = world.pick(&[batched(60), flow(15)]).at_once(world.pick(&[4, 64]));
            let id = world.submit(job.with(|job| job.budget_usd = budget)).await;
            *world.faults.lock() = Faults {
                errors: 0.01,
                stalls: 0.01,
                lost_messages: 0.02,
                duplicate_messages: 0.1,
                late_messages: 0.1,
                ..Faults::default()
            };

            let (mut workers, is_canceled) = (world.workers(2, 8), world.chance(0.3));
            for _ in 0..6 {
                pass(world.within(100..8000) as f64 / 1000.0).await;
                let victim = workers.swap_remove(world.within(0..2) as usize);
                match world.within(0..3) {
                    0 => victim.crash(),
                    1 => victim.freeze(secs(45)),
                    _ => victim.stop(),
                }
                workers.extend(world.workers(1, 8));
                if world.chance(0.2) && jobs.pause(Everyone, id).await.is_ok() {
                    let larger = ResumeRequest {
                        budget_usd: world.job(id).options.budget.map(|it| it.usd() + 0.01),
                        ..Default::default()
                    };
                    jobs.resume(Everyone, id, &larger).await.ok();
                }
            }
            *world.faults.lock() = Faults::default();
            if is_canceled {
                jobs.cancel(Everyone, id).await.ok();
            }
            while let Job { state: State::Paused(_), options, .. } = at_rest(world, id).await {
                assert!(options.budget.is_none_or(|budget| world.batches.lock().cost <= budget));
                let larger = ResumeRequest {
                    budget_usd: options.budget.map(|it| it.usd() + 1.0),
                    ..Default::default()
                };
                jobs.resume(Everyone, id, &larger).await.unwrap();
            }
            assert!(is_canceled || world.job(id).state == State::Succeeded, "{:?}", world.job(id));
            audit(world, id).await;
        });
    }
}

#[test]
fn a_fleet_makes_one_live_call_and_polls_less_and_less_often() {
    simulate(Config::remote(), async |world| {
        world.batches.lock().turnaround = 3600..3601;
        world.workers(4, 16);
        let id = world.submit(batched(400)).await;
        pass(1800.0).await;
        assert_eq!(world.waiting_on(id).await, code::PROVIDER_BATCH);
        assert!(world.job(id).open.is_empty(), "a row in a batch holds no message");
        assert_eq!(succeeds(world, id).await, 1);
        let ledger = world.batches.lock();
        assert_eq!(ledger.batches.len(), 1);
        assert!((60..90).contains(&ledger.polls), "{} polls", ledger.polls);
    });
}

#[test]
fn a_queue_that_holds_less_than_was_estimated_is_found_in_a_few_refusals() {
    simulate(Config::remote(), async |world| {
        world.batches.lock().queue_limit = 1000;
        world.worker();
        let mut job = batched(300);
        job.rows.iter_mut().for_each(|row| row.push_str(&" word".repeat(10)));
        succeeds(world, world.submit(job).await).await;
        let ledger = world.batches.lock();
        let refused = ledger.batches.iter().filter(|batch| batch.was_refused).count();
        assert!(
            refused <= 2 && ledger.batches.len() <= 11,
            "{refused} of {}",
            ledger.batches.len()
        );
    });
}

#[test]
fn a_row_that_no_queue_could_hold_fails_alone() {
    // The smaller row fits by the job's estimate, but not by the provider's count.
    for words in [700, 1000] {
        simulate(Config::remote(), async |world| {
            world.batches.lock().queue_limit = 1000;
            world.worker();
            let mut job = batched(20);
            job.rows[10].push_str(&" word".repeat(words));
            let id = world.submit(job).await;
            let counters = at_rest(world, id).await.counters;
            assert_eq!(
                (counters.succeeded, counters.commonest_error().unwrap().0.code.as_str()),
                (19, code::EXCEEDS_LIMIT)
            );
            audit(world, id).await;
        });
    }
}

#[test]
fn a_deadline_is_met_though_the_cancel_takes_ten_minutes() {
    simulate(Config::remote(), async |world| {
        {
            let mut ledger = world.batches.lock();
            (ledger.turnaround, ledger.cancel_time) = (86_000..86_001, 599..600);
        }
        world.worker();
        let deadline = world.now() + secs(3600);
        let id = world
            .submit(flow(100).at_once(8).with(|job| job.deadline = Some(deadline.into())))
            .await;
        pass(2700.0).await;
        assert!(!world.batches.lock().batches[0].was_canceled, "it was taken back too early");
        assert!(succeeds(world, id).await > 300);
        assert!(world.job(id).ended_at.unwrap() <= deadline);
    });
}

#[test]
fn a_delete_hides_the_job_at_once_and_cancels_its_batch() {
    simulate(Config::remote(), async |world| {
        world.batches.lock().turnaround = 3600..3601;
        let (worker, jobs) = (world.worker(), world.client().services.engine.jobs.clone());
        let id = world.submit(batched(700)).await;
        pass(100.0).await;
        jobs.delete(Everyone, id).await.unwrap();
        assert!(jobs.get(Everyone, id).await.is_err());
        assert!(jobs.list(Everyone, &Default::default()).await.unwrap().jobs.is_empty());
        let by_id = JobFilter { search: Some(id.to_string()), ..JobFilter::default() };
        assert!(jobs.list(Everyone, &by_id).await.unwrap().jobs.is_empty());
        let same_key = world.client().submit(&batched(700)).await;
        assert!(matches!(same_key, Err(Error::Conflict(_))), "{same_key:?}");

        let job = at_rest(world, id).await;
        assert_eq!(job.state, State::Halted(Halt::Canceled));
        assert!(job.counters.cost > Money::ZERO && job.counters.cost == world.batches.lock().cost);
        assert!(world.batches.lock().batches.iter().all(|batch| batch.was_canceled));
        worker.stop();
        world.assert_all_is_swept_away().await;
    });
}

#[test]
fn lambda_alone_finishes_a_flow_of_two_waves() {
    on_lambda(Deployment::default(), async |world, _| {
        world.batches.lock().turnaround = 7200..7201;
        let id = world.submit(flow(100)).await;
        assert_eq!(succeeds(world, id).await, 2);
        let waited = world.job(id).ended_at.unwrap().since(world.job(id).origin.created_at);
        assert!(waited < secs(2 * 7200 + 600), "{waited:?}");
    });
}

/// Waits for the job to pause, and resumes it an hour later.
async fn pauses_with(world: &Arc<World>, id: JobId, code: &str) {
    let state = at_rest(world, id).await.state;
    assert!(matches!(&state, State::Paused(reason) if reason.code == code), "{state:?}");
    pass(3600.0).await;
    let jobs = world.client().services.engine.jobs.clone();
    jobs.resume(Everyone, id, &ResumeRequest::default()).await.unwrap();
}

#[test]
fn results_that_cannot_be_read_for_now_are_never_paid_for_again() {
    let cases = [
        (100, 0, None),
        (0, 3000, Some(code::PROVIDER_BATCH)),
        (3000, 0, Some(code::BAD_RESPONSE)),
    ];
    for (empty_for, missing_for, pause) in cases {
        simulate(Config::remote(), async |world| {
            world.batches.lock().results_empty_until = world.now() + secs(empty_for);
            world.batches.lock().results_missing_until = world.now() + secs(missing_for);
            world.worker();
            let id = world.submit(batched(20)).await;
            if let Some(code) = pause {
                pauses_with(world, id, code).await;
            }
            assert_eq!(succeeds(world, id).await, 1);
        });
    }
}

#[test]
fn a_batch_that_someone_cancels_at_the_provider_pauses_its_job() {
    simulate(Config::remote(), async |world| {
        world.worker();
        let id = world.submit(batched(20)).await;
        world.until("it is made", || !world.batches.lock().batches.is_empty()).await;
        world.batches.lock().batches[0].was_canceled = true;
        at_rest(world, id).await;
        assert!(world.batches.lock().is_clean() && world.batches.lock().batches.len() == 1);
        pauses_with(world, id, code::PROVIDER_BATCH).await;
        succeeds(world, id).await;
    });
}

#[test]
fn a_deadline_leaves_time_for_a_step_that_fans_out_under_a_rate_limit() {
    simulate(Config::remote(), async |world| {
        world.batches.lock().turnaround = 86_000..86_001;
        world.worker();
        let deadline = world.now() + secs(7200);
        let steps = json!({"samples": {"each": "range(50)", "prompt": "{{item}} {{text}}"}});
        let job = batched(10).with(|job| {
            (job.prompt, job.steps) = (None, steps.as_object().cloned());
            (job.deadline, job.rpm) = (Some(deadline.into()), Some(15));
        });
        succeeds(world, world.submit(job).await).await;
        assert!(world.batches.lock().batches[0].was_canceled);
    });
}

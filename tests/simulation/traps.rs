//! The rules without which the protocol breaks, each under the fault that it is there for.

use std::sync::Arc;

use promptmill::domain::{JobId, Money, Outcome, Policy, State, Usage, code};
use promptmill::engine::Scope::Everyone;
use promptmill::engine::{ResumeRequest, RetryRequest};
use promptmill::ports::{DEAD_LETTER_QUEUE, Outgoing, Queue, Receive};
use promptmill::service::DeadLetterAction;

use crate::world::{Config, Submission, World, pass, rejected, rows, secs, server_error, simulate};

/// Of the one call that a row of [`rows`] makes, at most.
const WORST_CALL_USD: f64 = 0.09;

fn with_budget_for(calls: f64, job: Submission) -> Submission {
    job.with(|job| job.budget_usd = Some(calls * WORST_CALL_USD))
}

fn rejection() -> Outcome {
    rejected(Usage::new(2, 10))
}

async fn resume(world: &Arc<World>, id: JobId, budget_usd: Option<f64>) {
    world
        .client()
        .services
        .engine
        .jobs
        .resume(Everyone, id, &ResumeRequest { budget_usd, ..Default::default() })
        .await
        .unwrap();
}

/// Copies of what is in the dead-letter queue, which keeps it.
async fn copy_dead_letters(world: &World) -> Vec<Outgoing> {
    let peek = Receive { max: 1000, lease: secs(0), wait: secs(0), stop: Default::default() };
    let letters = world.queue.receive(DEAD_LETTER_QUEUE, peek).await.unwrap();
    let copy = |body| Outgoing { body, delay: secs(0), group: String::new() };
    letters.into_iter().map(|letter| copy(letter.body)).collect()
}

#[test]
fn with_nothing_open_and_nothing_affordable_a_job_pauses() {
    simulate(Config::remote(), async |world| {
        world.main.lock().bills_the_most = true;
        world.workers(2, 8);
        let id = world.submit(with_budget_for(5.5, rows("a", 10))).await;
        assert_eq!(world.at_rest(id).await.counters.succeeded, 5);
        assert_eq!(world.waiting_on(id).await, code::BUDGET);
        resume(world, id, Some(1.0)).await;
        assert_eq!(world.succeeds(id).await, 10);
    });
}

#[test]
fn every_attempt_reserves_its_worst_case_until_its_usage_is_known() {
    simulate(Config::remote(), async |world| {
        world.main.lock().bills_the_most = true;
        world.main.lock().fail_calls(1..usize::MAX, server_error(true));
        world.worker();
        let id = world.submit(with_budget_for(3.5, rows("a", 2))).await;
        world.at_rest(id).await;
        assert_eq!((world.calls(id).len(), world.waiting_on(id).await), (3, code::BUDGET.into()));
    });
}

#[test]
fn calls_in_flight_stay_reserved_when_the_terms_change() {
    for max_tokens in [Some(10), Some(300)] {
        simulate(Config::remote(), async |world| {
            world.main.lock().latency = 5000..5001;
            world.main.lock().bills_the_most = true;
            world.worker();
            let job = with_budget_for(12.5, rows("a", 30)).with(|job| job.max_tokens = Some(200));
            let id = world.submit(job).await;
            world.until_calls(id, 4).await;
            let request = RetryRequest { max_tokens, model: None, provider: None };
            world.client().services.engine.jobs.retry(Everyone, id, &request).await.unwrap();
            pass(30.0).await;
            assert_eq!(
                (world.calls(id).len(), world.waiting_on(id).await),
                (4, code::BUDGET.into())
            );
        });
    }
}

#[test]
fn a_duplicate_that_waits_for_a_slot_frees_no_money_of_a_call_in_flight() {
    simulate(Config::remote(), async |world| {
        world.main.lock().latency = 9000..9001;
        world.main.lock().bills_the_most = true;
        world.faults.lock().duplicate_messages = 1.0;
        let id = world.submit(with_budget_for(8.5, rows("a", 40))).await;
        world.workers(1, 8);
        world.until_calls(id, 8).await;
        pass(2.0).await;
        let request = RetryRequest { max_tokens: Some(30), model: None, provider: None };
        world.client().services.engine.jobs.retry(Everyone, id, &request).await.unwrap();
        pass(3.0).await;
        assert_eq!(Some(world.job(id).spending().reserved), Money::from_usd(8.0 * WORST_CALL_USD));
    });
}

#[test]
fn a_tenants_jobs_share_its_budget() {
    simulate(Config::remote(), async |world| {
        world.main.lock().bills_the_most = true;
        let budget = Money::from_usd(10.5 * WORST_CALL_USD);
        world.set_policy("default", Policy { budget, ..Policy::default() }).await;
        world.workers(3, 8);
        let submits = ["a", "b", "c"].map(|name| world.submit(rows(name, 8).at_once(2)));
        let mut answers = 0;
        for id in futures::future::join_all(submits).await {
            answers += world.at_rest(id).await.counters.succeeded;
        }
        assert_eq!(answers, 10);
    });
}

#[test]
fn small_jobs_on_every_shard_of_an_account_use_up_its_budget_exactly() {
    simulate(Config::remote(), async |world| {
        world.main.lock().bills_the_most = true;
        let budget = Money::from_usd(40.5 * WORST_CALL_USD);
        world.set_policy("default", Policy { budget, ..Policy::default() }).await;
        world.workers(3, 8);
        let names = ('a'..='z').chain('A'..='Z').map(String::from);
        let submits = names.map(|name| world.submit(rows(&name, 1)));
        let mut answers = 0;
        for id in futures::future::join_all(submits).await {
            answers += world.at_rest(id).await.counters.succeeded;
        }
        assert_eq!(answers, 40);
    });
}

#[test]
fn many_failures_reopen_a_window_at_a_time() {
    for by_redrive in [false, true] {
        simulate(Config::remote(), async |world| {
            world.main.lock().fail_calls(1..61, rejection());
            world.workers(2, 32);
            let id = world.submit(rows("a", 70).at_once(4)).await;
            assert_eq!(world.at_rest(id).await.counters.failed, 60);
            if by_redrive {
                assert_eq!(world.dead_letters(DeadLetterAction::Redrive).await, 60);
            } else {
                world.retry(id).await;
            }
            world.until("the job succeeds", || world.job(id).state == State::Succeeded).await;
            assert_eq!(world.calls(id).len(), 130);
            assert_eq!(world.dead_letters(DeadLetterAction::List).await, 0);
        });
    }
}

#[test]
fn a_redrive_waits_for_the_budget() {
    simulate(Config::remote(), async |world| {
        world.main.lock().bills_the_most = true;
        world.main.lock().fail_calls(1..2, rejected(Usage::new(69, 20)));
        world.worker();
        let id = world.submit(with_budget_for(2.5, rows("a", 2))).await;
        assert_eq!(world.at_rest(id).await.counters.failed, 1);
        world.dead_letters(DeadLetterAction::Redrive).await;
        pass(120.0).await;
        assert_eq!((world.calls(id).len(), world.waiting_on(id).await), (2, code::BUDGET.into()));
        resume(world, id, Some(1.0)).await;
        assert_eq!(world.succeeds(id).await, 3);
    });
}

#[test]
fn a_redriven_job_takes_its_place_in_its_users_line() {
    simulate(Config::remote(), async |world| {
        world.set_policy("default", Policy { jobs_per_user: Some(1), ..Policy::default() }).await;
        world.main.lock().latency = 20_000..20_001;
        world.main.lock().fail_calls(1..2, rejection());
        world.worker();
        let submit = |name| world.submit(rows(name, 1).with(|job| job.user_id = Some("u".into())));
        let redriven = submit("a").await;
        world.at_rest(redriven).await;

        let ahead = submit("b").await;
        world.dead_letters(DeadLetterAction::Redrive).await;
        pass(5.0).await;
        assert_eq!(world.waiting_on(redriven).await, code::USER_JOBS);
        let behind = submit("c").await;
        world.succeeds(behind).await;
        let [first, second, third] =
            [ahead, redriven, behind].map(|id| world.calls(id).pop().unwrap());
        assert!(first.ended <= Some(second.began) && second.ended <= Some(third.began));
    });
}

#[test]
fn a_stale_dead_letter_reopens_nothing() {
    simulate(Config::remote(), async |world| {
        world.main.lock().fail_calls(1..3, rejection());
        world.workers(2, 8);
        let id = world.submit(rows("a", 1)).await;
        world.at_rest(id).await;
        let letters = copy_dead_letters(world).await;
        for _ in 0..3 {
            world.queue.send("default", [letters.clone(), letters.clone()].concat()).await.unwrap();
            pass(10.0).await;
            assert_eq!((world.calls(id).len(), world.job(id).counters.failed), (2, 1));
        }
    });
}

#[test]
fn a_canceled_job_never_reopens_and_stays_due_until_its_open_chunks_settle() {
    simulate(Config::remote(), async |world| {
        world.main.lock().fail_calls(1..2, rejection());
        let victim = world.worker();
        let id = world.submit(rows("a", 20).at_once(3)).await;
        world.until("a chunk fails", || world.job(id).counters.failed == 1).await;
        pass(0.05).await;
        victim.crash();
        let (client, calls) = (world.client().services, world.calls(id).len());
        client.engine.jobs.cancel(Everyone, id).await.unwrap();
        assert!(!world.job(id).is_final(), "the dead worker still has claims");

        world.queue.send("default", copy_dead_letters(world).await).await.unwrap();
        client.engine.jobs.retry(Everyone, id, &RetryRequest::default()).await.unwrap_err();
        world.worker();
        assert!(world.at_rest(id).await.is_final());
        pass(60.0).await;
        assert_eq!(world.calls(id).len(), calls);
    });
}

#[test]
fn a_resume_sends_the_open_chunks_again() {
    simulate(Config::remote(), async |world| {
        let id = world.submit(rows("a", 5)).await;
        world.client().services.engine.jobs.pause(Everyone, id).await.unwrap();
        world.worker();
        pass(1.0).await;
        assert_eq!(world.queue.depth("default").await, Ok(Default::default()));
        resume(world, id, None).await;
        pass(2.0).await;
        assert_eq!(world.job(id).state, State::Succeeded);
    });
}

#[test]
fn after_a_store_outage_no_claim_is_taken_over() {
    simulate(Config::remote(), async |world| {
        world.main.lock().latency = 150_000..150_001;
        world.faults.lock().duplicate_messages = 1.0;
        world.workers(4, 4);
        let id = world.submit(rows("a", 12)).await;
        world.until_calls(id, 12).await;
        world.take_store_down(secs(70));
        assert_eq!(world.succeeds(id).await, 12);
    });
}

#[test]
fn a_chunk_takes_one_message_and_a_few_writes() {
    for config in [Config::local(), Config::remote()] {
        let report = simulate(config, async |world| {
            world.workers(2, 64);
            assert_eq!(world.succeeds(world.submit(rows("a", 500)).await).await, 500);
        });
        assert_eq!(report.traffic.messages, 500);
        assert!(report.traffic.writes <= 500 * 5 && report.traffic.reads <= 500 * 3, "{report:?}");
    }
}

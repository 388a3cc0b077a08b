//! Fallbacks and pools among outages, refused keys and crashes.

use std::sync::Arc;

use promptmill::domain::{JobId, State, Timestamp, code};
use promptmill::engine::ResumeRequest;
use promptmill::engine::Scope::Everyone;

use crate::every_step::kill_worker_at_every_step;
use crate::world::{
    Config, MAIN, OTHER, POOL, ServerSlots, Submission, World, pass, rows, secs, simulate,
    throttled,
};

const FOREVER: Timestamp = Timestamp(u64::MAX);

fn on_pool(count: usize) -> Submission {
    rows("a", count).with(|job| job.provider = Some(POOL.into()))
}

/// Lets time pass, and returns how many calls that began meanwhile the main provider and the other
/// one have answered.
async fn answers_during(world: &World, id: JobId, seconds: f64) -> [usize; 2] {
    let start = world.now();
    pass(seconds).await;
    let calls = world.calls(id);
    [MAIN, OTHER].map(|provider| {
        let answered = calls.iter().filter(|call| call.began >= start && call.is_answered());
        answered.filter(|call| call.provider() == provider).count()
    })
}

#[test]
fn a_fleet_moves_to_the_fallback_in_an_outage_and_back_after_it() {
    for config in [Config::local(), Config::remote()] {
        simulate(config, async |world| {
            for model in [&world.main, &world.other] {
                model.lock().latency = 1000..2000;
            }
            world.workers(3, 16);
            let id = world.submit(rows("a", 700).at_once(16).falling_back_to(OTHER)).await;
            pass(3.0).await;
            let [usual, elsewhere] = answers_during(world, id, 8.0).await;
            assert_eq!(elsewhere, 0);

            world.main.lock().down_until = world.now() + secs(12);
            pass(2.0).await;
            let [_, moved] = answers_during(world, id, 8.0).await;
            assert!(moved * 10 >= usual * 8, "{moved} answers in place of {usual}");

            pass(17.0).await;
            let [back, elsewhere] = answers_during(world, id, 8.0).await;
            assert!(back * 10 >= usual * 8 && elsewhere == 0, "{back} and {elsewhere} answers");
            world.succeeds(id).await;
            // While calls from before the outage are still answered, a failure looks like a row's own.
            assert!(world.attempts_spent(id) <= 16);
        });
    }
}

#[test]
fn a_long_retry_after_sends_calls_to_the_fallback() {
    simulate(Config::remote(), async |world| {
        world.main.lock().script = Box::new(|_| Some(throttled(Some(secs(60)))));
        world.workers(2, 8);
        let (began, id) =
            (world.now(), world.submit(rows("a", 40).at_once(8).falling_back_to(OTHER)).await);
        world.succeeds(id).await;
        assert!(world.now().since(began) < secs(15), "it took {:?}", world.now().since(began));
    });
}

#[test]
fn a_job_pauses_only_when_every_key_is_refused_and_goes_on_with_whichever_is_mended() {
    for job in [rows("a", 200).falling_back_to(OTHER), on_pool(200)] {
        for is_main_mended in [true, false] {
            simulate(Config::remote(), async |world| {
                world.main.lock().blocked_until = FOREVER;
                world.workers(3, 4);
                let id = world.submit(job.clone().at_once(8)).await;
                assert!(answers_during(world, id, 4.0).await[1] > 0);
                assert!(world.job(id).is_active());

                world.other.lock().blocked_until = FOREVER;
                let State::Paused(reason) = world.at_rest(id).await.state else { panic!() };
                assert_eq!(reason.code, code::BAD_KEY);

                pass(3.0).await;
                let mended = if is_main_mended { &world.main } else { &world.other };
                mended.lock().blocked_until = world.now();
                let jobs = &world.client().services.engine.jobs;
                jobs.resume(Everyone, id, &ResumeRequest::default()).await.unwrap();
                world.succeeds(id).await;
                assert_eq!(world.attempts_spent(id), 0);
            });
        }
    }
}

#[test]
fn a_job_waits_while_one_target_is_down_and_the_other_is_blocked() {
    simulate(Config::remote(), async |world| {
        world.main.lock().blocked_until = FOREVER;
        world.other.lock().down_until = world.now() + secs(100);
        world.workers(2, 8);
        let id = world.submit(rows("a", 20).at_once(8).falling_back_to(OTHER)).await;
        let calls = world.succeeds(id).await;
        assert!(calls < 120, "{calls} calls");
        assert_eq!(world.attempts_spent(id), 0);
    });
}

#[test]
fn a_pool_shares_by_speed_and_leaves_out_a_member_while_it_is_down() {
    simulate(Config::remote(), async |world| {
        for (model, slots) in [(&world.main, 12), (&world.other, 4)] {
            let mut model = model.lock();
            (model.latency, model.slots) = (1000..1001, Some(ServerSlots::new(slots)));
        }
        world.workers(2, 32);
        let id = world.submit(on_pool(900).at_once(32)).await;
        pass(8.0).await;
        let [large, small] = answers_during(world, id, 10.0).await;
        assert!(large >= 108 && small >= 36, "{large} and {small} answers");

        world.other.lock().down_until = world.now() + secs(12);
        pass(2.0).await;
        assert!(answers_during(world, id, 8.0).await[0] >= 86);
        pass(17.0).await;
        assert!(answers_during(world, id, 5.0).await[1] > 0);
        world.succeeds(id).await;
        assert_eq!(world.attempts_spent(id), 0);
    });
}

/// The audit checks the budget at each call.
#[test]
fn a_budget_holds_at_the_price_of_the_fallback_through_a_crash() {
    for budget in [0.5, 1.0, 3.0] {
        simulate(Config::remote(), async |world| {
            world.main.lock().down_until = FOREVER;
            world.other.lock().bills_the_most = true;
            let job = rows("a", 100).falling_back_to(OTHER);
            let id = world.submit(job.with(|job| job.budget_usd = Some(budget))).await;
            let victim = world.worker();
            world
                .until("one is billed", || world.calls(id).iter().any(|it| it.is_answered()))
                .await;
            victim.crash();
            world.worker();
            let State::Paused(reason) = world.at_rest(id).await.state else { panic!() };
            assert_eq!(reason.code, code::BUDGET);
        });
    }
}

#[test]
fn a_job_fails_over_whichever_step_its_worker_dies_at() {
    for is_blocked in [false, true] {
        let submit = async |world: &Arc<World>| {
            if is_blocked {
                world.main.lock().blocked_until = FOREVER;
            } else {
                world.main.lock().down_until = FOREVER;
            }
            world.submit(rows("a", 2).falling_back_to(OTHER)).await
        };
        kill_worker_at_every_step(submit, async |world, id| {
            world.succeeds(id).await;
            assert!(world.calls(id).iter().filter(|call| call.is_answered()).count() <= 4);
        });
    }
}

#[test]
fn a_fallbacks_answers_are_reused_by_a_job_without_one() {
    simulate(Config::remote(), async |world| {
        world.main.lock().down_until = FOREVER;
        world.worker();
        let job = rows("a", 5).with(|job| job.cache = true);
        world.succeeds(world.submit(job.clone().falling_back_to(OTHER)).await).await;
        let again = Submission { repeat: rows("b", 0).repeat, ..job };
        assert_eq!(world.succeeds(world.submit(again).await).await, 0);
    });
}

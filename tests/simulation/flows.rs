//! Flows among crashes, with an audit of every call to the model and to a tool.

use std::sync::Arc;

use promptmill::domain::{JobId, Money, State, code};
use promptmill::engine::Scope::Everyone;
use promptmill::engine::{Cursor, Order, ResultStatus, RetryRequest};
use serde_json::{Value, json};

use crate::every_step::kill_worker_at_every_step;
use crate::world::{AGENT, Config, OTHER, Submission, World, pass, rows, secs, simulate, variable};

/// A chain, an `each` that is long enough to need a blob, and an agent beside both.
fn flow(count: usize) -> Submission {
    let steps = json!({
        "first": {"prompt": "1 {{text}}"},
        "samples": {"each": "range(2)", "prompt": format!("{{{{item}}}} {{{{first}}}} {}", ".".repeat(5000))},
        "agent": {"prompt": "act {{text}}", "tools": ["lookup", "refund"]},
        "last": {"prompt": "{{samples|length}} {{agent}}"},
    });
    rows("f", count).with(|job| {
        (job.prompt, job.provider, job.cache) = (None, Some(AGENT.into()), true);
        job.steps = steps.as_object().cloned();
    })
}

/// Checks a job that is at rest. Returns how many rows have failed.
async fn audit(world: &Arc<World>, id: JobId) -> usize {
    let results = world.client().services.engine.results.clone();
    let page = results
        .page(Everyone, id, Cursor::start(Order::Input), None, Default::default())
        .await
        .unwrap();
    assert_eq!(page.results.len(), world.job(id).positions() as usize);
    let (audit, ledger) = (world.audit.lock(), world.flows.lock());
    for result in &page.results {
        let row = format!("[f.{}]", result.index);
        let generations = audit.job(id).settled.range((result.index, 0)..=(result.index, u32::MAX));
        let takeovers: u32 = generations.map(|(_, (chunk, _))| chunk.takeovers).sum();
        for ((prompt, _), heard) in
            ledger.answers_heard.iter().filter(|((prompt, _), _)| prompt.contains(&row))
        {
            assert!(
                *heard <= 1 + takeovers,
                "`{prompt:.30}` was paid for {heard} times, with {takeovers} takeovers"
            );
        }
        let refunds = ledger.refunds.get(&row).cloned().unwrap_or_default();
        assert!(
            refunds.len() as u32 <= 1 + result.generation,
            "{row} was refunded unasked: {refunds:?}"
        );
        assert!(refunds.iter().all(|key| *key == refunds[0]));
        if result.status == ResultStatus::Succeeded {
            let steps: Value = serde_json::from_str(result.steps.as_ref().unwrap().get()).unwrap();
            assert_eq!(steps["last"], format!("2 <lookup {row}><refund {row}>"));
            assert!(steps["samples"][1].as_str().unwrap().starts_with(&format!("1 1 {row}")));
        } else {
            assert_eq!(result.error.as_ref().unwrap().code, code::TOOL_OUTCOME_UNKNOWN);
        }
    }
    page.results.iter().filter(|result| result.status != ResultStatus::Succeeded).count()
}

async fn retry_until_it_succeeds(world: &Arc<World>, id: JobId) {
    while world.at_rest(id).await.state != State::Succeeded {
        assert!(audit(world, id).await > 0);
        world.retry(id).await;
    }
    assert_eq!(audit(world, id).await, 0);
}

#[test]
fn a_flow_finishes_whichever_step_its_worker_dies_at() {
    kill_worker_at_every_step(async |world| world.submit(flow(1)).await, retry_until_it_succeeds);
}

#[test]
fn flows_keep_their_promises_among_crashes_freezes_and_failures() {
    let first = variable("SIM_SEED").unwrap_or(1);
    for seed in first..first + variable("SIM_SEEDS").unwrap_or(12) {
        let config = if seed % 2 == 0 { Config::remote() } else { Config::local() };
        simulate(Config { seed, ..config }, async |world| {
            world.flows.lock().failures = 0.05;
            let id = world.submit(flow(12).at_once(6)).await;
            let mut workers = world.workers(2, 8);
            for _ in 0..4 {
                pass(world.within(100..1500) as f64 / 1000.0).await;
                let victim = workers.swap_remove(world.within(0..2) as usize);
                if world.chance(0.5) {
                    victim.crash()
                } else {
                    victim.freeze(secs(45))
                }
                workers.extend(world.workers(1, 8));
            }
            retry_until_it_succeeds(world, id).await;
        });
    }
}

/// Rows of three steps, each of which needs the one before.
fn chain(name: &str, count: usize) -> Submission {
    let steps = json!({
        "one": {"prompt": "1 {{text}}"},
        "two": {"prompt": "2 {{one}}"},
        "three": {"prompt": "3 {{two}}"},
    });
    rows(name, count).with(|job| {
        (job.prompt, job.provider, job.cache) = (None, Some(AGENT.into()), true);
        job.steps = steps.as_object().cloned();
    })
}

#[test]
fn the_write_that_stores_a_result_also_claims_the_next_call() {
    simulate(Config::remote(), async |world| {
        // Tools, since a call to a model sometimes waits while the limiter reads its quota.
        let steps = json!({
            "one": {"prompt": "{{text}}"},
            "two": {"tool": "lookup", "arguments": {"row": "{{one}}"}},
            "three": {"tool": "refund", "arguments": {"row": "{{two}}"}},
        });
        let job = chain("c", 20).at_once(3).with(|job| job.steps = steps.as_object().cloned());
        // Fewer slots than open rows, so that each next call needs the slot of the one before.
        world.workers(1, 2);
        let id = world.submit(job).await;
        assert_eq!(world.at_rest(id).await.state, State::Succeeded);
        let (first_claims, results) = (20, 20 * 3);
        assert_eq!(world.audit.lock().job(id).chunk_writes, first_claims + results);
        assert_eq!(world.flows.lock().peak, 2);
    });
}

#[test]
fn a_result_is_stored_at_once_when_the_next_call_has_to_wait() {
    simulate(Config::local(), async |world| {
        let victim = world.worker();
        let id = world.submit(chain("c", 1).with(|job| job.rpm = Some(1))).await;
        pass(30.0).await;
        assert_eq!(world.flows.lock().answers_heard.len(), 1);
        victim.crash();
        world.worker();
        assert_eq!(world.at_rest(id).await.state, State::Succeeded);
        assert_eq!(Vec::from_iter(world.flows.lock().answers_heard.values().copied()), [1, 1, 1]);
    });
}

#[test]
fn parallel_calls_stay_within_the_jobs_concurrency() {
    simulate(Config::remote(), async |world| {
        world.workers(3, 64);
        let id = world.submit(flow(20).at_once(4)).await;
        retry_until_it_succeeds(world, id).await;
        assert_eq!(world.flows.lock().peak, 4);
    });
}

#[test]
fn a_budget_holds_over_parallel_calls_and_a_crash() {
    for budget in [3.0, 9.0, 27.0, 50.0] {
        simulate(Config::remote(), async |world| {
            world.flows.lock().failures = 0.1;
            let id = world.submit(flow(8).with(|job| job.budget_usd = Some(budget))).await;
            let victim = world.worker();
            pass(0.6).await;
            victim.crash();
            world.worker();
            assert!(matches!(world.at_rest(id).await.state, State::Paused(_)));
            assert!(world.flows.lock().billed <= Money::from_usd(budget).unwrap());
        });
    }
}

/// The audit checks the size of the row's record at each write.
#[test]
fn the_longest_each_keeps_its_record_small_while_most_calls_fail() {
    simulate(Config::remote(), async |world| {
        world.flows.lock().failures = 0.8;
        let steps = json!({"all": {"each": "range(1000)", "prompt": "{{item}} {{text}}"}});
        let job = flow(1)
            .with(|job| (job.steps, job.max_attempts) = (steps.as_object().cloned(), Some(100)));
        let id = world.submit(job).await;
        world.worker();
        let open_calls =
            || world.audit.lock().job(id).chunks.get(&0).map(|it| it.chunk.calls.len());
        world.until("many calls are in backoff", || open_calls() >= Some(120)).await;
        pass(10.0).await;
        world.flows.lock().failures = 0.0;
        world.succeeds(id).await;
    });
}

#[test]
fn a_flows_settings_show_what_a_retry_has_changed() {
    simulate(Config::local(), async |world| {
        let steps = json!({"only": {"prompt": "{{text}}", "model": "model", "max_tokens": 5}});
        let id = world.submit(flow(1).with(|job| job.steps = steps.as_object().cloned())).await;
        let (model, provider) = (Some("larger".into()), Some(OTHER.into()));
        let jobs = world.client().services.engine.jobs.clone();
        let retry = RetryRequest { model, provider, max_tokens: Some(50) };
        jobs.retry(Everyone, id, &retry).await.unwrap();

        let steps = jobs.settings(Everyone, id).await.unwrap().steps.unwrap();
        let expected =
            json!({"prompt": "{{text}}", "provider": OTHER, "model": "larger", "max_tokens": 50});
        assert_eq!(steps["only"], expected);
    });
}

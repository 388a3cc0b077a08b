//! Several processes on one back end.

use crate::on_each_back_end;
use crate::support::{Rig, prompts};

on_each_back_end!(a_call_that_outlasts_the_lease_runs_once, a_fleet_keeps_to_a_jobs_concurrency);

fn a_call_that_outlasts_the_lease_runs_once(rig: Rig) {
    rig.write_prompts(&["a <<sleep:6500>>", "b <<sleep:6500>>", "waits for a slot"]);
    let id = rig.submit("prompts.jsonl");
    let _workers = [
        rig.start("worker --lease 2 --concurrency 1"),
        rig.start("worker --lease 2 --concurrency 1"),
    ];
    rig.until_state(&id, "succeeded");
    assert_eq!(rig.provider.ledger().calls(), 3);
}

fn a_fleet_keeps_to_a_jobs_concurrency(rig: Rig) {
    rig.provider.mood().latency = std::time::Duration::from_millis(30);
    rig.write_prompts(&prompts(60));
    let _workers = [rig.start("worker"), rig.start("worker"), rig.start("worker")];
    let id = rig.submit("prompts.jsonl --concurrency 5");
    assert_eq!(rig.run(&format!("results {id} --follow")).exits(0).lines(), prompts(60));
    let ledger = rig.provider.ledger();
    assert!(
        ledger.peak <= 5 && ledger.calls() == 60,
        "{} at once, {} in all",
        ledger.peak,
        ledger.calls()
    );
}

#[test]
fn two_runs_at_once_keep_to_their_own_jobs() {
    let (mut rig, other) = (Rig::embedded(), Rig::embedded());
    rig.write_prompts(&prompts(200));
    let first = rig.start("run prompts.jsonl");
    rig.set("OPENAI_BASE_URL", &other.provider.url);
    let second = rig.start("run prompts.jsonl");
    for run in [first, second] {
        assert_eq!(run.wait().exits(0).lines(), prompts(200));
    }
    assert_eq!([rig.provider.ledger().calls(), other.provider.ledger().calls()], [200, 200]);
}

#[test]
fn the_same_run_twice_at_once_pays_once() {
    let rig = Rig::embedded();
    rig.provider.mood().latency = std::time::Duration::from_millis(10);
    rig.write_prompts(&prompts(300));
    for run in [rig.start("run prompts.jsonl"), rig.start("run prompts.jsonl")] {
        assert_eq!(run.wait().exits(0).lines(), prompts(300));
    }
    assert_eq!(rig.provider.ledger().calls(), 300);
}

#[test]
fn a_worker_serves_only_its_queues() {
    let rig = Rig::embedded();
    rig.write("promptmill.toml", "queues = [\"gpu\"]");
    rig.write_prompts(&["a"]);
    let (ignored, served) = (rig.submit("prompts.jsonl"), rig.submit("prompts.jsonl --queue gpu"));
    let _worker = rig.start("worker --queues gpu");
    rig.until_state(&served, "succeeded");
    rig.status_when(&ignored, "it says that it has no worker", |job| {
        job["waiting_on"]["code"] == "worker"
    });
    rig.run("worker --queues cpu").exits(2).says("unknown queue `cpu`");
}

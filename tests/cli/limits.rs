//! Limits that hold across processes. How closely they are used is for the simulation to show.

use std::time::Duration;

use serde_json::json;

use crate::on_each_back_end;
use crate::support::{Rig, prompts};

on_each_back_end!(
    one_gpu_gets_one_call_whatever_the_fleet,
    a_throttled_provider_says_so_and_holds_up_no_other,
    a_tenants_rate_and_lists_hold
);

fn one_gpu_gets_one_call_whatever_the_fleet(rig: Rig) {
    rig.write(
        "promptmill.toml",
        format!("[providers.gpu]\nbase_url = \"{}\"\nmax_concurrency = 1", rig.provider.url),
    );
    rig.provider.mood().latency = Duration::from_millis(20);
    rig.write_prompts(&prompts(10));
    let _workers = [rig.start("worker --concurrency 2"), rig.start("worker --concurrency 2")];
    for id in
        ["a", "b"].map(|model| rig.submit(&format!("prompts.jsonl --provider gpu --model {model}")))
    {
        rig.until_state(&id, "succeeded");
    }
    assert_eq!(rig.provider.ledger().peak, 1);
}

fn a_throttled_provider_says_so_and_holds_up_no_other(rig: Rig) {
    rig.write(
        "promptmill.toml",
        format!("[providers.slow]\nbase_url = \"{}\"\ntpm = 1000", rig.provider.url),
    );
    rig.write_prompts(&prompts(20));
    let slow = rig.submit("prompts.jsonl --provider slow --max-tokens 900");
    rig.provider.mood().answer = Some(|_| "word".repeat(900));
    let _worker = rig.start("worker --concurrency 2");
    let waiting =
        rig.status_when(&slow, "it names the limit", |job| job["waiting_on"]["code"] == "tpm");
    assert!(waiting["waiting_on"]["message"].as_str().unwrap().contains("1000 tokens a minute"));

    rig.until_state(&rig.submit("prompts.jsonl"), "succeeded");
    assert!(rig.status(&slow)["progress"]["succeeded"].as_u64().unwrap() < 5);
}

fn a_tenants_rate_and_lists_hold(rig: Rig) {
    rig.write_prompts(&prompts(20));
    rig.run("tenants set default --rpm 2 --models mock,small --queues default,low").exits(0);
    rig.run("submit prompts.jsonl --model large").exits(2).says("use one of mock, small");
    rig.run("submit prompts.jsonl --queue high").exits(2).says("use one of default, low");

    let id = rig.submit("prompts.jsonl");
    let _worker = rig.start("worker");
    rig.status_when(&id, "it names the limit", |job| job["waiting_on"]["code"] == "rpm");
    assert!(rig.provider.ledger().calls() < 5);
    assert_eq!(
        rig.run("tenants set default --rpm none --json").exits(0).json()["rpm"],
        json!(null)
    );
    rig.until_state(&id, "succeeded");
}

#[test]
fn a_request_that_can_never_fit_fails_at_once_and_blocks_no_other() {
    let rig = Rig::embedded();
    let mut texts = vec!["word".repeat(1500)];
    texts.extend((0..10).map(|n| n.to_string()));
    rig.write_prompts(&texts);
    let run = rig
        .run("run prompts.jsonl --tpm 1000")
        .exits(1)
        .says("about 1500 tokens")
        .says("1000 tokens a minute");
    assert_eq!(run.lines()[1..], texts[1..]);
    assert_eq!(rig.provider.ledger().calls(), 10);
}

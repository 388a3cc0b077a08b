//! A function answers a mutated event, or reports an error, and lives on.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::fuzz::fuzz_one_in;
use crate::support::{Function, Rig, gateway_event};

fn survives(function: &mut Function, sample: &Value) {
    fuzz_one_in(2, sample.to_string(), |event| {
        // Lambda itself sends nothing but JSON.
        let Ok(event) = serde_json::from_slice(event) else { return };
        function.begin(event, Duration::from_secs(60));
        function.outcome().ok();
    });
    assert!(!function.process.stderr().contains("panicked"));
}

#[test]
fn the_worker_survives_mutated_batches_and_pays_once() {
    let rig = Rig::aws();
    rig.write_prompts(&["a"]);
    let (id, mut worker) = (rig.submit("prompts.jsonl"), Function::start(&rig, "worker"));
    let mut event = rig.sqs_event(1);
    // The digits of a real receipt would draw most of the mutations.
    event["Records"][0]["receiptHandle"] = "receipt".into();
    survives(&mut worker, &event);
    assert_eq!(worker.invoke(event), json!({"batchItemFailures": []}));
    assert_eq!(rig.status(&id)["state"], "succeeded");
    assert_eq!(rig.provider.ledger().calls(), 1);
}

#[test]
fn a_message_with_a_mistyped_job_id_removes_no_answer() {
    let rig = Rig::aws();
    rig.write_prompts(&["a"]);
    let (id, mut worker) = (rig.submit("prompts.jsonl"), Function::start(&rig, "worker"));
    let event = rig.sqs_event(1);
    worker.invoke(event.clone());
    let mistyped = event.to_string().replace(&id, &format!("job_{}", "0".repeat(24)));
    assert_eq!(worker.invoke(mistyped.parse().unwrap()), json!({"batchItemFailures": []}));
    assert_eq!(rig.run(&format!("results {id}")).exits(0).lines(), ["a"]);
}

#[test]
fn the_api_survives_mutated_requests() {
    let rig = Rig::aws();
    let mut api = Function::start(&rig, "api");
    let event = gateway_event("POST /jobs", Some("pm_1"), r#"{"items": ["a"]}"#);
    survives(&mut api, &event);
    assert_eq!(api.invoke(event)["statusCode"], 401);
}

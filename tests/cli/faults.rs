//! What each kind of bad reply comes to.

use serde_json::json;

use crate::on_each_back_end;
use crate::support::{Rig, prompts};

on_each_back_end!(
    passing_faults_are_retried,
    a_bad_key_pauses_the_job_after_a_handful_of_calls,
    an_outage_spends_no_attempt
);

fn passing_faults_are_retried(rig: Rig) {
    let texts = ["<<status:500:2>>", "<<error200:502:1>>", "fine"];
    rig.write_prompts(&texts);
    assert_eq!(rig.run("run prompts.jsonl").exits(0).lines(), texts);
    assert_eq!(rig.provider.ledger().calls(), 6);
}

fn a_bad_key_pauses_the_job_after_a_handful_of_calls(rig: Rig) {
    rig.write_prompts(&prompts(100));
    rig.provider.mood().down = Some((401, "invalid_api_key"));
    rig.run("run prompts.jsonl").exits(3).says("invalid_api_key").says("check the API key");
    assert!(rig.provider.ledger().calls() <= 13, "{:?}", rig.provider.ledger().calls());
    assert_eq!(rig.status(&rig.latest_job())["waiting_on"]["code"], "invalid_api_key");

    rig.provider.mood().down = None;
    assert_eq!(rig.run("run prompts.jsonl --max-attempts 1").exits(0).lines(), prompts(100));
}

fn an_outage_spends_no_attempt(rig: Rig) {
    rig.write_prompts(&prompts(30));
    rig.provider.mood().down = Some((503, "overloaded"));
    rig.provider.mood().down_after = 5;
    let run = rig.start("run prompts.jsonl --max-attempts 1 --concurrency 1");
    rig.status_when(&rig.latest_job(), "it names the outage", |job| {
        job["waiting_on"]["code"] == "provider_outage"
    });
    assert_eq!(rig.provider.ledger().calls(), 6, "only probes go out");

    rig.provider.mood().down = None;
    assert_eq!(run.wait().exits(0).lines(), prompts(30));
}

#[test]
fn throttling_spends_no_attempt_even_inside_a_200() {
    let rig = Rig::embedded();
    let texts = ["<<status:429:3>>", "<<error200:429:2>>"];
    rig.write_prompts(&texts);
    assert_eq!(rig.run("run prompts.jsonl --max-attempts 1").exits(0).lines(), texts);
}

#[test]
fn a_chunk_that_always_fails_dies_while_the_provider_is_up() {
    let rig = Rig::embedded();
    rig.write_prompts(&["<<status:500>>"]);
    let run = rig.run("run prompts.jsonl --max-attempts 3 --format jsonl").exits(1);
    assert_eq!(run.column("/error/code"), ["server_error"]);
    assert_eq!(rig.provider.ledger().calls(), 3);
}

#[test]
fn a_stuck_call_leaves_an_error_in_its_place() {
    let rig = Rig::embedded();
    rig.write_prompts(&["a", "<<hold>>", "c"]);
    let run = rig.run("run prompts.jsonl --timeout 2 --max-attempts 1").exits(1);
    assert!(
        matches!(run.lines()[..], ["a", error, "c"] if error.starts_with("[result 1 failed: timeout"))
    );
}

#[test]
fn a_chunk_deadline_bounds_calls_retries_and_outages_alike() {
    let rig = Rig::embedded();
    rig.write_prompts(&["<<hold>>", "<<status:500>>", "c"]);
    let run =
        rig.run("run prompts.jsonl --chunk-deadline 2 --max-attempts 100 --format jsonl").exits(1);
    assert_eq!(
        run.column("/error/code"),
        [json!("deadline_exceeded"), json!("deadline_exceeded"), json!(null)]
    );

    rig.write_prompts(&prompts(12));
    rig.provider.mood().down = Some((503, "overloaded"));
    let run = rig.run("run prompts.jsonl --chunk-deadline 0.5 --format jsonl").exits(1);
    assert_eq!(run.column("/error/code"), ["deadline_exceeded"; 12]);
}

#[test]
fn a_cut_off_answer_fails_unless_it_is_allowed() {
    let rig = Rig::embedded();
    rig.write_prompts(&["half <<length>>"]);
    let failed =
        rig.run("run prompts.jsonl --format jsonl").exits(1).says("--allow-truncated").json();
    assert_eq!([&failed["error"]["code"], &failed["output"]], ["truncated", "half <<length>>"]);
    assert_eq!(failed["usage"]["output_tokens"], 4);
    assert_eq!(
        rig.run("run prompts.jsonl --allow-truncated").exits(0).lines(),
        ["half <<length>>"]
    );
}

#[test]
fn a_larger_limit_asks_again_for_an_answer_that_was_cut_off() {
    let rig = Rig::embedded();
    rig.write_prompts(&["<<length>>"]);
    rig.provider.mood().answer =
        Some(
            |request| {
                if request["max_tokens"] == 10 { r#"{"a": "#.into() } else { r#"{"a": 1}"#.into() }
            },
        );
    rig.run("run prompts.jsonl --max-tokens 10").exits(1).says("truncated");
    assert_eq!(rig.run("run prompts.jsonl --max-tokens 1000").exits(0).json(), json!({"a": 1}));
    assert_eq!(rig.provider.ledger().calls(), 2);
}

#[test]
fn the_commonest_error_is_shown_with_its_count() {
    let rig = Rig::embedded();
    let mut texts = vec!["<<length>>".to_owned()];
    texts.extend((0..9).map(|n| format!("{n} <<status:400>>")));
    rig.write_prompts(&texts);
    rig.run("run prompts.jsonl").exits(1).says("9 × invalid_request: HTTP 400: simulated 400");
    assert_eq!(rig.status(&rig.latest_job())["state"], "failed");
}

#[test]
fn a_provider_that_has_never_answered_is_not_waited_for() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(3));
    rig.provider.mood().down = Some((502, "bad_gateway"));
    rig.run("run prompts.jsonl").exits(3).says("has never answered");
}

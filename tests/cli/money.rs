//! Costs, estimates and budgets.

use serde_json::{Value, json};

use crate::on_each_back_end;
use crate::support::Rig;

on_each_back_end!(
    a_budget_is_never_passed_and_a_larger_one_resumes,
    a_tenants_budget_caps_all_its_jobs
);

/// A dollar for a thousand tokens, and each call uses a hundred in and a hundred out.
const PRICE: &str = "--price 1000,1000";
const CALL_USD: f64 = 0.2;

fn write_rows(rig: &Rig, count: usize) {
    rig.write_prompts(&(0..count).map(|n| format!("{n:0400}")).collect::<Vec<_>>());
}

fn billed_usd(rig: &Rig) -> f64 {
    rig.provider.ledger().billed_calls() as f64 * CALL_USD
}

#[track_caller]
fn assert_costs(reported: &Value, usd: f64) {
    assert!((reported.as_f64().unwrap() - usd).abs() < 1e-9, "{reported} is not {usd}");
}

fn a_budget_is_never_passed_and_a_larger_one_resumes(rig: Rig) {
    write_rows(&rig, 50);
    rig.run(&format!("run prompts.jsonl {PRICE} --max-tokens 100 --budget 5"))
        .exits(3)
        .says("larger budget");
    assert!((4.4..=5.0).contains(&billed_usd(&rig)), "{}", billed_usd(&rig));
    let id = rig.latest_job();
    assert_costs(&rig.status(&id)["usage"]["cost_usd"], billed_usd(&rig));

    let _worker = rig.start("worker");
    rig.run(&format!("resume {id} --budget 11")).exits(0);
    assert_costs(&rig.until_state(&id, "succeeded")["usage"]["cost_usd"], 50.0 * CALL_USD);
}

fn a_tenants_budget_caps_all_its_jobs(rig: Rig) {
    write_rows(&rig, 20);
    rig.run("tenants set default --budget 3").exits(0);
    rig.run("submit prompts.jsonl --price 0,0").exits(2).says("[providers.openai.prices]");

    rig.write(
        "promptmill.toml",
        "[providers.openai.prices]\nmock = { input = 1000, output = 1000 }",
    );
    let ids = ["a", "b"]
        .map(|seed| rig.submit(&format!("prompts.jsonl --max-tokens 100 --param seed={seed}")));
    let _worker = rig.start("worker");
    for id in &ids {
        assert_eq!(rig.until_state(id, "paused")["waiting_on"]["code"], "budget");
    }
    assert!((2.4..=3.0).contains(&billed_usd(&rig)), "{}", billed_usd(&rig));
    assert_costs(
        &rig.run("tenants show default --json").exits(0).json()["cost_usd"],
        billed_usd(&rig),
    );
}

#[test]
fn a_cost_is_given_only_where_a_price_is() {
    let rig = Rig::embedded();
    write_rows(&rig, 1);
    assert_eq!(
        rig.run("run prompts.jsonl --format jsonl").exits(0).json()["cost_usd"],
        json!(null)
    );
    let priced =
        rig.run(&format!("run prompts.jsonl --format jsonl --fresh {PRICE}")).exits(0).says("$0.2");
    assert_costs(&priced.json()["cost_usd"], CALL_USD);
}

#[test]
fn calls_that_time_out_count_against_the_budget() {
    let rig = Rig::embedded();
    rig.write_prompts(&[format!("{:0392}<<hold>>", 0)]);
    let flags = "--max-tokens 100 --timeout 0.3 --max-attempts 50 --budget 1.2";
    rig.run(&format!("run prompts.jsonl {PRICE} {flags}")).exits(3).says("budget");
    assert_eq!(rig.provider.ledger().calls(), 2, "each may have cost $0.564");
}

#[test]
fn a_budget_without_max_tokens_sets_and_shows_a_bound() {
    let rig = Rig::embedded();
    write_rows(&rig, 1);
    rig.run("run prompts.jsonl --price 1,1 --budget 1").exits(0).says("cut off at 4096 tokens");
    assert_eq!(rig.provider.ledger().requests[0]["max_tokens"], 4096);
}

#[test]
fn a_dry_run_estimates_and_neither_calls_nor_stores() {
    let rig = Rig::embedded();
    write_rows(&rig, 120);
    let command = format!(
        "run prompts.jsonl --prompt 'No.:{{{{prompt}}}}' {PRICE} --max-tokens 99 --rpm 60 --dry-run"
    );
    let forecast = rig.run(&format!("{command} --json")).exits(0).json();
    assert_eq!(
        [&forecast["chunks"], &forecast["input_tokens"], &forecast["seconds"]],
        [&json!(120), &json!(120 * 101), &json!(120.0)]
    );
    assert_costs(&forecast["cost_usd"], 120.0 * CALL_USD);
    assert!(rig.run(&command).exits(0).stdout.contains("No.:0000"));
    assert_eq!(rig.provider.ledger().calls(), 0);
    assert_eq!(rig.run("jobs --json").json()["jobs"], json!([]));
}

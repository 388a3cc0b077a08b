//! Tools, as steps and in the hands of a model.

use serde_json::json;

use crate::client::{Server, new_key, text};
use crate::shop::Shop;
use crate::support::{Rig, until};
use crate::{on_each_back_end, run_flow};

on_each_back_end!(an_agent_calls_tools_until_it_answers, a_crash_never_repeats_a_refund);

const REFUND: &str = "[steps.paid]\ntool = 'refund'\narguments = { number = '{{order}}' }\n";

fn agent(tools: &str, prompt: &str) -> String {
    format!("[steps.reply]\nprovider = 'agent'\ntools = [{tools}]\nprompt = '''\n{prompt}'''\n")
}

fn an_agent_calls_tools_until_it_answers(rig: Rig) {
    let shop = Shop::open(&rig);
    rig.write("rows.csv", "order\n7\n");
    let prompt = r#"CALL find_order {"number": "{{order}}"}
CALL find_order {"number": "missing"}
CALL find_order {"numbr": "8"}
CALL find_order {"number
CALL steal {}"#;
    let done = run_flow(&rig, &agent("'find_order'", prompt), "").exits(0);
    let output = done.column("/output").remove(0);
    let results: Vec<_> = text(&output).split(" | ").collect();
    let expected =
        [r#"{"order":"7"}"#, "no such order", "do not fit", "not valid JSON", "no tool `steal`"];
    assert_eq!(results.len(), expected.len());
    assert!(
        results.iter().zip(expected).all(|(result, words)| result.contains(words)),
        "{results:?}"
    );
    assert_eq!(shop.numbers("find_order"), ["7", "missing"]);
    assert_eq!(shop.model_requests.lock()[0]["tools"][0]["function"]["name"], "find_order");

    let transcript = rig.run(&format!("transcript {} 0 --json", rig.latest_job())).exits(0).json();
    let calls = transcript["calls"].as_array().unwrap();
    assert_eq!(calls.len(), 7);
    assert_eq!(calls.iter().filter(|call| call["is_error"] == true).count(), 4);
    assert_eq!(
        calls[0]["tool_calls"][0],
        json!({"name": "find_order", "arguments": {"number": "7"}})
    );
}

fn a_crash_never_repeats_a_refund(rig: Rig) {
    let shop = Shop::open(&rig);
    rig.write("rows.csv", "order\nhang\n");
    rig.write("flow.toml", REFUND);
    let id = rig.submit("rows.csv --flow flow.toml");
    let worker = rig.start("worker --lease 2");
    until("the refund is in flight", || !shop.calls("refund").is_empty());
    drop(worker);
    let _worker = rig.start("worker --lease 2");
    assert_eq!(rig.until_state(&id, "failed")["error"]["code"], "tool_outcome_unknown");
    assert_eq!(shop.calls("refund").len(), 1);

    rig.run(&format!("retry {id}")).exits(0);
    rig.until_state(&id, "succeeded");
    let calls = shop.calls("refund");
    assert_eq!((calls.len(), &calls[0].idempotency_key), (2, &calls[1].idempotency_key));
}

#[test]
fn an_unknown_outcome_outlasts_a_rerun_and_an_edit() {
    let rig = Rig::embedded();
    let shop = Shop::open(&rig);
    rig.write("rows.csv", "order\nflaky\n1\n");
    for _ in 0..2 {
        let done = run_flow(&rig, REFUND, "").exits(1).says("promptmill retry");
        assert_eq!(done.column("/error/code"), [json!("tool_outcome_unknown"), json!(null)]);
    }
    rig.write("rows.csv", "order\nflaky\n2\n");
    assert_eq!(
        run_flow(&rig, REFUND, "").exits(1).column("/error/code")[0],
        "tool_outcome_unknown"
    );
    assert_eq!(shop.numbers("refund"), ["1", "2", "flaky"]);

    let _worker = rig.start("worker");
    rig.run("dlq redrive").exits(0);
    rig.until_state(&rig.latest_job(), "succeeded");
}

#[test]
fn a_trial_or_an_edit_sends_no_refund_twice() {
    let rig = Rig::embedded();
    let shop = Shop::open(&rig);
    rig.write("rows.csv", "order\n1\n2\n2\n");
    let prompt = r#"CALL refund {"number": "{{order}}"}"#;
    run_flow(&rig, &agent("'refund'", prompt), "--limit 1").exits(0);
    run_flow(&rig, &agent("'refund'", prompt), "").exits(0);
    run_flow(&rig, &agent("'refund'", &format!("Please:\n{prompt}")), "").exits(0);
    run_flow(&rig, REFUND, "").exits(0);
    assert_eq!(shop.numbers("refund"), ["1", "2", "2"]);
    run_flow(&rig, REFUND, "--fresh").exits(0);
    assert_eq!(shop.calls("refund").len(), 6);
}

#[test]
fn a_lookup_is_retried_and_is_made_anew_once_the_job_has_succeeded() {
    let rig = Rig::embedded();
    let shop = Shop::open(&rig);
    rig.write("rows.csv", "number\nflaky\n");
    let flow = "[steps.found]\ntool = 'find_order'\narguments = { number = '{{number}}' }\n[steps.reply]\nprompt = 'About {{found.order}}'\n";
    assert_eq!(run_flow(&rig, flow, "").exits(0).column("/output"), ["About flaky"]);
    run_flow(&rig, flow, "").exits(0);
    assert_eq!((shop.calls("find_order").len(), rig.provider.ledger().calls()), (3, 1));
}

#[test]
fn a_tools_error_fails_its_step_and_no_model_is_needed() {
    let mut rig = Rig::embedded();
    rig.env.remove("PROMPTMILL_MODEL");
    let _shop = Shop::open(&rig);
    rig.write("rows.csv", "order\nmissing\n1\n");
    let done = run_flow(&rig, REFUND, "").exits(1);
    assert_eq!(done.column("/error/code")[0], "tool_error");
    assert!(text(&done.column("/output")[0]).contains("no such order"));
    assert_eq!(done.column("/steps/paid")[1], json!({"order": "1"}));
}

#[test]
fn an_agent_stops_at_its_last_turn() {
    let rig = Rig::embedded();
    let shop = Shop::open(&rig);
    rig.write("rows.csv", "order\n1\n");
    let flow = agent("'find_order'", "FOREVER\nCALL find_order {\"number\": \"{{order}}\"}")
        + "max_turns = 3\n";
    assert_eq!(run_flow(&rig, &flow, "").exits(1).column("/error/code"), ["too_many_turns"]);
    assert_eq!((shop.model_requests.lock().len(), shop.calls("find_order").len()), (3, 2));
}

#[test]
fn a_correction_that_led_to_tool_calls_stays_in_the_conversation() {
    let rig = Rig::embedded();
    let shop = Shop::open(&rig);
    rig.write("rows.csv", "order\n1\n");
    let flow = agent("'find_order'", "STUBBORN\nCALL find_order {\"number\": \"{{order}}\"}\n")
        + "schema = { type = 'object' }\n";
    // The second job reuses the first two turns, with their corrections.
    run_flow(&rig, &format!("{flow}max_turns = 2"), "").exits(1);
    shop.model_requests.lock().truncate(2);
    rig.write("rows.csv", "order,note\n1,new\n");
    run_flow(&rig, &flow, "").exits(0);

    let requests = shop.model_requests.lock();
    let [_, corrected, .., last] = &requests[..] else { panic!("{requests:?}") };
    let (first, last) = (corrected["messages"].as_array().unwrap(), &last["messages"]);
    assert!(last.as_array().unwrap().starts_with(first), "{last}");
    assert_eq!(last.to_string().matches("rejected").count(), 2, "{last}");
}

#[test]
fn on_a_server_with_keys_a_tenant_has_only_the_tools_granted_to_it() {
    let rig = Rig::embedded();
    let _shop = Shop::open(&rig);
    let key = new_key(&rig, "acme");
    let server = Server::start(&rig);
    let job = |tool: &str| json!({"items": [{"order": 1}], "steps": {"act": {"tool": tool, "arguments": {"number": "{{order}}"}}}});
    server.key(&key).post("/jobs", &job("find_order")).refuses(403, "step `act`");

    rig.run("tenants set acme --tools find_order").exits(0);
    until("the grant holds", || server.key(&key).post("/jobs", &job("find_order")).status == 202);
    server.key(&key).post("/jobs", &job("refund")).refuses(403, "may not use the tool `refund`");
}

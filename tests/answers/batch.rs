use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::scripted::Scripted;
use crate::support::Rig;

pub fn line(id: &str, url: &str, body: impl std::fmt::Display) -> String {
    format!(r#"{{"custom_id":"{id}","method":"POST","url":"{url}","body":{body}}}"#) + "\n"
}

pub fn chat(id: &str, model: &str, prompt: &str) -> String {
    let messages = [json!({"role": "user", "content": prompt})];
    line(
        id,
        "/v1/chat/completions",
        json!({"model": model, "messages": messages, "max_tokens": 10}),
    )
}

#[test]
fn requests_and_replies_pass_through_verbatim_with_no_model_named() {
    const REQUEST: &str =
        r#"{"model": "m", "seed": 12345678901234567890123, "top_p": 1.0, "logprobs": true}"#;
    const REPLY: &str =
        "{\n  \"choices\": [{\"message\": {\"tool_calls\": []}, \"logprob\": -1.10e-7}]\n}\n";
    let mut rig = Rig::embedded();
    rig.env.remove("PROMPTMILL_MODEL");
    let provider =
        Scripted::start(&mut rig, |_, _| ([("x-request-id", "req_1")], REPLY).into_response());
    let urls = ["/v1/chat/completions", "/v1/embeddings", "/v1/responses"];
    rig.write("batch.jsonl", urls.map(|url| line(url, url, REQUEST)).concat());

    let run = rig.run("run batch.jsonl --format openai-batch").exits(0);
    assert_eq!(run.column("/custom_id"), urls);
    for written in run.lines() {
        assert!(written.starts_with(r#"{"id":"batch_req_"#), "{written}");
        let response = r#""response":{"status_code":200,"request_id":"req_1","body":{"choices": [{"message": {"tool_calls": []}, "logprob": -1.10e-7}]}},"error":null}"#;
        assert!(written.ends_with(response), "{written}");
    }
    let mut heard = provider.heard.lock().clone();
    heard.sort();
    assert_eq!(heard, urls.map(|url| (url.to_owned(), REQUEST.to_owned())));
}

#[test]
fn a_refused_request_keeps_its_status_and_holds_up_no_other() {
    let rig = Rig::embedded();
    let prompts = ["<<status:400>>", "<<status:500>>", "<<status:500:1>>", "<<length>>"];
    rig.write("batch.jsonl", prompts.map(|prompt| chat(prompt, "mock", prompt)).concat());
    let run = rig.run("run batch.jsonl --format openai-batch --max-attempts 2").exits(1);
    assert_eq!(run.column("/response/status_code"), [400, 500, 200, 200]);
    assert_eq!(run.jsonl()[0]["response"]["body"]["error"]["message"], "simulated 400");
    assert!(run.column("/error").iter().all(Value::is_null));
}

#[test]
fn an_unknown_model_fails_its_request_instead_of_pausing_the_batch() {
    let rig = Rig::embedded();
    rig.provider.mood().down = Some((404, "model_not_found"));
    rig.write("batch.jsonl", chat("a", "typo", "hi"));
    let result = rig.run("run batch.jsonl --format openai-batch").exits(1).json();
    assert_eq!(result["response"]["body"]["error"]["code"], "model_not_found");
}

#[test]
fn an_error_page_that_is_not_json_still_makes_a_valid_line() {
    let mut rig = Rig::embedded();
    let _provider =
        Scripted::start(&mut rig, |_, _| (StatusCode::BAD_REQUEST, "<p>\nno</p>").into_response());
    rig.write("batch.jsonl", chat("a", "m", "hi"));
    let result = rig.run("run batch.jsonl --format openai-batch").exits(1).json();
    assert_eq!(result["response"]["body"]["error"]["message"], "<p>\nno</p>");
}

#[test]
fn other_formats_give_the_text_and_a_rerun_pays_nothing() {
    let rig = Rig::embedded();
    rig.write("batch.jsonl", chat("a", "m", "same") + &chat("b", "m", "same"));
    assert_eq!(rig.run("run batch.jsonl").exits(0).lines(), ["same", "same"]);
    assert_eq!(rig.status(&rig.latest_job())["result"]["summary"], "same\nsame");

    rig.write("batch.jsonl", rig.read("batch.jsonl") + &chat("c", "other", "same"));
    let run = rig.run("run batch.jsonl --format jsonl").exits(0);
    assert_eq!(run.column("/reused"), [true, true, false]);
    assert_eq!(run.column("/response/body/model"), ["m", "m", "other"]);
    assert_eq!(rig.provider.ledger().calls(), 3);
}

#[test]
fn prompts_can_be_written_as_a_batch_too() {
    let rig = Rig::embedded();
    rig.write_prompts(&["hi", "<<status:400>>"]);
    let lines = rig.run("run prompts.jsonl --format openai-batch").exits(1).jsonl();
    assert_eq!(lines[0]["response"]["body"]["choices"][0]["message"]["content"], "hi");
    assert_eq!(lines[1]["error"]["code"], "invalid_request");
}

#[test]
fn each_request_is_priced_by_its_own_model_and_the_budget_holds() {
    let rig = Rig::embedded();
    rig.write(
        "promptmill.toml",
        "[providers.openai.prices]\ncheap = { input = 0, output = 1e6 }\ndear = { input = 0, output = 1e7 }",
    );
    rig.write("batch.jsonl", chat("a", "cheap", "four") + &chat("b", "dear", "four"));
    rig.run("run batch.jsonl --budget 99").exits(3).says("could cost $100");
    assert_eq!(rig.provider.ledger().calls(), 0);
    assert_eq!(
        rig.run("run batch.jsonl --budget 200 --format jsonl").exits(0).column("/cost_usd"),
        [1.0, 10.0]
    );

    rig.write("unpriced.jsonl", chat("a", "cheap", "x") + &chat("b", "other", "x"));
    rig.run("run unpriced.jsonl --budget 200").exits(2).says("the price of `other`");
    rig.write(
        "unbounded.jsonl",
        line("a", "/v1/responses", json!({"model": "cheap", "input": "x"})),
    );
    rig.run("run unbounded.jsonl --budget 200").exits(2).says("max_output_tokens");
}

#[test]
fn a_budget_trusts_only_a_bound_that_the_provider_is_known_to_obey() {
    let rig = Rig::embedded();
    let messages = json!([{"role": "user", "content": "x"}]);
    let body = json!({"model": "cheap", "messages": messages, "max_completion_tokens": 9});
    rig.write("batch.jsonl", line("a", "/v1/chat/completions", body));
    let prices = "[providers.openai.prices]\ncheap = { input = 1, output = 1 }\n";
    rig.write("promptmill.toml", prices);
    rig.run("run batch.jsonl --budget 1").exits(2).says("give each request `max_tokens`");
    assert_eq!(rig.provider.ledger().calls(), 0);

    let option = "[providers.openai.options]\nmax_tokens_field = 'max_completion_tokens'";
    rig.write("promptmill.toml", [prices, option].concat());
    rig.run("run batch.jsonl --budget 1").exits(0);
}

#[test]
fn the_tenants_models_and_token_limits_hold_for_every_request() {
    let rig = Rig::embedded();
    rig.run("tenants set default --models allowed").exits(0);
    rig.write("batch.jsonl", chat("a", "allowed", "x") + &chat("b", "forbidden", "x"));
    rig.run("run batch.jsonl --model allowed").exits(2).says("may not use the model `forbidden`");

    rig.write(
        "batch.jsonl",
        chat("a", "allowed", "x") + &chat("b", "allowed", &"long ".repeat(2000)),
    );
    let run = rig.run("run batch.jsonl --tpm 1000 --format jsonl").exits(1);
    assert_eq!(run.column("/error/code"), [Value::Null, json!("exceeds_rate_limit")]);
    rig.run(&format!("retry {} --model allowed", rig.latest_job())).exits(2).says("as they are");
}

#[test]
fn a_bad_batch_is_refused_by_line_before_any_call() {
    let rig = Rig::embedded();
    let chat_with = |body| line("b", "/v1/chat/completions", body);
    for (second, cause) in [
        (chat("a", "m", "again"), "used twice"),
        (line("b", "/v1/moderations", json!({"model": "m"})), "`/v1/moderations` is not supported"),
        (chat_with(json!({"messages": []})), "names no model"),
        (chat_with(json!({"model": "m", "stream": true})), "cannot stream"),
        (chat("b", "m", "x").replace("POST", "GET"), "must be POST"),
        ("{\"prompt\": \"x\"}".into(), "missing field `custom_id`"),
    ] {
        rig.write("batch.jsonl", chat("a", "m", "x") + &second);
        rig.run("run batch.jsonl").exits(2).says("line 2").says(cause);
    }
    rig.write("batch.jsonl", chat("a", "m", "x"));
    rig.write_prompts(&["x"]);
    rig.run("run batch.jsonl --system terse").exits(2).says("leave out --system");
    rig.run("run batch.jsonl prompts.jsonl").exits(2).says("run them apart");
    assert_eq!(rig.provider.ledger().calls(), 0);
}

//! The API and the event stream, as API Gateway invokes them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::client::{Client, text};
use crate::roles::InRole;
use crate::support::{Function, Rig, gateway_event};

#[test]
fn a_key_is_needed_even_before_any_has_been_made() {
    let rig = Rig::aws();
    let mut api = InRole::start(&rig, "api");
    assert_eq!(api.invoke(gateway_event("GET /jobs", None, ""))["statusCode"], 401);
    assert_eq!(api.invoke(gateway_event("GET /healthz", None, ""))["statusCode"], 200);
}

#[test]
fn the_dashboard_is_at_the_root_of_the_stage() {
    let rig = Rig::aws();
    let page = InRole::start(&rig, "api").invoke(gateway_event("GET /", None, ""));
    assert!(text(&page["body"]).contains("<title>promptmill"), "{page}");
}

#[test]
fn an_unknown_handler_is_refused_by_name() {
    let rig = Rig::before_deployment();
    let function = Function::start(&rig, "bootstrap");
    function.process.wait().exits(1).says("api, events, worker or sweeper");
}

/// It also takes each function through all the kinds of call that it makes.
#[test]
fn an_upload_is_worked_on_streamed_redriven_and_deleted() {
    let rig = Rig::aws();
    let key = rig.run("keys create --tenant a --admin").exits(0).stdout;
    let [mut api, mut events, mut worker, mut sweeper] =
        ["api", "events", "worker", "sweeper"].map(|handler| InRole::start(&rig, handler));
    let mut ask = |route: &str, body: &str| {
        let response = api.invoke(gateway_event(route, Some(key.trim()), body));
        assert!(response["statusCode"].as_u64().unwrap() < 300, "{route}: {response}");
        text(&response["body"]).parse::<Value>().unwrap()
    };

    let upload = ask("POST /uploads", r#"{"name": "rows.jsonl"}"#);
    let long = "long ".repeat(4000);
    let rows = format!("{}\n{}", json!({"prompt": long}), json!({"prompt": "<<status:400>>"}));
    assert_eq!(Client::of(text(&upload["upload_url"])).send("PUT ", rows).status, 200);
    let job = ask("POST /jobs", &json!({"file_id": upload["file_id"]}).to_string());
    let job = format!("/jobs/{}", text(&job["job_id"]));
    worker.invoke(rig.sqs_event(1));

    let stream = gateway_event(&format!("GET {job}/events"), Some(key.trim()), "");
    worker.invoke(rig.sqs_event(2));
    events.begin(stream, Duration::from_secs(29));
    let stream = String::from_utf8(events.outcome().unwrap().into()).unwrap();
    let (head, stream) = stream.split_once("\0\0\0\0\0\0\0\0").unwrap();
    assert!(head.contains("text/event-stream"), "{head}");
    assert!(stream.contains(&long) && stream.contains("event: end"), "{stream}");

    rig.provider.mood().healed = true;
    ask("GET /dlq", "");
    ask("POST /dlq/redrive", "{}");
    worker.invoke(rig.sqs_event(1));
    worker.invoke(rig.sqs_event(1));
    assert_eq!(ask(&format!("GET {job}"), "")["state"], "succeeded");
    ask(&format!("GET {job}/results"), "");
    ask("GET /jobs", "");
    ask(&format!("DELETE {job}"), "");
    sweeper.invoke(json!({}));
}

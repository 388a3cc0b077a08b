//! The API, the event stream and downloads, as API Gateway invokes them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::{Value, json};

use crate::client::{Client, host, new_key, text};
use crate::roles::InRole;
use crate::support::aws::{Fault, InvokeError};
use crate::support::{Function, Rig, gateway_event, until};
use crate::tools::{store_key, streaming_handler};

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
    function.process.wait().exits(1).says("api, events, downloads, worker or sweeper");
}

#[track_caller]
fn ask(api: &mut InRole, key: &str, route: &str, body: Value) -> Value {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let response = api.invoke(gateway_event(route, Some(key), &body));
    assert!(response["statusCode"].as_u64().unwrap() < 300, "{route}: {response}");
    text(&response["body"]).parse().unwrap()
}

#[test]
fn no_job_reads_an_upload_that_was_overwritten_after_a_job_named_it() {
    let rig = Rig::aws();
    let key = new_key(&rig, "a");
    let [mut api, mut worker] = ["api", "worker"].map(|handler| InRole::start(&rig, handler));
    let upload = ask(&mut api, &key, "POST /uploads", json!({"name": "rows.csv"}));
    let put =
        |rows| assert_eq!(Client::of(text(&upload["upload_url"])).send("PUT ", rows).status, 200);
    let mut request = json!({"file_id": upload["file_id"]});
    put("prompt\nfirst\n");
    let job = ask(&mut api, &key, "POST /jobs", request.clone());
    put("prompt\nother\n");

    request["system"] = "Another job".into();
    let refusal = api.invoke(gateway_event("POST /jobs", Some(&key), &request.to_string()));
    assert!(text(&refusal["body"]).contains("overwritten"), "{refusal}");
    worker.invoke(rig.sqs_event(1));
    let failed = rig.until_state(text(&job["job_id"]), "failed");
    assert!(text(&failed["error"]["message"]).contains("overwritten"), "{failed}");
    assert_eq!(rig.provider.ledger().calls(), 0);
}

/// It takes each function through all the kinds of call that it makes.
#[test]
fn an_upload_is_worked_on_streamed_redriven_and_deleted_with_no_permission_to_spare() {
    let rig = Rig::aws();
    let key = new_key(&rig, "a --admin");
    let [mut api, mut events, mut worker, mut sweeper] =
        ["api", streaming_handler("/jobs/{id}/events"), "worker", "sweeper"]
            .map(|handler| InRole::start(&rig, handler));
    let mut call = |route: &str, body| ask(&mut api, &key, route, body);

    let long = "long ".repeat(4000);
    let rows = format!("{}\n{}", json!({"prompt": long}), json!({"prompt": "<<status:400>>"}));
    let upload = call("POST /uploads", json!({"name": "rows.jsonl", "bytes": rows.len()}));
    let url = Client::of(text(&upload["upload_url"])).header("if-none-match", "*");
    assert_eq!(url.send("PUT ", rows).status, 200);
    let job = call("POST /jobs", json!({"file_id": upload["file_id"]}));
    let job = format!("/jobs/{}", text(&job["job_id"]));
    // The first invocation hands its message back. The next one splits the upload and runs it.
    worker.proxy.inject("GetObject", [Fault::Refuse(403, "AccessDenied")]);
    until("the job has failed", || {
        worker.invoke(rig.sqs_event(1));
        call(&format!("GET {job}"), Value::Null)["state"] == "failed"
    });

    let mut follow = gateway_event(&format!("GET {job}/events"), Some(&key), "");
    follow["queryStringParameters"] = json!({"order": "completion"});
    let (head, stream) = events.stream(follow);
    assert!(head.to_string().contains("text/event-stream"), "{head}");
    assert!(stream.contains(&long) && stream.contains("event: end"), "{stream}");

    rig.provider.mood().healed = true;
    call("GET /overview", Value::Null);
    call("GET /dlq", Value::Null);
    call("POST /dlq/redrive", json!({}));
    until("the job has succeeded", || {
        worker.invoke(rig.sqs_event(1));
        call(&format!("GET {job}"), Value::Null)["state"] == "succeeded"
    });
    call(&format!("GET {job}/results"), Value::Null);
    call("GET /jobs", Value::Null);
    call(&format!("DELETE {job}"), Value::Null);
    call(&format!("DELETE /uploads/{}", text(&upload["file_id"])), Value::Null);

    // The sweeper starts a scheduled job, and deletes it when it expires.
    let run_at = jiff::Timestamp::now() + Duration::from_secs(5);
    rig.write_prompts(&[format!("{long}!")]);
    let mut submit = rig.command(&format!("submit prompts.jsonl --run-at {run_at}"));
    rig.spawn(submit.env("PROMPTMILL_RETENTION", "1s")).wait().exits(0);
    let stack = rig.stack.as_ref().unwrap();
    until("it is started", || {
        sweeper.invoke(json!({}));
        !sweeper.unused_grants().contains(&"sqs:SendMessage ${DefaultQueue.Arn}".into())
    });
    worker.invoke(rig.sqs_event(1));
    until("it is deleted", || sweeper.invoke(json!({})).is_null() && stack.objects().is_empty());

    let unused = [api, events, worker, sweeper].map(|mut function| function.unused_grants());
    assert_eq!(unused, [[""; 0]; 4]);
}

#[test]
fn a_batchs_output_of_over_six_megabytes_is_downloaded() {
    let rig = Rig::aws();
    let key = new_key(&rig, "default");
    rig.provider.mood().answer = Some(|_| "word ".repeat(200_000));
    let request = |id| {
        let body =
            json!({"model": "mock", "messages": [{"role": "user", "content": format!("{id}")}]});
        json!({"custom_id": format!("{id}"), "method": "POST", "url": "/v1/chat/completions", "body": body})
    };
    let lines: String = (0..7).map(|id| format!("{}\n", request(id))).collect();
    let mut api = InRole::start(&rig, "api");
    let form = format!(
        "--b\r\ncontent-disposition: form-data; name=\"purpose\"\r\n\r\nbatch\r\n\
         --b\r\ncontent-disposition: form-data; name=\"file\"; filename=\"a.jsonl\"\r\n\r\n{lines}\r\n--b--\r\n"
    );
    let mut upload = gateway_event("POST /v1/files", Some(&key), &form);
    upload["headers"]["content-type"] = "multipart/form-data; boundary=b".into();
    let file: Value = text(&api.invoke(upload)["body"]).parse().unwrap();
    let batch = json!({"input_file_id": file["id"], "endpoint": "/v1/chat/completions", "completion_window": "24h"});
    let batch = ask(&mut api, &key, "POST /v1/batches", batch);
    InRole::start(&rig, "worker").invoke(rig.sqs_event(1));
    let batch =
        ask(&mut api, &key, &format!("GET /v1/batches/{}", text(&batch["id"])), Value::Null);

    let route = format!("GET /v1/files/{}/content", text(&batch["output_file_id"]));
    let download = gateway_event(&route, Some(&key), "");
    let mut downloads = InRole::start(&rig, streaming_handler("/v1/files/{id}/content"));
    let (head, output) = downloads.stream(download.clone());
    assert_eq!((&head["statusCode"], output.lines().count()), (&json!(200), 7));
    assert!(output.len() > 7_000_000);
    assert_eq!(streaming_handler("/jobs/{id}/download"), "downloads");

    // The buffered function cannot take or give as much, and says so where it can.
    assert_eq!(api.invoke(download)["statusCode"], 413);
    api.begin(gateway_event("POST /jobs", Some(&key), &output), api.timeout);
    assert_eq!(api.outcome(), Err(InvokeError::RequestTooLarge));
}

#[test]
fn a_function_that_hangs_is_ended_at_its_timeout() {
    let rig = Rig::aws();
    let mut api = InRole::start(&rig, "api");
    api.invoke(gateway_event("GET /healthz", None, ""));
    api.proxy.inject("Query", [Fault::Hang]);
    api.begin(gateway_event("GET /jobs", Some(&new_key(&rig, "a")), ""), Duration::from_secs(1));
    assert_eq!(api.outcome(), Err(InvokeError::TimedOut));
}

#[test]
fn one_sweep_delivers_hundreds_of_slow_webhooks_with_the_secret_from_ssm() {
    const WEBHOOKS: usize = 270;
    let (rig, heard) = (Rig::aws(), Arc::new(AtomicUsize::new(0)));
    let count = heard.clone();
    let receiver = host(axum::Router::new().fallback(async move || {
        count.fetch_add(1, Relaxed);
        tokio::time::sleep(Duration::from_secs(8)).await;
    }));
    rig.write("promptmill.toml", "webhook_networks = [\"127.0.0.1\"]");
    store_key(&rig, "PROMPTMILL_WEBHOOK_SECRET", "not random, and long enough for a test");
    let (key, mut api) = (new_key(&rig, "a"), InRole::start(&rig, "api"));
    let job = ask(&mut api, &key, "POST /jobs", json!({"items": ["a"], "webhook_url": receiver}));
    InRole::start(&rig, "worker").invoke(rig.sqs_event(1));
    assert_eq!(rig.status(text(&job["job_id"]))["state"], "succeeded");

    // Copies of its delivery stand for those of other jobs.
    let stack = rig.stack.as_ref().unwrap();
    let is_delivery = |item: &Value| text(&item["p"]["S"]).starts_with("notice/");
    let mut delivery = stack.items().into_iter().find(is_delivery).unwrap();
    let partition = text(&delivery["p"]["S"]).to_owned();
    delivery["t"]["N"] = "1".into();
    stack.dynamodb("PutItem", json!({"Item": delivery}));
    for copy in 1..WEBHOOKS {
        delivery["p"]["S"] = format!("{}{copy:08x}", &partition[..partition.len() - 8]).into();
        stack.dynamodb("PutItem", json!({"Item": delivery}));
    }
    InRole::start(&rig, "sweeper").invoke(json!({}));
    assert_eq!(heard.load(Relaxed), WEBHOOKS);
}

//! A user's doings, which leave each kind of record, blob and message in a back end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::{Client, Server, new_key, text};
use crate::flows_and_batches::{self, FlowsAndBatches};
use crate::support::Rig;

pub const DOCUMENT: &str = "notes.md --chunk-size 9000 --reduce 'Merge: {{text}}' --price 1,2";
pub const QUEUED: [&str; 2] = ["waits", "waits too"];

/// What the user knew when the snapshot was taken.
#[derive(Serialize, Deserialize)]
pub struct Memories {
    pub api_key: String,
    pub jobs: BTreeMap<String, Appearance>,
    /// `None` in format 1.
    pub flows_and_batches: Option<FlowsAndBatches>,
}

impl Memories {
    pub fn job(&self, name: &str) -> &str {
        &self.jobs[name].id
    }
}

/// What every later release has to say of a job.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Appearance {
    pub id: String,
    status: Value,
    results: Vec<Value>,
}

pub fn appearance(rig: &Rig, id: &str) -> Appearance {
    let pick = |all: &Value, pointers: &[&str]| -> Value {
        pointers.iter().map(|&pointer| (pointer, all.pointer(pointer).cloned())).collect()
    };
    let of_job = ["/state", "/user_id", "/progress/succeeded", "/usage/cost_usd", "/error/code"];
    let of_result = ["/index", "/status", "/output", "/error/message"];
    let results = rig.run(&format!("results {id} --format jsonl")).jsonl();
    Appearance {
        id: id.into(),
        status: pick(&rig.status(id), &of_job),
        results: results.iter().map(|result| pick(result, &of_result)).collect(),
    }
}

pub fn set_up(rig: &mut Rig) {
    // Reuse depends on the provider's address. So that stays fixed, and the mock is its proxy.
    let mock = rig.provider.url.replace("/v1", "");
    rig.set("HTTP_PROXY", &mock);
    rig.set("NO_PROXY", "127.0.0.1");
    rig.set("OPENAI_BASE_URL", "http://provider.test/v1");
    rig.set("PROMPTMILL_RETENTION", "500y");
    rig.set("PROMPTMILL_WEBHOOK_SECRET", "not random, and long enough for a test");
    rig.write("promptmill.toml", "providers.openai.prices.mock = { input = 1, output = 2 }");
    rig.provider.mood().answer = Some(|request| {
        let prompt = text(&request["messages"][0]["content"]);
        if prompt.starts_with("Merge") { "All in all.".into() } else { prompt.into() }
    });
}

/// Its first answers are long enough to lie in blobs.
pub fn write_document(rig: &Rig) {
    let paragraph = |word: &str, count| format!("{}\n\n", word.repeat(count).trim_end());
    rig.write(
        "notes.md",
        paragraph("one ", 2200) + &paragraph("two ", 2200) + &paragraph("3 ", 200),
    );
}

pub fn keyed_request() -> Value {
    json!({"items": ["yes"], "choices": ["yes", "no"], "user_id": "u1", "metadata": {"ticket": 7}})
}

pub fn live(rig: &mut Rig) -> Memories {
    set_up(rig);
    rig.set("PROMPTMILL_WEBHOOK_NETWORKS", "127.0.0.0/8");
    rig.run("tenants set acme --rpm 6000 --budget 50 --jobs-per-user 1").exits(0);
    let api_key = new_key(rig, "acme");
    let (flows_and_batches, mut jobs) = flows_and_batches::live(rig);
    jobs.extend(finish_jobs(rig, &api_key));
    jobs.extend(leave_jobs_unfinished(rig, &api_key));
    let jobs = jobs.into_iter().map(|(name, id)| (name.into(), appearance(rig, &id))).collect();
    Memories { api_key, jobs, flows_and_batches: Some(flows_and_batches) }
}

fn finish_jobs(rig: &Rig, api_key: &str) -> Vec<(&'static str, String)> {
    write_document(rig);
    rig.run(&format!("run {DOCUMENT}")).exits(0);
    let document = rig.latest_job();
    rig.write_prompts(&["answered", "<<status:400>> refused"]);
    rig.run("run prompts.jsonl --rpm 6000").exits(1);
    let failed = rig.latest_job();

    let server = Server::start(rig);
    let acme = server.key(api_key);
    let keyed = job_id(&acme.header("idempotency-key", "once").submit(&keyed_request()));
    let batch = create_batch(&acme);
    for job in [&keyed, &batch] {
        rig.until_state(job, "succeeded");
    }
    let batch_file = acme.get("/v1/batches")["data"][0]["output_file_id"].take();
    acme.get(&format!("/v1/files/{}", text(&batch_file)));
    acme.call(&format!("POST /jobs/{keyed}/token")).is(200);
    server.process.signal("TERM");
    server.process.wait().exits(0);
    vec![("document", document), ("failed", failed), ("keyed", keyed), ("batch", batch)]
}

/// As OpenAI's SDK does.
pub fn upload_batch_file(client: &Client, lines: &str) -> Value {
    let part = "--edge\r\nContent-Disposition: form-data; name";
    let form = format!(
        "{part}=\"purpose\"\r\n\r\nbatch\r\n{part}=\"file\"; filename=\"b.jsonl\"\r\n\r\n{lines}\r\n--edge--\r\n"
    );
    let uploader = client.header("content-type", "multipart/form-data; boundary=edge");
    uploader.send("POST /v1/files", form).is(200)
}

fn create_batch(client: &Client) -> String {
    let (url, messages) = ("/v1/chat/completions", [json!({"role": "user", "content": "Hi"})]);
    let body = json!({"model": "mock", "messages": messages, "max_tokens": 9});
    let line = json!({"custom_id": "only", "method": "POST", "url": url, "body": body});
    let file = upload_batch_file(client, &line.to_string());
    let batch = json!({"input_file_id": file["id"], "endpoint": url, "completion_window": "24h"});
    text(&client.post("/v1/batches", &batch).is(200)["id"]).replace("batch_", "job_")
}

fn leave_jobs_unfinished(rig: &Rig, api_key: &str) -> Vec<(&'static str, String)> {
    rig.write_prompts(&QUEUED);
    let queued = rig.submit("prompts.jsonl");
    rig.write_prompts(&["held back"]);
    let paused = rig.submit("prompts.jsonl --queue low");
    rig.run(&format!("pause {paused}")).exits(0);

    let server = Server::without_worker(rig);
    let acme = server.key(api_key);
    let submit = |request: Value| job_id(&acme.submit(&request));
    let upload = acme.post("/uploads", &json!({"name": "words.csv"})).body;
    assert!(Client::of(text(&upload["upload_url"])).send("PUT ", "word\na\nb\n").status < 300);
    let (file, prompt) = (&upload["file_id"], "Say {{word}}");
    // This job also keeps the upload from expiring.
    let scheduled =
        submit(json!({"file_id": file, "prompt": prompt, "run_at": "2500-01-01T00:00:00Z"}));
    let upload = submit(json!({"file_id": file, "prompt": prompt, "user_id": "u2"}));
    let in_line = submit(json!({"items": ["next"], "user_id": "u2"}));
    let canceled = submit(json!({"items": ["never"], "webhook_url": "http://127.0.0.1:1/"}));
    acme.call(&format!("POST /jobs/{canceled}/cancel")).is(200);
    server.process.signal("TERM");
    server.process.wait().exits(0);
    vec![
        ("queued", queued),
        ("paused", paused),
        ("scheduled", scheduled),
        ("upload", upload),
        ("in line", in_line),
        ("canceled", canceled),
    ]
}

fn job_id(path: &str) -> String {
    path.trim_start_matches("/jobs/").into()
}

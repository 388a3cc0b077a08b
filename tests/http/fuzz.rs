//! What the server and its command-line client read from each other, with mutations.

use std::sync::Arc;

use axum::routing::get;
use parking_lot::Mutex;
use serde_json::json;

use crate::client::{Server, block_on, host, new_key, text};
use crate::support::fuzz::{fuzz, fuzz_one_in, printable};
use crate::support::{Rig, prompts};

fn escaped(input: &[u8]) -> String {
    input.iter().map(|byte| format!("%{byte:02x}")).collect()
}

#[test]
fn a_mutated_cursor_or_id_is_understood_or_refused() {
    let rig = Rig::embedded();
    let server = Server::start(&rig);
    let [job, _] =
        [3, 4].map(|rows| server.submit(&json!({"items": prompts(rows), "reduce": "{{text}}"})));
    let id = text(&server.at_rest(&job)["job_id"]).to_owned();
    let next = |path: &str| text(&server.get(path)["next"]).to_owned();
    let batch = id.replace("job_", "batch_");
    for (path, sample) in [
        (format!("{job}/results?after="), next(&format!("{job}/results?limit=1"))),
        (format!("{job}/results?after="), next(&format!("{job}/results?limit=1&order=completion"))),
        (format!("{job}/summaries?after="), "1".into()),
        ("/jobs?after=".into(), next("/jobs?limit=1")),
        ("/dlq?since=".into(), "2030-01-31T22:00:00Z".into()),
        ("/v1/batches?after=".into(), batch.clone()),
        ("/v1/files/".into(), format!("file-1a2b3c4d5e6-{batch}-output")),
    ] {
        fuzz_one_in(2, sample, |input| {
            let answer = server.call(&format!("GET {path}{}", escaped(input)));
            assert!([200, 400, 404].contains(&answer.status), "{path}: {answer:?}");
        });
    }
}

#[test]
fn only_the_exact_key_or_token_lets_anyone_in() {
    let rig = Rig::embedded();
    let (key, server) = (new_key(&rig, "a"), Server::without_worker(&rig));
    let job = server.key(&key).submit_items(&["a"]);
    let token = server.key(&key).call(&format!("POST {job}/token")).is(200);
    let token = text(&token["token"]);

    fuzz(format!("Bearer {key}"), |input| {
        let credentials = printable(input).replace(|it: char| !it.is_ascii(), "?");
        let is_right = credentials.split_whitespace().eq(["Bearer", &key]);
        let answer = server.header("authorization", &credentials).call(&format!("GET {job}"));
        assert!(
            if is_right { answer.status == 200 } else { [400, 401].contains(&answer.status) },
            "{answer:?}"
        );
    });
    fuzz(token, |input| {
        let answer = server.call(&format!("GET {job}?token={}", escaped(input)));
        assert!(
            if input == token.as_bytes() {
                answer.status == 200
            } else {
                [400, 401].contains(&answer.status)
            },
            "{answer:?}"
        );
    });
}

#[test]
fn a_mutated_job_is_refused_or_can_be_shown() {
    let rig = Rig::embedded();
    let server = Server::without_worker(&rig);
    let paced = json!({
        "items": ["a", {"prompt": "b"}], "limit": 2, "concurrency": 2, "rpm": 60, "tpm": 9000, "max_attempts": 3,
        "timeout_seconds": 30, "idle_timeout_seconds": 5, "chunk_deadline_seconds": 60,
    });
    let priced = json!({
        "document_text": "One. Two.", "chunk_size": 5, "max_tokens": 20, "budget_usd": 5,
        "price": {"input": 1, "output": 2}, "run_at": "2030-01-31T22:00:00Z",
    });
    let shaped = json!({"items": ["a"], "schema": {
        "type": "object", "properties": {"a": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"maximum": 5}},
    }});
    for sample in [paced, priced, shaped] {
        fuzz(sample.to_string(), |body| {
            let answer = server.send("POST /jobs", body.to_vec());
            match answer.status {
                200 | 202 => drop(server.get(&format!("/jobs/{}", text(&answer.body["job_id"])))),
                _ => answer.refuses(400, ""),
            }
        });
    }
}

#[test]
fn following_a_mutated_stream_ends_with_an_exit_status() {
    let mut rig = Rig::embedded();
    let server = Server::start(&rig);
    let job = server.submit_items(&prompts(2));
    let shown = server.at_rest(&job);
    let stream = block_on(async {
        server.request(&format!("GET {job}/events")).send().await?.bytes().await
    });
    let stream = stream.unwrap().to_vec();

    // A client that is cut off asks again, and then gets the stream whole.
    let mutated = Arc::new(Mutex::new(None::<Vec<u8>>));
    let (once, whole) = (mutated.clone(), stream.clone());
    let command = format!("results {} --follow", text(&shown["job_id"]));
    let router = axum::Router::new()
        .route(&job, get(async move || axum::Json(shown)))
        .route(&format!("{job}/events"), get(async move || once.lock().take().unwrap_or(whole)));
    rig.set("PROMPTMILL_URL", &host(router));

    assert_eq!(rig.run(&command).exits(0).lines(), prompts(2));
    fuzz_one_in(6, stream, |input| {
        *mutated.lock() = Some(input.to_vec());
        let end = rig.run(&command);
        assert!(matches!(end.code, Some(0..=3)), "{end:?}");
    });
}

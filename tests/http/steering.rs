//! Steering, scheduling, listing and expiry.

use std::time::Duration;

use serde_json::{Value, json};

use crate::client::{Server, column, is_on_aws, text};
use crate::streams::Transport;
use crate::support::{Rig, until};

crate::on_each_back_end!(
    cancel_stops_calls_in_flight_and_keeps_paid_answers,
    a_paused_job_makes_no_call_until_it_is_resumed,
    retry_runs_only_the_failed_chunks,
    steering_a_job_that_has_succeeded_answers_with_its_result,
    dead_letters_are_listed_redriven_and_purged,
    a_deleted_job_is_gone_and_its_readers_are_let_go,
    listings_page_and_filter,
    an_empty_query_value_counts_as_absent,
    a_job_expires_after_the_retention_time,
    workers_take_only_their_queues,
    a_job_starts_at_run_at_and_fails_at_its_deadline,
    a_reduce_gives_one_summary,
);

fn cancel_stops_calls_in_flight_and_keeps_paid_answers(rig: Rig) {
    let (server, _worker) = (Server::without_worker(&rig), rig.start("worker"));
    let job = server.submit_items(&["a", "<<hold>>"]);
    server.job_when(&job, "one is done", |job| job["progress"]["succeeded"] == 1);
    rig.provider.until("the other is called", |ledger| ledger.in_flight == 1);

    assert_eq!(server.call(&format!("POST {job}/cancel")).is(200)["state"], "canceled");
    rig.provider.until("the call is dropped", |ledger| ledger.in_flight == 0);
    assert_eq!(Transport::Sse.open(&server, &job, "", None).rest().0, [0, 1]);
    let results = &server.get(&format!("{job}/results"))["results"];
    assert_eq!(column(results, "status"), json!(["succeeded", "canceled"]));
    server.call(&format!("POST {job}/retry")).refuses(409, "canceled");
}

fn a_paused_job_makes_no_call_until_it_is_resumed(rig: Rig) {
    let server = Server::without_worker(&rig);
    let job = server.submit_items(&["paused"]);
    server.call(&format!("POST {job}/pause")).is(200);
    let _worker = rig.start("worker");
    server.at_rest(&server.submit_items(&["other"]));
    assert_eq!(
        (rig.provider.ledger().calls(), &server.at_rest(&job)["state"]),
        (1, &json!("paused"))
    );

    server.post(&format!("{job}/resume"), &json!({"budgt": 1})).refuses(400, "budgt");
    server.call(&format!("POST {job}/resume")).is(200);
    assert_eq!(server.at_rest(&job)["state"], "succeeded");
}

fn retry_runs_only_the_failed_chunks(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit_items(&["a", "<<length>>", "c"]);
    assert_eq!(server.at_rest(&job)["progress"]["step"], "failed");

    server.post(&format!("{job}/retry"), &json!({"max_tokens": 1000})).is(200);
    assert_eq!(server.at_rest(&job)["state"], "succeeded");
    assert_eq!(
        column(&server.get(&format!("{job}/results"))["results"], "generation"),
        json!([0, 1, 0])
    );
    assert_eq!(rig.provider.ledger().calls(), 4);
}

fn dead_letters_are_listed_redriven_and_purged(rig: Rig) {
    let server = Server::start(&rig);
    let jobs = ["a <<status:400>>", "b <<status:400>>"].map(|item| server.submit_items(&[item]));
    let [first, _] = jobs.clone().map(|job| server.at_rest(&job)["job_id"].clone());
    assert_eq!(server.get("/dlq?code=invalid_request")["count"], 2);

    rig.provider.mood().healed = true;
    server.call("POST /dlq/purge?code=other").refuses(400, "code");
    assert_eq!(server.post("/dlq/redrive", &json!({"job": first})).is(200)["count"], 1);
    server.job_when(&jobs[0], "it has succeeded", |job| job["state"] == "succeeded");
    assert_eq!(server.call("POST /dlq/purge").is(200)["count"], 1);
    assert_eq!(
        (&server.get("/dlq")["count"], &server.get(&jobs[1])["state"]),
        (&json!(0), &json!("failed"))
    );
}

fn a_deleted_job_is_gone_and_its_readers_are_let_go(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit_items(&["<<hold>>"]);
    let events = Transport::Sse.open(&server, &job, "", None);
    server.call(&format!("DELETE {job}")).is(200);
    events.for_each(drop);
    server.call(&format!("GET {job}")).refuses(404, "no such job");
    assert_eq!(server.get("/jobs")["jobs"], json!([]));
}

fn listings_page_and_filter(rig: Rig) {
    let server = Server::without_worker(&rig);
    let submit = |nth: usize| {
        server.submit(&json!({"items": [nth.to_string()], "user_id": format!("u{}", nth % 2)}))
    };
    let mut jobs: Vec<_> = (0..5).map(submit).collect();
    server.call(&format!("POST {}/cancel", jobs[0])).is(200);
    let paths = |page: &Value| -> Vec<String> {
        page["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|job| format!("/jobs/{}", text(&job["job_id"])))
            .collect()
    };
    assert_eq!(paths(&server.get("/jobs?state=canceled")), [jobs[0].clone()]);
    assert_eq!(column(&server.get("/jobs?user_id=u1")["jobs"], "user_id"), json!(["u1", "u1"]));

    let first = server.get("/jobs?limit=3");
    let second = server.get(&format!("/jobs?limit=3&after={}", text(&first["next"])));
    let mut listed = [paths(&first), paths(&second)].concat();
    listed.sort();
    jobs.sort();
    assert_eq!((listed, &second["next"]), (jobs, &Value::Null));
}

fn a_job_expires_after_the_retention_time(mut rig: Rig) {
    rig.set("PROMPTMILL_RETENTION", "1s");
    let server = Server::start(&rig);
    let [unfinished, finished] = ["<<hold>>", "a"].map(|item| server.submit_items(&[item]));
    until("the job has expired", || server.call(&format!("GET {finished}")).status == 404);
    assert_eq!(server.get(&unfinished)["ended_at"], Value::Null);
}

fn workers_take_only_their_queues(mut rig: Rig) {
    rig.set("PROMPTMILL_QUEUES", "bulk");
    if is_on_aws(&rig) {
        rig.run("init").exits(0);
    }
    let server = Server::with(&rig, "--listen 127.0.0.1:0 --queues high");
    let [bulk, high] =
        ["bulk", "high"].map(|queue| server.submit(&json!({"items": ["a"], "queue": queue})));
    assert_eq!(server.at_rest(&high)["state"], "succeeded");
    assert_eq!(server.get(&bulk)["state"], "queued");
    let _worker = rig.start("worker --queues bulk");
    assert_eq!(server.at_rest(&bulk)["state"], "succeeded");
}

fn a_job_starts_at_run_at_and_fails_at_its_deadline(rig: Rig) {
    let server = Server::start(&rig);
    let soon = jiff::Timestamp::now() + Duration::from_secs(5);
    let late = server.submit(&json!({"items": ["<<hold>>"], "deadline": soon}));
    let scheduled = server.submit(&json!({"items": ["a"], "run_at": soon}));

    let ended_at: jiff::Timestamp = text(&server.at_rest(&scheduled)["ended_at"]).parse().unwrap();
    assert!(ended_at.as_millisecond() >= soon.as_millisecond());
    assert_eq!(server.at_rest(&late)["error"]["code"], "deadline_exceeded");
}

fn a_reduce_gives_one_summary(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit(&json!({"items": ["a", "b"], "reduce": "[{{text}}]"}));
    assert_eq!(server.at_rest(&job)["result"]["summary"], "[a\n\nb]");
    let summaries = server.get(&format!("{job}/summaries"));
    assert_eq!(column(&summaries["results"], "output"), json!(["[a\n\nb]"]));
}

fn an_empty_query_value_counts_as_absent(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit_items(&["a"]);
    server.at_rest(&job);

    let listed = server.get("/jobs?state=&user_id=&after=&limit=");
    assert_eq!(column(&listed["jobs"], "state"), json!(["succeeded"]));
    assert_eq!(server.get("/jobs?limit=&state=failed")["jobs"], json!([]));
    assert_eq!(server.get(&format!("{job}?wait="))["state"], "succeeded");
    let page = server.get(&format!("{job}/results?order=&after=&limit="));
    assert_eq!(column(&page["results"], "output"), json!(["a"]));
    server.call("GET /jobs?state==").refuses(400, "state");
    // Here it would act on every letter.
    server.call("POST /dlq/purge?code=").refuses(400, "JSON body");
}

fn steering_a_job_that_has_succeeded_answers_with_its_result(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit(&json!({"items": ["a", "b"], "metadata": {"order": 7}}));
    let done = server.at_rest(&job);
    assert_eq!(done["result"]["summary"], "a\nb");
    for verb in ["resume", "retry"] {
        assert_eq!(server.call(&format!("POST {job}/{verb}")).is(200), done, "{verb}");
    }
}

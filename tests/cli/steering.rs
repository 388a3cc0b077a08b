//! Submitting for workers, and steering a job from another process.

use serde_json::json;

use crate::on_each_back_end;
use crate::support::{Rig, prompts, until};

on_each_back_end!(
    a_submitted_job_waits_for_a_worker,
    cancel_stops_calls_in_flight_and_keeps_paid_answers,
    a_paused_job_starts_no_call_until_it_is_resumed,
    retry_runs_only_the_failures_on_new_terms,
    exhausted_credit_pauses_jobs_and_one_command_resumes_them,
    a_running_job_can_be_deleted,
);

fn a_submitted_job_waits_for_a_worker(rig: Rig) {
    rig.write_prompts(&prompts(5));
    let id = rig.submit("prompts.jsonl");
    assert_eq!(rig.submit("prompts.jsonl"), id, "a repeat finds the unfinished job");
    assert_eq!(rig.status(&id)["state"], "queued");
    assert_eq!(rig.run(&format!("results {id}")).exits(0).says("--follow").stdout, "");

    let _worker = rig.start("worker");
    assert_eq!(rig.run(&format!("results {id} --follow")).exits(0).lines(), prompts(5));
    let job = rig.status(&id);
    assert_eq!([&job["progress"]["step"], &job["progress"]["pct"]], [&json!("done"), &json!(100)]);
    assert_eq!(job["result"]["summary"], prompts(5).join("\n"));
    assert!(rig.run("jobs").exits(0).says("back end").stdout.contains(&id));
}

fn cancel_stops_calls_in_flight_and_keeps_paid_answers(rig: Rig) {
    let mut texts = prompts(100);
    texts[40..].iter_mut().for_each(|text| *text += " <<hold>>");
    rig.write_prompts(&texts);
    let id = rig.submit("prompts.jsonl --concurrency 8 --price 1,1");
    let _worker = rig.start("worker");
    rig.status_when(&id, "40 are done", |job| job["progress"]["succeeded"] == 40);
    rig.provider.until("the rest are stuck", |ledger| ledger.in_flight == 8);

    rig.run(&format!("cancel {id}")).exits(0);
    rig.provider.until("the calls are dropped", |ledger| ledger.in_flight == 0);
    for order in ["input", "completion"] {
        let results =
            rig.run(&format!("results {id} --follow --format jsonl --order {order}")).exits(1);
        assert_eq!(
            results.column("/status"),
            [["succeeded"; 40].as_slice(), &["canceled"; 60]].concat()
        );
    }
    assert!(rig.status(&id)["usage"]["cost_usd"].as_f64().unwrap() > 0.0);
    rig.run(&format!("retry {id}")).exits(2).says("cannot run again");
    assert_eq!(rig.provider.ledger().calls(), 48);
}

fn a_paused_job_starts_no_call_until_it_is_resumed(rig: Rig) {
    let texts: Vec<_> = prompts(10).iter().map(|text| format!("{text} <<hold>>")).collect();
    rig.write_prompts(&texts);
    let id = rig.submit("prompts.jsonl --concurrency 2");
    let _worker = rig.start("worker");
    rig.provider.until("two are in flight", |ledger| ledger.in_flight == 2);
    rig.run(&format!("pause {id}")).exits(0);
    rig.provider.release();
    rig.status_when(&id, "those two are kept", |job| job["progress"]["succeeded"] == 2);
    assert_eq!(rig.run(&format!("results {id} --follow")).exits(3).lines(), texts[..2]);
    assert_eq!(rig.provider.ledger().calls(), 2);

    rig.run(&format!("resume {id}")).exits(0);
    assert_eq!(rig.run(&format!("results {id} --follow")).exits(0).lines(), texts);
    assert_eq!(rig.provider.ledger().billed_twice(), 0);
}

fn retry_runs_only_the_failures_on_new_terms(rig: Rig) {
    let texts: Vec<_> = (0..30)
        .map(|n| if n % 3 == 0 { format!("{n}") } else { format!("{n} <<length>>") })
        .collect();
    rig.write_prompts(&texts);
    rig.run("run prompts.jsonl --concurrency 4").exits(1);
    let id = rig.latest_job();
    rig.run(&format!("resume {id}")).exits(2).says("retry");

    rig.run(&format!("retry {id} --max-tokens 2000 --model larger")).exits(0);
    let _worker = rig.start("worker");
    let results = rig.run(&format!("results {id} --follow --format jsonl")).exits(0);
    assert_eq!(results.column("/output"), texts);
    assert_eq!(results.column("/generation")[..3], [0, 1, 1]);
    let retried = rig.provider.ledger().requests.split_off(30);
    assert_eq!(retried.iter().map(|request| &request["model"]).collect::<Vec<_>>(), ["larger"; 20]);
}

fn exhausted_credit_pauses_jobs_and_one_command_resumes_them(rig: Rig) {
    rig.provider.mood().down = Some((429, "insufficient_quota"));
    rig.provider.mood().down_after = 10;
    rig.write_prompts(&prompts(40));
    let ids = ["a", "b", "c"]
        .map(|system| rig.submit(&format!("prompts.jsonl --max-attempts 1 --system {system}")));
    rig.run(&format!("pause {}", ids[2])).exits(0);
    let _worker = rig.start("worker");
    for id in &ids[..2] {
        assert_eq!(rig.until_state(id, "paused")["waiting_on"]["code"], "insufficient_quota");
    }

    rig.provider.mood().down = None;
    assert_eq!(
        rig.run("resume --all --reason insufficient_quota").exits(0).stdout,
        "resumed 2 jobs\n"
    );
    for id in &ids[..2] {
        rig.until_state(id, "succeeded");
    }
    assert_eq!(rig.status(&ids[2])["state"], "paused");
}

fn a_running_job_can_be_deleted(rig: Rig) {
    rig.write_prompts(&["<<hold>>"]);
    let id = rig.submit("prompts.jsonl");
    let _worker = rig.start("worker");
    rig.provider.until("it calls", |ledger| ledger.in_flight == 1);
    rig.run(&format!("delete {id}")).exits(0);
    rig.provider.until("the call is dropped", |ledger| ledger.in_flight == 0);
    rig.run(&format!("status {id}")).exits(2).says("no such job");
    assert_eq!(rig.run("jobs --json").json()["jobs"], json!([]));
}

#[test]
fn a_deleted_job_leaves_no_text_in_the_file() {
    let rig = Rig::embedded();
    rig.write_prompts(&["a confidential line".to_owned(), "a confidential page ".repeat(2000)]);
    rig.run("run prompts.jsonl").exits(0);
    rig.run(&format!("delete {}", rig.latest_job())).exits(0);
    let stored = std::fs::read(rig.path("data/promptmill.db")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("confidential"));
}

#[test]
fn a_job_expires_once_it_has_ended_and_not_before() {
    let mut rig = Rig::embedded();
    rig.set("PROMPTMILL_RETENTION", "1s");
    rig.write_prompts(&["a"]);
    let unfinished = rig.submit("prompts.jsonl --queue low");
    let ended = rig.submit("prompts.jsonl");
    let _worker = rig.start("worker --queues default");
    until("it has expired", || rig.run(&format!("status {ended}")).code == Some(2));
    assert_eq!(rig.provider.ledger().calls(), 1);
    assert_eq!(rig.status(&unfinished)["state"], "queued");
}

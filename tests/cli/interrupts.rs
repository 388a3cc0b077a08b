//! Ctrl-C, SIGTERM and readers that are slow or gone.

use std::process::Stdio;

use crate::on_each_back_end;
use crate::support::{Rig, prompts, until};

on_each_back_end!(
    an_interrupt_lets_calls_finish_and_starts_no_more,
    a_worker_hands_back_what_outlasts_its_grace
);

fn held(count: usize) -> Vec<String> {
    prompts(count).iter().map(|text| format!("{text} <<hold>>")).collect()
}

fn an_interrupt_lets_calls_finish_and_starts_no_more(rig: Rig) {
    rig.write_prompts(&held(10));
    let run = rig.start("run prompts.jsonl --concurrency 3");
    rig.provider.until("three are in flight", |ledger| ledger.in_flight == 3);
    run.signal("INT");
    until("it has heard", || run.stderr().contains("stopping"));
    rig.provider.release();
    run.wait().exits(130).says("3 of 10 succeeded");
    assert_eq!(rig.provider.ledger().calls(), 3);
    assert_eq!(rig.status(&rig.latest_job())["waiting_on"]["code"], "interrupted");

    assert_eq!(rig.run("run prompts.jsonl").exits(0).lines(), held(10));
    assert_eq!(rig.provider.ledger().billed_twice(), 0);
}

fn a_worker_hands_back_what_outlasts_its_grace(rig: Rig) {
    rig.write_prompts(&held(5));
    let id = rig.submit("prompts.jsonl --max-attempts 1");
    let worker = rig.start("worker --concurrency 3 --grace 0.2 --lease 600");
    rig.provider.until("three are in flight", |ledger| ledger.in_flight == 3);
    worker.signal("TERM");
    worker.wait().exits(0);

    rig.provider.release();
    let _next = rig.start("worker");
    assert_eq!(rig.run(&format!("results {id} --follow")).exits(0).lines(), held(5));
}

#[test]
fn a_second_interrupt_exits_at_once() {
    let rig = Rig::embedded();
    rig.write_prompts(&held(1));
    let run = rig.start("run prompts.jsonl");
    rig.provider.until("it calls", |ledger| ledger.in_flight == 1);
    run.signal("TERM");
    until("it has heard", || run.stderr().contains("stopping"));
    run.signal("INT");
    assert!(!run.wait().exits(130).stderr.contains("succeeded"), "it stayed to sum up");
}

#[test]
fn a_closed_pipe_stops_the_spending_and_loses_nothing() {
    let rig = Rig::embedded();
    rig.provider.mood().latency = std::time::Duration::from_millis(20);
    rig.write_prompts(&prompts(1000));
    let head = rig.shell("$promptmill run prompts.jsonl --concurrency 2 | head -1").wait();
    assert_eq!((head.stdout.as_str(), head.stderr.as_str()), ("prompt 0\n", ""));
    assert!(rig.provider.ledger().calls() < 1000);

    assert_eq!(rig.run("run prompts.jsonl").exits(0).lines(), prompts(1000));
    assert_eq!(rig.provider.ledger().billed_twice(), 0);
}

#[test]
fn a_reader_that_does_not_read_holds_up_no_call() {
    let rig = Rig::embedded();
    rig.provider.mood().answer = Some(|_| "long ".repeat(1000));
    rig.write_prompts(&prompts(1500));
    let run = rig
        .command("run prompts.jsonl")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    rig.until_state(&rig.latest_job(), "succeeded");
    let output = run.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(output.stdout.len(), 1500 * 5001);
}

//! Kills and lost replies. The simulation has a crash at every other step.

use crate::support::{Rig, prompts, until};
use crate::{charges, on_each_back_end, on_each_provider, until_batch_has_run, using};

const RUN: &str = "run prompts.jsonl --batch --format jsonl";

#[track_caller]
fn assert_finishes_paying_once(rig: &Rig) {
    assert_eq!(rig.run(RUN).exits(0).column("/output"), prompts(20));
    assert_eq!((charges(rig), rig.provider.batches().sizes()), ((1, 19), vec![19]));
    assert!(rig.provider.batches().is_clean());
}

fn kill_awaiting_each_reply(provider: &str, requests: &[&'static str]) {
    for request in requests {
        let rig = using(Rig::embedded(), provider);
        rig.write_prompts(&prompts(20));
        rig.provider.batches().lose_reply_to = Some((request, None));
        let run = rig.start(RUN);
        until(request, || rig.provider.batches().lose_reply_to.is_none());
        run.signal("KILL");
        run.wait();
        assert_finishes_paying_once(&rig);
    }
}

#[test]
fn a_kill_at_each_request_to_openai_bills_no_line_twice() {
    let requests =
        ["POST /v1/files", "POST /v1/batches", "GET /v1/files/content", "DELETE /v1/files"];
    kill_awaiting_each_reply("openai", &requests);
}

#[test]
fn a_kill_at_each_request_to_anthropic_bills_no_line_twice() {
    let requests = [
        "POST /v1/messages/batches",
        "GET /v1/messages/batches/results",
        "DELETE /v1/messages/batches",
    ];
    kill_awaiting_each_reply("anthropic", &requests);
}

#[test]
fn a_create_that_ends_in_a_gateway_error_is_not_repeated() {
    on_each_provider(|rig, provider| {
        let create =
            if provider == "openai" { "POST /v1/batches" } else { "POST /v1/messages/batches" };
        rig.write_prompts(&prompts(20));
        rig.provider.batches().lose_reply_to = Some((create, Some(502)));
        assert_finishes_paying_once(&rig);
    });
}

#[test]
fn another_jobs_batch_of_the_same_size_is_not_taken_for_ones_own() {
    let rig = using(Rig::embedded(), "anthropic");
    rig.write_prompts(&prompts(20));
    rig.provider.batches().hold_after = Some(0);
    rig.provider.batches().lose_reply_to = Some(("POST /v1/messages/batches", None));
    let killed = rig.start(RUN);
    until("the batch is made", || rig.provider.batches().lose_reply_to.is_none());
    drop(killed);
    let other = rig.start(&format!("{RUN} --prompt 'other {{{{prompt}}}}'"));
    until("the other batch is made", || rig.provider.batches().batches.len() == 2);
    drop(other);

    rig.provider.batches().hold_after = None;
    assert_eq!(rig.run(RUN).exits(0).column("/output"), prompts(20));
    let deleted = Vec::from_iter(rig.provider.batches().batches.iter().map(|it| it.is_deleted));
    assert_eq!(deleted, [true, false]);
}

on_each_back_end!(an_interrupted_run_leaves_its_batch_running);

fn an_interrupted_run_leaves_its_batch_running(rig: Rig) {
    rig.write_prompts(&prompts(20));
    rig.provider.batches().hold_after = Some(5);
    let run = rig.start(RUN);
    until_batch_has_run(&rig, 5);
    let id = rig.latest_job();
    let job = rig.status_when(&id, "it runs", |job| job["batches"][0]["state"] == "running");
    assert_eq!(job["waiting_on"]["code"], "provider_batch");
    assert!(rig.run(&format!("status {id}")).stdout.contains("batch_0"));

    run.signal("INT");
    run.wait().exits(130).says("still running at the provider");
    rig.run(&format!("retry {id} --model another")).exits(2).says("still at the provider");
    assert!(!rig.provider.batches().batches[0].was_canceled);
    rig.provider.batches().hold_after = None;
    assert_finishes_paying_once(&rig);
}

#[test]
fn a_later_process_sends_the_form_that_the_live_call_found() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(5));
    let command = format!("{RUN} --max-tokens 50 --prompt '<<new_name>>{{{{prompt}}}}'");
    rig.provider.batches().lose_reply_to = Some(("POST /v1/files", None));
    let killed = rig.start(&command);
    until("the upload arrives", || rig.provider.batches().lose_reply_to.is_none());
    drop(killed);
    rig.run(&command).exits(0);
    assert_eq!(charges(&rig), (1, 4));
}

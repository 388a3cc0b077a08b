//! Cancels, deletes and deadlines, all of which take batches back from the provider.

use crate::support::{Rig, prompts};
use crate::{charges, on_each_provider, until_batch_has_run};

/// Leaves a batch of 19 lines running, 7 of them answered, and no process. Returns the job's id.
fn leave_running(rig: &Rig) -> String {
    rig.write_prompts(&prompts(20));
    rig.provider.batches().hold_after = Some(7);
    let run = rig.start("run prompts.jsonl --batch --price 1000,1000");
    until_batch_has_run(rig, 7);
    run.signal("INT");
    run.wait().exits(130);
    rig.latest_job()
}

#[test]
fn a_cancel_stops_the_batch_and_keeps_its_answers() {
    on_each_provider(|rig, _| {
        let id = leave_running(&rig);
        let job = rig.run(&format!("cancel {id} --json")).exits(0).json();
        assert_eq!((&job["state"], &job["progress"]["succeeded"]), (&"canceled".into(), &8.into()));
        assert!(rig.provider.batches().batches[0].was_canceled);
        assert!(rig.provider.batches().is_clean());

        rig.run("run prompts.jsonl").exits(0).says("8 reused");
        assert_eq!(rig.provider.ledger().billed_twice(), 0);
    });
}

#[test]
fn a_delete_stops_the_batch_and_leaves_nothing_behind() {
    on_each_provider(|rig, _| {
        let id = leave_running(&rig);
        rig.run(&format!("delete {id}")).exits(0);
        rig.run(&format!("status {id}")).exits(2);
        assert!(rig.provider.batches().batches[0].was_canceled);
        assert!(rig.provider.batches().is_clean());
        rig.run("run prompts.jsonl").exits(0);
        assert_eq!(charges(&rig), (21, 7), "its answers are gone too");
    });
}

fn in_seconds(seconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds)
}

#[test]
fn a_late_batch_is_taken_back_and_finished_live() {
    on_each_provider(|rig, _| {
        rig.write_prompts(&prompts(20));
        rig.provider.batches().hold_after = Some(7);
        // Ten minutes are kept for the provider's cancel.
        let command =
            format!("run prompts.jsonl --batch --format jsonl --deadline {}", in_seconds(618));
        let run = rig.run(&command).exits(0).says("must be running then");
        assert_eq!(run.column("/output"), prompts(20));
        assert_eq!((charges(&rig), rig.provider.ledger().billed_twice()), ((13, 7), 0));
    });
}

#[test]
fn a_deadline_too_near_for_a_batch_is_met_with_live_calls() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(5));
    rig.run(&format!("run prompts.jsonl --batch --deadline {}", in_seconds(300)))
        .exits(0)
        .says("too near");
    assert_eq!(charges(&rig), (5, 0));
}

#[test]
fn a_run_with_a_near_deadline_takes_back_the_batch_of_an_earlier_one() {
    let rig = Rig::embedded();
    leave_running(&rig);
    rig.run(&format!("run prompts.jsonl --deadline {}", in_seconds(300))).exits(0);
    assert_eq!((charges(&rig), rig.provider.ledger().billed_twice()), ((13, 7), 0));
}

#[test]
fn a_run_whose_deadline_passes_still_collects_its_batch() {
    let rig = Rig::embedded();
    leave_running(&rig);
    rig.provider.batches().is_absent = true;
    let run = rig.start(&format!("run prompts.jsonl --deadline {}", in_seconds(4)));
    rig.until_state(&rig.latest_job(), "failed");
    rig.provider.batches().is_absent = false;
    run.wait().exits(1).says("8 of 20 succeeded");
    assert!(rig.provider.batches().is_clean());
}

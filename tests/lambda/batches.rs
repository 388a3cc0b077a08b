//! Provider batches with no process but the worker and sweeper functions, each in its role.

use serde_json::json;

use crate::roles::InRole;
use crate::support::{Rig, eventually, prompts};

#[test]
fn the_functions_alone_send_and_collect_a_batch() {
    let rig = Rig::aws();
    rig.write_prompts(&prompts(20));
    rig.provider.batches().hold_after = Some(0);
    let id = rig.submit("prompts.jsonl --batch");
    let (mut worker, mut sweeper) = (InRole::start(&rig, "worker"), InRole::start(&rig, "sweeper"));
    eventually("an invocation has left the batch running", || {
        worker.invoke(rig.sqs_event(1));
        Some(()).filter(|()| rig.status(&id)["batches"][0]["state"] == "running")
    });

    rig.provider.batches().hold_after = None;
    let job = eventually("the job has ended", || {
        sweeper.invoke(json!({}));
        if rig.with_ports(async |ports| ports.queue.depth("default").await.unwrap().ready) > 0 {
            worker.invoke(rig.sqs_event(1));
        }
        Some(rig.status(&id)).filter(|job| !job["ended_at"].is_null())
    });
    assert_eq!(job["result"]["summary"], prompts(20).join("\n"));
    assert_eq!(rig.provider.batches().sizes(), [19]);
    assert!(rig.provider.batches().is_clean());
}

#[test]
fn an_invocation_parks_all_its_rows_once_an_earlier_one_has_passed_the_trial() {
    let rig = Rig::aws();
    rig.write_prompts(&prompts(10));
    rig.submit("prompts.jsonl --batch");
    let mut worker = InRole::start(&rig, "worker");
    for event in [rig.sqs_event(1), rig.sqs_event(9)] {
        worker.invoke(event);
    }
    assert_eq!(rig.provider.batches().sizes(), [9]);
}

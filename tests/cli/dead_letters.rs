//! `promptmill dlq`.

use serde_json::Value;

use crate::on_each_back_end;
use crate::support::Rig;

on_each_back_end!(
    a_redrive_reruns_only_dead_chunks_and_completes_the_job,
    retry_and_purge_clear_dead_letters
);

fn dlq(rig: &Rig, words: &str) -> Value {
    rig.run(&format!("dlq {words} --json")).exits(0).json()
}

fn a_redrive_reruns_only_dead_chunks_and_completes_the_job(rig: Rig) {
    rig.write_prompts(&["a", "b <<status:400>>", "c <<length>>", "d <<status:400>>"]);
    let id = rig.submit("prompts.jsonl --reduce '({{text}})'");
    let _worker = rig.start("worker");
    rig.until_state(&id, "failed");
    let groups = dlq(&rig, "list")["groups"].take();
    let refused =
        groups.as_array().unwrap().iter().find(|group| group["code"] == "invalid_request").unwrap();
    assert_eq!(
        (&refused["count"], &refused["tenant"], &refused["age"]),
        (&2.into(), &"default".into(), &"under an hour".into())
    );

    rig.provider.mood().healed = true;
    assert_eq!(dlq(&rig, "redrive --dry-run")["count"], 3);
    assert_eq!(dlq(&rig, "redrive --tenant other")["count"], 0);
    assert_eq!(dlq(&rig, "redrive --code invalid_request --since 1h")["count"], 2);
    rig.status_when(&id, "those two are done", |job| {
        job["progress"]["succeeded"] == 3 && job["state"] == "failed"
    });
    assert_eq!(dlq(&rig, &format!("redrive --job {id}"))["count"], 1);

    let job = rig.until_state(&id, "succeeded");
    assert_eq!(
        job["result"]["summary"],
        "(a\n\nb <<status:400>>\n\nc <<length>>\n\nd <<status:400>>)"
    );
    assert_eq!(rig.provider.ledger().asked["a"], 1);
    assert_eq!(dlq(&rig, "list")["count"], 0);
}

fn retry_and_purge_clear_dead_letters(rig: Rig) {
    rig.write_prompts(&["a <<status:400>>", "b <<status:400>>"]);
    let [retried, purged] = ["one", "two"].map(|system| {
        rig.run(&format!("run prompts.jsonl --system {system}")).exits(1);
        rig.latest_job()
    });
    rig.run(&format!("retry {retried}")).exits(0);
    let letters = dlq(&rig, "list")["letters"].take();
    assert_eq!(
        letters.as_array().unwrap().iter().map(|letter| &letter["job_id"]).collect::<Vec<_>>(),
        [purged.as_str(); 2]
    );

    rig.run("dlq purge").exits(2).says("--yes");
    assert_eq!(dlq(&rig, "purge --yes --limit 1")["count"], 1);
    assert_eq!(dlq(&rig, "list")["count"], 1);
    assert_eq!(rig.status(&purged)["progress"]["failed"], 2);
}

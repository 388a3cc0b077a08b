//! What a release has stored opens whole in this one.
//!
//! Each numbered folder holds a snapshot of each back end in that format, and never changes once
//! the format is released. This writes today's to a folder that does not have them yet:
//!
//!     SNAPSHOTS=tests/formats/2 scripts/with-stack cargo test --test formats todays_format

#[path = "../http/client.rs"]
pub mod client;
mod flows_and_batches;
mod history;
#[path = "../flows/shop.rs"]
pub mod shop;
mod snapshot;
#[path = "../support/mod.rs"]
pub mod support;

use std::path::{Path, PathBuf};

use serde_json::json;

use self::client::{Server, column, text};
use self::history::{DOCUMENT, Memories, QUEUED, keyed_request};
use self::support::{Rig, until};

on_each_back_end!(
    format_1_opens,
    format_2_opens,
    todays_format_opens,
    a_newer_format_is_refused_by_name
);

fn snapshots(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/{format}"))
}

fn format_1_opens(rig: Rig) {
    opens_whole(rig, &snapshots(1));
}

fn format_2_opens(rig: Rig) {
    opens_whole(rig, &snapshots(2));
}

fn todays_format_opens(mut rig: Rig) {
    let folder = std::env::var_os("SNAPSHOTS").map_or(rig.path("snapshots"), PathBuf::from);
    let memories = history::live(&mut rig);
    snapshot::take(&rig, &memories, &folder);
    opens_whole(snapshot::empty_like(&rig), &folder);
}

fn a_newer_format_is_refused_by_name(rig: Rig) {
    let memories = snapshot::restore(&rig, &snapshots(1));
    snapshot::mark_records_as_format(&rig, 200);
    let status = format!("status {}", memories.job("document"));
    rig.run(&status).exits(2).says("format 200").says("upgrade promptmill");
}

#[test]
fn a_record_with_a_newer_field_is_read_without_it() {
    use promptmill::records::{Lease, decode, encode};
    #[derive(serde::Serialize)]
    struct NewerLease {
        expires_at: u64,
        added: &'static str,
    }
    let lease: Lease = decode(&encode(&NewerLease { expires_at: 7, added: "newer" })).unwrap();
    assert_eq!(lease.expires_at.0, 7);
}

fn opens_whole(mut rig: Rig, folder: &Path) {
    let memories = snapshot::restore(&rig, folder);
    history::set_up(&mut rig);
    reads_as_it_did(&rig, &memories);
    repeats_are_recognised(&rig, &memories);
    work_goes_on(&rig, &memories);
}

fn reads_as_it_did(rig: &Rig, memories: &Memories) {
    for (name, job) in &memories.jobs {
        assert_eq!(&history::appearance(rig, &job.id), job, "the job `{name}`");
    }
    if let Some(later) = &memories.flows_and_batches {
        later.read_as_they_did(rig, memories);
    }
    let listed = rig.run("jobs --json").exits(0).json();
    assert_eq!(listed["jobs"].as_array().unwrap().len(), memories.jobs.len());
    for reader in [(); 3].map(|()| rig.start("dlq list --json")) {
        assert_eq!(reader.wait().exits(0).json()["count"], 1);
    }
    assert!(rig.run("tenants show acme").exits(0).stdout.contains("6000"));
}

fn repeats_are_recognised(rig: &Rig, memories: &Memories) {
    history::write_document(rig);
    rig.run(&format!("run {DOCUMENT}")).exits(0).says(memories.job("document"));
    // On a queue where no other job waits.
    let unreduced = rig.run("run notes.md --chunk-size 9000 --queue high").exits(0);
    assert!(unreduced.stdout.contains(&"two ".repeat(2000)));
    assert_eq!(rig.provider.ledger().calls(), 0, "stored answers were paid for again");

    let server = Server::without_worker(rig);
    server.call("GET /jobs").is(401);
    let acme = server.key(&memories.api_key);
    let repeat = acme.header("idempotency-key", "once").post("/jobs", &keyed_request());
    assert_eq!(repeat.is(200)["job_id"], memories.job("keyed"));

    let batch = acme.get("/v1/batches")["data"][0].take();
    let output = acme.get(&format!("/v1/files/{}/content", text(&batch["output_file_id"])));
    assert_eq!(output["custom_id"], "only");
}

fn work_goes_on(rig: &Rig, memories: &Memories) {
    rig.provider.mood().healed = true;
    let server = Server::start(rig);
    rig.run(&format!("resume {}", memories.job("paused"))).exits(0);
    rig.run("dlq redrive").exits(0);
    for name in ["queued", "paused", "failed", "upload", "in line"] {
        rig.until_state(memories.job(name), "succeeded");
    }
    let acme = server.key(&memories.api_key);
    let results = acme.get(&format!("/jobs/{}/results", memories.job("upload")));
    assert_eq!(column(&results["results"], "output"), json!(["Say a", "Say b"]));
    let results = rig.run(&format!("results {} --format jsonl", memories.job("queued")));
    assert_eq!(results.exits(0).column("/output"), QUEUED);
    assert_eq!(rig.provider.ledger().billed.get("answered"), None);
    if let Some(later) = &memories.flows_and_batches {
        later.go_on(rig, memories);
    }

    // Its address is no longer allowed, so nothing is sent.
    until("the stored webhook is taken up", || server.process.stderr().contains("a webhook was"));
    assert!(!server.process.stderr().contains("storage fault"), "{}", server.process.stderr());
}

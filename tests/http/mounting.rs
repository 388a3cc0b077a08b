//! The router as a library, mounted as a function behind a gateway would mount it.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use promptmill::config::Settings;
use promptmill::domain::Timestamp;
use promptmill::engine::Shared;
use promptmill::http::{Options, router};
use promptmill::ports::{Blobs, Clock, PortResult, Ports, Presigner, Random};
use promptmill::service::Services;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::client::{Client, block_on, new_key, text};
use crate::streams::Transport;
use crate::support::{Rig, until};

/// Its "URL" is the blob's name, which the test then writes as a client of S3 would.
struct BlobNames;

#[async_trait]
impl Presigner for BlobNames {
    async fn put_url(&self, blob: &str, _: Option<u64>, _: Duration) -> PortResult<String> {
        Ok(blob.to_owned())
    }
}

/// Its blobs are missing, but it says so only once it is released.
#[derive(Default)]
struct StalledBlobs {
    asked_for: Mutex<Vec<String>>,
    released: CancellationToken,
}

#[async_trait]
impl Blobs for StalledBlobs {
    async fn put(&self, _: &str, _: Bytes) -> PortResult<()> {
        Ok(())
    }

    async fn get(&self, name: &str, _: Option<Range<u64>>) -> PortResult<Option<Bytes>> {
        self.asked_for.lock().push(name.to_owned());
        self.released.cancelled().await;
        Ok(None)
    }

    async fn delete_prefix(&self, _: &str) -> PortResult<()> {
        Ok(())
    }
}

fn mount(rig: &Rig) -> (Client, Ports, Arc<Services>) {
    mount_with(rig, |ports| ports)
}

fn mount_with(rig: &Rig, change: impl FnOnce(Ports) -> Ports) -> (Client, Ports, Arc<Services>) {
    let settings = Settings {
        data_dir: Some(rig.path("data")),
        model: Some("mock".into()),
        ..Settings::default()
    };
    let options = Options {
        path_prefix: Some("/Prod".into()),
        hold_time_max: Some(Duration::from_millis(200)),
        presigner: Some(Arc::new(BlobNames)),
        ..Options::default()
    };
    block_on(async {
        let ports = change(settings.ports().await.unwrap());
        let services = settings.services_on(&ports);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::of(&format!("http://{}/Prod", listener.local_addr().unwrap()));
        tokio::spawn(axum::serve(listener, router(services.clone(), options)).into_future());
        (client, ports, services)
    })
}

fn sweep_after(hours: u64, ports: &Ports, services: &Services) {
    block_on(async {
        let time = Timestamp::from(jiff::Timestamp::now()) + Duration::from_secs(hours * 3600);
        let clock = Clock::Virtual { time, instant: tokio::time::Instant::now() };
        let shared = Shared::new(ports, services.setup().clone(), clock, Random::default());
        Services::new(shared, Default::default()).engine.sweeper.sweep().await.unwrap();
    });
}

#[test]
fn it_needs_a_key_from_the_start_and_holds_no_request_for_long() {
    let rig = Rig::embedded();
    let (client, ..) = mount(&rig);
    client.call("GET /jobs").refuses(401, "API key");
    client.call("GET /nowhere").refuses(404, "no such route");
    Client::of(client.url.trim_end_matches("/Prod")).get("/healthz");

    let client = client.key(&new_key(&rig, "a"));
    let job = client.submit_items(&["a"]);
    assert_eq!(client.get(&format!("{job}?wait=3600"))["state"], "queued");
    assert!(Transport::Sse.open(&client, &job, "", None).all(|event| event["event"] == "progress"));
}

#[test]
fn an_upload_is_read_from_one_blob_and_swept_when_it_expires() {
    let rig = Rig::embedded();
    let (client, ports, services) = mount(&rig);
    let client = client.key(&new_key(&rig, "a"));
    let upload = client.call("POST /uploads").is(200);
    let (blob, body) = (text(&upload["upload_url"]), json!({"file_id": upload["file_id"]}));
    client.post("/jobs", &body).refuses(400, "no content");

    let row = |prompt| format!("{}\n", json!({"prompt": prompt, "filler": "x".repeat(1_500_000)}));
    block_on(ports.blobs.put(blob, ["a", "b", "c"].map(row).concat().into())).unwrap();
    let (job, worker) = (client.submit(&body), rig.start("worker"));
    let done = client.job_when(&job, "it has ended", |job| job["ended_at"].is_string());
    assert_eq!(done["result"]["summary"], "a\nb\nc");
    drop(worker);

    for (days, is_kept) in [(6, true), (8, false)] {
        sweep_after(days * 24, &ports, &services);
        assert_eq!(block_on(ports.blobs.get(blob, Some(0..1))).unwrap().is_some(), is_kept);
    }
    client.post("/jobs", &body).refuses(404, "expired");
}

#[test]
fn what_is_put_after_its_upload_was_deleted_is_swept() {
    let rig = Rig::embedded();
    let (client, ports, services) = mount(&rig);
    let client = client.key(&new_key(&rig, "a"));
    client.post("/uploads", &json!({"bytes": (1 << 30) + 1})).refuses(413, "over 1 GB");
    let upload = client.call("POST /uploads").is(200);
    client.call(&format!("DELETE /uploads/{}", text(&upload["file_id"]))).is(200);
    sweep_after(0, &ports, &services);

    let blob = text(&upload["upload_url"]);
    block_on(ports.blobs.put(blob, "late".into())).unwrap();
    client.post("/jobs", &json!({"file_id": upload["file_id"]})).refuses(404, "expired");
    sweep_after(8, &ports, &services);
    assert_eq!(block_on(ports.blobs.get(blob, None)), Ok(None));
}

#[test]
fn two_runs_of_a_tenant_are_read_at_once_and_keep_no_other_tenant_waiting() {
    let (rig, blobs) = (Rig::embedded(), Arc::new(StalledBlobs::default()));
    let (client, ..) = mount_with(&rig, |ports| Ports { blobs: blobs.clone(), ..ports });
    let [busy, other] = ["busy", "other"].map(|tenant| client.key(&new_key(&rig, tenant)));
    let run = |client: &Client, route: &str| {
        let file_id = &client.call("POST /uploads").is(200)["file_id"];
        let body = json!({"file_id": file_id, "repeat": "afresh", "job": {}});
        client.post(route, &body).refuses(400, "no content");
    };
    let most_at_once = thread::scope(|threads| {
        let _release = blobs.released.clone().drop_guard();
        for route in ["/runs", "/runs/forecast"].repeat(3) {
            threads.spawn(|| run(&busy, route));
        }
        until("two are being read", || blobs.asked_for.lock().len() >= 2);
        threads.spawn(|| run(&other, "/runs"));
        until("the other tenant's is too", || blobs.asked_for.lock().len() >= 3);
        thread::sleep(Duration::from_millis(200));
        blobs.asked_for.lock().len()
    });
    assert_eq!(most_at_once, 3);
}

//! Webhooks, verified with the standard's own library.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use promptmill::webhook::{Guard, Webhooks};
use serde_json::{Value, json};

use crate::client::{Server, block_on, new_key};
use crate::python::TOOLS;
use crate::support::{Rig, eventually};

const SECRET: &str = "not random, and long enough for a test";

crate::on_each_back_end!(a_pause_and_the_end_are_each_told_with_the_tenants_signature);

/// Answers with the statuses that it is given, and then with 200.
struct Receiver {
    url: String,
    heard: Arc<Mutex<Vec<Value>>>,
}

impl Receiver {
    fn start(statuses: &[u16]) -> Self {
        let (heard, statuses) = (
            Arc::<Mutex<Vec<_>>>::default(),
            Arc::new(Mutex::new(VecDeque::from(statuses.to_vec()))),
        );
        let log = heard.clone();
        let receive = async move |uri: Uri, headers: HeaderMap, body: String| {
            let headers: Value = headers
                .iter()
                .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
                .collect();
            log.lock().push(json!({"path": uri.path(), "headers": headers, "body": body}));
            (
                StatusCode::from_u16(statuses.lock().pop_front().unwrap_or(200)).unwrap(),
                [("location", "/elsewhere")],
            )
        };
        let url = block_on(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}/hook", listener.local_addr().unwrap());
            tokio::spawn(
                axum::serve(listener, axum::Router::new().fallback(receive)).into_future(),
            );
            url
        });
        Self { url, heard }
    }

    #[track_caller]
    fn nth(&self, nth: usize) -> Value {
        eventually("the webhook comes", || self.heard.lock().get(nth).cloned())
    }
}

fn allow_webhooks(rig: &mut Rig) {
    rig.set("PROMPTMILL_WEBHOOK_SECRET", SECRET);
    rig.set("PROMPTMILL_WEBHOOK_NETWORKS", "127.0.0.1");
}

/// The payload, if the signature is the tenant's.
fn verified(rig: &Rig, tenant: &str, request: &Value) -> Option<Value> {
    let secret = rig.run(&format!("tenants webhook-secret {tenant}")).exits(0).stdout;
    let verify = "import json, sys; from standardwebhooks import Webhook
request = json.loads(sys.argv[2]); print(json.dumps(Webhook(sys.argv[1]).verify(request['body'], request['headers'])))";
    let mut python = rig.program(&format!("{}/python", *TOOLS));
    let verdict =
        rig.spawn(python.args(["-c", verify, secret.trim(), &request.to_string()])).wait();
    (!verdict.stderr.contains("No matching signature")).then(|| verdict.exits(0).json())
}

fn a_pause_and_the_end_are_each_told_with_the_tenants_signature(mut rig: Rig) {
    allow_webhooks(&mut rig);
    let (key, server, receiver) = (new_key(&rig, "a"), Server::start(&rig), Receiver::start(&[]));
    rig.provider.mood().down = Some((429, "insufficient_quota"));
    let request = json!({"items": ["x"], "webhook_url": receiver.url, "metadata": {"order": 7}});
    let job = server.key(&key).submit(&request);
    let paused = verified(&rig, "a", &receiver.nth(0)).unwrap();
    assert_eq!(
        [&paused["type"], &paused["data"]["waiting_on"]["code"]],
        ["job.paused", "insufficient_quota"]
    );

    rig.provider.mood().down = None;
    server.key(&key).call(&format!("POST {job}/resume")).is(200);
    let ended = verified(&rig, "a", &receiver.nth(1)).unwrap();
    assert_eq!(
        [&ended["type"], &ended["data"]["job_id"]],
        ["job.succeeded", &job["/jobs/".len()..]]
    );
    assert_eq!(ended["data"]["metadata"], request["metadata"]);
    assert_eq!(verified(&rig, "b", &receiver.nth(1)), None);
}

#[test]
fn a_webhook_outlasts_a_crash_and_a_refusal_and_follows_no_redirect() {
    let mut rig = Rig::embedded();
    allow_webhooks(&mut rig);
    let (server, receiver) = (Server::without_worker(&rig), Receiver::start(&[307]));
    let job = server.submit(&json!({"items": ["x"], "webhook_url": receiver.url}));
    server.call(&format!("POST {job}/cancel")).is(200);
    let _server = server.crash_and_restart(&rig);

    let [refused, taken] = [receiver.nth(0), receiver.nth(1)];
    assert_eq!([&refused["path"], &taken["path"]], ["/hook"; 2]);
    assert_eq!(refused["headers"]["webhook-id"], taken["headers"]["webhook-id"]);
    assert_eq!(verified(&rig, "default", &taken).unwrap()["type"], "job.canceled");
}

#[test]
fn a_webhook_that_cannot_be_signed_or_is_not_allowed_is_refused_at_submit() {
    let (mut rig, receiver) = (Rig::embedded(), Receiver::start(&[]));
    let body = json!({"items": ["x"], "webhook_url": receiver.url});
    Server::without_worker(&rig).post("/jobs", &body).refuses(400, "webhook_networks");
    rig.set("PROMPTMILL_WEBHOOK_NETWORKS", "127.0.0.0/8");
    Server::without_worker(&rig).post("/jobs", &body).refuses(400, "PROMPTMILL_WEBHOOK_SECRET");
}

// Nothing here connects: these are the pure checks.
#[test]
fn only_public_addresses_pass_however_they_are_written() {
    let webhooks = Webhooks::new(Some(SECRET), Guard(vec!["10.1.0.0/16".parse().unwrap()]));
    let passes = |host: &&str| webhooks.check(&format!("https://{host}/hook")).is_ok();
    let refused = [
        "localhost",
        "127.0.0.1",
        "2130706433",
        "0x7f.1",
        "0.0.0.0",
        "10.2.0.1",
        "172.31.0.1",
        "192.168.1.1",
        "100.64.0.1",
        "169.254.169.254",
        "224.0.0.1",
        "[::1]",
        "[::]",
        "[fe80::1]",
        "[fd00:ec2::254]",
        "[::ffff:10.2.0.1]",
        "[64:ff9b::a9fe:a9fe]",
        "[2002:7f00:1::]",
        "example.com@127.0.0.1",
    ];
    assert_eq!(refused.into_iter().find(passes), None);
    assert!(["example.com", "10.1.2.3", "172.32.0.1", "[2606:4700::1]"].iter().all(passes));
    assert!(webhooks.check("file:///etc/passwd").is_err());
}

#[tokio::test]
async fn a_name_is_judged_by_what_it_resolves_to() {
    use reqwest::dns::Resolve;

    let resolve =
        async |guard: Guard| guard.resolve("localhost".parse().unwrap()).await.map(Iterator::count);
    assert!(resolve(Guard::default()).await.unwrap_err().to_string().contains("private"));
    assert!(resolve(Guard(vec!["127.0.0.1/32".parse().unwrap()])).await.unwrap() > 0);
}

#[test]
fn a_run_sends_its_webhook_before_it_exits() {
    let (mut rig, receiver) = (Rig::embedded(), Receiver::start(&[]));
    allow_webhooks(&mut rig);
    rig.write_prompts(&["one"]);
    rig.run(&format!("run prompts.jsonl --webhook {}", receiver.url)).exits(0);
    let heard = receiver.heard.lock();
    assert!(heard.len() == 1 && heard[0]["body"].as_str().unwrap().contains("job.succeeded"));
}

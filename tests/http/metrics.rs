//! `/metrics`, read by Prometheus's own parser, and the overviews.

use serde_json::{Value, json};

use crate::client::{Client, Server, block_on, column, new_key};
use crate::python::TOOLS;
use crate::support::{Rig, eventually};

crate::on_each_back_end!(
    a_server_counts_what_it_has_done_for_admins_only,
    the_map_shows_where_a_job_has_failed
);

/// Each sample's value, under a name such as `calls_total answer openai`.
fn scrape(rig: &Rig, client: &Client) -> Value {
    let text = block_on(async {
        client.request("GET /metrics").send().await?.error_for_status()?.text().await
    });
    let parse = "import json, sys; from prometheus_client.parser import text_string_to_metric_families as read
samples = [sample for family in read(sys.argv[1]) for sample in family.samples]
print(json.dumps({' '.join([s.name.removeprefix('promptmill_'), *sorted(s.labels.values())]): s.value for s in samples}))";
    let mut python = rig.program(&format!("{}/python", *TOOLS));
    rig.spawn(python.args(["-c", parse, &text.unwrap()])).wait().exits(0).json()
}

fn a_server_counts_what_it_has_done_for_admins_only(rig: Rig) {
    let (admin, user, server) =
        (new_key(&rig, "ops --admin"), new_key(&rig, "a"), Server::start(&rig));
    let (admin, user) = (server.key(&admin), server.key(&user));
    let items = ["12345678", "<<status:400>>", "<<status:500:1>>"];
    user.at_rest(&user.submit(&json!({"items": items, "price": {"input": 1000, "output": 0}})));

    let figures = scrape(&rig, &admin);
    for (name, expected) in [
        ("calls_total answer openai", 2.0),
        ("calls_total openai permanent", 1.0),
        ("calls_total openai transient", 1.0),
        ("tokens_total input openai", 6.0),
        ("cost_usd_total openai", 0.006),
        ("dead_letters_total invalid_request", 1.0),
        ("call_seconds_bucket +Inf openai", 4.0),
        ("limiter_wait_seconds_count openai", 4.0),
        ("queue_age_seconds_count default", 3.0),
        ("queue_messages dlq ready", 1.0),
    ] {
        assert_eq!(figures[name].as_f64(), Some(expected), "{name} in {figures}");
    }
    for route in ["GET /metrics", "GET /overview"] {
        user.call(route).refuses(403, "admin");
        server.call(route).refuses(401, "API key");
    }
    assert_eq!(column(&admin.get("/overview")["quotas"], "model"), json!(["mock"]));
}

fn the_map_shows_where_a_job_has_failed(rig: Rig) {
    let server = Server::start(&rig);
    let mut items = crate::support::prompts(201);
    items[5] = "<<status:400>>".into();
    items[6..].iter_mut().for_each(|item| *item += "<<hold>>");
    let job = server.submit(&json!({"items": items, "concurrency": 3}));
    server.job_when(&job, "six have settled", |job| {
        job["progress"]["succeeded"] == 5 && job["progress"]["failed"] == 1
    });

    let map = server.get(&format!("{job}/map"));
    assert_eq!((&map["cell_size"], map["cells"].as_array().unwrap().len()), (&json!(2), 101));
    assert_eq!(
        map["cells"][2],
        json!({"succeeded": 1, "failed": 1, "canceled": 0, "open": 0, "waiting": 0})
    );
    assert_eq!(
        map["cells"][4],
        json!({"succeeded": 0, "failed": 0, "canceled": 0, "open": 1, "waiting": 1})
    );

    server.call(&format!("POST {job}/cancel")).is(200);
    eventually("the rest are canceled", || {
        (server.get(&format!("{job}/map"))["cells"][4]["canceled"] == 2).then_some(())
    });
}

#[test]
fn a_worker_serves_its_own_figures() {
    let rig = Rig::embedded();
    let worker = rig.start("worker --metrics-listen 127.0.0.1:0");
    rig.write_prompts(&["a"]);
    rig.until_state(&rig.submit("prompts.jsonl"), "succeeded");
    let logged: Value = serde_json::from_str(worker.stderr().lines().next().unwrap()).unwrap();
    let client = Client::of(logged["url"].as_str().unwrap());
    assert_eq!(scrape(&rig, &client)["calls_total answer openai"].as_f64(), Some(1.0));
    client.call("GET /jobs").is(404);
}

//! What the dashboard's charts and queue panel read.

use serde_json::{Value, json};

use crate::client::{Client, Server, new_key};
use crate::support::{Rig, eventually, prompts};

crate::on_each_back_end!(
    the_calls_of_all_workers_are_counted_for_each_tenant,
    the_backlog_has_the_rows_of_active_jobs
);

/// The answered, failed and throttled calls.
fn calls(client: &Client) -> [u64; 3] {
    let models = client.get("/activity")["models"].take();
    ["answered", "failed", "throttled"].map(|kind| {
        let lists = models.as_array().unwrap().iter().map(|model| model[kind].as_array().unwrap());
        lists.flatten().map(|count| count.as_u64().unwrap()).sum()
    })
}

fn the_calls_of_all_workers_are_counted_for_each_tenant(rig: Rig) {
    let (server, _workers) =
        (Server::without_worker(&rig), [rig.start("worker"), rig.start("worker")]);
    let [acme, other, idle, admin] =
        ["acme", "other", "idle", "ops --admin"].map(|flags| server.key(&new_key(&rig, flags)));
    let faulty = acme.submit_items(&["<<status:400>>", "<<status:500:1>>", "<<status:429:1>>"]);
    let plain = other.submit_items(&prompts(30));
    acme.at_rest(&faulty);
    other.at_rest(&plain);

    eventually("all calls are counted", || (calls(&admin) == [32, 2, 1]).then_some(()));
    assert_eq!([&acme, &other, &idle].map(calls), [[2, 2, 1], [30, 0, 0], [0, 0, 0]]);
    assert_eq!(rig.provider.ledger().calls(), 35);
}

fn the_backlog_has_the_rows_of_active_jobs(rig: Rig) {
    let server = Server::without_worker(&rig);
    let submit = |rows| server.submit(&json!({"items": prompts(rows), "concurrency": 4}));
    let (large, small) = (submit(1000), submit(104));
    server.submit(&json!({"items": prompts(500), "run_at": "2200-01-01T00:00:00Z"}));
    let default_queue = || server.get("/overview")["queues"][1].take();
    assert_eq!(
        default_queue(),
        json!({"name": "default", "backlog": 1096, "ready": 8, "hidden": 0})
    );

    for (action, job, backlog) in
        [("pause", &large, 100), ("cancel", &small, 0), ("resume", &large, 996)]
    {
        server.call(&format!("POST {job}/{action}")).is(200);
        assert_eq!(default_queue()["backlog"], backlog, "after the {action}");
    }
}

#[test]
fn an_outage_shows_only_while_a_job_needs_the_provider() {
    let rig = Rig::embedded();
    let server = Server::start(&rig);
    let until_down_is = |wanted: Value| {
        let is_down = || server.get("/overview")["quotas"][0]["is_down"].take();
        eventually("the overview follows", || (is_down() == wanted).then_some(()));
    };
    rig.provider.mood().down = Some((503, "overloaded"));
    let job = server.submit_items(&["a"]);
    until_down_is(json!(true));
    server.call(&format!("POST {job}/cancel")).is(200);
    until_down_is(json!(false));
}

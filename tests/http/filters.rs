//! Pages of results with `status` and `from`.

use serde_json::json;

use crate::client::{Client, Server, is_on_aws, text};
use crate::support::{Rig, eventually};

crate::on_each_back_end!(
    results_are_filtered_by_status_and_index,
    unfinished_rows_can_be_skipped,
    a_group_of_dead_letters_is_chosen_by_its_times
);

/// Of all pages, sorted.
fn indices(server: &Client, job: &str, query: &str) -> Vec<u64> {
    let (mut found, mut after) = (Vec::new(), String::new());
    loop {
        let page = server.get(&format!("{job}/results?{query}&after={after}"));
        let results = page["results"].as_array().unwrap();
        found.extend(results.iter().map(|result| result["index"].as_u64().unwrap()));
        if page["next"].is_null() {
            found.sort_unstable();
            return found;
        }
        after = text(&page["next"]).to_owned();
    }
}

fn results_are_filtered_by_status_and_index(rig: Rig) {
    let (count, failed) =
        if is_on_aws(&rig) { (20, [1, 7, 8, 18]) } else { (800, [1, 255, 256, 798]) };
    let item = |n| format!("{n} {}", if failed.contains(&n) { "<<status:400>>" } else { "" });
    let server = Server::start(&rig);
    let job = server.submit(&json!({"items": (0..count).map(item).collect::<Vec<_>>()}));
    server.at_rest(&job);

    for paging in ["order=input", "limit=1", "order=completion&limit=3"] {
        let found = |filter: &str| indices(&server, &job, &format!("{paging}&{filter}"));
        assert_eq!(found("status=failed"), failed, "{paging}");
        assert_eq!(found(&format!("status=failed&from={}", failed[2])), failed[2..], "{paging}");
        assert_eq!(found(&format!("from={}", count - 2)), [count - 2, count - 1], "{paging}");
        assert_eq!(found(&format!("status=succeeded&from={}", count - 3)), [count - 3, count - 1]);
        assert_eq!((found("status=canceled"), found("from=4000000000")), (vec![], vec![]));
    }
    server.call(&format!("GET {job}/results?status=broken")).refuses(400, "failed");

    rig.provider.mood().healed = true;
    server.post("/dlq/redrive", &json!({"limit": 3})).is(200);
    server.at_rest(&job);
    assert_eq!(indices(&server, &job, "status=failed"), failed[3..]);
}

fn unfinished_rows_can_be_skipped(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit_items(&["<<hold>>", "b", "<<hold>> too", "<<status:400>>", "e"]);
    server.job_when(&job, "3 rows have results", |job| {
        job["progress"]["succeeded"] == 2 && job["progress"]["failed"] == 1
    });
    server.call(&format!("POST {job}/pause")).is(200);

    assert_eq!(indices(&server, &job, "order=input"), [0; 0]);
    assert_eq!(indices(&server, &job, "skip_unfinished=true&limit=1"), [1, 3, 4]);
    assert_eq!(indices(&server, &job, "skip_unfinished=true&from=2"), [3, 4]);
    assert_eq!(indices(&server, &job, "skip_unfinished=true&status=failed"), [3]);
}

fn a_group_of_dead_letters_is_chosen_by_its_times(rig: Rig) {
    let server = Server::start(&rig);
    server.at_rest(&server.submit_items(&["<<status:400>> early"]));
    let group = server.get("/dlq")["groups"][0].take();
    server.at_rest(&server.submit_items(&["<<status:400>> late"]));

    let filter = json!({"since": group["since"], "until": group["until"]});
    assert_eq!(server.post("/dlq/redrive", &filter).is(200)["count"], 1);
    eventually("it has failed again", || (server.get("/dlq")["count"] == 2).then_some(()));
    assert_eq!(server.post("/dlq/redrive", &filter).is(200)["count"], 0, "a repeat does nothing");
    assert_eq!(rig.provider.ledger().asked["<<status:400>> late"], 1);
}

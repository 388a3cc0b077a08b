//! Jobs' names, and the filters that find a job.

use serde_json::{Value, json};

use crate::client::{Server, column, new_key, text};
use crate::support::Rig;

crate::on_each_back_end!(jobs_are_found_by_name_id_user_and_tenant);

fn jobs_are_found_by_name_id_user_and_tenant(rig: Rig) {
    let server = Server::without_worker(&rig);
    let [acme, other, admin] =
        ["acme", "other", "ops --admin"].map(|flags| server.key(&new_key(&rig, flags)));
    let report = acme.submit(&json!({"items": ["a"], "name": "Q3 Report", "user_id": "u1"}));
    acme.submit(&json!({"items": ["b"], "name": "two\nlines", "user_id": "u2"}));
    other.submit(&json!({"items": ["c"], "name": "their report", "user_id": "u1"}));
    let id = report.trim_start_matches("/jobs/");

    let names = |query: &str| column(&admin.get(&format!("/jobs?{query}"))["jobs"], "name");
    assert_eq!(names("tenant=acme"), json!(["two lines", "Q3 Report"]));
    assert_eq!(names("search=REPORT"), json!(["their report", "Q3 Report"]));
    assert_eq!(names("user_id=u1&tenant=other"), json!(["their report"]));
    assert_eq!(names(&format!("search={id}")), json!(["Q3 Report"]));
    assert_eq!(names(&format!("search={}", &id[id.len() - 8..])), json!(["Q3 Report"]));
    assert_eq!(names(&format!("search={id}&state=failed")), json!([]));
    assert_eq!(names(&format!("tenant={}", "x".repeat(3000))), json!([]));
    for query in ["tenant=acme".to_owned(), format!("search={id}")] {
        assert_eq!(other.get(&format!("/jobs?{query}"))["jobs"], json!([]), "{query}");
    }
}

#[test]
fn a_job_is_named_after_its_input_unless_it_is_given_a_name() {
    let rig = Rig::embedded();
    let server = Server::without_worker(&rig);
    rig.write("a.txt", "one");
    rig.write("b.txt", "two");
    let name = |words| rig.status(&rig.submit(words))["name"].take();
    assert_eq!(name("a.txt"), "a.txt");
    assert_eq!(name("a.txt b.txt"), "a.txt and 1 more");
    assert_eq!(name("b.txt --name 'For Friday'"), "For Friday");
    assert!(rig.run("jobs").exits(0).stdout.contains("For Friday"));

    let file = server.post("/uploads", &json!({"name": "rows.csv"})).is(200)["file_id"].take();
    server.send(&format!("PUT /uploads/{}", text(&file)), "prompt\nhello\n").is(200);
    assert_eq!(server.get(&server.submit(&json!({"file_id": file})))["name"], "rows.csv");
    server.post("/jobs", &json!({"items": ["a"], "name": "x".repeat(257)})).refuses(400, "`name`");
}

#[test]
fn a_name_does_not_make_a_request_a_new_one() {
    let rig = Rig::embedded();
    let server = Server::without_worker(&rig);
    for client in [server.header("idempotency-key", "once"), server.clone()] {
        let submit = |name: Value| client.post("/jobs", &json!({"items": ["a"], "name": name}));
        assert_eq!(submit(Value::Null).is(202), submit(json!("named")).is(200));
    }
}

//! Looking at an upload, an estimate and a job's settings, none of which calls a model.

use serde_json::{Value, json};

use crate::client::{Client, Server, new_key, text};
use crate::support::Rig;

const FLOW: &str = r#"
[steps.kind]
prompt = "Classify: {{comment}}"
choices = ["bug", "praise"]

[steps.reply]
when = "kind == 'bug'"
prompt = "Answer: {{comment}}"
"#;

fn upload(server: &Client, name: &str, content: impl Into<reqwest::Body>) -> Value {
    let file = server.post("/uploads", &json!({"name": name})).is(200)["file_id"].take();
    server.send(&format!("PUT /uploads/{}", text(&file)), content).is(200);
    file
}

fn preview_route(file: &Value) -> String {
    format!("GET /uploads/{}/preview", text(file))
}

#[test]
fn a_preview_has_the_columns_and_the_first_rows() {
    let rig = Rig::embedded();
    let server = Server::without_worker(&rig);
    let [owner, other] = ["a", "b"].map(|tenant| server.key(&new_key(&rig, tenant)));
    let table = upload(&owner, "t.csv", format!("id,Full Text\n{}", "7,hi\n".repeat(1_000_000)));
    let preview = owner.call(&preview_route(&table)).is(200);
    assert_eq!(preview["kind"], "table");
    assert_eq!(preview["columns"], json!(["id", "Full Text"]));
    assert_eq!(preview["rows"], json!(vec![json!({"id": "7", "Full Text": "hi"}); 3]));
    other.call(&preview_route(&table)).refuses(404, "no such upload");

    let latin = preview_route(&upload(&owner, "t.txt", &b"caf\xe9"[..]));
    owner.call(&latin).refuses(400, "encoding");
    let preview = owner.call(&format!("{latin}?encoding=latin1")).is(200);
    assert_eq!(preview["rows"], json!([{"text": "café"}]));
}

#[test]
fn a_forecast_checks_the_whole_input_and_makes_no_job() {
    let rig = Rig::embedded();
    let server = Server::start(&rig);
    let file = upload(&server, "t.csv", "comment\ngood\nbad\n");
    let forecast = |body: Value| server.post("/forecast", &body);

    forecast(json!({"file_id": file, "prompt": "{{coment}}"})).refuses(400, "coment");
    let price = json!({"input": 1, "output": 2});
    let table = forecast(json!({"file_id": file, "prompt": "Rate {{comment}}", "price": price}));
    let table = table.is(200);
    assert_eq!((&table["chunks"], &table["first_prompt"]), (&json!(2), &json!("Rate good")));
    assert!(table["cost_usd"].as_f64() > Some(0.0));
    assert_eq!(forecast(json!({"items": ["a", "b", "c"]})).is(200)["chunks"], 3);

    let flow = forecast(json!({"file_id": file, "flow_toml": FLOW})).is(200);
    assert_eq!(flow["steps"][1]["name"], "reply");
    forecast(json!({"file_id": file, "flow_toml": "[step.a]"})).refuses(400, "[steps.NAME]");
    let names_a_file = "steps.a.prompt_file = 'prompt.txt'";
    forecast(json!({"file_id": file, "flow_toml": names_a_file})).refuses(400, "prompt_file");
    assert_eq!(server.get("/jobs")["jobs"], json!([]));
    assert_eq!(rig.provider.ledger().calls(), 0);
}

#[test]
fn a_flows_settings_can_be_submitted_again() {
    let rig = Rig::embedded();
    let server = Server::without_worker(&rig);
    let items = json!([{"comment": "good"}]);
    let settings = |body: Value| server.get(&format!("{}/settings", server.submit(&body)));

    let first = settings(json!({"items": items, "flow_toml": FLOW, "max_tokens": 9}));
    assert_eq!((&first["model"], &first["max_tokens"]), (&json!("mock"), &json!(9)));
    assert_eq!(first["steps"]["kind"]["choices"], json!(["bug", "praise"]));
    assert_eq!(first["steps"]["reply"]["when"], "kind == 'bug'");
    assert_eq!(settings(json!({"items": items, "steps": first["steps"]}))["steps"], first["steps"]);
}

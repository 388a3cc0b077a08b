//! One message names an option as a field over HTTP, and as a flag on the command line.

use serde_json::json;

use crate::client::{Server, text};
use crate::support::Rig;

#[test]
fn a_refusal_names_a_field_or_a_flag() {
    let mut rig = Rig::embedded();
    let server = Server::start(&rig);
    rig.set("PROMPTMILL_URL", &server.url);
    rig.write_prompts(&["a"]);

    for (field, value, flag, option) in [
        ("budget_usd", 1, "--budget 1", ["the option `price`", "with --price"]),
        ("timeout_seconds", 0, "--timeout 0", ["`timeout_seconds` is 0", "--timeout is 0"]),
    ] {
        server.post("/jobs", &json!({"items": ["a"], field: value})).refuses(400, option[0]);
        rig.run(&format!("run prompts.jsonl {flag}")).exits(2).says(option[1]);
    }
}

#[test]
fn a_stored_error_names_a_field_or_a_flag_and_an_answer_is_left_alone() {
    let rig = Rig::embedded();
    let server = Server::start(&rig);
    let path = server.submit_items(&["Raise the option `max_tokens`.", "<<length>>"]);

    let job = server.at_rest(&path);
    let message = text(&job["error"]["message"]);
    assert!(message.starts_with("1 of 2 rows failed"), "{message}");
    assert!(message.contains("raise the option `max_tokens`"), "{message}");

    let id = text(&job["job_id"]);
    let advice = "raise --max-tokens, or set --allow-truncated";
    assert!(rig.run(&format!("status {id}")).stdout.contains(advice));
    let results = rig.run(&format!("results {id}")).exits(1);
    assert_eq!(results.lines()[0], "Raise the option `max_tokens`.");
    assert!(results.lines()[1].contains(advice), "{}", results.stdout);
}

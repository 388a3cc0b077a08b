//! What `retry` and `resume` change in steps that have settings of their own.

use serde_json::{Value, json};

use crate::run_flow;
use crate::support::Rig;

/// The last request whose prompt starts like this.
fn last_request(rig: &Rig, start: &str) -> Value {
    let is_it =
        |request: &Value| request["messages"][0]["content"].as_str().unwrap().starts_with(start);
    rig.provider.ledger().requests.into_iter().rfind(is_it).unwrap()
}

#[test]
fn a_retry_changes_the_model_and_the_bound_of_the_step_that_failed() {
    let rig = Rig::embedded();
    rig.write("rows.csv", "text\na\n");
    let flow = r#"
        steps.draft = { prompt = "draft {{text}} <<length>>", model = "small", max_tokens = 10 }
        steps.judge = { prompt = "judge {{draft|length}}", model = "judge", max_tokens = 2000 }
        steps.plain = { prompt = "plain {{judge}}" }
    "#;
    run_flow(&rig, flow, "").exits(1);
    let (id, _worker) = (rig.latest_job(), rig.start("worker"));
    rig.run(&format!("retry {id} --model medium")).exits(0);
    rig.until_state(&id, "failed");
    assert_eq!(last_request(&rig, "draft")["model"], "medium");

    rig.run(&format!("retry {id} --model large --max-tokens 1000")).exits(0);
    rig.until_state(&id, "succeeded");
    let sent = ["draft", "judge", "plain"].map(|step| {
        let request = last_request(&rig, step);
        json!([request["model"], request["max_tokens"]])
    });
    assert_eq!(json!(sent), json!([["large", 1000], ["judge", 2000], ["mock", 1000]]));
}

#[test]
fn a_resume_changes_the_model_of_the_step_that_paused_the_job() {
    let rig = Rig::embedded();
    rig.write("rows.csv", "text\na\n");
    rig.write("flow.toml", "steps.draft = { prompt = 'draft {{text}}', model = 'typo' }");
    rig.provider.mood().down = Some((404, "model_not_found"));
    let id = rig.submit("rows.csv --flow flow.toml");
    rig.run(&format!("resume {id} --model right")).exits(2).says("would change nothing");

    let _worker = rig.start("worker");
    rig.until_state(&id, "paused");
    rig.provider.mood().down = None;
    rig.run(&format!("resume {id} --model right")).exits(0);
    rig.until_state(&id, "succeeded");
    assert_eq!(last_request(&rig, "draft")["model"], "right");
}

#[test]
fn one_model_cannot_replace_two_that_are_being_compared() {
    let rig = Rig::embedded();
    rig.write("rows.csv", "x,y\n<<status:400>>,ok\nok,<<status:400>>\n");
    let flow = "steps.a = { prompt = '{{x}}', model = 'one' }\nsteps.b = { prompt = '{{y}}', model = 'two' }";
    run_flow(&rig, flow, "").exits(1);
    rig.run(&format!("retry {} --model three", rig.latest_job())).exits(2).says("`one`, `two`");
}

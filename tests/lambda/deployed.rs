//! The real template and the real binary, deployed to MiniStack by the script that users run.

use std::time::Duration;

use promptmill::ports::Outgoing;
use serde_json::json;

use crate::client::{Client, column, new_key, text};
use crate::pdf_builder::{HELLO, pdf};
use crate::python::browse;
use crate::support::aws::Endpoint;
use crate::support::{KEY, Rig, prompts, until};
use crate::tools::{aws, deploy_script, output, store_key};

fn deploy(rig: &Rig) -> Client {
    let stack = &rig.env["PROMPTMILL_STACK"];
    // The functions know of this provider only through the settings, and of its key through SSM.
    let settings = format!(
        "model = \"mock\"\nprovider = \"own\"\n[providers.own]\nbase_url = \"{}\"\napi_key_env = \"OWN_KEY\"",
        rig.provider.url
    );
    rig.write("promptmill.toml", settings);
    store_key(rig, "OWN_KEY", KEY);
    let emulator = Endpoint::ministack();
    output(
        deploy_script(rig)
            .args(["--binary", env!("CARGO_BIN_EXE_promptmill"), "LogRetentionDays=1"])
            .env("PROMPTMILL_CONFIG", rig.path("promptmill.toml")),
    );
    let gateway = json!({"StackName": stack, "LogicalResourceId": "Gateway"});
    let gateway = aws("cloudformation", "describe_stack_resource", &gateway);
    let id = text(&gateway["StackResourceDetail"]["PhysicalResourceId"]);
    Client::of(&format!("{}/_aws/execute-api/{id}/Prod", emulator.url()))
}

/// One test, because deploying takes most of its time.
#[test]
fn the_dashboard_jobs_and_dead_letters_go_through_the_deployed_stack() {
    let rig = Rig::before_deployment();
    let stranger = deploy(&rig);
    stranger.call("GET /jobs").refuses(401, "API key");
    let key = new_key(&rig, "a --admin");
    browse(&rig, "dashboard.py", &["tour.operate", &stranger.url, &key]);
    let (api, dashboards_calls) = (stranger.key(&key), rig.provider.ledger().calls());
    let answers = |job: &str, state: &str| {
        api.job_when(job, &format!("the job has {state}"), |job| job["state"] == state);
        column(&api.get(&format!("{job}/results"))["results"], "output")
    };

    let job = api.submit(&json!({"items": prompts(25), "concurrency": 10}));
    assert_eq!(answers(&job, "succeeded"), json!(prompts(25)));
    assert_eq!(rig.provider.ledger().calls(), dashboards_calls + 25);

    // A PDF is read by a child process of the function.
    let upload = api.post("/uploads", &json!({"name": "a.pdf"})).is(200);
    assert_eq!(Client::of(text(&upload["upload_url"])).send("PUT ", pdf(HELLO, &[])).status, 200);
    let document = api.submit(&json!({"file_id": upload["file_id"]}));
    assert!(text(&answers(&document, "succeeded")[0]).contains("Hello there."));

    let texts = ["fine", "poison <<status:400>>"];
    let poisoned = api.submit_items(&texts);
    answers(&poisoned, "failed");
    assert_eq!(api.get("/dlq")["count"], 1);
    rig.provider.mood().healed = true;
    api.post("/dlq/redrive", &json!({})).is(200);
    assert_eq!(answers(&poisoned, "succeeded"), json!(texts));
    assert_eq!(rig.provider.ledger().billed_twice(), 0);

    let garbage = Outgoing { body: "garbage".into(), delay: Duration::ZERO, group: "a".into() };
    rig.with_ports(async |ports| ports.queue.send("low", vec![garbage]).await.unwrap());
    until("it is listed", || rig.run("dlq list").exits(0).stdout.contains("unreadable_message"));

    // The schedule counts real minutes, so the test invokes the sweeper itself.
    let sweeper =
        json!({"StackName": rig.env["PROMPTMILL_STACK"], "LogicalResourceId": "SweeperFunction"});
    let sweeper = aws("cloudformation", "describe_stack_resource", &sweeper);
    let sweeper = json!({"FunctionName": sweeper["StackResourceDetail"]["PhysicalResourceId"]});
    let (calls, mut doctor) = (rig.provider.ledger().calls(), rig.start("doctor --json"));
    until("the doctor is done", || {
        aws("lambda", "invoke", &sweeper);
        doctor.child.try_wait().unwrap().is_some()
    });
    let checks = column(&doctor.wait().exits(0).json()["checks"], "name");
    let trial = ["submit", "worker", "provider", "results", "sweeper", "delete"];
    assert_eq!(checks.as_array().unwrap()[3..], trial);
    assert_eq!(rig.provider.ledger().calls(), calls + 1);

    let stack = json!({"StackName": rig.env["PROMPTMILL_STACK"]});
    aws("cloudformation", "delete_stack", &stack);
    until("the stack is gone", || stranger.call("GET /healthz").status != 200);
    let id = job.trim_start_matches("/jobs/");
    assert_eq!(rig.run(&format!("results {id}")).exits(0).lines(), prompts(25));
}

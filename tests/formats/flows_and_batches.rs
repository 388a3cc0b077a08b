//! What format 1 did not have: flows, agents and batches at a provider, finished and unfinished.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::{Client, block_on, text};
use crate::history::{Memories, upload_batch_file};
use crate::shop::Shop;
use crate::support::{Phase, Rig, until};

const FLOW: &str = r#"
steps.tags = { each = "labels|split", prompt = "Explain {{item}}" }
steps.never = { when = "false", prompt = "Skip {{tags}}" }
"#;

const AGENT: &str = r#"
steps.paid = { tool = "refund", arguments = { number = "{{order}}" } }
steps.reply = { provider = "agent", tools = ["find_order"], prompt = 'CALL find_order {"number": "{{paid.order}}"}' }
"#;

/// Its first answer is long enough to move the row's history to a blob.
const HALF_DONE: &str = r#"
steps.long = { prompt = "{{order}}{{' long' * 2000}}" }
steps.short = { prompt = "Length {{long|length}}" }
"#;

const BATCHED: [&str; 3] = ["tried live", "batched", "batched too"];

#[derive(Serialize, Deserialize)]
pub struct FlowsAndBatches {
    /// By job.
    details: BTreeMap<String, Value>,
    /// What the provider had of the batch that was running.
    batch_file: String,
    batch_request: Value,
}

/// Returns the jobs too. The unfinished ones are paused, so later workers leave them alone.
pub fn live(rig: &Rig) -> (FlowsAndBatches, Vec<(&'static str, String)>) {
    // It comes first, so that a new provider gives the same ids to its file and its batch.
    let running_batch = leave_a_batch_running(rig);
    let (batch_file, batch_request) = running_batch_at_provider(rig);
    rig.provider.batches().hold_after = None;
    await_first_batch(rig);

    let job_of = |words: &str, status| {
        rig.run(words).exits(status);
        rig.latest_job()
    };
    write_flows(rig);
    let settings = rig.read("promptmill.toml");
    let _shop = Shop::open(rig);
    rig.write("promptmill.toml", format!("{settings}\n{}", rig.read("promptmill.toml")));
    let mut jobs = vec![
        ("running batch", running_batch),
        ("flow", job_of("run orders.csv --flow flow.toml", 0)),
        ("agent", job_of("run orders.csv --flow agent.toml", 0)),
        ("collected batch", job_of("run orders.csv --prompt 'Order {{order}}' --batch", 0)),
    ];
    let billed = rig.provider.ledger().billed_calls();
    rig.provider.mood().down_after = billed + 1;
    rig.provider.mood().down = Some((401, "invalid_api_key"));
    jobs.push(("half a flow", job_of("run orders.csv --flow half.toml --limit 1", 3)));
    rig.provider.mood().down = None;

    let details = jobs.iter().map(|(name, id)| (name.to_string(), details(rig, id))).collect();
    (FlowsAndBatches { details, batch_file, batch_request }, jobs)
}

fn write_flows(rig: &Rig) {
    rig.write("orders.csv", "order,labels\n1,a b\n2,b b\n");
    rig.write("flow.toml", FLOW);
    rig.write("agent.toml", AGENT);
    rig.write("half.toml", HALF_DONE);
}

fn leave_a_batch_running(rig: &Rig) -> String {
    rig.write_prompts(&BATCHED);
    rig.provider.batches().hold_after = Some(0);
    let run = rig.start("run prompts.jsonl --batch --budget 1");
    let id = rig.latest_job();
    rig.status_when(&id, "its batch runs", |job| job["batches"][0]["state"] == "running");
    run.signal("INT");
    run.wait().exits(130);
    id
}

fn await_first_batch(rig: &Rig) {
    until("the provider has ended it", || rig.provider.batches().batches[0].phase == Phase::Ended);
}

fn provider(rig: &Rig) -> Client {
    Client::of(rig.provider.url.trim_end_matches("/v1"))
}

fn running_batch_at_provider(rig: &Rig) -> (String, Value) {
    let (provider, fields) =
        (provider(rig), ["input_file_id", "endpoint", "completion_window", "metadata"]);
    let batch = provider.get("/v1/batches")["data"][0].take();
    let file =
        provider.request(&format!("GET /v1/files/{}/content", text(&batch["input_file_id"])));
    let file = block_on(async { file.send().await?.text().await }).unwrap();
    (file, fields.map(|field| (field, batch[field].clone())).into_iter().collect())
}

/// What only these jobs have, beyond their [`Appearance`](crate::history::Appearance).
fn details(rig: &Rig, id: &str) -> Value {
    let pick = |list: &Value, fields: &[&str]| -> Vec<Value> {
        let items = list.as_array().into_iter().flatten();
        items.map(|item| fields.iter().map(|field| item[field].clone()).collect()).collect()
    };
    let (job, transcript) = (rig.status(id), rig.run(&format!("transcript {id} 0 --json")).json());
    json!({
        "steps": pick(&job["steps"], &["name", "succeeded", "skipped"]),
        "batches": pick(&job["batches"], &["id", "state", "requests"]),
        "saved_usd": job["saved_usd"],
        "values": rig.run(&format!("results {id} --format jsonl")).column("/steps"),
        "calls": pick(&transcript["calls"], &["step", "item", "turn", "output", "tool_calls", "model"]),
    })
}

impl FlowsAndBatches {
    pub fn read_as_they_did(&self, rig: &Rig, memories: &Memories) {
        for (name, expected) in &self.details {
            assert_eq!(&details(rig, memories.job(name)), expected, "the job `{name}`");
        }
    }

    /// A worker must be running.
    pub fn go_on(&self, rig: &Rig, memories: &Memories) {
        let calls_before = rig.provider.ledger().billed_calls();
        write_flows(rig);
        rig.write("flow.toml", FLOW.replace("steps.never", "steps.renamed"));
        rig.run("run orders.csv --flow flow.toml").exits(0);

        let provider = provider(rig);
        upload_batch_file(&provider, &self.batch_file);
        provider
            .header("content-type", "application/json")
            .post("/v1/batches", &self.batch_request)
            .is(200);
        // A batch as old as this one is checked only once a minute.
        await_first_batch(rig);
        for (name, outputs) in [("running batch", &BATCHED[..]), ("half a flow", &["Length 10001"])]
        {
            let id = memories.job(name);
            rig.run(&format!("resume {id}")).exits(0);
            rig.until_state(id, "succeeded");
            assert_eq!(rig.run(&format!("results {id} --format jsonl")).column("/output"), outputs);
        }
        // The batch's two lines, and the flow's second step.
        assert_eq!(rig.provider.ledger().billed_calls() - calls_before, 3);
        assert_eq!(rig.provider.batches().sizes(), [2]);
    }
}

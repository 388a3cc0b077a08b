//! Jobs that run to their end in batches.

use serde_json::json;

use crate::client::{Server, host, new_key};
use crate::support::{Rig, prompts};
use crate::{charges, on_each_back_end, on_each_provider, using};

on_each_back_end!(
    a_table_costs_half_and_keeps_its_order,
    a_flow_goes_a_wave_at_a_time,
    a_server_keeps_a_tenants_budget
);

fn a_table_costs_half_and_keeps_its_order(rig: Rig) {
    let rows = prompts(150);
    rig.write_prompts(&rows);
    let run = rig.run("run prompts.jsonl --batch --price 1000,1000 --format jsonl").exits(0);
    assert_eq!(run.column("/output"), rows);
    assert_eq!((charges(&rig), rig.provider.batches().sizes()), ((1, 149), vec![149]));
    assert!(rig.provider.batches().is_clean());

    let job = rig.status(&rig.latest_job());
    let figure = |pointer| job.pointer(pointer).unwrap().as_f64().unwrap();
    let live = (figure("/usage/input_tokens") + figure("/usage/output_tokens")) / 1000.0;
    assert!((0.5..0.505).contains(&(figure("/usage/cost_usd") / live)), "{job}");
    assert!((figure("/usage/cost_usd") + figure("/saved_usd") - live).abs() < 1e-9);
    assert_eq!([&job["batches"][0]["id"], &job["batches"][0]["state"]], ["batch_0", "collected"]);
    run.says("batches saved $");

    // Another job reuses the answers, with or without batches.
    rig.write_prompts(&prompts(151));
    rig.run("run prompts.jsonl").exits(0).says("150 reused");
}

fn a_flow_goes_a_wave_at_a_time(rig: Rig) {
    rig.write("rows.csv", "text\na\nb\nc\nd\ne\n");
    let flow = r#"
        [steps.first]
        prompt = "1{{text}}"
        [steps.other]
        model = "another"
        prompt = "2{{text}}"
        [steps.samples]
        each = "range(2)"
        prompt = "{{item}}{{first}}{{other}}"
    "#;
    rig.write("flow.toml", flow);
    let run = rig.run("run rows.csv --flow flow.toml --batch --format jsonl").exits(0);
    assert_eq!(
        run.jsonl()[4]["steps"],
        json!({"first": "1e", "other": "2e", "samples": ["01e2e", "11e2e"]})
    );
    assert_eq!(charges(&rig), (3, 17), "one call of each step is live");
    assert!(rig.provider.batches().sizes().len() <= 5);
}

#[test]
fn only_the_lines_that_expired_or_failed_for_now_are_sent_again() {
    on_each_provider(|rig, _| {
        let mut rows = prompts(20);
        (rows[10], rows[15]) = ("<<status:500:1>>".into(), "<<status:400>>".into());
        rig.write_prompts(&rows);
        rig.provider.batches().expire_after = Some(12);
        let run = rig.run("run prompts.jsonl --batch --format jsonl").exits(1);
        assert_eq!(run.column("/error/code")[15], "invalid_request");
        assert_eq!(run.column("/output")[10], rows[10]);
        let ledger = rig.provider.ledger();
        assert_eq!(
            (ledger.billed_calls(), ledger.billed_twice(), ledger.asked[&rows[15]]),
            (19, 0, 1)
        );
        assert_eq!(rig.run("dlq list --json").exits(0).json()["count"], 1);

        rig.provider.mood().healed = true;
        rig.run("run prompts.jsonl --batch").exits(0);
        assert_eq!(charges(&rig), (1, 19));
        assert!(rig.provider.batches().is_clean());
    });
}

#[test]
fn batches_are_cut_to_the_providers_queue() {
    for (provider, limit) in [("openai", 1000), ("anthropic", 60)] {
        let rig = using(Rig::embedded(), provider);
        let rows = Vec::from_iter((0..100).map(|row| format!("{row} {}", "word ".repeat(12))));
        rig.write_prompts(&rows);
        rig.provider.batches().queue_limit = Some(limit);
        rig.run("run prompts.jsonl --batch").exits(0);
        let sizes = rig.provider.batches().sizes();
        assert!((2..=5).contains(&sizes.len()), "{sizes:?}");
        assert_eq!(charges(&rig), (1, 99));
        assert!(rig.provider.batches().is_clean());
    }
}

#[test]
fn an_invalid_answer_is_corrected_in_the_next_batch() {
    let rig = Rig::embedded();
    rig.provider.mood().answer = Some(|request| {
        let prompt = request["messages"][0]["content"].as_str().unwrap();
        if prompt == "prompt 3" { "perhaps" } else { r#"{"is_good": true}"# }.into()
    });
    rig.write_prompts(&prompts(6));
    rig.write("schema.json", r#"{"type": "object", "required": ["is_good"]}"#);
    let run = rig.run("run prompts.jsonl --batch --schema schema.json --format jsonl").exits(0);
    assert_eq!(run.column("/parsed/is_good"), [true; 6]);
    assert_eq!(rig.provider.batches().sizes(), [5, 1]);
}

#[test]
fn a_document_is_reduced_in_batches() {
    let rig = Rig::embedded();
    rig.provider.mood().answer = Some(|_| "A summary of some forty characters, say.".into());
    rig.write(
        "book.txt",
        (0..30).map(|it| format!("Paragraph {it} {}\n\n", "word ".repeat(15))).collect::<String>(),
    );
    let run = rig.run("run book.txt --batch --chunk-size 200 --reduce 'Merge: {{text}}'").exits(0);
    assert_eq!(run.lines(), ["A summary of some forty characters, say."]);
    assert_eq!(charges(&rig).0, 2, "one call of the chunks and one of the reduce are live");
}

#[test]
fn an_openai_batch_file_goes_through_unchanged_with_a_batch_for_each_model() {
    let rig = Rig::embedded();
    let line = |number: usize| {
        let messages = json!([{"role": "user", "content": format!("line {number}")}]);
        let body = json!({"model": format!("m{}", number % 2), "messages": messages});
        format!(
            "{}\n",
            json!({"custom_id": format!("my id {number}"), "url": "/v1/chat/completions", "body": body})
        )
    };
    rig.write("batch.jsonl", (0..10).map(line).collect::<String>());
    let run = rig.run("run batch.jsonl --batch --format jsonl").exits(0);
    assert_eq!(run.column("/response/body/choices/0/message/content")[9], "line 9");
    assert_eq!(rig.provider.batches().sizes(), [4, 4]);
}

#[test]
fn a_budget_is_kept_at_batch_prices() {
    let rig = Rig::embedded();
    rig.provider.mood().answer = Some(|_| "word".repeat(1000));
    rig.write_prompts(&prompts(40));
    // A live call costs $1, and so one in a batch $0.50.
    let command = "run prompts.jsonl --batch --price 0,1000 --max-tokens 1000 --budget";
    rig.run(&format!("{command} 10")).exits(3).says("budget");
    assert_eq!(charges(&rig), (1, 18));
    rig.run(&format!("{command} 20.5")).exits(0);
    assert_eq!(charges(&rig), (1, 39));
}

#[test]
fn a_mistake_shows_before_any_batch_is_made() {
    on_each_provider(|rig, _| {
        rig.write_prompts(&prompts(50));
        rig.provider.mood().down = Some((401, "invalid_api_key"));
        rig.run("run prompts.jsonl --batch").exits(3).says("invalid_api_key");
        assert!(rig.provider.batches().batches.is_empty());
    });
}

#[test]
fn a_provider_with_no_batch_api_is_refused_before_anything_is_spent() {
    on_each_provider(|rig, _| {
        rig.write_prompts(&prompts(3));
        rig.provider.batches().is_absent = true;
        rig.run("run prompts.jsonl --batch").exits(2).says("has no Batch API");
        rig.run("submit prompts.jsonl --batch --provider ollama").exits(2).says("has no Batch API");
        assert_eq!(rig.provider.ledger().calls(), 0);
    });
}

#[test]
fn a_dry_run_estimates_half() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(100));
    let cost = |flag| {
        let command = format!("run prompts.jsonl --dry-run --json --price 1,2 {flag}");
        rig.run(&command).exits(0).json()["cost_usd"].as_f64().unwrap()
    };
    assert!((cost("--batch") / cost("") - 0.5).abs() < 0.01);
}

fn a_server_keeps_a_tenants_budget(rig: Rig) {
    rig.write("promptmill.toml", "[providers.openai.prices]\nmock = { input = 0, output = 1000 }");
    rig.provider.mood().answer = Some(|_| "word".repeat(1000));
    rig.run("tenants set a --budget 4").exits(0);
    let server = Server::start(&rig);
    let client = server.key(&new_key(&rig, "a"));
    let job = client.submit(&json!({"items": prompts(10), "batch": true, "max_tokens": 1000}));
    let paused = client.at_rest(&job);
    assert_eq!(
        (&paused["error"]["code"], &paused["usage"]["cost_usd"]),
        (&json!("budget"), &json!(4.0))
    );
    assert_eq!(charges(&rig), (1, 6));
}

#[test]
fn an_agents_tools_run_between_its_batches() {
    let rig = Rig::embedded();
    let measure = axum::routing::post(async |body: String| body.len().to_string());
    let url = host(axum::Router::new().route("/", measure));
    rig.write(
        "promptmill.toml",
        format!("[tools.measure]\nurl = '{url}'\ndescription = 'Measures'"),
    );
    rig.write("rows.csv", "text\na\nbb\nccc\ndddd\n");
    rig.write("flow.toml", "[steps.reply]\nprompt = '<<tool>>{{text}}'\ntools = ['measure']");
    let run = rig.run("run rows.csv --flow flow.toml --batch --format jsonl").exits(0);
    assert_eq!(run.column("/output"), ["20", "21", "22", "23"]);
    assert_eq!(charges(&rig), (1, 7));
}

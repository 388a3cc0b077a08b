//! `promptmill run` on good input.

use std::time::Duration;

use serde_json::json;

use crate::on_each_back_end;
use crate::support::{KEY, Rig, prompts, until};

on_each_back_end!(
    results_come_in_input_order_however_they_finish,
    each_result_is_printed_once_all_before_it_are_there,
    large_prompts_and_answers_pass_whole,
    a_job_keeps_to_its_concurrency,
);

// Twelve prompts finish in reverse, and number 5 fails without saying why.
fn results_come_in_input_order_however_they_finish(rig: Rig) {
    let mut texts: Vec<_> =
        (0..12).map(|index| format!("p{index} <<sleep:{}>>", (12 - index) * 30)).collect();
    texts[5] = "<<bare:400>>".into();
    rig.write_prompts(&texts);

    let run =
        rig.run("run prompts.jsonl --format jsonl").exits(1).says("11 of 12 succeeded, 1 failed");
    assert_eq!(run.column("/index"), (0..12).collect::<Vec<_>>());
    assert_eq!(run.column("/id"), run.column("/index"));
    for (index, result) in run.jsonl().iter().enumerate().filter(|(index, _)| *index != 5) {
        assert_eq!(result["output"], texts[index]);
        assert_eq!(result["input"], json!({"id": index, "prompt": texts[index]}));
        assert_eq!(result["source"], "prompts.jsonl");
    }
    assert_eq!(run.column("/status")[5], "failed");
    assert_eq!(run.column("/error/code")[5], "invalid_request");
}

fn each_result_is_printed_once_all_before_it_are_there(rig: Rig) {
    let mut texts = prompts(40);
    texts[2] = "<<hold>>".into();
    rig.write_prompts(&texts);

    let run = rig.start("run prompts.jsonl --concurrency 4");
    rig.provider.until("the later chunks have run", |ledger| ledger.billed.len() == 40);
    until("the first two are printed", || run.stdout().lines().count() >= 2);
    assert_eq!(run.stdout(), "prompt 0\nprompt 1\n");

    rig.provider.release();
    assert_eq!(run.wait().exits(0).lines(), texts);
}

fn large_prompts_and_answers_pass_whole(rig: Rig) {
    let texts = ["Größe 猫 🦀 ".repeat(32_000), "small".into()];
    rig.write_prompts(&texts);
    assert_eq!(rig.run("run prompts.jsonl --format jsonl").exits(0).column("/output"), texts);
    assert_eq!(rig.provider.ledger().calls(), 2);
    let blobs = rig
        .inventory()
        .names
        .into_iter()
        .filter(|name| name.starts_with("jobs/") && name.split('/').count() == 3);
    assert!(blobs.count() >= 2, "the prompt and the answer each need a blob");
}

fn a_job_keeps_to_its_concurrency(rig: Rig) {
    rig.write_prompts(
        &prompts(30).iter().map(|text| format!("{text} <<hold>>")).collect::<Vec<_>>(),
    );
    let run = rig.start("run prompts.jsonl --concurrency 7");
    rig.provider.until("every slot is in use", |ledger| ledger.in_flight == 7);
    rig.provider.mood().latency = Duration::from_millis(20);
    rig.provider.release();
    run.wait().exits(0);
    assert_eq!(rig.provider.ledger().peak, 7);
}

#[test]
fn completion_order_does_not_wait_for_a_slow_chunk() {
    let rig = Rig::embedded();
    rig.write_prompts(&["<<hold>>", "b", "c"]);
    let run = rig.start("run prompts.jsonl --order completion --format jsonl");
    until("the quick ones are printed", || run.stdout().lines().count() == 2);
    rig.provider.release();
    assert_eq!(run.wait().exits(0).column("/index")[2], 0);
}

#[test]
fn a_document_is_sent_whole_in_chunks_with_the_given_settings() {
    let rig = Rig::embedded();
    let document: String =
        (0..200).map(|n| format!("Paragraph {n} has a sentence of its own.\n\n")).collect();
    rig.write("report.md", &document);

    let flags = "--prompt '{{text}}' --system Brief --chunk-size 500 --max-tokens 50 --param temperature=0.5";
    let run = rig.run(&format!("run report.md {flags} --format jsonl")).exits(0);
    let outputs = run.column("/output");
    assert_eq!(outputs.iter().map(|output| output.as_str().unwrap()).collect::<String>(), document);
    assert!(outputs.len() > document.len() / 500);

    let request = &rig.provider.ledger().requests[0];
    assert_eq!(request["messages"][0], json!({"role": "system", "content": "Brief"}));
    assert_eq!(
        [&request["model"], &request["max_tokens"], &request["temperature"]],
        [&json!("mock"), &json!(50), &json!(0.5)]
    );
}

#[test]
fn standard_input_may_be_text_or_rows() {
    let rig = Rig::embedded();
    let text =
        rig.shell("echo 'Some text.' | $promptmill run - --prompt 'Shorten:'").wait().exits(0);
    assert!(text.stdout.starts_with("Shorten:") && text.stdout.contains("Some text."));
    let rows =
        rig.shell(r#"printf '{"a": 1}\n{"a": 2}\n' | $promptmill run - --prompt 'a={{a}}'"#).wait();
    assert_eq!(rows.exits(0).lines(), ["a=1", "a=2"]);
}

#[test]
fn a_folder_is_read_in_order_and_each_file_is_named() {
    let rig = Rig::embedded();
    rig.write("docs/b.md", "second");
    rig.write("docs/a.txt", "first");
    let run = rig.run("run docs --prompt '{{text}}'").exits(0);
    assert_eq!(run.stdout, "==> docs/a.txt <==\nfirst\n\n==> docs/b.md <==\nsecond\n");
}

#[test]
fn an_output_file_is_replaced_only_by_a_whole_one() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(3));
    rig.write("out.jsonl", "the last good run");
    rig.provider.mood().down = Some((401, "invalid_api_key"));
    rig.run("run prompts.jsonl -o out.jsonl").exits(3);
    assert_eq!(rig.read("out.jsonl"), "the last good run");

    rig.provider.mood().down = None;
    assert_eq!(rig.run("run prompts.jsonl -o out.jsonl").exits(0).stdout, "");
    assert_eq!(
        rig.read("out.jsonl").lines().filter(|line| line.contains("\"succeeded\"")).count(),
        3
    );
}

#[test]
fn a_job_that_is_cut_short_replaces_no_output_file() {
    let rig = Rig::embedded();
    rig.write_prompts(&["a", "<<hold>>"]);
    rig.write("out.txt", "the last good run");
    let run = rig.start("run prompts.jsonl -o out.txt");
    let id = rig.latest_job();
    rig.status_when(&id, "one is done", |job| job["progress"]["succeeded"] == 1);
    rig.run(&format!("cancel {id}")).exits(0);
    run.wait().exits(1).says("is kept as it was");
    rig.run(&format!("results {id} -o new.txt")).exits(1);
    assert!(rig.read("new.txt").starts_with("a\n"));

    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(4);
    rig.run(&format!("run prompts.jsonl -o out.txt --deadline {soon}")).exits(1);
    assert_eq!(rig.read("out.txt"), "the last good run");

    rig.run("run prompts.jsonl -o out.txt --chunk-deadline 2").exits(1).says("deadline_exceeded");
    assert!(rig.read("out.txt").starts_with("a\n"), "one late chunk does not cut a job short");
}

#[test]
fn an_output_file_is_neither_among_the_inputs_nor_shared_with_another_run() {
    let rig = Rig::embedded();
    rig.write("docs/a.md", "<<hold>>");
    for output in ["docs/a.md", "docs/new.md"] {
        rig.run(&format!("run docs -o {output}")).exits(2).says("also an input");
    }
    let first = rig.start("run docs/a.md --prompt '{{text}}' -o out.md");
    rig.provider.until("it calls", |ledger| ledger.in_flight == 1);
    rig.run("run docs -o out.md").exits(2).says("another promptmill");
    rig.provider.release();
    first.wait().exits(0);
    assert_eq!(rig.read("out.md"), "<<hold>>\n");
}

#[test]
fn a_terminal_shows_progress_and_no_control_codes_from_the_model() {
    let rig = Rig::embedded();
    rig.write_prompts(&["title \u{1b}]0;hacked\u{7}", "<<status:400>>", "<<hold>>"]);
    let run = rig
        .shell("TERM=xterm script -qec \"stty cols 120; $promptmill run prompts.jsonl\" /dev/null");
    until("the bar shows the failure", || run.stdout().contains("left  1 failed"));
    rig.provider.release();
    let screen = run.wait().exits(1).stdout;
    for shown in ["2/3", "/s", " left", "tokens in", "commonest error: 1 × invalid_request"] {
        assert!(screen.contains(shown), "no `{shown}` in {screen}");
    }
    assert!(!screen.contains("\u{1b}]0;"));
}

#[test]
fn the_key_is_neither_stored_nor_logged() {
    let mut rig = Rig::embedded();
    rig.set("PROMPTMILL_LOG", "trace");
    rig.write_prompts(&["fine", "<<status:400>>"]);
    assert!(!rig.run("run prompts.jsonl").exits(1).stderr.contains(KEY));
    let stored = std::fs::read(rig.path("data/promptmill.db")).unwrap();
    assert!(String::from_utf8_lossy(&stored).contains("fine"));
    assert!(!String::from_utf8_lossy(&stored).contains(KEY));
}

#[test]
fn a_key_in_the_providers_url_is_neither_shown_nor_stored() {
    let mut rig = Rig::embedded();
    rig.set("OPENAI_BASE_URL", &format!("{}?key=in-the-query", rig.provider.url));
    rig.write_prompts(&["a"]);
    let doctor = rig.run("doctor").exits(0);
    rig.provider.mood().down = Some((503, "down"));
    let run = rig.run("run prompts.jsonl").exits(3).says(&rig.provider.url);
    let stored = std::fs::read(rig.path("data/promptmill.db")).unwrap();
    for text in [doctor.stdout, run.stderr, String::from_utf8_lossy(&stored).into()] {
        assert!(text.contains(&rig.provider.url) && !text.contains("in-the-query"));
    }
}

#[test]
fn a_real_model_summarises_a_document_in_order() {
    let mut rig = Rig::embedded();
    for name in ["OPENAI_BASE_URL", "PROMPTMILL_MODEL"] {
        std::env::var("MODEL_SERVER").expect("run this test under scripts/with-model");
        rig.set(name, &std::env::var(name).unwrap());
    }
    rig.write("licence.txt", include_str!("../../LICENSE"));

    let run = rig
        .run("run licence.txt --chunk-size 600 --max-tokens 16 --allow-truncated --format jsonl");
    let results = run.exits(0).jsonl();
    assert!(results.len() >= 2);
    for (index, result) in results.iter().enumerate() {
        assert_eq!(result["index"], index);
        assert_ne!(result["output"].as_str().unwrap().trim(), "");
        assert!(result["usage"]["input_tokens"].as_u64().unwrap() > 20);
    }
}

//! `run` never pays twice.

use crate::on_each_back_end;
use crate::support::{Rig, prompts};

on_each_back_end!(
    only_new_requests_are_sent_after_a_trial_or_an_edit,
    deleting_a_job_deletes_its_answers
);

/// How many calls `words` makes.
#[track_caller]
fn calls_of(rig: &Rig, words: &str) -> usize {
    let before = rig.provider.ledger().calls();
    rig.run(words);
    rig.provider.ledger().calls() - before
}

fn only_new_requests_are_sent_after_a_trial_or_an_edit(rig: Rig) {
    let mut texts = prompts(30);
    rig.write_prompts(&texts);
    assert_eq!(calls_of(&rig, "run prompts.jsonl --limit 20"), 20);
    assert_eq!(rig.run("run prompts.jsonl").exits(0).says("(20 reused)").lines(), texts);
    assert_eq!(
        rig.run("run prompts.jsonl --concurrency 3").exits(0).says("(30 reused)").lines(),
        texts
    );

    texts.insert(4, "inserted".into());
    texts[20] = "edited".into();
    rig.write_prompts(&texts);
    assert_eq!(rig.run("run prompts.jsonl").exits(0).says("(29 reused)").lines(), texts);
    assert_eq!(rig.provider.ledger().calls(), 32);
}

fn deleting_a_job_deletes_its_answers(rig: Rig) {
    rig.write_prompts(&prompts(3));
    rig.run("run prompts.jsonl").exits(0);
    rig.run(&format!("delete {}", rig.latest_job())).exits(0);
    assert_eq!(calls_of(&rig, "run prompts.jsonl"), 3);
}

#[test]
fn any_change_to_the_request_is_a_new_call() {
    let rig = Rig::embedded();
    rig.write_prompts(&["same"]);
    for flags in [
        "",
        "--param temperature=0",
        "--param temperature=1",
        "--model other",
        "--system Hi",
        "--fresh",
        "--fresh",
    ] {
        assert_eq!(calls_of(&rig, &format!("run prompts.jsonl {flags}")), 1, "{flags}");
    }
}

#[test]
fn after_a_fresh_run_its_answers_are_the_ones_reused() {
    let rig = Rig::embedded();
    rig.write_prompts(&["same"]);
    rig.run("run prompts.jsonl").exits(0);
    rig.provider.mood().answer = Some(|_| "fresh".into());
    rig.run("run prompts.jsonl --fresh").exits(0);
    rig.provider.mood().answer = None;
    assert_eq!(rig.run("run prompts.jsonl").exits(0).lines(), ["fresh"]);
}

#[test]
fn a_fresh_run_that_has_paused_is_resumed_by_the_same_command() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(10));
    rig.provider.mood().down = Some((429, "insufficient_quota"));
    rig.provider.mood().down_after = 4;
    rig.run("run prompts.jsonl --fresh --concurrency 1").exits(3);
    rig.provider.mood().down = None;
    assert_eq!(calls_of(&rig, "run prompts.jsonl --fresh --concurrency 1"), 6);
}

#[test]
fn adding_a_budget_after_a_trial_repays_nothing() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(10));
    assert_eq!(calls_of(&rig, "run prompts.jsonl --limit 4"), 4);
    assert_eq!(calls_of(&rig, "run prompts.jsonl --budget 5 --price 1,1"), 6);
}

#[test]
fn identical_rows_stay_separate_calls() {
    let rig = Rig::embedded();
    rig.write_prompts(&["roll a die"; 10]);
    assert_eq!(calls_of(&rig, "run prompts.jsonl --limit 3 --concurrency 1"), 3);
    assert_eq!(calls_of(&rig, "run prompts.jsonl --concurrency 1"), 7);
}

#[test]
fn failed_and_cut_off_answers_are_never_reused() {
    let rig = Rig::embedded();
    rig.write_prompts(&["<<length>>", "<<status:400>>", "fine", "more"]);
    assert_eq!(calls_of(&rig, "run prompts.jsonl --limit 3 --allow-truncated"), 3);
    assert_eq!(calls_of(&rig, "run prompts.jsonl --allow-truncated"), 3);
}

#[test]
fn a_paragraph_inserted_into_a_long_document_repays_few_chunks() {
    let rig = Rig::embedded();
    let mut dice = fastrand::Rng::with_seed(7);
    let mut paragraphs: Vec<_> = (0..420)
        .map(|n| format!("Point {n}. {}", "More words here. ".repeat(dice.usize(1..20))))
        .collect();
    rig.write("long.md", paragraphs.join("\n\n"));
    assert!(calls_of(&rig, "run long.md --chunk-size 1000") >= 100);

    paragraphs.insert(50, "A new paragraph, which moves all that follows it.".into());
    rig.write("long.md", paragraphs.join("\n\n"));
    assert!((1..=3).contains(&calls_of(&rig, "run long.md --chunk-size 1000")));
}

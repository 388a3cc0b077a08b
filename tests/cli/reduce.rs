//! `--reduce`: one answer for each file.

use serde_json::json;

use crate::on_each_back_end;
use crate::support::{Rig, prompts};

on_each_back_end!(
    answers_are_merged_in_order_until_one_is_left,
    a_failure_keeps_only_its_own_file_from_being_reduced
);

// The provider echoes, so the groups never get shorter: only taking two at a time ends this.
fn answers_are_merged_in_order_until_one_is_left(rig: Rig) {
    rig.write_prompts(&prompts(21));
    let summary =
        rig.run("run prompts.jsonl --reduce '({{text}})' --chunk-size 10").exits(0).stdout;
    assert!(summary.starts_with("((((prompt 0\n\nprompt 1)"), "{summary}");
    assert_eq!(summary.replace(['(', ')'], "").trim_end(), prompts(21).join("\n\n"));
    assert_eq!(rig.provider.ledger().calls(), 21 + 10 + 5 + 2 + 1);
    assert_eq!(rig.status(&rig.latest_job())["result"]["summary"], summary.trim_end());
}

fn a_failure_keeps_only_its_own_file_from_being_reduced(rig: Rig) {
    for (name, second) in [("a", "a2"), ("b", "<<status:400>>"), ("c", "c2")] {
        rig.write(
            &format!("in/{name}.jsonl"),
            format!("{}\n{}\n", json!({"prompt": name}), json!({"prompt": second})),
        );
    }
    let command = "run in --reduce '({{text}})' --format jsonl";
    let run = rig.run(command).exits(1);
    assert_eq!(run.column("/source"), ["in/a.jsonl", "in/b.jsonl", "in/c.jsonl"]);
    assert_eq!(run.column("/output"), [json!("(a\n\na2)"), json!(null), json!("(c\n\nc2)")]);
    assert_eq!(run.column("/error/code")[1], "invalid_request");

    rig.provider.mood().healed = true;
    assert_eq!(rig.run(command).exits(0).column("/output")[1], "(b\n\n<<status:400>>)");
    assert_eq!(rig.provider.ledger().billed_twice(), 0);
}

#[test]
fn a_reduce_that_fails_says_why_and_keeps_the_answers() {
    let rig = Rig::embedded();
    rig.write_prompts(&prompts(4));
    let command = "run prompts.jsonl --reduce '<<status:413>>{{text}}'";
    rig.run(command).exits(1).says("context_length_exceeded").says("4 of 4 succeeded");
    assert_eq!(
        rig.run(&format!("results {} --chunks", rig.latest_job())).exits(1).lines(),
        prompts(4)
    );

    rig.provider.mood().healed = true;
    assert!(rig.run(command).exits(0).stdout.ends_with("prompt 3\n"));
    assert_eq!(rig.provider.ledger().billed_calls(), 5);
}

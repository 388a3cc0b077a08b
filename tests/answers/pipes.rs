use serde_json::{Value, json};

use crate::support::Rig;
use crate::tables::cells;

#[test]
fn results_pipe_into_the_next_run_with_their_columns() {
    let rig = Rig::embedded();
    rig.write("in.csv", "id,name\n007,tea\n008,<<status:400>>\n009,jam\n");
    let second = rig
        .shell(
            "$promptmill run in.csv --prompt 'first {{name}}' --format jsonl |
             $promptmill run - --prompt '{{name}}: {{output}}' --format jsonl",
        )
        .wait()
        .exits(1);

    assert_eq!(second.column("/id"), ["007", "008", "009"]);
    assert_eq!(
        second.column("/output"),
        [json!("tea: first tea"), Value::Null, json!("jam: first jam")]
    );
    let failed = &second.jsonl()[1];
    assert_eq!(failed["error"]["code"], "failed_earlier");
    assert!(failed["error"]["message"].as_str().unwrap().contains("simulated 400"), "{failed}");
    assert_eq!(rig.provider.ledger().calls(), 3 + 2);
    let letters = rig.run("dlq list --json").exits(0).stdout;
    assert!(
        letters.contains("invalid_request") && !letters.contains("failed_earlier"),
        "{letters}"
    );
}

#[test]
fn a_chain_of_runs_keeps_every_stage() {
    let rig = Rig::embedded();
    rig.write("in.jsonl", "\"x\"\n");
    rig.run("run in.jsonl --prompt 1{{text}} -o one.jsonl").exits(0);
    rig.run("run one.jsonl --prompt 2{{output}} -o two.jsonl").exits(0);
    let sheet = cells(&rig.run("run two.jsonl --prompt 3{{output}} --format csv").exits(0).stdout);
    assert_eq!(sheet[1], ["x", "1x", "21x", "321x", ""]);
    assert_eq!(sheet[0][3..], ["output", "error"]);
}

#[test]
fn the_higher_generation_of_a_position_wins_in_the_place_of_the_first() {
    let rig = Rig::embedded();
    let result = |index: u32, generation: u32, output: Option<&str>| {
        let status = if output.is_some() { "succeeded" } else { "failed" };
        let result =
            json!({"index": index, "status": status, "output": output, "generation": generation});
        format!("{result}\n")
    };
    let lines = [
        result(0, 0, None),
        result(1, 2, Some("b2")),
        result(2, 0, Some("c")),
        result(1, 1, None),
        result(0, 1, Some("a1")),
    ];
    rig.write("in.jsonl", lines.concat());
    assert_eq!(rig.run("run in.jsonl --prompt {{output}}").exits(0).lines(), ["a1", "b2", "c"]);
}

#[test]
fn the_joined_results_of_two_runs_all_count() {
    let rig = Rig::embedded();
    rig.write("a.txt", "alpha");
    rig.write("b.txt", "beta");
    let script = "for name in a b; do $promptmill run $name.txt --prompt {{text}} --reduce {{text}} --format jsonl; done |
        $promptmill run - --prompt '{{source}} {{output}}'";
    assert_eq!(rig.shell(script).wait().exits(0).lines(), ["a.txt alpha", "b.txt beta"]);
}

#[test]
fn a_column_that_the_results_lack_is_refused_even_after_a_failed_row() {
    let rig = Rig::embedded();
    rig.write_prompts(&["<<status:400>>", "fine"]);
    rig.run("run prompts.jsonl -o one.jsonl").exits(1);
    rig.run("run one.jsonl --prompt {{answer}}").exits(2).says("line 2").says("`output`");
}

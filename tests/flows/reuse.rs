//! An edit repays only the calls whose requests have changed.

use crate::support::Rig;
use crate::{newly_billed, on_each_back_end, run_flow};

on_each_back_end!(editing_a_step_repays_only_what_changed);

fn editing_a_step_repays_only_what_changed(rig: Rig) {
    let flow = |first: &str, last: &str| {
        format!("[steps.one]\nprompt = '{first}'\n[steps.two]\nprompt = '{last}'\n")
    };
    let mut seen = 0;
    rig.write("rows.csv", "text\na\nb\n");
    run_flow(&rig, &flow("1{{text}}", "2{{one}}"), "").exits(0);
    assert_eq!(newly_billed(&rig, &mut seen), ["1a", "1b", "21a", "21b"]);

    run_flow(&rig, &flow("1{{text}}", "3{{one}}"), "").exits(0);
    assert_eq!(newly_billed(&rig, &mut seen), ["31a", "31b"]);

    // A new column, a new row, and a first step that is written differently but asks the same.
    rig.write("rows.csv", "text,note\nc,x\na,y\nb,z\n");
    let done = run_flow(&rig, &flow("1{{text|trim}}", "3{{one}}"), "").exits(0);
    assert_eq!(newly_billed(&rig, &mut seen), ["1c", "31c"]);
    assert_eq!(done.column("/reused"), [false, true, true]);
}

#[test]
fn identical_rows_items_and_steps_each_keep_their_own_answer() {
    let rig = Rig::embedded();
    rig.provider.mood().numbers_answers = true;
    rig.write("rows.csv", "text\nsame\nsame\n");
    let flow = "[steps.samples]\neach = 'range(3)'\nprompt = '{{text}}'\n[steps.a]\nprompt = 'x{{text}}'\n[steps.b]\nprompt = 'x{{text}}'\n";
    let first = run_flow(&rig, flow, "").exits(0).column("/steps");
    assert_eq!(rig.provider.ledger().billed_calls(), 10);

    let renamed = flow.replace("steps.samples", "steps.tries");
    let again = run_flow(&rig, &renamed, "").exits(0).column("/steps");
    assert_eq!(rig.provider.ledger().billed_calls(), 10);
    assert_eq!(format!("{again:?}").replace("tries", "samples"), format!("{first:?}"));
}

#[test]
fn a_prompt_that_becomes_a_step_keeps_its_answers() {
    let rig = Rig::embedded();
    rig.write("rows.csv", "text\na\n");
    rig.run("run rows.csv --prompt '1{{text}}'").exits(0);
    run_flow(&rig, "[steps.one]\nprompt = '1{{text}}'\n[steps.two]\nprompt = '2{{one}}'\n", "")
        .exits(0);
    assert_eq!(newly_billed(&rig, &mut 0), ["1a", "21a"]);
}

#[test]
fn a_new_row_repays_no_other_row_that_shares_a_value_with_it() {
    let (rig, mut seen) = (Rig::embedded(), 0);
    let flow = "[steps.draft]\nprompt = '1{{text}}'\n[steps.translate]\nprompt = '{{language}}{{draft}}'\n";
    rig.write("rows.csv", "text,language\na,fr\nb,fr\n");
    run_flow(&rig, flow, "").exits(0);
    assert_eq!(newly_billed(&rig, &mut seen), ["1a", "1b", "fr1a", "fr1b"]);

    rig.write("rows.csv", "text,language\nc,fr\na,fr\nb,fr\n");
    run_flow(&rig, flow, "").exits(0);
    assert_eq!(newly_billed(&rig, &mut seen), ["1c", "fr1c"]);
}

#[test]
fn different_rows_and_steps_that_ask_the_same_each_get_back_their_own_answer() {
    let rig = Rig::embedded();
    rig.provider.mood().numbers_answers = true;
    rig.write("rows.csv", "tags,title,body\na b,Hi,ho\nb c b,hi,HI\n");
    let flow = r#"
        steps.tag = { each = "tags|split", prompt = "{{item}}" }
        steps.heading = { prompt = "{{title|lower}}" }
        steps.content = { prompt = "{{body|lower}}" }
        steps.gated = { when = "heading", each = "tags|split", prompt = "?{{item}}" }
    "#;
    let first = run_flow(&rig, flow, "").exits(0).column("/steps");
    let mut seen = 14;
    assert_eq!(rig.provider.ledger().billed_calls(), seen);

    // A longer list pays for its new item only.
    rig.write("rows.csv", "tags,title,body\na b,Hi,ho\nb c b d,hi,HI\n");
    let mut again = run_flow(&rig, flow, "").exits(0).column("/steps");
    assert_eq!(newly_billed(&rig, &mut seen), ["?d", "d"]);
    for step in ["tag", "gated"] {
        again[1][step].as_array_mut().unwrap().pop();
    }
    assert_eq!(again, first);
}

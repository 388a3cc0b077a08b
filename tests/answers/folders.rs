use crate::support::Rig;
use crate::tables::cells;

#[test]
fn three_hundred_reports_give_three_hundred_summaries_though_one_fails() {
    let rig = Rig::embedded();
    for number in 0..300 {
        let fault = if number == 150 { "<<status:400>>" } else { "" };
        let report = format!("Report {number} begins here.\n\nReport {number} ends here.{fault}");
        rig.write(&format!("reports/{number}.md"), report);
    }
    let run = "run reports --chunk-size 40 --prompt {{text}} --reduce 'Merged: {{text}}'";
    let summaries = rig.run(&format!("{run} --format jsonl")).exits(1).jsonl();

    assert_eq!(summaries.len(), 300);
    for (number, summary) in summaries.iter().enumerate() {
        assert_eq!(summary["source"], format!("reports/{number}.md"));
        if number == 150 {
            assert_eq!(summary["error"]["code"], "invalid_request");
            continue;
        }
        let text = summary["output"].as_str().unwrap();
        assert!(text.starts_with(&format!("Merged: Report {number} begins")), "{text}");
        assert!(text.contains(&format!("Report {number} ends")), "{text}");
    }

    rig.provider.mood().healed = true;
    let sheet = cells(&rig.run(&format!("{run} --format csv")).exits(0).stdout);
    assert_eq!((sheet.len(), &sheet[151][0][..]), (301, "reports/150.md"));
    assert_eq!(sheet[0], ["source", "output", "error"]);
    assert_eq!(rig.provider.ledger().billed_twice(), 0);
}

#[test]
fn an_unreadable_file_refuses_the_run_unless_it_may_be_skipped() {
    let rig = Rig::embedded();
    rig.write("reports/a.txt", "alpha");
    rig.write("reports/b.docx", "not a document");
    rig.write("reports/c.txt", "gamma");
    let run = "run reports --prompt Summarise: --reduce {{text}} --format jsonl";

    rig.run(run).exits(2).says("b.docx").says("--skip-unreadable");
    assert_eq!(rig.provider.ledger().calls(), 0);

    let skipping = rig.run(&format!("{run} --skip-unreadable")).exits(1);
    assert_eq!(skipping.column("/status"), ["succeeded", "failed", "succeeded"]);
    assert_eq!(skipping.jsonl()[1]["source"], "reports/b.docx");
    assert_eq!(skipping.jsonl()[1]["error"]["code"], "invalid_input");
}

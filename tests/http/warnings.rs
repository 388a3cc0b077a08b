//! What reading an input warned of, as a server reports it.

use serde_json::json;

use crate::client::{Server, column, text};
use crate::pdf_builder::{HELLO, SCAN, pdf_of_pages};
use crate::python::browse;
use crate::support::Rig;
use crate::uploads::upload;

fn mostly_a_scan() -> Vec<u8> {
    pdf_of_pages(&[SCAN, HELLO, SCAN].map(String::from), &[])
}

#[test]
fn an_upload_that_is_mostly_a_scan_fails_or_warns() {
    let rig = Rig::embedded();
    let server = Server::start(&rig);
    let file = upload(&server, "a.pdf", mostly_a_scan());
    let refused = server.at_rest(&server.submit(&json!({"file_id": file})));
    assert!(text(&refused["error"]["message"]).contains("2 of the PDF's 3 pages"), "{refused}");

    let prompt = "{{source}} {{pages}}";
    let job = server.submit(&json!({"file_id": file, "skip_unreadable": true, "prompt": prompt}));
    let ended = server.at_rest(&job);
    assert!(text(&ended["warnings"][0]).starts_with("a.pdf: no readable text on pages 1, 3"));
    let outputs = column(&server.get(&format!("{job}/results"))["results"], "output");
    assert!(text(&outputs[0]).starts_with("a.pdf 1-3\n\n[this page could not"), "{outputs}");

    let clean = server.submit(&json!({"document_text": "a"}));
    assert_eq!(server.get(&clean)["warnings"], json!([]));
}

#[test]
fn a_command_hands_its_warnings_and_pages_to_the_server() {
    let mut rig = Rig::embedded();
    let server = Server::start(&rig);
    rig.set("PROMPTMILL_URL", &server.url);
    rig.write("a.pdf", mostly_a_scan());
    let run = rig.run("run a.pdf --skip-unreadable --limit 1 --prompt {{text_with_pages}}");
    let run = run.exits(0).says("pages 1, 3");
    assert!(run.stdout.contains("[page 2]\nHello there."), "{}", run.stdout);
    assert!(text(&rig.status(&rig.latest_job())["warnings"][0]).contains("pages 1, 3"));
}

#[test]
fn the_dashboard_shows_warnings_on_the_form_and_with_the_job() {
    let rig = Rig::embedded();
    rig.write("a.pdf", mostly_a_scan());
    browse(&rig, "dashboard.py", &["submitting.scanned_pdf", &Server::start(&rig).url, ""]);
}

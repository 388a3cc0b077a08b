use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use crate::client::{Server, block_on};
use crate::scripted::{Puppet, Scripted, completion};
use crate::support::{Rig, Running, until};

#[track_caller]
fn shows(run: &Running, text: &str) {
    until(&format!("{text:?} is shown"), || run.stdout() == text);
}

#[test]
fn the_first_unfinished_answer_is_shown_as_it_grows_while_later_ones_generate() {
    let mut rig = Rig::embedded();
    let provider = Puppet::start(&mut rig);
    rig.write_prompts(&["a", "b", "c"]);
    let run = rig.start("run prompts.jsonl --stream");
    let [a, b, c] = ["a", "b", "c"].map(|prompt| provider.call(prompt));

    b.say("early ");
    c.finish("third");
    a.say("Größe ");
    shows(&run, "Größe ");
    a.finish("猫");
    shows(&run, "Größe 猫\nearly ");
    b.finish("and late");
    assert_eq!(run.wait().exits(0).stdout, "Größe 猫\nearly and late\nthird\n");
}

#[test]
fn a_retry_says_that_it_starts_over_and_the_stored_result_is_the_truth() {
    let mut rig = Rig::embedded();
    let provider = Puppet::start(&mut rig);
    rig.write_prompts(&["a"]);
    let run = rig.start("run prompts.jsonl --stream");

    let broken = provider.call("a");
    broken.say("false start");
    shows(&run, "false start");
    drop(broken);
    provider.call("a").finish("the answer");

    assert_eq!(run.wait().exits(0).stdout, "false start\n[result 0 starts over]\nthe answer\n");
    assert_eq!(rig.run("run prompts.jsonl --stream").exits(0).stdout, "the answer\n");
}

#[test]
fn a_stalled_answer_is_caught_by_the_idle_timeout() {
    let mut rig = Rig::embedded();
    let provider = Puppet::start(&mut rig);
    rig.write_prompts(&["a"]);
    let run = rig.start("run prompts.jsonl --idle-timeout 0.2 --max-attempts 1");
    let stalled = provider.call("a");
    stalled.say("and then");
    run.wait().exits(1).says("the answer stalled");
}

#[test]
fn only_answers_that_may_be_long_are_streamed() {
    let rig = Rig::embedded();
    rig.write_prompts(&["one two"]);
    for flags in ["", "--max-tokens 500", "--max-tokens 8000", "--timeout 900"] {
        assert_eq!(
            rig.run(&format!("run prompts.jsonl --fresh {flags}")).exits(0).stdout,
            "one two\n"
        );
    }
    let streamed: Vec<_> =
        rig.provider.ledger().requests.iter().map(|request| request["stream"] == true).collect();
    assert_eq!(streamed, [false, false, true, true]);
}

#[test]
fn a_server_that_refuses_streams_is_asked_plainly() {
    let mut rig = Rig::embedded();
    let _provider = Scripted::start(&mut rig, |_, request| match request.get("stream") {
        None => completion("whole"),
        Some(_) => {
            let error = json!({"error": {"message": "Unknown parameter: stream_options"}});
            (StatusCode::BAD_REQUEST, axum::Json(error)).into_response()
        }
    });
    rig.write_prompts(&["a"]);
    assert_eq!(rig.run("run prompts.jsonl --stream").exits(0).stdout, "whole\n");
}

#[test]
fn a_preview_never_goes_into_data() {
    let rig = Rig::embedded();
    rig.write_prompts(&["a"]);
    for flags in ["--format jsonl", "-o out.txt", "--order completion"] {
        rig.run(&format!("run prompts.jsonl --stream {flags}")).exits(2).says("--stream");
    }
    assert_eq!(rig.provider.ledger().calls(), 0);
}

#[test]
fn deltas_have_no_id_and_begin_with_what_came_before_the_reader() {
    let mut rig = Rig::embedded();
    let provider = Puppet::start(&mut rig);
    let server = Server::start(&rig);
    let job = server.submit_items(&["a"]);
    let broken = provider.call("a");
    broken.say("before");

    let events = server.request(&format!("GET {job}/events?deltas=true"));
    let (mut events, mut heard) = (block_on(async { events.send().await }).unwrap(), String::new());
    let mut hear = |text: &str| {
        while !heard.contains(text) {
            heard += str::from_utf8(&block_on(events.chunk()).unwrap().unwrap()).unwrap();
        }
    };
    hear("before");
    drop(broken);
    let retry = provider.call("a");
    hear(r#""restart":true"#);
    retry.finish("after");
    hear("event: end");

    let events: Vec<_> = heard
        .split("\n\n")
        .filter(|event| event.starts_with("event: delta") || event.starts_with("event: result"))
        .collect();
    let delta = |text, restart| {
        let data = json!({"index": 0, "source": "items", "text": text, "restart": restart});
        format!("event: delta\ndata: {data}")
    };
    assert_eq!(events[..3], [delta("before", false), delta("", true), delta("after", false)]);
    assert!(events[3].contains("\nid: ") && events[3].contains(r#""output":"after""#), "{heard}");

    let by_completion = format!("GET {job}/events?deltas=true&order=completion");
    server.call(&by_completion).refuses(400, "input order");
}

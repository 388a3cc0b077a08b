//! Results while the job runs: pages, server-sent events and WebSockets.

use serde_json::{Value, json};

use crate::client::{Server, column, text};
use crate::streams::{TRANSPORTS, Transport};
use crate::support::{Rig, prompts};

crate::on_each_back_end!(
    input_order_waits_for_a_straggler_and_completion_order_does_not,
    a_failed_chunk_is_an_error_in_its_place_and_nothing_is_reduced,
    a_stream_resumes_after_the_job_has_ended,
    streams_resume_across_a_restart,
    streams_cut_at_random_have_no_gap_and_no_repeat,
    pages_follow_a_running_job,
    a_bad_cursor_is_refused,
    a_reader_who_stops_delays_nobody,
    shutdown_lets_readers_go_and_finishes_calls_in_flight,
);

fn a_failed_chunk_is_an_error_in_its_place_and_nothing_is_reduced(rig: Rig) {
    let server = Server::start(&rig);
    let items = ["a", "<<status:400>>", "c", "d", "e"];
    let job = server.submit(&json!({"items": items, "reduce": "{{text}}"}));
    let events: Vec<_> = Transport::Sse.open(&server, &job, "", None).collect();

    let results = events.iter().filter(|event| event["event"] == "result");
    let results: Value = results.map(|event| event["data"].clone()).collect();
    assert_eq!(column(&results, "output"), json!(["a", null, "c", "d", "e"]));
    assert_eq!(results[1]["error"]["code"], "invalid_request");
    assert_eq!(events.last().unwrap()["data"]["state"], "failed");
    assert_eq!(server.get(&format!("{job}/results"))["results"], results);
    assert_eq!(rig.provider.ledger().calls(), 5);
}

fn input_order_waits_for_a_straggler_and_completion_order_does_not(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit_items(&["<<hold>>", "b", "c"]);
    let streams = TRANSPORTS.map(|transport| {
        let [mut ordered, mut eager] = ["order=input", "order=completion"]
            .map(|order| transport.open(&server, &job, order, None));
        assert!(!eager.results(2).0.contains(&0));
        ordered.until_succeeded(2);
        (ordered, eager)
    });
    rig.provider.release();
    for (ordered, eager) in streams {
        assert_eq!(ordered.rest().0, [0, 1, 2]);
        let (rest, end) = eager.rest();
        assert_eq!((rest, &end["result"]["summary"]), (vec![0], &json!("<<hold>>\nb\nc")));
    }
}

fn with_stragglers(from: usize, count: usize) -> Vec<String> {
    (0..count).map(|nth| format!("{nth}{}", if nth < from { "" } else { " <<hold>>" })).collect()
}

fn a_stream_resumes_after_the_job_has_ended(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit_items(&with_stragglers(7, 10));
    let marks = TRANSPORTS.map(|transport| {
        let mut events = transport.open(&server, &job, "", None);
        let (_, mark) = events.results(7);
        assert_eq!(events.next().unwrap()["event"], "progress");
        (transport, mark)
    });
    rig.provider.release();
    server.at_rest(&job);
    for (transport, mark) in marks {
        assert_eq!(transport.open(&server, &job, "", Some(&mark)).rest().0, [7, 8, 9]);
    }
}

fn streams_resume_across_a_restart(rig: Rig) {
    let server = Server::with(&rig, "--listen 127.0.0.1:0 --lease 2");
    let job = server.submit_items(&with_stragglers(5, 10));
    let mut readers = Vec::new();
    for order in ["order=input", "order=completion"] {
        readers.extend(
            TRANSPORTS.map(|kind| (kind, order, kind.open(&server, &job, order, None).results(3))),
        );
    }
    let server = server.crash_and_restart(&rig);
    rig.provider.release();
    for (transport, order, (mut seen, mark)) in readers {
        seen.extend(transport.open(&server, &job, order, Some(&mark)).rest().0);
        if order == "order=completion" {
            seen.sort_unstable();
        }
        assert_eq!(seen, Vec::from_iter(0..10), "{transport:?} {order}");
    }
}

fn streams_cut_at_random_have_no_gap_and_no_repeat(rig: Rig) {
    const ROWS: usize = 120;
    let server = Server::start(&rig);
    for (seed, order) in [(1, "order=input"), (2, "order=completion")] {
        let mut dice = fastrand::Rng::with_seed(seed);
        let items: Vec<_> =
            (0..ROWS).map(|nth| format!("{nth} <<sleep:{}>>", dice.u32(..150))).collect();
        let job = server.submit(&json!({"items": items, "concurrency": 8}));
        let (mut seen, mut mark) = (Vec::new(), None::<String>);
        while seen.len() < ROWS {
            let mut events =
                TRANSPORTS[dice.usize(..2)].open(&server, &job, order, mark.as_deref());
            let (more, last) = events.results(dice.usize(1..12).min(ROWS - seen.len()));
            seen.extend(more);
            mark = Some(last);
        }
        assert!(Transport::Sse.open(&server, &job, order, mark.as_deref()).rest().0.is_empty());
        assert!(order == "order=completion" || seen.is_sorted(), "seed {seed}");
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..ROWS as u64), "seed {seed}");
    }
}

fn pages_follow_a_running_job(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit_items(&with_stragglers(3, 5));
    server.job_when(&job, "three are done", |job| job["progress"]["succeeded"] == 3);
    let page_after =
        |page: &Value| server.get(&format!("{job}/results?after={}", text(&page["next"])));

    let first = server.get(&format!("{job}/results?limit=2"));
    let second = page_after(&first);
    assert_eq!(column(&first["results"], "output"), json!(["0", "1"]));
    assert_eq!(column(&second["results"], "output"), json!(["2"]));
    assert_eq!(page_after(&second)["results"], json!([]));

    rig.provider.release();
    server.at_rest(&job);
    let last = page_after(&second);
    assert_eq!((column(&last["results"], "index"), &last["next"]), (json!([3, 4]), &Value::Null));
}

fn a_bad_cursor_is_refused(rig: Rig) {
    let server = Server::without_worker(&rig);
    let job = server.submit_items(&["a"]);
    for route in ["results", "events", "ws"] {
        for query in ["after=7", "after=input-9-9", "after=input-0-0&order=completion"] {
            server.call(&format!("GET {job}/{route}?{query}")).refuses(400, "cursor");
        }
        server.call(&format!("GET {job}/{route}?order=random")).refuses(400, "order");
    }
    server.call(&format!("GET {job}/ws")).refuses(400, "WebSocket");
    for wait in ["-1", "NaN", "soon"] {
        server.call(&format!("GET {job}?wait={wait}")).refuses(400, "wait");
    }
}

fn a_reader_who_stops_delays_nobody(rig: Rig) {
    let server = Server::without_worker(&rig);
    // Several times what the sockets' buffers hold.
    let prompt = format!("{{{{text}}}}{}", "x".repeat(200_000));
    let items: Vec<_> = prompts(100).iter().map(|text| json!({"text": text})).collect();
    let job = server.submit(&json!({"items": items, "prompt": prompt}));
    let stalled = TRANSPORTS.map(|transport| transport.open(&server, &job, "", None));
    let _worker = rig.start("worker");

    let all = Vec::from_iter(0..100);
    assert_eq!(Transport::Sse.open(&server, &job, "", None).rest().0, all);
    for events in stalled {
        assert_eq!(events.rest().0, all);
    }
}

fn shutdown_lets_readers_go_and_finishes_calls_in_flight(rig: Rig) {
    let server = Server::start(&rig);
    let job = server.submit_items(&["<<hold>>"]);
    let streams = TRANSPORTS.map(|transport| transport.open(&server, &job, "", None));
    rig.provider.until("the call is made", |ledger| ledger.in_flight == 1);

    server.process.signal("TERM");
    for mut events in streams {
        assert!(events.all(|event| event["event"] != "end"));
    }
    rig.provider.release();
    server.process.wait().exits(0);
    assert_eq!(Server::without_worker(&rig).get(&job)["state"], "succeeded");
}

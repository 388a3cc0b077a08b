//! Other people's programs against the server: nginx, schemathesis, and the examples' clients.

use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;

use axum::response::Html;
use axum::routing::get;
use serde_json::json;

use crate::client::{Client, Server, host, is_on_aws, new_key, text};
use crate::python::{ROOT, TOOLS, browse, start_browser};
use crate::streams::TRANSPORTS;
use crate::support::{Rig, Running, until};

crate::on_each_back_end!(
    events_come_as_they_happen_directly_and_through_nginx,
    the_service_keeps_to_its_openapi_document,
    the_curl_and_python_examples_work,
    the_browser_example_shows_results_in_order,
    the_browser_example_outlasts_a_restart_behind_nginx,
);

fn start_with_key(rig: &mut Rig, flags: &str) -> (Server, String) {
    LazyLock::force(&TOOLS);
    let (key, server) = (new_key(rig, flags), Server::start(rig));
    rig.set("PROMPTMILL_URL", &server.url);
    rig.set("PROMPTMILL_API_KEY", &key);
    (server, key)
}

/// Returns nginx with the example's settings, and its URL.
fn start_nginx(rig: &Rig, server: &Server) -> (Running, String) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let location =
        include_str!("../../examples/http/nginx.conf").replace("127.0.0.1:8700", server.address());
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path .;"));
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; gzip on; {} server {{ listen {address}; {location} }} }}",
        folders.concat()
    );
    rig.write("nginx.conf", config);
    let nginx = rig.shell(r#"PATH=$PATH:/usr/sbin exec nginx -e stderr -p "$PWD" -c nginx.conf"#);
    until("nginx listens", || TcpStream::connect(address).is_ok());
    (nginx, format!("http://{address}"))
}

fn events_come_as_they_happen_directly_and_through_nginx(mut rig: Rig) {
    let (server, key) = start_with_key(&mut rig, "a");
    let (_nginx, url) = start_nginx(&rig, &server);
    let client = Client::of(&url).key(&key);
    let upload = client.call("POST /uploads").is(200);
    // On AWS, uploads go straight to S3.
    assert_eq!(text(&upload["upload_url"]).starts_with(&client.url), !is_on_aws(&rig));
    let job = client.submit_items(&["a", "<<hold>>"]);
    let token =
        format!("token={}", text(&client.call(&format!("POST {job}/token")).is(200)["token"]));
    // The job cannot end meanwhile, so nothing that a proxy held back would ever arrive.
    let mut streams = [&client, &server]
        .map(|client| TRANSPORTS.map(|transport| transport.open(client, &job, &token, None)));
    for events in streams.as_flattened_mut() {
        assert_eq!(events.results(1).0, [0]);
        assert!(events.any(|event| event["event"].is_null()), "no keep-alive came");
    }
    rig.provider.release();
    streams.into_iter().flatten().for_each(|events| assert_eq!(events.rest().0, [1]));
    let direct = server.call(&format!("GET {job}/events?{token}"));
    assert_eq!(direct.headers["x-accel-buffering"], "no");
}

fn the_service_keeps_to_its_openapi_document(mut rig: Rig) {
    let (server, key) = start_with_key(&mut rig, "a --admin");
    let client = server.key(&key);
    let job =
        client.submit(&json!({"items": ["a", {"prompt": "<<status:400>>"}], "reduce": "{{text}}"}));
    rig.set("JOB_ID", text(&client.at_rest(&job)["job_id"]));
    let mut command = rig.program(&format!("{}/schemathesis", *TOOLS));
    command.args(["--config-file", &format!("{ROOT}/tests/http/schemathesis.toml"), "run"]);
    let mut checking = rig.spawn(command.arg(format!("{}/openapi.json", server.url)));
    // Its own time-outs bound it, and on a busy machine it outlasts the rig's patience.
    checking.child.wait().unwrap();
    let checked = checking.wait();
    assert_eq!(checked.code, Some(0), "{}{}", checked.stdout, checked.stderr);
}

fn the_curl_and_python_examples_work(mut rig: Rig) {
    let _server = start_with_key(&mut rig, "a");
    rig.write("my \"rows\".csv", "prompt\nfirst\nsecond\n");
    let mut curl = rig.program(&format!("{ROOT}/examples/http/summarize.sh"));
    assert_eq!(rig.spawn(curl.arg("my \"rows\".csv")).wait().exits(0).lines(), ["first", "second"]);

    let mut python = rig.program(&format!("{}/python", *TOOLS));
    python.args([&format!("{ROOT}/examples/http/follow.py"), "a <<sleep:200>>", "b"]);
    assert_eq!(rig.spawn(&mut python).wait().exits(0).lines(), ["0 a <<sleep:200>>", "1 b"]);
}

/// Serves the example page, lets it use the rig's servers, and returns its URL.
fn host_example_page(rig: &mut Rig) -> String {
    let page = get(async || Html(include_str!("../../examples/http/page.html")));
    let site = host(axum::Router::new().route("/", page));
    rig.set("PROMPTMILL_CORS_ORIGINS", &site);
    site
}

fn example_address(site: &str, client: &Client, job: &str) -> String {
    let token = client.call(&format!("POST {job}/token")).is(200)["token"].take();
    let id = job.trim_start_matches("/jobs/");
    format!("{site}/#server={}&job={id}&token={}", client.url, text(&token))
}

fn the_browser_example_shows_results_in_order(mut rig: Rig) {
    let site = host_example_page(&mut rig);
    let (server, key) = start_with_key(&mut rig, "a");
    let client = server.key(&key);
    let items = ["first <<sleep:500>>", "<b>second</b>"];
    let job = client.submit(&json!({"items": items, "reduce": "All: {{text}}"}));

    let page = example_address(&site, &client, &job);
    let shown = browse(&rig, "browse.py", &[&page, "succeeded"]);
    assert_eq!(shown.lines()[1..3], items);
    assert!(shown.lines()[3].starts_with("All: first"), "{}", shown.stdout);
    browse(&rig, "browse.py", &[&format!("{page}x"), "refused: the token is unknown"]);
}

fn the_browser_example_outlasts_a_restart_behind_nginx(mut rig: Rig) {
    LazyLock::force(&TOOLS);
    let site = host_example_page(&mut rig);
    let (key, server) = (new_key(&rig, "a"), Server::with(&rig, "--listen 127.0.0.1:0 --lease 2"));
    let (nginx, url) = start_nginx(&rig, &server);
    let client = Client::of(&url).key(&key);
    let job = client.submit_items(&["first", "<<hold>>", "<<length>>"]);

    let states = ["running, 66%", "reconnecting", "paused on request", "failed, 100%"];
    let page = example_address(&site, &client, &job);
    let browser = start_browser(&rig, "browse.py", &[&[page.as_str()], &states[..]].concat());
    let until_shown = |state: &str| until(state, || browser.stdout().contains(state));
    until_shown(states[0]);
    let flags = format!("--listen {} --lease 2", server.address());
    drop(server);
    until_shown(states[1]);
    until("nginx has answered 502", || nginx.stderr().matches("/events?").count() >= 2);

    let _server = Server::with(&rig, &flags);
    client.call(&format!("POST {job}/pause")).is(200);
    until_shown(states[2]);
    client.call(&format!("POST {job}/resume")).is(200);
    rig.provider.release();
    let shown = browser.wait().exits(0);
    let results = &shown.lines()[states.len()..];
    assert_eq!((results.len(), &results[..2]), (3, &["first", "<<hold>>"][..]));
    assert!(results[2].starts_with("failed: "), "{results:?}");
}

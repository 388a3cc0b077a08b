//! Keys, tokens, isolation, and the web pages that may call.

use serde_json::json;

use crate::client::{Server, column, new_key, text};
use crate::streams::{TRANSPORTS, Transport};
use crate::support::{Rig, until};

crate::on_each_back_end!(
    every_route_needs_a_key_once_one_is_made,
    no_route_shows_another_tenants_job,
    tenants_share_neither_jobs_nor_answers,
    revoking_a_key_ends_its_tokens_and_streams,
    a_token_reads_one_job_until_it_expires,
    without_keys_other_sites_are_refused,
    without_keys_the_server_stays_on_loopback,
    cors_admits_the_configured_origins,
);

/// Every route in `/openapi.json` whose path starts so, as `METHOD /path`.
fn routes(server: &Server, start: &str) -> Vec<String> {
    let (document, mut routes) = (server.get("/openapi.json"), Vec::new());
    for (path, item) in document["paths"].as_object().unwrap() {
        let methods = item.as_object().unwrap().keys().filter(|_| path.starts_with(start));
        routes.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    assert!(routes.len() > 2, "{routes:?}");
    routes
}

fn every_route_needs_a_key_once_one_is_made(rig: Rig) {
    let server = Server::without_worker(&rig);
    let job = server.submit_items(&["a"]);
    let key = new_key(&rig, "default");
    for route in routes(&server, "/").iter().filter(|route| *route != "GET /healthz") {
        let route = route.replace("/jobs/{id}", &job);
        server.call(&route).refuses(401, "API key");
        server.key("pm_guess").call(&route).refuses(401, "unknown");
    }
    assert_eq!(server.get("/healthz"), json!({"status": "ok"}));
    assert_eq!(server.key(&key).get(&job)["state"], "queued");
    rig.shell(&format!("grep -rqaF -e '{key}' .  --exclude='.std*'")).wait().exits(1);
}

fn no_route_shows_another_tenants_job(rig: Rig) {
    let server = Server::without_worker(&rig);
    let [owner, other, admin] =
        ["a", "b", "ops --admin"].map(|flags| server.key(&new_key(&rig, flags)));
    let job = owner.submit_items(&["a"]);
    for route in routes(&server, "/jobs/{id}") {
        other.call(&route.replace("/jobs/{id}", &job)).refuses(404, "no such job");
    }
    for route in routes(&server, "/dlq") {
        owner.call(&route).refuses(403, "admin");
        admin.call(&route).is(200);
    }
    assert_eq!(other.get("/jobs")["jobs"], json!([]));
    assert_eq!(column(&admin.get("/jobs")["jobs"], "tenant"), json!(["a"]));
    assert_eq!(admin.get(&job)["state"], "queued");

    let file = owner.call("POST /uploads").is(200)["file_id"].clone();
    owner.send(&format!("PUT /uploads/{}", text(&file)), "private").is(200);
    other.post("/jobs", &json!({"file_id": file})).refuses(404, "no such upload");
    let run = json!({"file_id": file, "repeat": "rerun", "job": {}});
    other.post("/runs", &run).refuses(404, "no such upload");
    for method in ["PUT", "DELETE"] {
        other.call(&format!("{method} /uploads/{}", text(&file))).refuses(404, "no such upload");
    }
    owner.submit(&json!({"file_id": file}));
}

fn tenants_share_neither_jobs_nor_answers(rig: Rig) {
    let server = Server::start(&rig);
    for tenant in ["a", "b"] {
        let client = server.key(&new_key(&rig, tenant)).header("idempotency-key", "same");
        let job = client.at_rest(&client.submit(&json!({"items": ["same"], "cache": true})));
        assert_eq!(job["tenant"], tenant);
    }
    assert_eq!(rig.provider.ledger().calls(), 2);
}

fn revoking_a_key_ends_its_tokens_and_streams(rig: Rig) {
    let server = Server::without_worker(&rig);
    let client = server.key(&new_key(&rig, "a"));
    let job = client.submit_items(&["a"]);
    let token =
        format!("token={}", text(&client.call(&format!("POST {job}/token")).is(200)["token"]));
    let streams = [
        Transport::Sse.open(&client, &job, "", None),
        Transport::WebSocket.open(&server, &job, &token, None),
    ];

    let listed = rig.run("keys list --json").exits(0).json();
    rig.run(&format!("keys revoke {}", text(&listed["keys"][0]["key_id"]))).exits(0);
    client.call(&format!("GET {job}")).refuses(401, "revoked");
    server.call(&format!("GET {job}?{token}")).refuses(401, "revoked");
    server.call(&format!("GET {job}")).refuses(401, "API key");
    for mut events in streams {
        assert!(events.all(|event| event["event"] == "progress"));
    }
    rig.run("keys revoke key_0").exits(2).says("no such key");
}

fn a_token_reads_one_job_until_it_expires(rig: Rig) {
    let server = Server::start(&rig);
    let client = server.key(&new_key(&rig, "a --admin"));
    let [job, other] = ["a", "b"].map(|item| client.submit_items(&[item]));
    let lasting = |seconds: u32| {
        client.post(&format!("{job}/token"), &json!({"expires_in_seconds": seconds}))
    };
    let [brief, token] =
        [1, 600].map(|seconds| text(&lasting(seconds).is(200)["token"]).to_owned());
    lasting(0).refuses(400, "expires_in_seconds");

    for transport in TRANSPORTS {
        assert_eq!(transport.open(&server, &job, &format!("token={token}"), None).rest().0, [0]);
    }
    assert_eq!(server.get(&format!("{job}/results?token={token}"))["results"][0]["output"], "a");
    for route in routes(&server, "/jobs") {
        let at = |job| server.call(&format!("{}?token={token}", route.replace("/jobs/{id}", job)));
        // A job's settings have its system prompt, which is not for its end user.
        if route.starts_with("GET /jobs/") && !route.ends_with("/settings") {
            at(&other).is(404)
        } else {
            at(&job).is(401)
        };
    }
    server.key(&token).call(&format!("DELETE {job}")).is(401);
    until("the token expires", || server.call(&format!("GET {job}?token={brief}")).status == 401);
}

fn without_keys_other_sites_are_refused(mut rig: Rig) {
    rig.set("PROMPTMILL_CORS_ORIGINS", "*");
    let (server, body) = (Server::without_worker(&rig), json!({"items": ["a"]}));
    for host in ["site.example", "localhost.site.example", "127.0.0.1.site.example:8700"] {
        server.header("host", host).post("/jobs", &body).refuses(403, "Host");
    }
    for origin in ["https://site.example", "null", "http://127.0.0.1:1"] {
        server.header("origin", origin).post("/jobs", &body).refuses(403, "Origin");
    }
    for host in ["localhost:8700", "[::1]:8700", "127.0.0.1"] {
        let own_page = server.header("host", host).header("origin", &format!("http://{host}"));
        assert_eq!(own_page.get("/jobs")["jobs"], json!([]));
    }
    server.key(&new_key(&rig, "a")).header("host", "site.example").submit(&body);
}

fn without_keys_the_server_stays_on_loopback(rig: Rig) {
    // An address for documentation, which no machine has.
    rig.run("serve --listen 192.0.2.1:8700").exits(2).says("keys create");
}

fn cors_admits_the_configured_origins(mut rig: Rig) {
    rig.set("PROMPTMILL_CORS_ORIGINS", "https://app.example/");
    let server = Server::without_worker(&rig);
    let page = server.header("origin", "https://app.example");
    page.submit_items(&["a"]);
    new_key(&rig, "a");

    let preflight = page.header("access-control-request-method", "POST").call("OPTIONS /jobs");
    assert!(
        preflight.headers["access-control-allow-headers"]
            .to_str()
            .unwrap()
            .contains("authorization")
    );
    for answer in [preflight, page.call("GET /jobs")] {
        assert_eq!(answer.headers["access-control-allow-origin"], "https://app.example");
    }
    let stranger = server.header("origin", "https://site.example").call("OPTIONS /jobs");
    assert!(!stranger.headers.contains_key("access-control-allow-origin"));

    rig.set("PROMPTMILL_CORS_ORIGINS", "app.example");
    rig.run("serve --listen 127.0.0.1:0").exits(2).says("not an origin");
}

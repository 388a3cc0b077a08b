use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::client::Server;
use crate::scripted::Scripted;
use crate::support::{Rig, venv};

const SDK_TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/answers/sdk");

/// Says what it heard, and where.
fn mirror(path: &str, request: Value) -> Response {
    match request["messages"][0]["content"].as_str() {
        Some("refuse") => (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": "refused"}})))
            .into_response(),
        Some("hang") => Body::from_stream(futures::stream::pending::<Result<String, Infallible>>())
            .into_response(),
        _ => {
            let usage = json!({"prompt_tokens": 3, "completion_tokens": 2});
            Json(json!({"path": path, "heard": request, "usage": usage})).into_response()
        }
    }
}

crate::on_each_back_end!(openais_sdk_works);

fn openais_sdk_works(mut rig: Rig) {
    let _provider = Scripted::start(&mut rig, mirror);
    rig.env.remove("PROMPTMILL_MODEL");
    rig.run("tenants set ours --models m").exits(0);
    for (variable, tenant) in [("KEY", "ours"), ("OTHER_KEY", "theirs")] {
        let key = rig.run(&format!("keys create --tenant {tenant}")).exits(0).stdout;
        rig.set(variable, key.trim());
    }
    let server = Server::start(&rig);
    rig.set("SERVER_URL", &server.url);

    let mut pytest = rig.program(&venv::python("sdk", "tests/answers/sdk/requirements.txt"));
    let tested =
        pytest.args(["-Bm", "pytest", "-qp", "no:cacheprovider", SDK_TESTS]).output().unwrap();
    assert!(tested.status.success(), "{}", String::from_utf8_lossy(&tested.stdout));
}

#[test]
fn a_server_refuses_to_be_its_own_provider() {
    let mut rig = Rig::embedded();
    let address = Server::start(&rig).address().to_owned();
    rig.set("OPENAI_BASE_URL", &format!("http://{address}/v1"));
    rig.run(&format!("serve --listen {address}")).exits(2).says("which is this server");
}

#[test]
fn a_run_that_takes_a_server_for_its_provider_is_told_so() {
    let (mut rig, elsewhere) = (Rig::embedded(), Rig::embedded());
    let server = Server::start(&elsewhere);
    rig.set("OPENAI_BASE_URL", &format!("{}/v1", server.url));
    rig.write_prompts(&["a"]);
    rig.run("run prompts.jsonl").exits(3).says("this is a promptmill server");
}

#[test]
fn the_routes_are_described() {
    let rig = Rig::embedded();
    let paths = &Server::start(&rig).get("/openapi.json")["paths"];
    for path in ["files", "files/{id}", "files/{id}/content", "batches", "batches/{id}/cancel"] {
        assert!(paths[format!("/v1/{path}")].is_object(), "{path}");
    }
}

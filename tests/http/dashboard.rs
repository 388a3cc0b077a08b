//! The dashboard in Chromium. `dashboard.py` does the clicking.

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;

use crate::client::{Client, Server, block_on, new_key};
use crate::support::Rig;
use crate::tools::{ROOT, TOOLS};

/// Passes on only what is under `/Prod`, as API Gateway does with a stage.
fn behind_a_stage(client: Client) -> String {
    let forward = async move |request: Request| {
        let (parts, body) = request.into_parts();
        let forwarded =
            client.request(&format!("{} {}", parts.method, parts.uri)).headers(parts.headers);
        let reply = forwarded
            .body(axum::body::to_bytes(body, usize::MAX).await.unwrap())
            .send()
            .await
            .unwrap();
        Response::from(reply).map(Body::new)
    };
    block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/Prod", listener.local_addr().unwrap());
        let router =
            axum::Router::new().nest_service("/Prod", axum::Router::new().fallback(forward));
        tokio::spawn(axum::serve(listener, router).into_future());
        url
    })
}

#[track_caller]
fn act_out(rig: &Rig, scene: &str, url: &str, key: &str) {
    let mut browser = rig.program(&format!("{}/python", *TOOLS));
    let mut acting =
        rig.spawn(browser.args([&format!("{ROOT}/tests/http/dashboard.py"), scene, url, key]));
    acting.child.wait().unwrap();
    acting.wait().exits(0);
}

#[test]
fn an_operator_signs_in_submits_and_steers_behind_a_gateway() {
    let rig = Rig::embedded();
    let (key, server) = (new_key(&rig, "ops --admin"), Server::start(&rig));
    act_out(&rig, "operate", &behind_a_stage(Client::clone(&server)), &key);
    assert_eq!(
        rig.provider.ledger().asked["<<status:400:2>>"],
        3,
        "it ran, was retried, and was redriven"
    );
}

#[test]
fn a_large_job_makes_a_small_page_and_a_file_can_be_uploaded() {
    let rig = Rig::embedded();
    rig.write("rows.csv", format!("prompt\n{}{}", "row\n".repeat(60), "<<hold>>\n".repeat(99_940)));
    let server = Server::start(&rig);
    act_out(&rig, "upload", &server.url, "");
}

//! The dashboard in Chromium. `dashboard.py` does the clicking.

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;

use crate::client::{Client, Server, host, new_key};
use crate::python::browse;
use crate::support::Rig;

crate::on_each_back_end!(a_large_job_makes_a_small_page_and_a_file_can_be_uploaded);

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
    let stage = axum::Router::new().fallback(forward);
    format!("{}/Prod", host(axum::Router::new().nest_service("/Prod", stage)))
}

#[test]
fn an_operator_signs_in_submits_and_steers_behind_a_gateway() {
    let rig = Rig::embedded();
    let (key, server) = (new_key(&rig, "ops --admin"), Server::start(&rig));
    browse(&rig, "dashboard.py", &["operate", &behind_a_stage(Client::clone(&server)), &key]);
    assert_eq!(
        rig.provider.ledger().asked["<<status:400:2>>"],
        3,
        "it ran, was retried, and was redriven"
    );
}

// On AWS, the page sends the file to another origin.
fn a_large_job_makes_a_small_page_and_a_file_can_be_uploaded(rig: Rig) {
    rig.write("rows.csv", format!("prompt\n{}{}", "row\n".repeat(60), "<<hold>>\n".repeat(99_940)));
    let server = Server::start(&rig);
    browse(&rig, "dashboard.py", &["upload", &server.url, ""]);
}

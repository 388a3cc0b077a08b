//! The dashboard in Chromium. The scenes in `scenes/` do the clicking, and these tests check the bill.

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;

use crate::client::{Client, Server, host, new_key};
use crate::python::browse;
use crate::support::{MockProvider, Rig};

crate::on_each_back_end!(
    a_table_is_tried_submitted_once_and_downloaded,
    a_large_job_makes_a_small_page,
    a_paused_job_shows_its_answers_and_stays_paused,
    dead_letters_are_redriven_once,
);

/// `keys` are separated by spaces.
fn play(rig: &Rig, scene: &str, keys: &str) {
    browse(rig, "dashboard.py", &[scene, &Server::start(rig).url, keys]);
}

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
    browse(&rig, "dashboard.py", &["tour.operate", &behind_a_stage(Client::clone(&server)), &key]);
    assert_eq!(
        rig.provider.ledger().asked["<<status:400:2>>"],
        3,
        "it ran, was retried, and was redriven"
    );
}

// On AWS, the page sends the file to a presigned URL on another origin.
fn a_table_is_tried_submitted_once_and_downloaded(rig: Rig) {
    play(&rig, "submitting.label_a_table", "");
    assert_eq!(rig.provider.ledger().calls(), 12);
}

fn a_large_job_makes_a_small_page(rig: Rig) {
    play(&rig, "submitting.large_job", "");
}

#[test]
fn the_form_takes_choices_a_schema_and_a_flow() {
    play(&Rig::embedded(), "submitting.formats", "");
}

#[test]
fn a_job_can_go_through_the_providers_batch_api() {
    let rig = Rig::embedded();
    rig.write("promptmill.toml", "providers.openai.prices.mock = { input = 1, output = 2 }");
    rig.provider.batches().hold_after = Some(2);
    play(&rig, "submitting.half_price", "");
}

#[test]
fn rows_are_found_by_index_and_by_failure() {
    let rig = Rig::embedded();
    play(&rig, "reading.find_rows", "");
    assert_eq!(rig.provider.ledger().calls(), 180 + 4);
}

fn a_paused_job_shows_its_answers_and_stays_paused(rig: Rig) {
    play(&rig, "reading.paused_job", "");
    assert_eq!(rig.provider.ledger().calls(), 5);
}

#[test]
fn long_answers_long_numbers_and_small_costs_are_shown_whole() {
    let (rig, down) = (Rig::embedded(), MockProvider::start());
    down.mood().down = Some((503, "overloaded"));
    rig.write("promptmill.toml", format!("providers.down.base_url = '{}'", down.url));
    play(&rig, "reading.exact_values", "");
}

#[test]
fn a_stopped_job_offers_only_what_can_work() {
    let rig = Rig::embedded();
    rig.write("promptmill.toml", "providers.openai.prices.pricey = { input = 0, output = 1000 }");
    rig.run("tenants set poor --budget 0.01").exits(0);
    let keys = ["ops --admin", "poor"].map(|flags| new_key(&rig, flags));
    play(&rig, "steering.remedies", &keys.join(" "));
    assert_eq!(rig.provider.ledger().asked["<<length>>"], 2);
}

fn dead_letters_are_redriven_once(rig: Rig) {
    play(&rig, "steering.dead_letters", "");
    assert_eq!(Vec::from_iter(rig.provider.ledger().asked.into_values()), [2, 2, 2]);
}

#[test]
fn jobs_are_found_and_the_address_keeps_the_filters() {
    let rig = Rig::embedded();
    let keys = ["ops --admin", "idle"].map(|flags| new_key(&rig, flags));
    play(&rig, "listing.find_jobs", &keys.join(" "));
}

#[test]
fn a_late_answer_an_outage_and_a_bug_are_told_apart() {
    play(&Rig::embedded(), "listing.bad_connection", "");
}

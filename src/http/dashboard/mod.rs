//! The dashboard: static files in the binary. All that it shows comes from the API, with a key.

use std::sync::LazyLock;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Url;
use sha2::{Digest, Sha256};

use super::App;

const PAGE: &str = include_str!("index.html");

macro_rules! assets {
    ($($name:literal),+) => { [$((concat!("/assets/", $name), include_str!(concat!("assets/", $name)))),+] };
}

const ASSETS: &[(&str, &str)] = &assets![
    "address.js",
    "api.js",
    "chart.js",
    "dom.js",
    "draft.js",
    "errors.js",
    "fields.js",
    "file.js",
    "forecast.js",
    "format.js",
    "job.js",
    "jobs.js",
    "json.js",
    "letters.js",
    "main.js",
    "panels.js",
    "poller.js",
    "request.js",
    "result.js",
    "results.js",
    "row-map.js",
    "settings.js",
    "steering.js",
    "style.css",
    "submit.js",
    "widgets.js"
];

/// The content security policy. Nothing loads from elsewhere, no other site can frame the page, and
/// a model's text could not run even if it reached the page as markup.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let loader = PAGE.split_once("<script>").and_then(|(_, rest)| rest.split_once("</script>"));
    let hash = BASE64_STANDARD.encode(Sha256::digest(loader.map_or("", |(script, _)| script)));
    format!(
        "default-src 'self'; script-src 'self' 'sha256-{hash}'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
});

pub fn router() -> Router<App> {
    ASSETS.iter().fold(Router::new().route("/", page_route()), |router, &(path, text)| {
        let kind = if path.ends_with(".css") {
            "text/css; charset=utf-8"
        } else {
            "text/javascript; charset=utf-8"
        };
        router.route(path, get(async move || file(kind, text)))
    })
}

pub fn page_route() -> MethodRouter<App> {
    get(page)
}

async fn page(State(app): State<App>) -> impl IntoResponse {
    let storage = upload_origin(&app).await.unwrap_or_default();
    let policy = format!("{}; connect-src 'self' {storage}", *POLICY);
    ([("content-security-policy", policy)], file("text/html; charset=utf-8", PAGE))
}

/// Where the page has to send a file, if not to this server.
async fn upload_origin(app: &App) -> Option<String> {
    let url =
        app.options.presigner.as_ref()?.put_url("any", None, Duration::from_secs(1)).await.ok()?;
    Some(Url::parse(&url).ok()?.origin().ascii_serialization())
}

fn file(kind: &'static str, text: &'static str) -> impl IntoResponse {
    let headers = [
        ("content-type", kind),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "no-cache"),
    ];
    (headers, text)
}

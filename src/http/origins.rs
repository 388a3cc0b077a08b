//! Which web pages may call: CORS, and the guard of a server that has no keys.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use reqwest::Url;
use tower_http::cors::{AllowOrigin, CorsLayer};

use super::App;
use super::error::ApiError;

/// The origins of `cors_origins`.
#[derive(Clone, Default)]
pub struct Origins(Vec<HeaderValue>);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` in cors_origins is not an origin; write it like https://app.example.com, or as *")]
pub struct BadOrigin(String);

const ANY: &str = "*";

impl Origins {
    pub fn parse(origins: &[String]) -> Result<Self, BadOrigin> {
        let as_browsers_send_it = |text: &str| {
            if text == ANY {
                return Some(HeaderValue::from_static(ANY));
            }
            let url = Url::parse(text).ok()?;
            let is_origin = url.origin().is_tuple() && url.path() == "/" && !text.contains(ANY);
            is_origin.then(|| url.origin().ascii_serialization().try_into().ok())?
        };
        let parse =
            |text: &String| as_browsers_send_it(text).ok_or_else(|| BadOrigin(text.clone()));
        origins.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn layer(&self) -> Option<CorsLayer> {
        let origins = match &self.0[..] {
            [] => return None,
            origins if origins.iter().any(|origin| origin == ANY) => AllowOrigin::any(),
            origins => AllowOrigin::list(origins.to_vec()),
        };
        let [key, event] = ["idempotency-key", "last-event-id"].map(HeaderName::from_static);
        let layer = CorsLayer::new()
            .allow_origin(origins)
            .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
            .allow_headers([AUTHORIZATION, CONTENT_TYPE, key, event])
            .max_age(Duration::from_secs(3600));
        Some(layer)
    }

    /// The name of the header, if any, which shows that a request comes from another site. An
    /// origin of `*` in the settings does not exempt any site.
    fn foreign_header(&self, headers: &HeaderMap) -> Option<&'static str> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok());
        let Some(host) = host.filter(|host| is_this_machine(host)) else { return Some("Host") };
        let origin = headers.get(ORIGIN)?;
        let is_own = origin.as_bytes().strip_prefix(b"http://") == Some(host.as_bytes());
        (!is_own && !self.0.contains(origin)).then_some("Origin")
    }
}

/// Judges by the text alone, since any other name could be made to resolve to this machine.
fn is_this_machine(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// Guards a server without keys. Otherwise any web page that the user opens could submit jobs.
pub async fn refuse_other_sites(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if let Some(header) = app.options.cors_origins.foreign_header(request.headers())
        && !app.services.auth.has_keys().await?
    {
        return Err(ApiError::forbidden(format!(
            "a server without API keys refuses a foreign {header} header; make a key with `promptmill keys create`, or call it as localhost from a page in cors_origins"
        )));
    }
    Ok(next.run(request).await)
}

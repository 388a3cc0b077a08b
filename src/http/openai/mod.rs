//! OpenAI's Files and Batches API, so that its SDKs work with only their base URL changed.

mod batches;
mod files;
mod own_address;
mod page;

use std::str::FromStr;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use serde_json::json;

pub use self::own_address::refuse_itself_as_provider;
use super::error::ApiError;
use super::extract::path_id;
use super::{App, Routes};
use crate::domain::Failure;

pub fn routes() -> Routes {
    let nothing_else = any(async || {
        ApiError::not_found(
            "this is a promptmill server, which has only /v1/files and /v1/batches; for models, use the provider's own URL",
        )
    });
    let routes = files::routes().merge(batches::routes()).route("/v1/{*other}", nothing_else);
    routes.layer(map_response(in_openai_shape))
}

/// The id in the path. A malformed one gives a 404.
struct Id<T>(T);

impl<T: FromStr> FromRequestParts<App> for Id<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, ApiError> {
        path_id(parts).await.map(Self).ok_or_else(|| ApiError::not_found("no such file or batch"))
    }
}

async fn in_openai_shape(response: Response) -> Response {
    let Some(Failure { code, message, .. }) = response.extensions().get().cloned() else {
        return response;
    };
    let (parts, _) = response.into_parts();
    let should_retry =
        parts.status.is_server_error() || parts.status == StatusCode::TOO_MANY_REQUESTS;
    let kind =
        if parts.status.is_server_error() { "server_error" } else { "invalid_request_error" };
    let error = json!({"error": {"message": message, "type": kind, "param": null, "code": code}});
    // Otherwise the SDKs send a request that got a 409 twice more.
    (parts, [("x-should-retry", should_retry.to_string())], Json(error)).into_response()
}

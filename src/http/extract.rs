//! Reads the parts of a request, and refuses a bad one in the shape of every other error.

use std::str::FromStr;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::error::ApiError;
use crate::engine::Error;

pub const BODY_BYTES_MAX: usize = 4 * 1024 * 1024;

/// A parameter with no value, as a form sends for an empty field, counts as absent.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let has_value =
            |pair: &&str| pair.split_once('=').is_none_or(|(_, value)| !value.is_empty());
        let pairs: Vec<_> =
            parts.uri.query().unwrap_or_default().split('&').filter(has_value).collect();
        let uri = Uri::try_from(format!("/?{}", pairs.join("&")));
        let uri = uri.map_err(|error| ApiError::invalid(error.to_string()))?;
        let query = axum::extract::Query::try_from_uri(&uri);
        query.map(|query| Self(query.0)).map_err(|refusal| ApiError::invalid(refusal.body_text()))
    }
}

/// A body within the limit.
pub struct Body(pub Bytes);

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        Bytes::from_request(request, state).await.map(Self).map_err(|refusal| {
            if refusal.status() != StatusCode::PAYLOAD_TOO_LARGE {
                return ApiError::invalid(refusal.body_text());
            }
            let message = "the body is over 4 MB; send the input through POST /uploads";
            Error::TooLarge(message.into()).into()
        })
    }
}

/// A JSON object, whatever type the request says that it has. No body counts as `{}`.
pub struct Fields<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Fields<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let Body(body) = Body::from_request(request, state).await?;
        typed(object(&body)?).map(Self)
    }
}

pub fn object(body: &[u8]) -> Result<Map<String, Value>, ApiError> {
    if body.is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_slice(body)
        .map_err(|error| ApiError::invalid(format!("the body is not a JSON object: {error}")))
}

pub fn typed<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| ApiError::invalid(error.to_string()))
}

/// `None` if the path's one parameter is not a `T`.
pub async fn path_id<T: FromStr>(parts: &mut Parts) -> Option<T> {
    Path::<String>::from_request_parts(parts, &()).await.ok()?.parse().ok()
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, ApiError> {
    let text = headers.get(name).map(|value| std::str::from_utf8(value.as_bytes()));
    text.transpose().map_err(|_| ApiError::invalid(format!("the header {name} is not UTF-8")))
}

//! Reads the parts of a request, and refuses a bad one with an error in the usual JSON format.

use std::str::FromStr;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::App;
use super::body::Body;
use super::error::ApiError;
use crate::domain::{FileId, JobId};
use crate::engine::{Error, Repeat};

const IDEMPOTENCY_KEY_BYTES_MAX: usize = 256;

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

/// A JSON object, whatever the `Content-Type`. An empty body counts as `{}`.
pub struct Fields<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for Fields<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let Body(body) = Body::from_request(request, app).await?;
        typed(object(&body)?).map(Self)
    }
}

/// `T` is a struct or a map.
pub fn object<T: DeserializeOwned + Default>(body: &[u8]) -> Result<T, ApiError> {
    if body.is_empty() {
        return Ok(T::default());
    }
    let malformed = |error| ApiError::invalid(format!("the body is not a JSON object: {error}"));
    let mut json = serde_json::Deserializer::from_slice(body);
    match serde_path_to_error::deserialize(&mut json) {
        Ok(object) => json.end().map(|()| object).map_err(malformed),
        Err(error) if error.inner().is_data() && error.path().iter().next().is_some() => {
            Err(ApiError::invalid(error.to_string()))
        }
        Err(error) => Err(malformed(error.into_inner())),
    }
}

pub fn typed<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| ApiError::invalid(error.to_string()))
}

/// The job id in the path. A malformed one gives a 404.
pub struct JobPath(pub JobId);

impl FromRequestParts<App> for JobPath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, ApiError> {
        Ok(Self(path_id(parts).await.ok_or(Error::NotFound)?))
    }
}

/// A job, and the position of one of its rows.
pub struct RowPath(pub JobId, pub u32);

impl FromRequestParts<App> for RowPath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let Path((id, index)) =
            Path::from_request_parts(parts, app).await.map_err(|_| Error::NotFound)?;
        Ok(Self(id, index))
    }
}

pub struct FilePath(pub FileId);

impl FromRequestParts<App> for FilePath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, ApiError> {
        Ok(Self(path_id(parts).await.ok_or(Error::NoSuchUpload)?))
    }
}

/// `None` if the path's one parameter is not a `T`.
pub async fn path_id<T: FromStr>(parts: &mut Parts) -> Option<T> {
    Path::<String>::from_request_parts(parts, &()).await.ok()?.parse().ok()
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, ApiError> {
    let text = headers.get(name).map(|value| std::str::from_utf8(value.as_bytes()));
    text.transpose().map_err(|_| ApiError::invalid(format!("the header {name} is not UTF-8")))
}

/// How a repeat of this request is recognised: by its `Idempotency-Key`, if it has one.
pub fn repeat(headers: &HeaderMap) -> Result<Repeat, ApiError> {
    match header(headers, "idempotency-key")? {
        None => Ok(Repeat::WhileUnfinished),
        Some(key) if (1..=IDEMPOTENCY_KEY_BYTES_MAX).contains(&key.len()) => {
            Ok(Repeat::Key(key.to_owned()))
        }
        Some(_) => Err(ApiError::invalid(format!(
            "give an Idempotency-Key of 1 to {IDEMPOTENCY_KEY_BYTES_MAX} bytes"
        ))),
    }
}

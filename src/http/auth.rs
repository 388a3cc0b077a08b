//! Authentication. The extractor in a route's signature decides which callers it accepts.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Deserialize;

use super::App;
use super::error::ApiError;
use super::extract::{Query, header};
use crate::domain::{FileId, JobId};
use crate::engine::{Error, Scope};
use crate::records::{Grant, Right};
use crate::service::{Caller, Services};

/// How often a stream checks that its reader may still read.
const RECHECK: Duration = Duration::from_secs(1);

impl FromRequestParts<App> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        // Any key that is sent is ignored, since some clients always send one.
        if app.options.is_loopback && !app.services.auth.has_keys().await? {
            return Ok(Self::owner());
        }
        let (_, key) = header(&parts.headers, "authorization")?
            .and_then(|credentials| credentials.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| {
                ApiError::unauthorized(
                    "this server needs an API key; send it as `Authorization: Bearer KEY`, or set PROMPTMILL_API_KEY",
                )
            })?;
        app.services.auth.caller_with_key(key.trim()).await?.ok_or_else(|| {
            ApiError::unauthorized(
                "the API key is unknown or revoked; `promptmill keys create` makes a new one",
            )
        })
    }
}

pub struct Admin;

impl FromRequestParts<App> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        Caller::from_request_parts(parts, app).await?.is_admin.then_some(Self).ok_or_else(|| {
            ApiError::forbidden(
                "this needs an admin key; an operator can make one with `promptmill keys create`",
            )
        })
    }
}

/// A key, or a `?token=` that stands in for one.
pub enum Credential {
    Key(Caller),
    Token(Grant),
}

impl FromRequestParts<App> for Credential {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Params {
            token: Option<String>,
        }

        let Query(Params { token }) = Query::from_request_parts(parts, app).await?;
        let Some(token) = token else {
            return Caller::from_request_parts(parts, app).await.map(Self::Key);
        };
        app.services.auth.grant_of(&token).await?.map(Self::Token).ok_or_else(|| {
            ApiError::unauthorized("the token is unknown, expired or revoked; ask for a new one")
        })
    }
}

impl Credential {
    /// The scope in which this caller may read the job.
    pub fn to_read(&self, id: JobId) -> Result<Scope<'_>, Error> {
        match self {
            Self::Key(caller) => Ok(caller.scope()),
            Self::Token(grant) if grant.right == Right::ReadJob(id) => {
                Ok(Scope::Tenant(&grant.tenant))
            }
            Self::Token(_) => Err(Error::NotFound),
        }
    }

    /// The tenant that the upload must belong to.
    pub fn to_fill(&self, id: FileId) -> Result<&str, Error> {
        match self {
            Self::Key(caller) => Ok(&caller.tenant),
            Self::Token(grant) if grant.right == Right::FillUpload(id) => Ok(&grant.tenant),
            Self::Token(_) => Err(Error::NoSuchUpload),
        }
    }

    /// Completes once the key or token is revoked, has expired or cannot be checked.
    pub async fn until_invalid(&self, services: &Services) {
        loop {
            tokio::time::sleep(RECHECK).await;
            let holds = match self {
                Self::Key(caller) => services.auth.still_admits(caller.key).await,
                Self::Token(grant) => services.auth.is_valid(grant).await,
            };
            if !holds.unwrap_or(false) {
                return;
            }
        }
    }
}

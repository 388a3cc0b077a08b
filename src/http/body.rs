//! Reads JSON bodies into memory, within limits on each body and on all of them together.
//!
//! When parsed, JSON can take over 20 times its size. So a large body is left unread
//! until memory can be reserved for it, and keeps that reservation while its bytes are held.

use std::error::Error as _;
use std::time::Duration;
use std::{io, iter};

use axum::body::BodyDataStream;
use axum::extract::{FromRequest, Request};
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH};
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use futures::TryStreamExt;

use super::App;
use super::error::ApiError;
use crate::engine::{Error, FairLimit, FairPermit};

const BODY_BYTES_MAX: u32 = 4 << 20;

/// A body up to this size never waits.
const SMALL_BODY_BYTES: u32 = 16 << 10;

const BYTES_AT_ONCE: u32 = 4 * BODY_BYTES_MAX;
const BYTES_AT_ONCE_PER_KEY: u32 = 2 * BODY_BYTES_MAX;

/// The time allowed for a body's first 16 KB, and again for the rest, so that a client cannot hold
/// a reservation by sending slowly.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub fn memory_limit() -> FairLimit {
    FairLimit::new(BYTES_AT_ONCE, BYTES_AT_ONCE_PER_KEY)
}

/// A whole body. Keep it until what was parsed from it is dropped.
pub struct Body(pub Bytes);

impl FromRequest<App> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let (parts, body) = request.into_parts();
        let (mut body, mut bytes) = (body.into_data_stream(), Vec::new());
        if read_up_to(SMALL_BODY_BYTES, &mut body, &mut bytes).await? {
            return Ok(Self(bytes.into()));
        }

        let key = parts.headers.get(AUTHORIZATION).and_then(|key| key.to_str().ok());
        let size = declared_size(&parts.headers).unwrap_or(u64::MAX).min(BODY_BYTES_MAX.into());
        let permit = app.body_memory.acquire(key.unwrap_or_default(), size as u32).await;
        if !read_up_to(BODY_BYTES_MAX, &mut body, &mut bytes).await? {
            let message = "the body is over 4 MB; send the input through POST /uploads";
            return Err(Error::TooLarge(message.into()).into());
        }
        Ok(Self(Bytes::from_owner(Admitted { bytes, _permit: permit })))
    }
}

struct Admitted {
    bytes: Vec<u8>,
    _permit: FairPermit,
}

impl AsRef<[u8]> for Admitted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub fn declared_size(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Returns whether the body has ended within `limit`.
async fn read_up_to(
    limit: u32,
    body: &mut BodyDataStream,
    bytes: &mut Vec<u8>,
) -> Result<bool, ApiError> {
    let read = async {
        while bytes.len() <= limit as usize {
            let Some(piece) = body.try_next().await.map_err(broke_off)? else { return Ok(true) };
            bytes.extend_from_slice(&piece);
        }
        Ok(false)
    };
    tokio::time::timeout(READ_TIMEOUT, read).await.unwrap_or_else(|_| {
        Err(timed_out(format!(
            "the body took over {} seconds to arrive; send a large input through POST /uploads",
            READ_TIMEOUT.as_secs()
        )))
    })
}

fn broke_off(error: axum::Error) -> ApiError {
    let message = format!("the body broke off ({error}); send the request again");
    let is_timeout = iter::successors(error.source(), |cause| (*cause).source())
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::TimedOut);
    if is_timeout { timed_out(message) } else { ApiError::invalid(message) }
}

fn timed_out(message: String) -> ApiError {
    ApiError::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", message)
}

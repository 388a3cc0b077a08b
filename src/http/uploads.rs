//! Inputs that are too large for one request.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{OriginalUri, State};
use axum::http::HeaderMap;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::auth::Credential;
use super::body::declared_size;
use super::error::{ApiError, Reply};
use super::extract::{Fields, FilePath, Query, header};
use super::{App, Routes};
use crate::domain::FileId;
use crate::engine::{Error, UploadPreview};
use crate::input::ReadOptions;
use crate::records::{Right, whole_blob};
use crate::service::{Caller, Services, UploadView, check_upload_size};

const URL_LASTS: Duration = Duration::from_secs(3600);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(begin_upload))
        .routes(routes!(fill_upload, delete_upload))
        .routes(routes!(preview_upload))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct UploadRequest {
    /// Its extension picks the format. Without one, the file is read as PDF, JSON rows or text.
    #[serde(alias = "filename")]
    name: Option<String>,
    /// The file's size. With it, the PUT must have the header `If-None-Match: *`, and storage
    /// refuses any other size and any second PUT.
    #[schema(maximum = 1_073_741_824)]
    bytes: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewUpload {
    #[schema(value_type = String)]
    pub file_id: FileId,
    /// PUT the file here within an hour, without a key.
    pub upload_url: String,
}

/// Begin an upload
#[utoipa::path(
    post,
    path = "/uploads",
    request_body = Option<UploadRequest>,
    responses((status = 200, body = NewUpload)),
)]
async fn begin_upload(
    State(app): State<App>,
    caller: Caller,
    OriginalUri(uri): OriginalUri,
    headers: HeaderMap,
    Fields(request): Fields<UploadRequest>,
) -> Reply<NewUpload> {
    let name = request.name.unwrap_or_else(|| "upload".into());
    check_upload_size(request.bytes.unwrap_or_default())?;
    let Services { uploads, auth, .. } = &*app.services;
    if let Some(storage) = &app.options.presigner {
        let file_id = uploads.begin_direct(&caller.tenant, name, URL_LASTS).await?.file_id;
        let url = storage.put_url(&whole_blob(file_id), request.bytes, URL_LASTS).await;
        return Ok(Json(NewUpload { file_id, upload_url: url.map_err(Error::from)? }));
    }
    let file_id = uploads.begin(&caller.tenant, name).await?.file_id;
    let token = auth.grant(&caller, Right::FillUpload(file_id), URL_LASTS).await?.token;
    let upload_url = format!("{}{}/{file_id}?token={token}", origin(&headers)?, uri.path());
    Ok(Json(NewUpload { file_id, upload_url }))
}

/// This server, as the client reached it.
fn origin(headers: &HeaderMap) -> Result<String, ApiError> {
    let is_secure = header(headers, "x-forwarded-proto")? == Some("https");
    let host = header(headers, "host")?.ok_or_else(|| ApiError::invalid("send a Host header"))?;
    Ok(format!("{}://{host}", if is_secure { "https" } else { "http" }))
}

/// Send an upload's content
#[utoipa::path(
    put,
    path = "/uploads/{id}",
    request_body(content_type = "application/octet-stream"),
    security(("key" = []), ("token" = [])),
    responses((status = 200, body = UploadView)),
)]
async fn fill_upload(
    State(app): State<App>,
    credential: Credential,
    FilePath(id): FilePath,
    headers: HeaderMap,
    body: Body,
) -> Reply<UploadView> {
    check_upload_size(declared_size(&headers).unwrap_or(0))?;
    let content = body
        .into_data_stream()
        .map_err(|error| Error::Invalid(format!("the upload broke off ({error}); send it again")));
    Ok(Json(app.services.uploads.fill(credential.to_fill(id)?, id, content).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PreviewWanted {
    /// As for a job.
    encoding: Option<String>,
    /// As for a job.
    skip_unreadable: Option<bool>,
}

/// Get an upload's columns and first rows
#[utoipa::path(
    get,
    path = "/uploads/{id}/preview",
    params(PreviewWanted),
    responses((status = 200, body = UploadPreview)),
)]
async fn preview_upload(
    State(app): State<App>,
    caller: Caller,
    FilePath(id): FilePath,
    Query(PreviewWanted { encoding, skip_unreadable }): Query<PreviewWanted>,
) -> Reply<UploadPreview> {
    let skip_unreadable = skip_unreadable.unwrap_or(false);
    let options = ReadOptions { encoding, skip_unreadable, ..ReadOptions::default() };
    let _permit = app.upload_readers.acquire(&caller.tenant, 1).await;
    Ok(Json(app.services.engine.submitter.preview_upload(&caller.tenant, id, options).await?))
}

/// Remove an upload before it expires
#[utoipa::path(delete, path = "/uploads/{id}", responses((status = 200, body = UploadView)))]
async fn delete_upload(
    State(app): State<App>,
    caller: Caller,
    FilePath(id): FilePath,
) -> Reply<UploadView> {
    Ok(Json(app.services.uploads.delete(&caller.tenant, id).await?))
}

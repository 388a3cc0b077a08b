//! `POST /jobs`, and `POST /forecast`, which takes the same body.

use std::iter;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::routes;

use super::body::Body;
use super::error::{ApiError, Reply};
use super::extract::{object, repeat, typed};
use super::{App, Routes};
use crate::domain::{FileId, JobId};
use crate::engine::{Forecast, JobRequest, Repeat, Submitted, steps_from_toml};
use crate::input::{
    InputError, Items, ReadOptions, Source, document, open_reader, paced, parsed_items,
};
use crate::service::Caller;

/// Up to here, splitting a body takes less time than handing it to another thread.
const SMALL_BODY_BYTES: usize = 16 * 1024;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(submit)).routes(routes!(forecast))
}

/// The body: an input, and a [`JobRequest`]'s fields beside it.
struct NewJob {
    input: InputFields,
    request: JobRequest,
}

#[derive(Deserialize, ToSchema)]
struct InputFields {
    /// A text to split into chunks. Give this, `items` or `file_id`.
    document_text: Option<String>,
    /// Strings or objects: one chunk each.
    #[schema(value_type = Option<Vec<Value>>)]
    items: Option<Items>,
    /// An upload, which a worker splits.
    #[schema(value_type = Option<String>)]
    file_id: Option<FileId>,
    /// The text of a flow file, in place of `steps`. It cannot name other files.
    flow_toml: Option<String>,
}

enum Input {
    /// Opens the text or the items in the body.
    Inline(Box<dyn FnOnce() -> Result<Source, InputError> + Send>),
    Upload(FileId),
}

impl InputFields {
    fn into_input(self, read: &ReadOptions) -> Result<Input, ApiError> {
        let read = read.clone();
        Ok(match (self.document_text, self.items, self.file_id) {
            (Some(text), None, None) => {
                Input::Inline(Box::new(move || document("document_text", text, &read)))
            }
            (None, Some(rows), None) => Input::Inline(Box::new(|| parsed_items("items", rows))),
            (None, None, Some(file)) => Input::Upload(file),
            _ => {
                return Err(ApiError::invalid(
                    "give exactly one of `document_text`, `items` and `file_id`",
                ));
            }
        })
    }
}

impl NewJob {
    fn parse(body: &[u8]) -> Result<Self, ApiError> {
        #[derive(Default, Deserialize)]
        struct Fields {
            items: Option<Items>,
            // These are converted in a second step, since `flatten` would not reject unknown
            // fields.
            #[serde(flatten)]
            others: Map<String, Value>,
        }

        let Fields { items, mut others } = object(body)?;
        let input = ["document_text", "file_id", "flow_toml"].into_iter();
        let input = input.filter_map(|name| others.shift_remove_entry(name)).collect();
        let input = InputFields { items, ..typed(input)? };
        let mut request: JobRequest = typed(others)?;
        if let Some(text) = &input.flow_toml
            && request.steps.replace(steps_from_toml(text).map_err(ApiError::invalid)?).is_some()
        {
            return Err(ApiError::invalid("give `steps` or `flow_toml`, not both"));
        }
        Ok(Self { input, request })
    }
}

impl PartialSchema for NewJob {
    fn schema() -> RefOr<Schema> {
        let mut schema = JobRequest::schema();
        if let (RefOr::T(Schema::Object(all)), RefOr::T(Schema::Object(input))) =
            (&mut schema, InputFields::schema())
        {
            all.properties.extend(input.properties);
        }
        schema
    }
}

impl ToSchema for NewJob {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        JobRequest::schemas(schemas);
    }
}

#[derive(Serialize, ToSchema)]
struct Accepted {
    #[schema(value_type = String)]
    job_id: JobId,
}

/// Submit a job
///
/// It is on disk before the answer is sent.
#[utoipa::path(
    post,
    path = "/jobs",
    params(("Idempotency-Key" = Option<String>, Header, description = "Names one job for good")),
    request_body = NewJob,
    responses(
        (status = 202, description = "A new job", body = Accepted),
        (status = 200, description = "The job that the same request made earlier", body = Accepted),
    ),
)]
async fn submit(
    State(app): State<App>,
    caller: Caller,
    headers: HeaderMap,
    Body(body): Body,
) -> Result<(StatusCode, Json<Accepted>), ApiError> {
    let NewJob { input, request } = NewJob::parse(&body)?;
    // Only a small body with no template is prepared on this thread. Even a short template can be
    // slow to render.
    let is_quick =
        body.len() <= SMALL_BODY_BYTES && request.prompt.is_none() && request.steps.is_none();
    let mut checked = app.services.check_request(&caller, request, repeat(&headers)?).await?;
    checked.sends_in_background = true;
    let submitter = &app.services.engine.submitter;
    let sources = match input.into_input(&checked.read)? {
        Input::Upload(file) => {
            return Ok(accepted(&submitter.submit_upload(&checked, file).await?));
        }
        Input::Inline(open) => iter::once_with(open),
    };
    let input = if is_quick {
        checked.prepare(sources)
    } else {
        checked.prepare_blocking(paced(sources)).await
    }?;
    Ok(accepted(&submitter.submit(&checked, input).await?))
}

/// Check a job's whole input, and estimate its tokens, cost and time
///
/// It takes the body of `POST /jobs`, makes no job and calls no model.
#[utoipa::path(
    post,
    path = "/forecast",
    operation_id = "forecast_job",
    request_body = NewJob,
    responses((status = 200, body = Forecast)),
)]
async fn forecast(State(app): State<App>, caller: Caller, Body(body): Body) -> Reply<Forecast> {
    let NewJob { input, request } = NewJob::parse(&body)?;
    let checked = app.services.check_request(&caller, request, Repeat::WhileUnfinished).await?;
    let (submitter, read) = (&app.services.engine.submitter, checked.read.clone());
    let input = match input.into_input(&read)? {
        Input::Inline(open) => checked.prepare_blocking(paced(iter::once_with(open))).await?,
        Input::Upload(file) => {
            let _permit = app.upload_readers.acquire(&caller.tenant, 1).await;
            let open = |name: String, content| {
                iter::once_with(move || open_reader(&name, Box::new(content), &read))
            };
            submitter.prepare_upload(&checked, file, open).await?
        }
    };
    Ok(Json(submitter.forecast(&checked, input).await?))
}

fn accepted(submitted: &Submitted) -> (StatusCode, Json<Accepted>) {
    let status = if submitted.is_new { StatusCode::ACCEPTED } else { StatusCode::OK };
    (status, Json(Accepted { job_id: submitted.job.job_id }))
}

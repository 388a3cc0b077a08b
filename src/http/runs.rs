//! `POST /runs`: how `promptmill run` and `submit` make a job on a server.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::error::Reply;
use super::extract::Fields;
use super::{App, Routes};
use crate::domain::FileId;
use crate::engine::{CheckedRequest, Forecast, JobRequest, Prepared, Repeat, Result, Submitted};
use crate::input::read_bundle;
use crate::service::{Caller, Services};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(run)).routes(routes!(forecast))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRequest {
    /// An upload of the rows that the command has read. It is used up.
    #[schema(value_type = String)]
    pub file_id: FileId,
    pub repeat: Repeat,
    pub job: JobRequest,
}

impl RunRequest {
    /// The upload is deleted whether or not it is good.
    async fn read(
        self,
        services: &Services,
        caller: &Caller,
    ) -> Result<(CheckedRequest, Prepared)> {
        let Self { file_id, repeat, job } = self;
        let read = async {
            let checked = services.check_request(caller, job, repeat).await?;
            let input = services
                .engine
                .submitter
                .prepare_upload(&checked, file_id, |_, bundle| {
                    read_bundle(bundle, checked.read.warnings.clone())
                })
                .await;
            input.map(|input| (checked, input))
        };
        let read = read.await;
        services.uploads.delete(&caller.tenant, file_id).await?;
        read
    }
}

/// Submit a job for the command line
///
/// The whole input is checked first, and its content, not its `file_id`, finds an earlier job.
#[utoipa::path(
    post,
    path = "/runs",
    request_body = RunRequest,
    responses((status = 200, body = Submitted)),
)]
async fn run(
    State(app): State<App>,
    caller: Caller,
    Fields(request): Fields<RunRequest>,
) -> Reply<Submitted> {
    let _permit = app.upload_readers.acquire(&caller.tenant, 1).await;
    let (checked, input) = request.read(&app.services, &caller).await?;
    Ok(Json(app.services.engine.submitter.submit_to_workers(&checked, input).await?))
}

/// Estimate a job's tokens, cost and time, and make no job
#[utoipa::path(
    post,
    path = "/runs/forecast",
    request_body = RunRequest,
    responses((status = 200, body = Forecast)),
)]
async fn forecast(
    State(app): State<App>,
    caller: Caller,
    Fields(request): Fields<RunRequest>,
) -> Reply<Forecast> {
    let _permit = app.upload_readers.acquire(&caller.tenant, 1).await;
    let (checked, input) = request.read(&app.services, &caller).await?;
    Ok(Json(app.services.engine.submitter.forecast(&checked, input).await?))
}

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
use crate::engine::{Caller, JobRequest, Repeat, Submitted};
use crate::input::read_bundle;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(run))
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
    Fields(RunRequest { file_id, repeat, job }): Fields<RunRequest>,
) -> Reply<Submitted> {
    let engine = &app.engine;
    let read = async {
        let order = engine.check(&caller.tenant, job, repeat).await?;
        let input = engine.prepare_upload(&order, file_id, |_, bundle| read_bundle(bundle)).await;
        input.map(|input| (order, input))
    };
    let read = read.await;
    engine.delete_upload(&caller.tenant, file_id).await?;
    let (order, input) = read?;
    Ok(Json(engine.submit_to_workers(&order, input).await?))
}

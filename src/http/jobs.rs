//! The routes that read and control jobs.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::auth::Credential;
use super::error::{ApiError, Reply};
use super::extract::{Fields, JobPath, Query, RowPath};
use super::{App, Routes};
use crate::engine::{
    Cursor, JobFilter, JobList, JobSettings, JobView, Order, ResultFilter, ResultPage,
    ResultStatus, ResumeRequest, RetryRequest, Transcript,
};
use crate::service::{Caller, TokenRequest, TokenView};

const WAIT_SECONDS_MAX: f64 = 3600.0;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list))
        .routes(routes!(status, delete))
        .routes(routes!(settings))
        .routes(routes!(results))
        .routes(routes!(summaries))
        .routes(routes!(transcript))
        .routes(routes!(token))
        .routes(routes!(cancel))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(retry))
}

/// List jobs, newest first
#[utoipa::path(get, path = "/jobs", params(JobFilter), responses((status = 200, body = JobList)))]
async fn list(
    State(app): State<App>,
    caller: Caller,
    Query(filter): Query<JobFilter>,
) -> Reply<JobList> {
    Ok(Json(app.services.engine.jobs.list(caller.scope(), &filter).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct WaitParams {
    /// Hold the answer for up to this many seconds, until the job ends or pauses.
    #[param(minimum = 0)]
    wait: Option<f64>,
}

/// Get a job's state, progress and result
#[utoipa::path(
    get,
    path = "/jobs/{id}",
    params(WaitParams),
    security(("key" = []), ("token" = [])),
    responses((status = 200, body = JobView)),
)]
async fn status(
    State(app): State<App>,
    credential: Credential,
    JobPath(id): JobPath,
    Query(WaitParams { wait }): Query<WaitParams>,
) -> Reply<JobView> {
    let scope = credential.to_read(id)?;
    if let Some(seconds) = wait {
        let timeout = Duration::try_from_secs_f64(seconds.clamp(f64::MIN, WAIT_SECONDS_MAX))
            .map_err(|_| {
                ApiError::invalid(format!("`wait` is {seconds}; give seconds, 0 or more"))
            })?;
        tokio::select! {
            job = app.services.engine.jobs.wait(scope, id, timeout) => return Ok(Json(job?)),
            () = app.hold_time_ends() => {}
            () = credential.until_invalid(&app.services) => {}
        }
    }
    Ok(Json(app.services.engine.jobs.get(scope, id).await?))
}

/// Get what a job asks: its prompts, model and other settings
#[utoipa::path(get, path = "/jobs/{id}/settings", responses((status = 200, body = JobSettings)))]
async fn settings(
    State(app): State<App>,
    caller: Caller,
    JobPath(id): JobPath,
) -> Reply<JobSettings> {
    Ok(Json(app.services.engine.jobs.settings(caller.scope(), id).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ResultsWanted {
    order: Option<Order>,
    /// The `next` of the page before, or an event's id.
    after: Option<String>,
    /// 100 by default, and at most 1,000.
    limit: Option<usize>,
    /// Only results with this status. Such a page may be short and still have a `next`.
    #[param(inline)]
    status: Option<ResultStatus>,
    /// Only results from this index on.
    #[param(value_type = Option<u64>, maximum = 4_294_967_295_i64)]
    from: Option<u32>,
    /// In input order, leave out the rows that have no result yet, and go on past them.
    skip_unfinished: Option<bool>,
}

/// Get a page of results, while the job runs or after
#[utoipa::path(
    get,
    path = "/jobs/{id}/results",
    params(ResultsWanted),
    security(("key" = []), ("token" = [])),
    responses((status = 200, body = ResultPage)),
)]
async fn results(
    State(app): State<App>,
    credential: Credential,
    JobPath(id): JobPath,
    Query(wanted): Query<ResultsWanted>,
) -> Reply<ResultPage> {
    let cursor = Cursor::resuming(wanted.order, wanted.after.as_deref())?;
    let filter = ResultFilter {
        status: wanted.status,
        from: wanted.from.unwrap_or(0),
        skip_unfinished: wanted.skip_unfinished.unwrap_or(false),
    };
    let page =
        app.services.engine.results.page(credential.to_read(id)?, id, cursor, wanted.limit, filter);
    Ok(Json(page.await?))
}

/// Get the calls that one row has finished: prompts, answers, tool calls and their results
#[utoipa::path(
    get,
    path = "/jobs/{id}/transcripts/{index}",
    params(("index" = u32, Path, description = "The row's position, from 0")),
    security(("key" = []), ("token" = [])),
    responses((status = 200, body = Transcript)),
)]
async fn transcript(
    State(app): State<App>,
    credential: Credential,
    RowPath(id, index): RowPath,
) -> Reply<Transcript> {
    Ok(Json(app.services.engine.results.transcript(credential.to_read(id)?, id, index).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SummariesWanted {
    /// The `next` of the page before.
    after: Option<String>,
}

/// Get each file's reduced answer, once the job has ended
#[utoipa::path(
    get,
    path = "/jobs/{id}/summaries",
    params(SummariesWanted),
    security(("key" = []), ("token" = [])),
    responses((status = 200, body = ResultPage)),
)]
async fn summaries(
    State(app): State<App>,
    credential: Credential,
    JobPath(id): JobPath,
    Query(wanted): Query<SummariesWanted>,
) -> Reply<ResultPage> {
    Ok(Json(
        app.services
            .engine
            .results
            .summaries(credential.to_read(id)?, id, wanted.after.as_deref())
            .await?,
    ))
}

/// Make a token that can only read this job, for a browser
#[utoipa::path(
    post,
    path = "/jobs/{id}/token",
    request_body = Option<TokenRequest>,
    responses((status = 200, body = TokenView)),
)]
async fn token(
    State(app): State<App>,
    caller: Caller,
    JobPath(id): JobPath,
    Fields(request): Fields<TokenRequest>,
) -> Reply<TokenView> {
    let tenant = app.services.engine.job_cache.read(caller.scope(), id).await?.value.origin.tenant;
    Ok(Json(app.services.auth.job_token(&caller, id, tenant, &request).await?))
}

/// Stop a job for good, and keep the answers that it has
#[utoipa::path(post, path = "/jobs/{id}/cancel", responses((status = 200, body = JobView)))]
async fn cancel(State(app): State<App>, caller: Caller, JobPath(id): JobPath) -> Reply<JobView> {
    log_action("cancel", &caller, app.services.engine.jobs.cancel(caller.scope(), id).await?)
}

/// Start no more of a job's calls
#[utoipa::path(post, path = "/jobs/{id}/pause", responses((status = 200, body = JobView)))]
async fn pause(State(app): State<App>, caller: Caller, JobPath(id): JobPath) -> Reply<JobView> {
    log_action("pause", &caller, app.services.engine.jobs.pause(caller.scope(), id).await?)
}

/// Go on with a paused job
#[utoipa::path(
    post,
    path = "/jobs/{id}/resume",
    request_body = Option<ResumeRequest>,
    responses((status = 200, body = JobView)),
)]
async fn resume(
    State(app): State<App>,
    caller: Caller,
    JobPath(id): JobPath,
    Fields(request): Fields<ResumeRequest>,
) -> Reply<JobView> {
    log_action(
        "resume",
        &caller,
        app.services.engine.jobs.resume(caller.scope(), id, &request).await?,
    )
}

/// Run a job's failed chunks again
#[utoipa::path(
    post,
    path = "/jobs/{id}/retry",
    request_body = Option<RetryRequest>,
    responses((status = 200, body = JobView)),
)]
async fn retry(
    State(app): State<App>,
    caller: Caller,
    JobPath(id): JobPath,
    Fields(request): Fields<RetryRequest>,
) -> Reply<JobView> {
    log_action(
        "retry",
        &caller,
        app.services.engine.jobs.retry(caller.scope(), id, &request).await?,
    )
}

/// Remove a job with its input and its answers
#[utoipa::path(delete, path = "/jobs/{id}", responses((status = 200, body = JobView)))]
async fn delete(State(app): State<App>, caller: Caller, JobPath(id): JobPath) -> Reply<JobView> {
    log_action("delete", &caller, app.services.engine.jobs.delete(caller.scope(), id).await?)
}

fn log_action(action: &str, caller: &Caller, job: JobView) -> Reply<JobView> {
    let key_id = caller.key.map(tracing::field::display);
    tracing::info!(job_id = %job.job_id, action, key_id, "job steered");
    Ok(Json(job))
}

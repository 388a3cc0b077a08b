//! Health, metrics and overviews, for load balancers, Prometheus and the dashboard.

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::auth::{Admin, Credential};
use super::error::{ApiError, Reply};
use super::extract::JobPath;
use super::{App, Routes};
use crate::domain::ChunkMap;
use crate::engine::{Activity, Scope};
use crate::service::{Caller, Overview};

pub fn routes() -> Routes {
    metrics_route()
        .routes(routes!(health))
        .routes(routes!(overview))
        .routes(routes!(activity))
        .routes(routes!(me))
        .routes(routes!(map))
}

pub fn metrics_route() -> Routes {
    Routes::new().routes(routes!(metrics))
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// Check that the server can read its storage
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = Health)))]
async fn health(State(app): State<App>) -> Reply<Health> {
    app.services.monitor.check_health().await?;
    Ok(Json(Health { status: "ok" }))
}

/// Get this process's figures in Prometheus's text format
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain")))]
async fn metrics(State(app): State<App>, _: Admin) -> Result<impl IntoResponse, ApiError> {
    let text = app.services.metrics.prometheus_text(app.services.monitor.queue_depths().await?);
    Ok(([("content-type", "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// Get each queue's backlog, and the limits of the models in use
#[utoipa::path(get, path = "/overview", responses((status = 200, body = Overview)))]
async fn overview(State(app): State<App>, _: Admin) -> Reply<Overview> {
    let activity = app.services.engine.activity.report(Scope::Everyone).await?;
    Ok(Json(app.services.monitor.overview(activity).await?))
}

/// Get the last 10 minutes' calls to each model: the tenant's or, for an admin, everyone's
#[utoipa::path(get, path = "/activity", responses((status = 200, body = Activity)))]
async fn activity(State(app): State<App>, caller: Caller) -> Reply<Activity> {
    Ok(Json(app.services.engine.activity.report(caller.scope()).await?))
}

#[derive(Serialize, ToSchema)]
struct Me {
    tenant: String,
    is_admin: bool,
    /// What a job gets if it names none.
    default_provider: String,
    default_model: Option<String>,
    /// All that are configured. The tenant may be limited to some of them.
    providers: Vec<String>,
    queues: Vec<String>,
}

/// Get the caller's tenant and role, and the names that its jobs can use
#[utoipa::path(get, path = "/me", responses((status = 200, body = Me)))]
async fn me(State(app): State<App>, caller: Caller) -> Json<Me> {
    let setup = app.services.setup();
    Json(Me {
        tenant: caller.tenant,
        is_admin: caller.is_admin,
        default_provider: setup.default_provider.clone(),
        default_model: setup.default_model.clone(),
        providers: setup.upstreams.keys().cloned().collect(),
        queues: setup.queues.clone(),
    })
}

/// Get the state of a job's chunks, in up to 200 cells
#[utoipa::path(
    get,
    path = "/jobs/{id}/map",
    security(("key" = []), ("token" = [])),
    responses((status = 200, body = ChunkMap)),
)]
async fn map(
    State(app): State<App>,
    credential: Credential,
    JobPath(id): JobPath,
) -> Reply<ChunkMap> {
    Ok(Json(
        app.services.engine.job_cache.read(credential.to_read(id)?, id).await?.value.chunk_map(),
    ))
}

//! The HTTP service: parse, call the engine, render. `serve` and Lambda mount the same router.

mod auth;
mod body;
mod dashboard;
mod dead_letters;
mod download;
mod error;
mod events;
mod extract;
mod jobs;
mod openai;
mod openapi;
mod operations;
mod origins;
mod runs;
mod server;
mod submit;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;

pub(crate) use self::error::{ApiError, ErrorBody};
pub(crate) use self::openai::refuse_itself_as_provider;
pub(crate) use self::origins::Origins;
pub(crate) use self::runs::RunRequest;
pub use self::server::serve;
pub(crate) use self::uploads::NewUpload;
use crate::engine::FairLimit;
use crate::ports::Presigner;
use crate::service::Services;

const UPLOAD_READERS: u32 = 6;
const UPLOAD_READERS_PER_TENANT: u32 = 2;

/// The default suits a server that anyone can reach.
#[derive(Clone, Default)]
pub struct Options {
    /// Only this machine can connect, so no key is needed until one has been made.
    pub is_loopback: bool,
    pub cors_origins: Origins,
    /// Such as `/Prod`. Every route answers with and without it.
    pub path_prefix: Option<String>,
    /// Event streams and `?wait=` end after this long, and clients resume.
    pub hold_time_max: Option<Duration>,
    /// Sends uploads straight to storage, not through this router.
    pub presigner: Option<Arc<dyn Presigner>>,
    /// Ends event streams and `?wait=`, so that the server can shut down.
    pub stopping: CancellationToken,
}

struct AppState {
    services: Arc<Services>,
    options: Options,
    body_memory: FairLimit,
    /// For the requests that read an upload, each of which keeps a thread busy.
    upload_readers: FairLimit,
}

type App = Arc<AppState>;
type Routes = OpenApiRouter<App>;

impl AppState {
    fn new(services: Arc<Services>, options: Options) -> App {
        let upload_readers = FairLimit::new(UPLOAD_READERS, UPLOAD_READERS_PER_TENANT);
        Arc::new(Self { services, options, body_memory: body::memory_limit(), upload_readers })
    }

    /// Completes when a request that is being held open has to be answered.
    async fn hold_time_ends(&self) {
        let limit = tokio::time::sleep(self.options.hold_time_max.unwrap_or(Duration::MAX));
        self.options.stopping.run_until_cancelled(limit).await;
    }
}

pub fn router(services: Arc<Services>, options: Options) -> Router {
    let app = AppState::new(services, options);
    let Options { is_loopback, cors_origins, path_prefix, .. } = &app.options;
    let routes = submit::routes()
        .merge(runs::routes())
        .merge(jobs::routes())
        .merge(download::routes())
        .merge(events::routes())
        .merge(uploads::routes())
        .merge(operations::routes())
        .merge(openai::routes())
        .merge(dead_letters::routes());
    let mut router = openapi::publish(routes, path_prefix.as_deref()).merge(dashboard::router());
    router = router.method_not_allowed_fallback(async || {
        let message =
            "this route does not take that method; /openapi.json lists those that it does";
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
    });
    if let Some(prefix) = path_prefix {
        // A nested `/` matches only the bare prefix, and Lambda gives it with a slash.
        let page = dashboard::page_route();
        router = router.clone().nest(prefix, router).route(&format!("{prefix}/"), page);
    }
    router =
        router.fallback(async || ApiError::not_found("no such route; /openapi.json lists them"));
    if let Some(cors) = cors_origins.layer() {
        router = router.layer(cors);
    }
    if *is_loopback {
        router = router.layer(from_fn_with_state(app.clone(), origins::refuse_other_sites));
    }
    router.with_state(app)
}

/// Only `/metrics`, for a worker.
pub(crate) fn metrics_router(services: Arc<Services>, options: Options) -> Router {
    Router::from(operations::metrics_route()).with_state(AppState::new(services, options))
}

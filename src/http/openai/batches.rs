//! `/v1/batches`.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use utoipa_axum::routes;

use super::Id;
use super::page::{Page, Paging};
use crate::engine::Repeat;
use crate::http::error::Reply;
use crate::http::extract::{Fields, Query, header, repeat};
use crate::http::{App, Routes};
use crate::service::{BatchId, BatchView, Caller, NewBatch};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_batch, list_batches))
        .routes(routes!(retrieve_batch))
        .routes(routes!(cancel_batch))
}

/// Create a batch
///
/// The same request again gives the same batch while that is unfinished, or if an SDK is retrying.
#[utoipa::path(
    post,
    path = "/v1/batches",
    request_body = NewBatch,
    responses((status = 200, body = BatchView)),
)]
async fn create_batch(
    State(app): State<App>,
    caller: Caller,
    headers: HeaderMap,
    Fields(batch): Fields<NewBatch>,
) -> Reply<BatchView> {
    // OpenAI's SDKs send no idempotency key, but this header shows that a request is a retry.
    let is_resent = header(&headers, "x-stainless-retry-count")?.is_some_and(|count| count != "0");
    let repeat = match repeat(&headers)? {
        Repeat::WhileUnfinished if is_resent => Repeat::Resent,
        repeat => repeat,
    };
    Ok(Json(app.services.openai_batches.create_batch(&caller.tenant, &batch, repeat).await?))
}

/// List batches, newest first
#[utoipa::path(
    get,
    path = "/v1/batches",
    params(Paging),
    responses((status = 200, body = Page<BatchView>)),
)]
async fn list_batches(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Reply<Page<BatchView>> {
    let limit = paging.limit(20, 100)?;
    let batches =
        app.services.openai_batches.batches(&caller.tenant, paging.after()?, limit + 1).await?;
    Ok(Json(Page::new(batches, limit, |batch| batch.id.clone())))
}

/// Retrieve a batch
#[utoipa::path(get, path = "/v1/batches/{id}", responses((status = 200, body = BatchView)))]
async fn retrieve_batch(
    State(app): State<App>,
    caller: Caller,
    Id(id): Id<BatchId>,
) -> Reply<BatchView> {
    Ok(Json(app.services.openai_batches.batch(&caller.tenant, id).await?))
}

/// Cancel a batch, and keep the results that it has
#[utoipa::path(post, path = "/v1/batches/{id}/cancel", responses((status = 200, body = BatchView)))]
async fn cancel_batch(
    State(app): State<App>,
    caller: Caller,
    Id(id): Id<BatchId>,
) -> Reply<BatchView> {
    Ok(Json(app.services.openai_batches.cancel_batch(&caller.tenant, id).await?))
}

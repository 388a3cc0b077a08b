//! The Batch APIs of OpenAI and Anthropic for the mock provider, with their documented limits.
//!
//! A batch runs its lines through the provider's live route, so prompts may carry the same faults.
//! Its results come back in a scrambled order.

mod anthropic;
mod openai;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::Value;

use super::provider::{Shared, complete};

/// The `caller` of a charge that was made in a batch.
pub const IN_BATCH: &str = "batch";

const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct BatchService {
    /// The routes answer 404.
    pub is_absent: bool,
    /// Each batch runs only this many lines, and then waits until this is cleared or it is canceled.
    pub hold_after: Option<usize>,
    /// The next batch runs only this many lines, and the rest expire.
    pub expire_after: Option<usize>,
    /// OpenAI's limit on queued input tokens, or Anthropic's on queued requests.
    pub queue_limit: Option<usize>,
    /// The next request whose method and path, without ids, are these takes effect, but its reply is
    /// this status, or with `None` never comes.
    pub lose_reply_to: Option<(&'static str, Option<u16>)>,
    pub files: BTreeMap<String, File>,
    /// Oldest first, with those that were refused or deleted.
    pub batches: Vec<Batch>,
    files_made: usize,
}

pub struct File {
    name: String,
    purpose: &'static str,
    content: Bytes,
}

#[derive(Default)]
pub struct Batch {
    pub id: String,
    pub requests: usize,
    pub phase: Phase,
    pub was_canceled: bool,
    pub is_deleted: bool,
    created_at: jiff::Timestamp,
    /// What it takes of the queue.
    weight: usize,
    /// How many lines were answered, had an error, and did not run.
    counts: [usize; 3],
    /// The fields that only one of the APIs has.
    details: Value,
    results: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Validating,
    Running,
    Ended,
    Refused,
}

/// A line's id, and its status and body if it ran.
type LineResult = (String, Option<(u16, Value)>);

impl BatchService {
    /// Whether no text of any batch is left.
    pub fn is_clean(&self) -> bool {
        self.files.is_empty()
            && self.batches.iter().all(|it| it.is_deleted || it.results.is_empty())
    }

    /// The sizes of the batches that were accepted.
    pub fn sizes(&self) -> Vec<usize> {
        let accepted = self.batches.iter().filter(|batch| batch.phase != Phase::Refused);
        accepted.map(|batch| batch.requests).collect()
    }

    fn find(&mut self, id: &str) -> Option<&mut Batch> {
        self.batches.iter_mut().find(|batch| batch.id == id && !batch.is_deleted)
    }

    fn has_room_for(&self, weight: usize) -> bool {
        let running = self.batches.iter().filter(|batch| batch.phase == Phase::Running);
        let queued: usize = running.map(|batch| batch.weight).sum();
        self.queue_limit.is_none_or(|limit| queued + weight <= limit)
    }

    /// Newest first, and whether there are more.
    fn page(&self, prefix: &str, after: Option<&String>, limit: usize) -> (Vec<&Batch>, bool) {
        let listed =
            self.batches.iter().rev().filter(|it| it.id.starts_with(prefix) && !it.is_deleted);
        let mut rest = listed
            .skip_while(|it| after.is_some_and(|after| it.id != *after))
            .skip(after.is_some().into());
        (rest.by_ref().take(limit).collect(), rest.next().is_some())
    }
}

pub(super) fn routes(shared: &Arc<Shared>) -> Router<Arc<Shared>> {
    let batches = openai::routes().merge(anthropic::routes());
    batches
        .route_layer(from_fn_with_state(shared.clone(), misbehave))
        .merge(anthropic::live_route())
}

async fn misbehave(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    if shared.batches.lock().is_absent {
        return StatusCode::NOT_FOUND.into_response();
    }
    let segments = request.uri().path().split('/').filter(|it| !it.contains(['_', '-']));
    let name = format!("{} {}", request.method(), Vec::from_iter(segments).join("/"));
    let response = next.run(request).await;
    let lost = shared.batches.lock().lose_reply_to.take_if(|(wanted, _)| *wanted == name);
    match lost {
        None => response,
        Some((_, Some(status))) => StatusCode::from_u16(status).unwrap().into_response(),
        Some((_, None)) => std::future::pending().await,
    }
}

fn has_unique_ids(lines: &[(String, Value)]) -> bool {
    lines.iter().map(|(id, _)| id).collect::<BTreeSet<_>>().len() == lines.len()
}

/// Runs the lines of the batch at `place`, which are requests for chat completions.
async fn run(
    shared: &Arc<Shared>,
    place: usize,
    mut lines: Vec<(String, Value)>,
) -> Vec<LineResult> {
    let expire_after = shared.batches.lock().expire_after.take();
    fastrand::Rng::with_seed(7).shuffle(&mut lines);
    let mut results = Vec::new();
    for (number, (id, request)) in lines.into_iter().enumerate() {
        let runs = loop {
            let (is_canceled, is_held) = {
                let service = shared.batches.lock();
                (
                    service.batches[place].was_canceled,
                    service.hold_after.is_some_and(|it| number >= it),
                )
            };
            if is_canceled || !is_held {
                break !is_canceled && expire_after.is_none_or(|most| number < most);
            }
            tokio::time::sleep(TICK).await;
        };
        results.push((
            id,
            if runs { Some(call(shared, request, Some(IN_BATCH)).await) } else { None },
        ));
    }
    tokio::time::sleep(TICK).await;
    results
}

async fn call(shared: &Arc<Shared>, request: Value, caller: Option<&str>) -> (u16, Value) {
    let headers = caller.map(|caller| ("x-caller".parse().unwrap(), caller.parse().unwrap()));
    let response =
        complete(State(shared.clone()), HeaderMap::from_iter(headers), request.into()).await;
    let status = response.status().as_u16();
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
    (status, serde_json::from_slice(&body).unwrap_or_default())
}

fn counts(results: &[LineResult]) -> [usize; 3] {
    let statuses = || results.iter().filter_map(|(_, reply)| Some(reply.as_ref()?.0));
    let (ran, answered) = (statuses().count(), statuses().filter(|status| *status == 200).count());
    [answered, ran - answered, results.len() - ran]
}

fn json_lines(lines: impl Iterator<Item = Value>) -> Bytes {
    lines.map(|line| format!("{line}\n")).collect::<String>().into()
}

//! A job's one stream of updates, as server-sent events and over a WebSocket.

use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::HeaderMap;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::auth::Credential;
use super::error::ApiError;
use super::extract::{JobPath, Query, header};
use super::{App, Routes};
use crate::domain::JobId;
use crate::engine::{Cursor, Delta, JobView, Order, ResultView, Update};

/// Well within the minute after which proxies tend to drop a silent connection.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// A client sends only pings and a close frame.
const INCOMING_BYTES_MAX: usize = 1024;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(events)).routes(routes!(websocket))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Start {
    order: Option<Order>,
    /// The id of the last event that was received.
    after: Option<String>,
    /// Also send the next result's text while it is generated, if the worker is in this process.
    #[serde(default)]
    deltas: bool,
}

#[derive(Serialize)]
struct Event {
    event: &'static str,
    /// Only a result has one, since nothing else is stored.
    id: Option<String>,
    data: Data,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Data {
    Result(Box<ResultView>),
    Job(Box<JobView>),
    Delta(Delta),
}

const END: &str = "end";

fn events_of(update: Update) -> Vec<Event> {
    let about = |event, job| vec![Event { event, id: None, data: Data::Job(job) }];
    let result = |(cursor, result): (Cursor, ResultView)| Event {
        event: "result",
        id: Some(cursor.to_string()),
        data: Data::Result(Box::new(result)),
    };
    match update {
        Update::Results(batch) => batch.into_iter().map(result).collect(),
        Update::Delta(delta) => vec![Event { event: "delta", id: None, data: Data::Delta(delta) }],
        Update::Progress(job) => about("progress", job),
        Update::End(job) => about(END, job),
    }
}

/// On an error the stream just stops. The client then reconnects, and gets the error if it
/// persists.
async fn follow(
    app: App,
    credential: Credential,
    id: JobId,
    start: Start,
) -> Result<BoxStream<'static, Event>, ApiError> {
    let cursor = Cursor::resuming(start.order, start.after.as_deref())?;
    let (results, scope) = (&app.services.engine.results, credential.to_read(id)?);
    let updates = match start.deltas {
        true => results.follow_with_deltas(scope, id, cursor).await?,
        false => results.follow(scope, id, cursor).await?,
    };
    let cut_short = async move {
        tokio::select! {
            () = app.hold_time_ends() => {}
            () = credential.until_invalid(&app.services) => {}
        }
    };
    let updates = updates.take_until(cut_short).filter_map(|update| future::ready(update.ok()));
    Ok(updates.flat_map(|update| stream::iter(events_of(update))).boxed())
}

/// Follow a job as server-sent events
///
/// `result` carries a result, `progress` and `end` the job, and `delta` more text of the next
/// result. A stream that stops before `end` resumes from `Last-Event-ID`.
#[utoipa::path(
    get,
    path = "/jobs/{id}/events",
    params(Start, ("Last-Event-ID" = Option<String>, Header, description = "Overrides `after`")),
    security(("key" = []), ("token" = [])),
    responses((status = 200, content_type = "text/event-stream")),
)]
async fn events(
    State(app): State<App>,
    credential: Credential,
    JobPath(id): JobPath,
    Query(start): Query<Start>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let last = header(&headers, "last-event-id")?.filter(|last| !last.is_empty());
    let after = last.map(str::to_owned).or(start.after);
    let events = follow(app, credential, id, Start { after, ..start }).await?.map(|event| {
        let frame = sse::Event::default().event(event.event);
        event.id.into_iter().fold(frame, sse::Event::id).json_data(event.data)
    });
    // Proxies must neither collect events nor compress them, which would also hold them back.
    let unbuffered = [("x-accel-buffering", "no"), ("cache-control", "no-cache, no-transform")];
    let events = Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    Ok((unbuffered, events).into_response())
}

/// Follow a job over a WebSocket
///
/// Each message is `{"event", "id", "data"}`, as in the server-sent events.
#[utoipa::path(
    get,
    path = "/jobs/{id}/ws",
    params(Start),
    security(("key" = []), ("token" = [])),
    responses((status = 101, description = "The WebSocket is open")),
)]
async fn websocket(
    State(app): State<App>,
    credential: Credential,
    JobPath(id): JobPath,
    Query(start): Query<Start>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, ApiError> {
    let events = follow(app, credential, id, start).await?;
    let upgrade = upgrade.map_err(|refusal| {
        ApiError::invalid(format!("{refusal}; use a WebSocket client, or the events route"))
    })?;
    let upgrade = upgrade
        .read_buffer_size(INCOMING_BYTES_MAX)
        .max_frame_size(INCOMING_BYTES_MAX)
        .max_message_size(INCOMING_BYTES_MAX);
    // An error means that the client has gone.
    Ok(upgrade.on_upgrade(async |socket| drop(send_events(events, socket).await)))
}

async fn send_events(
    mut events: BoxStream<'static, Event>,
    mut socket: WebSocket,
) -> Result<(), axum::Error> {
    let mut code = close_code::AGAIN;
    loop {
        let message = tokio::select! {
            event = events.next() => {
                let Some(event) = event else { break };
                if event.event == END {
                    code = close_code::NORMAL;
                }
                Message::text(serde_json::to_string(&event).map_err(axum::Error::new)?)
            }
            heard = socket.recv() => match heard.transpose()? {
                Some(_) => continue,
                None => return Ok(()),
            },
            () = tokio::time::sleep(KEEP_ALIVE) => Message::Ping(Default::default()),
        };
        socket.send(message).await?;
    }
    socket.send(Message::Close(Some(CloseFrame { code, reason: Default::default() }))).await?;
    // Closing with something unread would reset the connection, and lose the last events.
    let goodbye = async { while let Some(Ok(_)) = socket.recv().await {} };
    tokio::time::timeout(KEEP_ALIVE, goodbye).await.map_err(axum::Error::new)
}

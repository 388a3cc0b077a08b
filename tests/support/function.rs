//! The binary as a Lambda function, under a Runtime API whose events and deadlines a test chooses.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use bytes::Bytes;
use promptmill::ports::{Delivery, Ports, Receive};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::{Mutex, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::aws::{Endpoint, Proxy};
use super::{PATIENCE, Rig, Running};

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

struct Invocations {
    events: Mutex<mpsc::UnboundedReceiver<(Value, Duration)>>,
    outcomes: mpsc::UnboundedSender<Result<Bytes, String>>,
}

pub struct Function {
    pub process: Running,
    /// Sees this function's calls, and no others.
    pub proxy: Proxy,
    events: mpsc::UnboundedSender<(Value, Duration)>,
    outcomes: mpsc::UnboundedReceiver<Result<Bytes, String>>,
    _runtime_api: AbortOnDropHandle<std::io::Result<()>>,
}

impl Function {
    pub fn start(rig: &Rig, handler: &str) -> Self {
        let ((events, waiting), (ended, outcomes)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let router = Router::new()
            .route("/2018-06-01/runtime/invocation/next", get(next))
            .route("/2018-06-01/runtime/invocation/{id}/{outcome}", post(end))
            .with_state(Arc::new(Invocations { events: Mutex::new(waiting), outcomes: ended }));
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let proxy = Proxy::start(Endpoint::ministack());

        let mut command = rig.command("");
        command.env("LAMBDA_TASK_ROOT", rig.path("")).envs([
            ("_HANDLER", handler),
            ("PROMPTMILL_BUCKET", &rig.stack.as_ref().unwrap().bucket()),
            ("AWS_ENDPOINT_URL", proxy.endpoint().url()),
            ("AWS_LAMBDA_RUNTIME_API", &listener.local_addr().unwrap().to_string()),
            ("AWS_LAMBDA_FUNCTION_NAME", handler),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ]);
        let server = RUNTIME.spawn(axum::serve(listener, router).into_future());
        let process = rig.spawn(&mut command);
        Self { process, proxy, events, outcomes, _runtime_api: AbortOnDropHandle::new(server) }
    }

    /// Starts an invocation that may last for `time`.
    pub fn begin(&self, event: Value, time: Duration) {
        self.events.send((event, time)).unwrap();
    }

    /// Waits for the invocation's response, or its error.
    pub fn outcome(&mut self) -> Result<Bytes, String> {
        let outcome = async { tokio::time::timeout(PATIENCE, self.outcomes.recv()).await };
        RUNTIME.block_on(outcome).expect("the function did not return").unwrap()
    }

    #[track_caller]
    pub fn response(&mut self) -> Value {
        serde_json::from_slice(&self.outcome().unwrap()).unwrap()
    }

    /// With as much time as Lambda ever gives.
    #[track_caller]
    pub fn invoke(&mut self, event: Value) -> Value {
        self.begin(event, Duration::from_secs(900));
        self.response()
    }
}

async fn next(State(invocations): State<Arc<Invocations>>) -> impl IntoResponse {
    let (event, time) = invocations.events.lock().await.recv().await.ok_or(StatusCode::GONE)?;
    let deadline = (SystemTime::now() + time).duration_since(UNIX_EPOCH).unwrap().as_millis();
    let headers = [
        ("lambda-runtime-aws-request-id", deadline.to_string()),
        ("lambda-runtime-deadline-ms", deadline.to_string()),
    ];
    Ok::<_, StatusCode>((headers, event.to_string()))
}

async fn end(
    State(invocations): State<Arc<Invocations>>,
    Path((_, outcome)): Path<(String, String)>,
    body: Bytes,
) -> StatusCode {
    let outcome =
        if outcome == "response" { Ok(body) } else { Err(String::from_utf8_lossy(&body).into()) };
    invocations.outcomes.send(outcome).ok();
    StatusCode::ACCEPTED
}

/// What API Gateway makes of a request. `route` is a method and a path, such as `GET /jobs`.
pub fn gateway_event(route: &str, key: Option<&str>, body: &str) -> Value {
    let (method, path) = route.split_once(' ').unwrap();
    let mut headers = json!({"host": "gateway.test"});
    if let Some(key) = key {
        headers["authorization"] = format!("Bearer {key}").into();
    }
    let context = json!({"stage": "Prod", "httpMethod": method, "requestTimeEpoch": 0});
    json!({"httpMethod": method, "path": path, "headers": headers, "body": body, "requestContext": context})
}

impl Rig {
    /// Uses the stack behind the back of every proxy.
    pub fn with_ports<T>(&self, act: impl AsyncFnOnce(Ports) -> T) -> T {
        let name = &self.env["PROMPTMILL_STACK"];
        RUNTIME.block_on(async { act(Endpoint::ministack().stack(name).await.ports()).await })
    }

    /// Waits for `count` messages of the default queue, and hides them as Lambda would. The id of
    /// each is its place in the event.
    pub fn sqs_event(&self, count: usize) -> Value {
        let deliveries = self.with_ports(async |ports| {
            let mut deliveries = Vec::new();
            while deliveries.len() < count {
                let (max, lease) = (count - deliveries.len(), Duration::from_secs(900));
                let options = Receive { max, lease, wait: PATIENCE, stop: Default::default() };
                let more = ports.queue.receive("default", options).await.unwrap();
                assert!(!more.is_empty(), "only {} of {count} messages came", deliveries.len());
                deliveries.extend(more);
            }
            deliveries
        });
        self.sqs_event_of(deliveries)
    }

    pub fn sqs_event_of(&self, deliveries: Vec<Delivery>) -> Value {
        let arn = format!("arn:aws:sqs:us-east-1:0:{}-default", self.env["PROMPTMILL_STACK"]);
        let records = deliveries.into_iter().enumerate().map(|(id, message)| {
            let count = if message.is_redelivery { "2" } else { "1" };
            json!({
                "messageId": id.to_string(), "receiptHandle": message.receipt.0, "body": message.body,
                "attributes": {"ApproximateReceiveCount": count}, "eventSourceARN": arn,
            })
        });
        json!({"Records": records.collect::<Vec<_>>()})
    }
}

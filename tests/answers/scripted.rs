//! A provider whose every byte the test decides, for what the shared mock does not do.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{Rig, eventually};

pub struct Scripted {
    /// Each request's path and body.
    pub heard: Arc<Mutex<Vec<(String, String)>>>,
    _runtime: Runtime,
}

impl Scripted {
    /// Takes the place of the rig's provider.
    pub fn start(
        rig: &mut Rig,
        reply: impl Fn(&str, Value) -> Response + Send + Sync + 'static,
    ) -> Self {
        let (heard, reply) = (Arc::new(Mutex::new(Vec::new())), Arc::new(reply));
        let log = heard.clone();
        let post = axum::routing::post(async move |uri: Uri, body: String| {
            let request = serde_json::from_str(&body).unwrap();
            log.lock().push((uri.path().to_owned(), body));
            reply(uri.path(), request)
        });
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        rig.set("OPENAI_BASE_URL", &format!("http://{}/v1", listener.local_addr().unwrap()));
        runtime.spawn(
            axum::serve(
                listener,
                Router::new().route("/v1/{*path}", post.layer(DefaultBodyLimit::disable())),
            )
            .into_future(),
        );
        Self { heard, _runtime: runtime }
    }
}

/// A provider whose streams the test writes by hand.
pub struct Puppet {
    calls: Arc<Mutex<Vec<(String, Stream)>>>,
    _provider: Scripted,
}

impl Puppet {
    pub fn start(rig: &mut Rig) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let open = calls.clone();
        let provider = Scripted::start(rig, move |_, request| {
            if request["stream"] != true {
                return completion("not streamed");
            }
            let (stream, events) = unbounded();
            let prompt = request["messages"][0]["content"].as_str().unwrap().to_owned();
            open.lock().push((prompt, Stream(stream)));
            let body = Body::from_stream(events.map(Ok::<_, Infallible>));
            ([("content-type", "text/event-stream")], body).into_response()
        });
        Self { calls, _provider: provider }
    }

    /// The next call with this prompt.
    #[track_caller]
    pub fn call(&self, prompt: &str) -> Stream {
        eventually(&format!("`{prompt}` is streamed"), || {
            let mut calls = self.calls.lock();
            calls.iter().position(|(asked, _)| asked == prompt).map(|at| calls.remove(at).1)
        })
    }
}

/// Dropping it cuts the answer off.
pub struct Stream(UnboundedSender<String>);

impl Stream {
    pub fn say(&self, text: &str) {
        self.send(json!({"delta": {"content": text}}));
    }

    pub fn finish(self, text: &str) {
        self.send(json!({"delta": {"content": text}, "finish_reason": "stop"}));
    }

    fn send(&self, choice: Value) {
        self.0.unbounded_send(format!("data: {}\n\n", json!({"choices": [choice]}))).unwrap();
    }
}

pub fn completion(text: &str) -> Response {
    let choice = json!({"message": {"content": text}, "finish_reason": "stop"});
    axum::Json(json!({"choices": [choice]})).into_response()
}

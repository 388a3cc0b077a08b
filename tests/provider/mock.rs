//! A loopback server that answers every POST with scripted bytes, and keeps what it was sent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use promptmill::domain::{Failure, Outcome};
use promptmill::provider::{Endpoint, Kind, Reply, Request};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

pub const KEY: &str = "sk-canary/7f3a";

#[derive(Clone)]
pub struct Script {
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Script {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string().into_bytes() }
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Promises more bytes than it sends.
    pub fn cut(self) -> Self {
        let promised = self.body.len() + 1;
        self.header("content-length", promised)
    }

    async fn play(&self, socket: &mut TcpStream) -> std::io::Result<()> {
        let mut head = format!("HTTP/1.1 {} Scripted\r\nconnection: close\r\n", self.status);
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        socket.write_all(format!("{head}\r\n").as_bytes()).await?;
        socket.write_all(&self.body).await
    }
}

#[derive(Clone, Debug)]
pub struct Received {
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Received {
    async fn read(socket: &mut TcpStream) -> Self {
        let mut reader = BufReader::new(socket);
        let mut lines = (&mut reader).lines();
        let start = lines.next_line().await.unwrap().unwrap();
        let target = start.split(' ').nth(1).unwrap().to_owned();
        let mut headers = HashMap::new();
        while let Some((name, value)) = lines.next_line().await.unwrap().unwrap().split_once(": ") {
            headers.insert(name.to_owned(), value.to_owned());
        }
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        reader.read_exact(&mut body).await.unwrap();
        Self { target, headers, body }
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Mock {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    _server: AbortOnDropHandle<()>,
}

impl Mock {
    pub async fn start(script: Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&received);
        let server = tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let request = Received::read(&mut socket).await;
                log.lock().unwrap().push(request);
                // The client may hang up early; its outcome is what the test judges.
                let _ = script.play(&mut socket).await;
            }
        });
        Self { url, received, _server: AbortOnDropHandle::new(server) }
    }

    pub fn endpoint(&self, kind: Kind) -> Endpoint {
        let base_url = Some(format!("{}/v1", self.url));
        Endpoint { kind, base_url, api_key: Some(KEY.into()), ..Endpoint::default() }
    }

    pub fn calls(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// The one call that was made.
    pub fn call(&self) -> Received {
        let mut calls = self.calls();
        assert_eq!(calls.len(), 1, "{calls:?}");
        calls.remove(0)
    }
}

pub fn hello() -> Request<'static> {
    Request::new("small", "Hello")
}

/// What one call comes to when the server plays `script`. Also checks that it is not repeated.
pub async fn reply_to(kind: Kind, script: Script) -> Reply {
    let mock = Mock::start(script).await;
    let reply = mock.endpoint(kind).connect().unwrap().call(hello()).await;
    mock.call();
    reply
}

pub fn failure(outcome: &Outcome) -> &Failure {
    match outcome {
        Outcome::Answer { .. } => panic!("expected a failure: {outcome:?}"),
        Outcome::Throttled { failure, .. }
        | Outcome::Transient { failure, .. }
        | Outcome::Blocked(failure)
        | Outcome::Permanent { failure, .. } => failure,
    }
}

/// The class of an outcome and its code, such as `blocked invalid_api_key`.
pub fn verdict(outcome: &Outcome) -> String {
    let class = match outcome {
        Outcome::Answer { .. } => return "answer".into(),
        Outcome::Throttled { .. } => "throttled",
        Outcome::Transient { maybe_billed: false, .. } => "transient",
        Outcome::Transient { maybe_billed: true, .. } => "transient billed",
        Outcome::Blocked(_) => "blocked",
        Outcome::Permanent { .. } => "permanent",
    };
    format!("{class} {}", failure(outcome).code)
}

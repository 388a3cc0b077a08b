//! A `promptmill serve` process, and a blocking client for it.

use std::ops::Deref;
use std::sync::LazyLock;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{PATIENCE, Rig, Running, eventually};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, future).await.expect("no answer") })
}

/// Serves `router` on loopback for as long as the tests run, and returns its URL.
pub fn host(router: axum::Router) -> String {
    let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(axum::serve(listener, router).into_future());
    url
}

pub struct Server {
    pub process: Running,
    client: Client,
}

impl Server {
    pub fn start(rig: &Rig) -> Self {
        Self::with(rig, "--listen 127.0.0.1:0")
    }

    pub fn without_worker(rig: &Rig) -> Self {
        Self::with(rig, "--listen 127.0.0.1:0 --no-worker")
    }

    pub fn with(rig: &Rig, flags: &str) -> Self {
        let process = rig.start(&format!("serve {flags}"));
        Self { client: Client::once_listening(&process), process }
    }

    /// Kills it without warning, and starts another on the same port.
    pub fn crash_and_restart(self, rig: &Rig) -> Self {
        let flags = format!("--listen {} --lease 2", self.address());
        drop(self);
        Self::with(rig, &flags)
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    headers: HeaderMap,
    http: reqwest::Client,
}

impl Client {
    pub fn of(url: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap();
        Self { url: url.into(), headers: HeaderMap::new(), http }
    }

    /// Of a `promptmill serve`, whose log gives its address.
    pub fn once_listening(server: &Running) -> Self {
        Self::of(&eventually("the server listens", || {
            let logged = |line| serde_json::from_str::<Value>(line).ok();
            let log = server.stderr();
            log.lines().find_map(|line| Some(logged(line)?["url"].as_str()?.to_owned()))
        }))
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    pub fn header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name, value.parse().unwrap());
        client
    }

    pub fn key(&self, key: &str) -> Self {
        self.header("authorization", &format!("Bearer {key}"))
    }

    /// `route` is a method and a path, such as `GET /jobs`.
    pub fn request(&self, route: &str) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        self.http.request(method, format!("{}{path}", self.url)).headers(self.headers.clone())
    }

    pub fn send(&self, route: &str, body: impl Into<reqwest::Body>) -> Answer {
        self.try_send(route, body).unwrap()
    }

    pub fn try_send(&self, route: &str, body: impl Into<reqwest::Body>) -> reqwest::Result<Answer> {
        block_on(async {
            let response = self.request(route).body(body).send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
            Ok(Answer { status, headers, body })
        })
    }

    pub fn call(&self, route: &str) -> Answer {
        self.send(route, "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Answer {
        self.send(&format!("POST {path}"), body.to_string())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}")).is(200)
    }

    /// Returns the new job's path.
    #[track_caller]
    pub fn submit(&self, body: &Value) -> String {
        format!("/jobs/{}", text(&self.post("/jobs", body).is(202)["job_id"]))
    }

    #[track_caller]
    pub fn submit_items(&self, items: &[impl AsRef<str>]) -> String {
        self.submit(&json!({"items": items.iter().map(AsRef::as_ref).collect::<Vec<_>>()}))
    }

    #[track_caller]
    pub fn at_rest(&self, job: &str) -> Value {
        self.get(&format!("{job}?wait={}", PATIENCE.as_secs() - 1))
    }

    #[track_caller]
    pub fn job_when(&self, job: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || Some(self.get(job)).filter(&holds))
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Answer {
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// An error in the documented shape, whose message has these words.
    #[track_caller]
    pub fn refuses(self, status: u16, words: &str) {
        let body = self.is(status);
        assert!(body["error"]["code"].is_string(), "{body}");
        assert!(text(&body["error"]["message"]).contains(words), "no `{words}` in {body}");
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// One field of each item.
#[track_caller]
pub fn column(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

pub fn is_on_aws(rig: &Rig) -> bool {
    rig.env.contains_key("PROMPTMILL_BACKEND")
}

/// `flags` are the tenant, and perhaps `--admin`.
#[track_caller]
pub fn new_key(rig: &Rig, flags: &str) -> String {
    rig.run(&format!("keys create --tenant {flags}")).exits(0).stdout.trim().to_owned()
}

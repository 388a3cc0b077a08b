//! A loopback proxy in front of an emulator: it enforces AWS's limits, injects faults and bills.

use std::collections::{HashMap, VecDeque};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::request::Parts;
use axum::response::IntoResponse;
use bytes::Bytes;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::call::{Call, Reply, unframed};
use super::ledger::{Ledger, Usage};
use super::{Endpoint, Fault, Permission, limits};

/// Stops when dropped.
pub struct Proxy {
    endpoint: Endpoint,
    upstream: Arc<Upstream>,
    _running: DropGuard,
}

impl Proxy {
    /// It has a thread of its own, so a test may block on a child process or pause its clock.
    pub fn start(emulator: Endpoint) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());

        // An emulator may close an idle connection just as it is reused, which would be a fault
        // that no test asked for.
        let http = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
        let upstream = Arc::new(Upstream {
            emulator,
            http: http.tls_certs_only([]).build().unwrap(),
            faults: Mutex::default(),
            ledger: Mutex::default(),
            in_flight: Arc::default(),
        });
        let router = Router::new().fallback(handle).layer(DefaultBodyLimit::disable());
        let router = router.with_state(upstream.clone());
        let stop = CancellationToken::new();
        let running = stop.clone().drop_guard();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(stop.run_until_cancelled(async {
                axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await
            }))
        });
        Self { endpoint: Endpoint::parse(&endpoint).unwrap(), upstream, _running: running }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The next calls to `action`, such as `PutItem`, each meet one of `faults`, in order.
    pub fn inject(&self, action: &str, faults: impl IntoIterator<Item = Fault>) {
        self.upstream.faults.lock().unwrap().entry(action.to_owned()).or_default().extend(faults);
    }

    /// How many injected faults no call has met yet.
    pub fn faults_left(&self) -> usize {
        self.upstream.faults.lock().unwrap().values().map(VecDeque::len).sum()
    }

    /// What was used since this was last called.
    pub fn take_usage(&self) -> Usage {
        std::mem::take(&mut self.upstream.ledger.lock().unwrap().usage)
    }
}

pub struct Upstream {
    emulator: Endpoint,
    http: reqwest::Client,
    faults: Mutex<HashMap<String, VecDeque<Fault>>>,
    ledger: Mutex<Ledger>,
    /// Each call holds a clone until it is answered or abandoned.
    in_flight: Arc<()>,
}

impl Upstream {
    pub async fn forward(&self, call: &Call) -> Reply {
        let url = format!("{}{}", self.emulator.url(), call.path_and_query);
        let request = self.http.request(call.method.clone(), url).body(call.body());
        let response = request.headers(unframed(call.headers.clone())).send().await.unwrap();
        let (status, headers) = (response.status(), unframed(response.headers().clone()));
        let reply = Reply { status, headers, body: response.bytes().await.unwrap() };
        self.ledger.lock().unwrap().bill(call, &reply);
        reply
    }

    fn admit(&self, call: &Call) -> Arc<()> {
        let ticket = self.in_flight.clone();
        let usage = &mut self.ledger.lock().unwrap().usage;
        *usage.calls.entry(call.action.clone()).or_default() += 1;
        usage.permissions.extend(Permission::needed_for(call));
        usage.most_in_flight = usage.most_in_flight.max(Arc::strong_count(&ticket) - 1);
        ticket
    }

    fn next_fault(&self, call: &Call) -> Fault {
        let mut faults = self.faults.lock().unwrap();
        faults.get_mut(&call.action).and_then(VecDeque::pop_front).unwrap_or(Fault::None)
    }
}

async fn handle(
    State(upstream): State<Arc<Upstream>>,
    parts: Parts,
    body: Bytes,
) -> impl IntoResponse {
    let call = Call::new(parts, body);
    let _ticket = upstream.admit(&call);
    let reply = match limits::refusal(&call) {
        Some(refusal) => refusal,
        None => upstream.next_fault(&call).answer(call, &upstream).await,
    };
    (reply.status, reply.headers, reply.body)
}

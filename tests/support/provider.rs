//! An OpenAI-style provider on loopback that echoes the last message and keeps the bill.
//!
//! A prompt may carry a fault:
//!
//! | Marker | Effect |
//! |---|---|
//! | `<<hold>>` | no answer until [`MockProvider::release`] |
//! | `<<sleep:MS>>` | answers late |
//! | `<<status:CODE>>`, `<<status:CODE:N>>` | that status, always or for the first N calls |
//! | `<<bare:CODE>>` | that status, with an empty body |
//! | `<<error200:CODE:N>>` | a 200 that holds an error, for the first N calls |
//! | `<<length>>` | cut off, unless `max_tokens` is 1,000 or more |
//! | `<<new_name>>` | refuses `max_tokens`, as OpenAI's reasoning models do |
//! | `<<tool>>` | calls the first tool, with the prompt as its `text` |

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::batches::{self, BatchService};

/// How the provider behaves towards every prompt.
#[derive(Clone, Default)]
pub struct Mood {
    pub latency: Duration,
    /// Refuses every call with this status and error code.
    pub down: Option<(u16, &'static str)>,
    /// Answers this many calls before `down` applies.
    pub down_after: usize,
    /// Ignores the faults in prompts.
    pub healed: bool,
    /// Makes the answer from the request, in place of the echo.
    pub answer: Option<fn(&Value) -> String>,
    /// Ends each answer in ` #N`, the place of its call in [`Ledger::charges`].
    pub numbers_answers: bool,
}

/// One billed call.
#[derive(Clone, Debug)]
pub struct Charge {
    pub prompt: String,
    /// The request's `x-caller` header.
    pub caller: Option<String>,
    pub at: Instant,
}

/// Probes, which ask for one token, are counted apart.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub requests: Vec<Value>,
    pub asked: HashMap<String, usize>,
    pub billed: BTreeMap<String, usize>,
    pub charges: Vec<Charge>,
    pub probes: usize,
    pub in_flight: usize,
    pub peak: usize,
}

impl Ledger {
    pub fn calls(&self) -> usize {
        self.requests.len()
    }

    pub fn billed_calls(&self) -> usize {
        self.charges.len()
    }

    pub fn billed_twice(&self) -> usize {
        self.billed_calls() - self.billed.len()
    }
}

pub(super) struct Shared {
    pub batches: Mutex<BatchService>,
    mood: Mutex<Mood>,
    ledger: Mutex<Ledger>,
    released: watch::Sender<bool>,
}

pub struct MockProvider {
    /// Ends in `/v1`.
    pub url: String,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

impl MockProvider {
    pub fn start() -> Self {
        let shared = Arc::new(Shared {
            batches: Mutex::default(),
            mood: Mutex::default(),
            ledger: Mutex::default(),
            released: watch::Sender::new(false),
        });
        let router = Router::new()
            .route("/v1/chat/completions", post(complete))
            .merge(batches::routes(&shared));
        let router = router.layer(DefaultBodyLimit::disable()).with_state(shared.clone());

        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        runtime.spawn(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
        });
        Self { url, shared, runtime: Some(runtime) }
    }

    pub fn mood(&self) -> MutexGuard<'_, Mood> {
        self.shared.mood.lock()
    }

    pub fn batches(&self) -> MutexGuard<'_, BatchService> {
        self.shared.batches.lock()
    }

    pub fn ledger(&self) -> Ledger {
        self.shared.ledger.lock().clone()
    }

    /// Lets every `<<hold>>` answer, from now on.
    pub fn release(&self) {
        self.shared.released.send_replace(true);
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Ledger) -> bool) {
        super::until(what, || holds(&self.shared.ledger.lock()));
    }
}

impl Drop for MockProvider {
    /// A plain drop would panic inside an async test.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

struct InFlight(Arc<Shared>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.ledger.lock().in_flight -= 1;
    }
}

pub(super) async fn complete(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let prompt =
        request["messages"].as_array().and_then(|messages| messages.last()?["content"].as_str());
    let (prompt, mood) = (prompt.unwrap_or_default().to_owned(), shared.mood.lock().clone());
    let marker = prompt
        .split_once("<<")
        .and_then(|(_, rest)| rest.split_once(">>"))
        .filter(|_| !mood.healed);
    let fault: Vec<&str> = marker.map_or(Vec::new(), |(marker, _)| marker.split(':').collect());
    let number = |at: usize| fault.get(at).map_or(usize::MAX, |number| number.parse().unwrap());

    let (_in_flight, charge) = {
        let mut ledger = shared.ledger.lock();
        let is_probe = request["max_tokens"] == 1;
        let nth = if is_probe {
            ledger.probes += 1;
            0
        } else {
            ledger.requests.push(request.clone());
            *ledger.asked.entry(prompt.clone()).and_modify(|asked| *asked += 1).or_insert(1)
        };
        match (mood.down.filter(|_| ledger.billed_calls() >= mood.down_after), fault.first()) {
            (Some((status, code)), _) => return refusal(status, json!(code)),
            (_, Some(&"status")) if nth <= number(2) => {
                return refusal(number(1) as u16, Value::Null);
            }
            (_, Some(&"bare")) => {
                return StatusCode::from_u16(number(1) as u16).unwrap().into_response();
            }
            (_, Some(&"error200")) if nth <= number(2) => return refusal(200, json!(number(1))),
            (_, Some(&"new_name")) if request.get("max_tokens").is_some() => {
                return refusal(400, json!("unsupported parameter: max_tokens"));
            }
            _ if is_probe => return answer(&request, "", "Hi", "length"),
            _ => {}
        }
        *ledger.billed.entry(prompt.clone()).or_default() += 1;
        let caller = headers.get("x-caller").map(|caller| caller.to_str().unwrap().to_owned());
        ledger.charges.push(Charge { prompt: prompt.clone(), caller, at: Instant::now() });
        ledger.in_flight += 1;
        ledger.peak = ledger.peak.max(ledger.in_flight);
        (InFlight(shared.clone()), ledger.charges.len() - 1)
    };

    match fault.first() {
        Some(&"hold") => drop(shared.released.subscribe().wait_for(|released| *released).await),
        Some(&"sleep") => tokio::time::sleep(Duration::from_millis(number(1) as u64)).await,
        _ if mood.latency.is_zero() => {}
        _ => tokio::time::sleep(mood.latency).await,
    }
    if fault.first() == Some(&"tool") {
        return tool_call(&request, &prompt);
    }
    let is_cut =
        fault.first() == Some(&"length") && request["max_tokens"].as_u64().unwrap_or(0) < 1000;
    let text = mood.answer.map_or_else(|| prompt.clone(), |answer| answer(&request));
    let text = if mood.numbers_answers { format!("{text} #{charge}") } else { text };
    answer(&request, &prompt, &text, if is_cut { "length" } else { "stop" })
}

fn refusal(status: u16, code: Value) -> Response {
    let error = json!({"error": {"message": format!("simulated {status}"), "code": code}});
    (StatusCode::from_u16(status).unwrap(), Json(error)).into_response()
}

fn tool_call(request: &Value, prompt: &str) -> Response {
    let arguments = json!({"text": prompt}).to_string();
    let function = json!({"name": request["tools"][0]["function"]["name"], "arguments": arguments});
    let calls = json!([{"id": "call_1", "type": "function", "function": function}]);
    let choice = json!({"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"});
    Json(json!({"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 9}}))
        .into_response()
}

/// A token is four bytes.
fn answer(request: &Value, prompt: &str, text: &str, finish: &str) -> Response {
    let usage = json!({"prompt_tokens": prompt.len().div_ceil(4), "completion_tokens": text.len().div_ceil(4)});
    if request["stream"] != true {
        let choice = json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish});
        let body = json!({"object": "chat.completion", "model": request["model"], "choices": [choice], "usage": usage});
        return Json(body).into_response();
    }
    let deltas =
        text.split_inclusive(' ').map(|word| json!({"choices": [{"delta": {"content": word}}]}));
    let ending = [
        json!({"choices": [{"delta": {}, "finish_reason": finish}]}),
        json!({"choices": [], "usage": usage}),
    ];
    let events: String = deltas.chain(ending).map(|event| format!("data: {event}\n\n")).collect();
    ([("content-type", "text/event-stream")], events + "data: [DONE]\n\n").into_response()
}

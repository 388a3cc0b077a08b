//! A provider that enters every call in the audit's ledger.
//!
//! It answers with the `[labels]` in the prompt and the number of the call. A prompt that says
//! `doomed` is always rejected, `cursed` always gets a 500, and `wordy` gets an answer that needs a
//! blob, and `hung` gets none.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use promptmill::domain::{
    Failure, Outcome, QuotaHint, Timestamp, Usage, code, tokens_at_most, tokens_likely,
};
use promptmill::provider::{Provider, Reply, Request};
use promptmill::records::INLINE_BYTES_MAX;

use super::World;
use super::capacity::Bucket;
use super::link::Link;
use super::provider_limits::{RateLimit, ServerSlots};

const REFUSAL_MILLIS: u64 = 20;
const HUNG_MILLIS: u64 = 86_400_000;

/// Given the prompt, it may decide the outcome.
type Script = Box<dyn FnMut(&str) -> Option<Outcome> + Send>;

pub struct Model {
    /// Of an answer, in milliseconds.
    pub latency: Range<u64>,
    pub millis_per_input_token: u64,
    /// `None` is half of `max_tokens`.
    pub answer_tokens: Option<u64>,
    /// `None` works on any number of calls at once.
    pub slots: Option<ServerSlots>,
    /// If set, the latency is multiplied by a log-normal factor with this sigma.
    pub scatter: Option<f64>,
    /// Bytes added to every answer.
    pub padding: usize,
    /// The chance of each kind of failure.
    pub failures: f64,
    /// Whether each call costs all that it could, which leaves a budget no slack.
    pub bills_the_most: bool,
    pub down_until: Timestamp,
    /// Until then, it refuses its key.
    pub blocked_until: Timestamp,
    pub limit: Option<RateLimit>,
    pub script: Script,
    bucket: Bucket,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            latency: 200..400,
            millis_per_input_token: 0,
            answer_tokens: None,
            slots: None,
            scatter: None,
            padding: 0,
            failures: 0.0,
            bills_the_most: false,
            down_until: Timestamp(0),
            blocked_until: Timestamp(0),
            limit: None,
            script: Box::new(|_| None),
            bucket: Bucket::default(),
        }
    }
}

pub fn labels(text: &str) -> String {
    text.split_whitespace().filter(|word| word.starts_with('[')).collect::<Vec<_>>().join(" ")
}

pub fn failure(code: &str) -> Failure {
    Failure::new(code, "simulated")
}

pub fn server_error(maybe_billed: bool) -> Outcome {
    Outcome::Transient {
        failure: failure(code::SERVER_ERROR),
        retry_after: None,
        maybe_billed,
        usage: None,
    }
}

pub fn rejected(usage: Usage) -> Outcome {
    Outcome::Permanent { failure: failure(code::REFUSED), text: None, usage: Some(usage) }
}

pub fn throttled(retry_after: Option<Duration>) -> Outcome {
    Outcome::Throttled { failure: failure(code::RATE_LIMITED), retry_after }
}

impl Model {
    /// Gives the calls with these numbers, counted from 1, this outcome.
    pub fn fail_calls(&mut self, numbers: Range<usize>, outcome: Outcome) {
        let mut calls = 0;
        self.script = Box::new(move |prompt| {
            calls += usize::from(prompt.starts_with('['));
            (prompt.starts_with('[') && numbers.contains(&calls)).then(|| outcome.clone())
        });
    }

    fn usage(&self, request: &Request<'_>) -> Usage {
        let (bytes, most) = (request.prompt.len() as u64, request.max_tokens.unwrap_or(20).into());
        if self.bills_the_most {
            Usage::new(tokens_at_most(bytes), most)
        } else {
            Usage::new(tokens_likely(bytes), self.answer_tokens.unwrap_or(most / 2))
        }
    }

    fn refusal(&mut self, request: &Request<'_>, now: Timestamp) -> Option<Outcome> {
        let limit = self.limit?;
        let units = limit.units(self.usage(request), request.max_tokens.unwrap_or(0).into());
        limit.refusal(&mut self.bucket, units, now, throttled)
    }

    fn headers(&mut self, now: Timestamp) -> QuotaHint {
        self.limit.map(|limit| limit.headers(&mut self.bucket, now)).unwrap_or_default()
    }

    /// How long a call that runs takes, with any wait in the server's queue.
    fn millis(&mut self, world: &World, usage: Usage) -> u64 {
        let work =
            world.within(self.latency.clone()) + self.millis_per_input_token * usage.input_tokens;
        let work = self.scatter.map_or(work, |sigma| (work as f64 * world.scatter(sigma)) as u64);
        self.slots.as_mut().map_or(work, |slots| slots.enqueue(work, world.now()))
    }

    fn outcome(&mut self, world: &World, request: &Request<'_>, number: usize) -> Outcome {
        let (prompt, usage) = (request.prompt, self.usage(request));
        if world.now() < self.down_until {
            return server_error(false);
        }
        if world.now() < self.blocked_until {
            return Outcome::Blocked(failure(code::BAD_KEY));
        }
        if let Some(outcome) = (self.script)(prompt).or_else(|| self.refusal(request, world.now()))
        {
            return outcome;
        }
        if prompt.contains("cursed") || world.chance(self.failures) {
            server_error(world.chance(0.5))
        } else if prompt.contains("doomed") || world.chance(self.failures) {
            rejected(usage)
        } else if world.chance(self.failures) {
            throttled(world.chance(0.5).then(|| Duration::from_millis(world.within(0..3000))))
        } else {
            let is_wordy = prompt.contains("wordy");
            let padding = ".".repeat(if is_wordy { INLINE_BYTES_MAX } else { self.padding });
            Outcome::Answer {
                text: format!("{} #{number}{padding}", labels(prompt)),
                usage: Some(usage),
            }
        }
    }
}

pub struct Connection {
    pub link: Arc<Link>,
    pub is_main: bool,
}

impl Connection {
    /// The reply, and after how many milliseconds it comes.
    fn serve(&self, request: &Request<'_>, number: usize) -> (Reply, u64) {
        let world = &self.link.world;
        let mut model = if self.is_main { world.main.lock() } else { world.other.lock() };
        let outcome = model.outcome(world, request, number);
        let has_run = matches!(
            outcome,
            Outcome::Answer { .. }
                | Outcome::Permanent { .. }
                | Outcome::Transient { maybe_billed: true, .. }
        );
        let billed = has_run.then(|| model.usage(request));
        world.audit.lock().call_arrives(number, &outcome, billed, world.now());
        let millis = match billed {
            Some(_) if request.prompt.contains("hung") => HUNG_MILLIS,
            Some(usage) => model.millis(world, usage),
            None => REFUSAL_MILLIS,
        };
        (Reply { outcome, quota: model.headers(world.now()) }, millis)
    }
}

/// Ends a call in the ledger, even one that its caller abandons.
struct InFlight<'a>(&'a World, usize);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.audit.lock().call_ends(self.1, self.0.now());
    }
}

#[async_trait]
impl Provider for Connection {
    async fn call(&self, request: Request<'_>) -> Reply {
        let (link, world) = (&self.link, &*self.link.world);
        let number = world.audit.lock().call_begins(link.number, &request, self.is_main);
        let in_flight = InFlight(world, number);
        link.step().await;
        let (reply, millis) = self.serve(&request, number);
        tokio::time::sleep(Duration::from_millis(millis)).await;
        drop(in_flight);
        link.step().await;
        world.audit.lock().calls[number].was_heard = true;
        reply
    }
}

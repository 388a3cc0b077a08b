//! Jobs to test with, and short ways to move them on.

use std::time::Duration;

use promptmill::domain::{
    Bill, ChunkRef, Command, Context, Effects, Event, Job, JobOptions, JobRef, Money, Price, Quote,
    Reopening, Settled, Timestamp, Usage, Verdict,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const NOW: Timestamp = Timestamp(1_000_000);

/// A dollar for a thousand tokens.
pub const PRICE: Price = Price::new(1000.0, 1000.0);

pub fn usd(amount: f64) -> Money {
    Money::from_usd(amount).unwrap()
}

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// Runs `check` on each of many seeds, and names the seed that fails.
pub fn for_each_seed(seeds: u64, check: impl Fn(&mut fastrand::Rng)) {
    for seed in 0..seeds {
        let run = std::panic::AssertUnwindSafe(|| check(&mut fastrand::Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed} failed");
    }
}

/// A job whose typical call could cost $0.10: 70 tokens in and 30 out.
pub fn job(chunks: u32, concurrency: u32, budget: Option<f64>) -> Job {
    let options: JobOptions = parse(json!({
        "model": "m", "max_tokens": 30, "is_bound_implied": false, "queue": "default",
        "concurrency": concurrency, "timeout": [300, 0], "max_attempts": 3,
        "retention": [3600, 0], "price": PRICE, "budget": budget.map(usd),
        "rates": {}, "reuse": "Off", "batch_file_models": {}, "chunk_deadline": null,
        "idle_timeout": null,
    }));
    let origin = parse(json!({
        "tenant": "acme", "created_at": NOW, "fingerprint": "0".repeat(32), "reduces": false,
        "notifies": false, "is_api_batch": false,
    }));
    let id = format!("job_{:024}", 1).parse().unwrap();
    let reference = JobRef { id, nonce: format!("{:016}", 1).parse().unwrap() };
    let size = json!({
        "manifest": format!("{:016}", 1), "positions": chunks, "chunks": chunks, "request_bytes": 6,
    });
    Job::new(reference, origin, options).with_size(parse(size))
}

pub fn context() -> Context {
    Context {
        now: NOW,
        send_timeout: Duration::from_secs(10),
        is_admitted: true,
        allowance: None,
        leaves_room: false,
    }
}

pub fn advance_in(job: &mut Job, events: &[Event], context: &Context) -> Effects {
    *job = job.successor();
    job.advance(events, &Reopening::default(), context)
}

pub fn advance(job: &mut Job, events: &[Event]) -> Effects {
    advance_in(job, events, &context())
}

pub fn command(job: &mut Job, command: &Command) -> Effects {
    *job = job.successor();
    job.apply_command(command, NOW).unwrap();
    job.advance(&[], &Reopening::default(), &context())
}

pub fn chunk(index: u32) -> ChunkRef {
    ChunkRef { index, generation: 0 }
}

pub fn settled(index: u32, verdict: Verdict, bill: Bill) -> Event {
    Event::Settled(Settled { chunk: chunk(index), verdict, text_bytes: 0, bill, steps: Vec::new() })
}

/// The chunk has an answer, from one call that used this many tokens.
pub fn answered(index: u32, tokens: u64) -> Event {
    let mut bill = Bill::default();
    bill.add_call(Quote::new(Some(PRICE), 0, None), Some(Usage::new(0, tokens)));
    settled(index, Verdict::Answered, bill)
}

pub fn out_of_funds(job: &Job, index: u32, spent: Money, wanted: Money) -> Event {
    Event::OutOfFunds { chunk: chunk(index), revision: job.revision, spent, wanted }
}

/// The open chunks that may be called.
pub fn funded(job: &Job) -> Vec<u32> {
    job.open.iter().filter(|(_, open)| !open.needs_funds).map(|(index, _)| index).collect()
}

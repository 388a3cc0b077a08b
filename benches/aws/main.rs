//! The real binary on an emulator: a long-poll worker's requests, and a function's memory and start.
//! The simulation has the cost of a whole job on Lambda.
//!
//!     scripts/with-stack cargo bench --bench aws [-- PART...]
//!
//! The parts are `busy`, `slow` and `lambda`. `PROMPTMILL_BIN` names another build to measure, and
//! `--profile dev` then saves the release build.

#[path = "../../tests/support/mod.rs"]
pub mod support;

use std::time::{Duration, Instant};

use support::{Function, Rig, gateway_event, prompts};

/// Records are deflated, so a repeated letter would flatter them.
const PROSE: &str = include_str!("../../LICENSE");

/// Of a worker function with the default memory.
const SLOTS: usize = 256;

fn main() {
    let parts: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let is_wanted = |part| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    if is_wanted("busy") {
        requests(10_000, 1000);
    }
    if is_wanted("slow") {
        requests(640, 10_000);
    }
    if is_wanted("lambda") {
        lambda_memory();
        start_up();
    }
}

fn rig() -> Rig {
    let rig = Rig::aws().with_chosen_binary();
    rig.provider.mood().answer = Some(|_| PROSE[..1024].to_owned());
    rig
}

/// Everything from submit to the job's end, with the default concurrency.
fn requests(chunks: usize, latency_ms: u64) {
    let (rig, mut dice) = (rig(), fastrand::Rng::with_seed(1));
    // Equal latencies would keep the calls in step, and fill batches by themselves.
    let late = |text| format!("{text} <<sleep:{}>>", latency_ms / 2 + dice.u64(..latency_ms));
    rig.write_prompts(&prompts(chunks).into_iter().map(late).collect::<Vec<_>>());
    let proxy = &rig.stack.as_ref().unwrap().proxy;
    proxy.take_usage();

    let (began, id) = (Instant::now(), rig.submit("prompts.jsonl"));
    let worker = rig.start("worker");
    while rig.provider.ledger().billed.len() < chunks {
        std::thread::sleep(Duration::from_secs(1));
    }
    worker.signal("TERM");
    worker.wait().exits(0);
    let (usage, took) = (proxy.take_usage(), began.elapsed().as_secs_f64());
    assert_eq!(rig.status(&id)["state"], "succeeded");

    let [sqs, writes, reads] =
        [usage.sqs_requests as f64, usage.write_units as f64, usage.read_units]
            .map(|total| total / chunks as f64);
    println!("{chunks} chunks, calls of about {latency_ms} ms, one long-poll worker, {took:.0} s");
    println!("  a chunk: {sqs:.2} SQS requests, {writes:.2} write units, {reads:.2} read units");
    println!("  {:?}", usage.calls);
}

fn lambda_memory() {
    let rig = rig();
    rig.provider.mood().latency = Duration::from_secs(10);
    rig.write_prompts(&prompts(SLOTS * 2));
    rig.submit(&format!("prompts.jsonl --concurrency {SLOTS}"));
    let mut worker = Function::start(&rig, "worker");
    worker.invoke(rig.sqs_event(10));

    let status = std::fs::read_to_string(format!("/proc/{}/status", worker.process.child.id()));
    let status = status.expect("memory is read from /proc");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim();
    println!(
        "An invocation's peak memory with {} calls in flight: {peak}",
        rig.provider.ledger().peak
    );
}

fn start_up() {
    let rig = rig();
    let key = rig.run("keys create --tenant a").exits(0).stdout;
    let once = |_| {
        let began = Instant::now();
        let mut api = Function::start(&rig, "api");
        api.begin(gateway_event("GET /jobs", Some(key.trim()), ""), Duration::from_secs(29));
        while api.proxy.take_usage().calls.is_empty() {
            std::thread::sleep(Duration::from_millis(1));
        }
        let took = began.elapsed();
        api.response();
        took
    };
    let mut times: Vec<_> = (0..11).map(once).collect();
    times.sort();
    println!(
        "Start of the API function to its first request to AWS: median {:.0?} of 11",
        times[5]
    );
}

//! Times each feature through each interface, on a small input and on a large one.
//!
//!     scripts/with-stack cargo bench --bench features [-- INTERFACE...]
//!
//! The interfaces are `cli`, `http` and `lambda`. `BINARY` names another build to measure.

#[path = "../../tests/input/builders.rs"]
pub mod builders;
#[path = "../../tests/http/client.rs"]
pub mod client;
mod inputs;
mod interfaces;
#[path = "../../tests/input/pdf_builder.rs"]
pub mod pdf_builder;
#[path = "../../tests/support/mod.rs"]
pub mod support;

use std::time::Instant;

use serde_json::json;

use self::inputs::{FEATURES, prompts};
use self::interfaces::{Cli, Http, Interface, Lambda};

const SMALL: usize = 10;

/// The emulator takes milliseconds for each request.
const LARGE_ON_LAMBDA: usize = 300;
const LARGE: usize = 20_000;

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let is_wanted = |name| names.is_empty() || names.iter().any(|wanted| wanted == name);
    if is_wanted("cli") {
        measure("CLI", LARGE, Cli::start);
    }
    if is_wanted("http") {
        measure("HTTP", LARGE, Http::start);
    }
    if is_wanted("lambda") {
        measure("Lambda", LARGE_ON_LAMBDA, Lambda::start);
    }
}

fn measure<I: Interface>(name: &str, large: usize, start: fn() -> I) {
    let sizes = [SMALL, large].map(|size| {
        let mut times = whole_jobs(size, start);
        times.push(reuse(size, start()));
        times.extend(operations(size, start()));
        times
    });
    println!("\n{name:24}{:>20}{:>24}", format!("{SMALL} chunks"), format!("{large} chunks"));
    for ((feature, small), (_, large)) in sizes[0].iter().zip(&sizes[1]) {
        println!("{feature:24}{:17.0} ms{:21.0} ms", small * 1e3, large * 1e3);
    }
}

type Times = Vec<(&'static str, f64)>;

/// From the file to its last result, each on a back end of its own.
fn whole_jobs<I: Interface>(size: usize, start: fn() -> I) -> Times {
    let times = FEATURES.iter().map(|feature| {
        let mut interface = start();
        interface.rig().write(feature.file, (feature.content)(size));
        interface.rig().provider.mood().answer = Some(feature.answer);
        let began = Instant::now();
        let job = interface.run(feature.file, &(feature.fields)());
        let took = began.elapsed().as_secs_f64();
        let job = interface.ask(&format!("status {job} --json"), &format!("GET /jobs/{job}"));
        assert_eq!(job["state"], "succeeded", "{}: {job}", feature.name);
        assert_eq!(job["progress"]["chunks"], size, "{}", feature.name);
        (feature.name, took)
    });
    times.collect()
}

fn reuse(size: usize, mut interface: impl Interface) -> (&'static str, f64) {
    let [_, took] = ["first.jsonl", "again.jsonl"].map(|file| {
        interface.rig().write(file, prompts(size, "Route:"));
        let began = Instant::now();
        interface.run(file, &json!({"cache": true}));
        began.elapsed().as_secs_f64()
    });
    assert_eq!(interface.rig().provider.ledger().calls(), size);
    ("reuse every answer", took)
}

/// What an operator does to jobs whose every chunk has failed.
fn operations(size: usize, mut interface: impl Interface) -> Times {
    let mut times = Times::new();
    let mut time = |name, act: &mut dyn FnMut()| {
        let began = Instant::now();
        act();
        times.push((name, began.elapsed().as_secs_f64()));
    };
    let mut retried = String::new();
    for name in ["retried", "redriven"] {
        let rows = prompts(size, &format!("<<status:400>> {name}"));
        interface.rig().write(&format!("{name}.jsonl"), rows);
    }
    time("fail every chunk", &mut || retried = interface.run("retried.jsonl", &json!({})));
    time("list dead letters", &mut || {
        assert_eq!(interface.ask("dlq list --json", "GET /dlq")["count"], size);
    });
    let redriven = interface.run("redriven.jsonl", &json!({}));
    interface.rig().provider.mood().healed = true;
    time("retry", &mut || {
        interface.ask(&format!("retry {retried} --json"), &format!("POST /jobs/{retried}/retry"));
        interface.await_success(&retried);
    });
    time("redrive", &mut || {
        interface.ask("dlq redrive --json", "POST /dlq/redrive");
        interface.await_success(&redriven);
    });
    time("read the results", &mut || assert_eq!(interface.read_results(&retried), size));
    time("status", &mut || {
        interface.ask(&format!("status {retried} --json"), &format!("GET /jobs/{retried}"));
    });
    time("list jobs", &mut || drop(interface.ask("jobs --json", "GET /jobs")));
    time("delete", &mut || {
        interface.ask(&format!("delete {retried} --json"), &format!("DELETE /jobs/{retried}"));
    });
    times
}

//! Times each feature through each interface, on a small input and on a large one.
//!
//!     scripts/with-stack cargo bench --bench features [-- INTERFACE... --skip=FEATURE...]
//!
//! The interfaces are `cli`, `http`, `python` and `lambda`. `PROMPTMILL_BIN` names another build to
//! measure, and `--profile dev` then saves the release build.

#[path = "../../tests/input/builders.rs"]
pub mod builders;
#[path = "../../tests/http/client.rs"]
pub mod client;
mod inputs;
mod interfaces;
#[path = "../../tests/input/pdf_builder.rs"]
pub mod pdf_builder;
mod provider;
#[path = "../../tests/support/mod.rs"]
pub mod support;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde_json::json;

use self::inputs::{ANSWER, FEATURES, Files, prompts};
use self::interfaces::{Cli, Http, Interface, Lambda, Python};
use self::provider::{POISON, Provider};

const SMALL: usize = 10;

/// The emulator takes milliseconds for each request.
const LARGE_ON_LAMBDA: usize = 200;
const LARGE: usize = 10_000;

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let is_wanted = |name| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let mut files = Files::default();
    if is_wanted("cli") {
        measure::<Cli>("CLI", LARGE, &mut files);
    }
    if is_wanted("http") {
        measure::<Http>("HTTP", LARGE, &mut files);
    }
    if is_wanted("python") {
        measure::<Python>("Python", LARGE, &mut files);
    }
    if is_wanted("lambda") {
        measure::<Lambda>("Lambda", LARGE_ON_LAMBDA, &mut files);
    }
}

fn measure<I: Interface>(name: &str, large: usize, files: &mut Files) {
    let sizes = [SMALL, large].map(|size| {
        let mut times = Times::default();
        whole_jobs::<I>(size, files, &mut times);
        reuse::<I>(size, &mut times);
        operations::<I>(size, &mut times);
        times.0
    });
    println!("\n{name:24}{:>20}{:>24}", format!("{SMALL} chunks"), format!("{large} chunks"));
    for ((feature, small), (_, large)) in sizes[0].iter().zip(&sizes[1]) {
        println!("{feature:24}{:17.0} ms{:21.0} ms", small * 1e3, large * 1e3);
    }
}

#[derive(Default)]
struct Times(Vec<(&'static str, f64)>);

impl Times {
    fn take<T>(&mut self, name: &'static str, act: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let outcome = act();
        self.0.push((name, began.elapsed().as_secs_f64()));
        outcome
    }
}

/// On a back end of its own.
fn start<I: Interface>(answer: &str) -> (I, Arc<Provider>) {
    let mut rig = I::back_end().with_chosen_binary();
    let provider = Provider::start(&mut rig, answer);
    (I::start(rig), provider)
}

/// From the file to its last result.
fn whole_jobs<I: Interface>(size: usize, files: &mut Files, times: &mut Times) {
    let is_skipped = |name| std::env::args().any(|it| it.strip_prefix("--skip=") == Some(name));
    for feature in FEATURES.iter().filter(|feature| !is_skipped(feature.name)) {
        let (mut interface, _) = start::<I>(feature.answer);
        interface.rig().write(feature.file, files.of(feature, size));
        let job = times.take(feature.name, || interface.run(feature.file, &(feature.fields)()));
        let job = interface.ask(&format!("status {job}"), &format!("GET /jobs/{job}"));
        assert_eq!(job["state"], "succeeded", "{}: {job}", feature.name);
        assert_eq!(job["progress"]["chunks"], size, "{}", feature.name);
    }
}

fn reuse<I: Interface>(size: usize, times: &mut Times) {
    let ((mut interface, provider), rows) = (start::<I>(ANSWER), prompts(size, "Route:"));
    for file in ["first.jsonl", "again.jsonl"] {
        interface.rig().write(file, &rows);
    }
    interface.run("first.jsonl", &json!({"cache": true}));
    times.take("reuse every answer", || interface.run("again.jsonl", &json!({"cache": true})));
    assert_eq!(provider.calls.load(Relaxed), size);
}

/// What an operator does to jobs whose every chunk has failed.
fn operations<I: Interface>(size: usize, times: &mut Times) {
    let (mut interface, provider) = start::<I>(ANSWER);
    for name in ["retried", "redriven"] {
        interface.rig().write(&format!("{name}.jsonl"), prompts(size, &format!("{POISON} {name}")));
    }
    provider.refuses.store(true, Relaxed);
    let job = times.take("fail every chunk", || interface.run("retried.jsonl", &json!({})));
    provider.refuses.store(false, Relaxed);
    times.take("retry", || {
        interface.ask(&format!("retry {job}"), &format!("POST /jobs/{job}/retry"));
        interface.await_success(&job);
    });
    assert_eq!(times.take("read the results", || interface.read_results(&job)).count(), size);

    if I::IS_FOR_OPERATORS {
        for (name, format) in [("download as CSV", "csv"), ("download as xlsx", "xlsx")] {
            assert!(times.take(name, || interface.download(&job, format)) > size);
        }
        provider.refuses.store(true, Relaxed);
        let redriven = interface.run("redriven.jsonl", &json!({}));
        provider.refuses.store(false, Relaxed);
        let letters = times.take("list dead letters", || interface.ask("dlq list", "GET /dlq"));
        assert_eq!(letters["count"], size);
        times.take("redrive", || {
            interface.ask("dlq redrive", "POST /dlq/redrive");
            interface.await_success(&redriven);
        });
    }
    times.take("status", || interface.ask(&format!("status {job}"), &format!("GET /jobs/{job}")));
    times.take("list jobs", || interface.ask("jobs", "GET /jobs"));
    times
        .take("delete", || interface.ask(&format!("delete {job}"), &format!("DELETE /jobs/{job}")));
}

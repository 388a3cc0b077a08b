//! What a large job costs in batches, and how much memory it takes, if it is killed at each step.
//!
//! `ROWS` sets its size, and `PROMPTMILL_BIN` the build to measure.

#[path = "../../tests/support/mod.rs"]
pub mod support;

use std::time::{Duration, Instant};

use self::support::{IN_BATCH, KEY, Rig};

/// The requests during which the job is killed, before their replies come.
const OPENAI_STEPS: &[&str] =
    &["POST /v1/files", "POST /v1/batches", "GET /v1/files/content", "DELETE /v1/files"];
const ANTHROPIC_STEPS: &[&str] = &[
    "POST /v1/messages/batches",
    "GET /v1/messages/batches/results",
    "DELETE /v1/messages/batches",
];

fn main() {
    let rows = std::env::var("ROWS").map_or(200_000, |rows| rows.parse().unwrap());
    println!("| Provider | Kills | Batches | Of the live price | Billed twice | Memory | Time |");
    println!("|---|---|---|---|---|---|---|");
    measure("openai", OPENAI_STEPS, rows);
    measure("anthropic", ANTHROPIC_STEPS, rows);
}

fn measure(provider: &str, steps: &[&'static str], rows: usize) {
    let mut rig = Rig::embedded().with_chosen_binary();
    rig.set("ANTHROPIC_BASE_URL", &rig.provider.url.clone());
    rig.set("ANTHROPIC_API_KEY", KEY);
    rig.write_prompts(&Vec::from_iter(
        (0..rows).map(|row| format!("{row} {}", "word ".repeat(200))),
    ));
    let command =
        format!("run prompts.jsonl --batch --provider {provider} --price 1,1 -o results.jsonl");

    let (began, mut peak) = (Instant::now(), 0);
    for step in steps.iter().copied().map(Some).chain([None]) {
        rig.provider.batches().lose_reply_to = step.map(|step| (step, None));
        let mut run = rig.start(&command);
        let awaits_step = || step.is_none() || rig.provider.batches().lose_reply_to.is_some();
        while awaits_step() && run.child.try_wait().unwrap().is_none() {
            peak = peak.max(peak_kilobytes(run.child.id()).unwrap_or(0));
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    let took = began.elapsed();

    let (job, ledger) = (rig.status(&rig.latest_job()), rig.provider.ledger());
    assert_eq!(
        (&job["state"], rig.read("results.jsonl").lines().count()),
        (&"succeeded".into(), rows)
    );
    assert!(rig.provider.batches().is_clean());
    // By the provider's own ledger, in which all rows cost about the same.
    let in_batches =
        ledger.charges.iter().filter(|it| it.caller.as_deref() == Some(IN_BATCH)).count();
    let live_calls = (ledger.billed_calls() - in_batches) as f64 + in_batches as f64 / 2.0;
    println!(
        "| {provider} | {} | {} | {:.3}% | {} | {} MB | {:.0} s |",
        steps.len(),
        rig.provider.batches().sizes().len(),
        100.0 * live_calls / rows as f64,
        ledger.billed_twice(),
        peak / 1000,
        took.as_secs_f64()
    );
}

fn peak_kilobytes(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.split_whitespace().next()?.parse().ok()
}

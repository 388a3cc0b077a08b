//! A job that a user thinks up. No prompt occurs twice in a run.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

/// Fails its chunk for good, and passes when the chunk is run again.
pub const POISON: &str = "<<status:400:1>>";

/// Spends one attempt.
const HICCUP: &str = "<<status:500:1>>";

pub struct Order {
    pub name: String,
    pub prompts: Vec<String>,
    pub request: Value,
    pub is_read_in_input_order: bool,
    pub reduces: bool,
    /// What its user does to it, and how long after submitting it.
    pub whim: Option<(Whim, Duration)>,
}

#[derive(Clone, Copy)]
pub enum Whim {
    Cancel,
    PauseAndResume,
}

impl Order {
    pub fn think_of(rng: &mut Rng) -> Self {
        let name = format!("{:016x}", rng.u64(..));
        let reduces = rng.u8(..5) == 0;
        let prompts: Vec<_> = (0..rng.usize(2..12))
            .map(|row| match rng.u8(..20) {
                0 | 1 => format!("{name} row {row} {POISON}"),
                2 => format!("{name} row {row} {HICCUP}"),
                // Too large for a record, so that it goes to a blob.
                3 => format!("{name} row {row} {}end", "long ".repeat(2000)),
                _ => format!("{name} row {row}"),
            })
            .collect();
        let request = json!({
            "items": prompts,
            "user_id": "someone",
            "concurrency": rng.u8(2..6),
            "queue": rng.choice(["high", "default", "low"]),
            "cache": rng.bool(),
            "reduce": reduces.then_some("{{text}}"),
        });
        let whim = match rng.u8(..6) {
            // Which of a reduce's calls were stored shows only in its summary.
            0 if !reduces => Some(Whim::Cancel),
            1 => Some(Whim::PauseAndResume),
            _ => None,
        };
        let whim = whim.map(|whim| (whim, Duration::from_millis(rng.u64(..1500))));
        Self { name, prompts, request, is_read_in_input_order: rng.bool(), reduces, whim }
    }
}

//! The limiter's figures, for a fleet of four workers.

mod outage;
mod pace;
mod sharing;

use std::sync::Arc;

use promptmill::domain::Rates;

use crate::audit::Call;
use crate::world::{Config, World, pass};

fn rpm(rpm: u64) -> Config {
    Config { rates: Rates { rpm: Some(rpm), tpm: None }, ..Config::remote() }
}

/// The calls that reach a provider in the next so many seconds.
async fn calls_in_the_next(world: &Arc<World>, seconds: f64) -> Vec<Call> {
    let before = world.audit.lock().calls.len();
    pass(seconds).await;
    world.audit.lock().calls[before..].to_vec()
}

fn count(calls: &[Call], which: impl Fn(&Call) -> bool) -> f64 {
    calls.iter().filter(|call| which(call)).count() as f64
}

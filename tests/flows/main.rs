//! Flows, agents and failover, through the real binary.

mod agents;
#[path = "../http/client.rs"]
pub mod client;
mod examples;
mod failover;
mod logic;
mod real;
mod refusals;
mod retries;
mod reuse;
mod shop;
mod steps;
#[path = "../support/mod.rs"]
pub mod support;

use self::support::{Finished, Rig};

/// Runs `flow` over `rows.csv`, with results as JSON lines.
#[track_caller]
fn run_flow(rig: &Rig, flow: &str, flags: &str) -> Finished {
    rig.write("flow.toml", flow);
    rig.run(&format!("run rows.csv --flow flow.toml --format jsonl {flags}"))
}

/// The prompts that were billed since the last call, in order of their text.
fn newly_billed(rig: &Rig, seen: &mut usize) -> Vec<String> {
    let charges = rig.provider.ledger().charges.split_off(*seen);
    *seen += charges.len();
    let mut prompts: Vec<_> = charges.into_iter().map(|charge| charge.prompt).collect();
    prompts.sort();
    prompts
}

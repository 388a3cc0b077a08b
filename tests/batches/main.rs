//! `--batch`, through the real binary, against stand-ins for both providers' Batch APIs.

#[path = "../http/client.rs"]
pub mod client;
mod jobs;
mod recovery;
mod sdks;
mod stopping;
#[path = "../support/mod.rs"]
pub mod support;

use self::support::{IN_BATCH, Rig, until};

const PROVIDERS: [&str; 2] = ["openai", "anthropic"];

/// A rig whose default provider is `provider`.
fn using(mut rig: Rig, provider: &str) -> Rig {
    let url = rig.provider.url.clone();
    rig.set("ANTHROPIC_BASE_URL", &url);
    rig.set("ANTHROPIC_API_KEY", support::KEY);
    rig.set("PROMPTMILL_PROVIDER", provider);
    rig
}

fn on_each_provider(test: impl Fn(Rig, &str)) {
    PROVIDERS.into_iter().for_each(|provider| test(using(Rig::embedded(), provider), provider));
}

/// How many calls were billed live, and how many in batches.
fn charges(rig: &Rig) -> (usize, usize) {
    let charges = rig.provider.ledger().charges;
    let batched = charges.iter().filter(|it| it.caller.as_deref() == Some(IN_BATCH)).count();
    (charges.len() - batched, batched)
}

#[track_caller]
fn until_batch_has_run(rig: &Rig, lines: usize) {
    until("the batch has run some lines", || charges(rig).1 >= lines);
}

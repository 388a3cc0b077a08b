//! `promptmill worker`.

use std::sync::Arc;

use super::args::WorkerArgs;
use super::exit::{Exit, Stop};
use super::signals::on_interrupt;
use crate::config::Settings;
use crate::engine::{Engine, Worker, WorkerOptions};

pub async fn work(settings: &Settings, args: &WorkerArgs) -> Result<Exit, Stop> {
    let interrupted = on_interrupt()?;
    let worker = enlist(&settings.open().await?, args).await?;
    tracing::info!(backend = settings.location(), slots = args.concurrency, "worker started");
    worker.run(&interrupted).await;
    tracing::info!("worker stopped");
    Ok(Exit::Success)
}

pub async fn enlist(engine: &Arc<Engine>, args: &WorkerArgs) -> Result<Arc<Worker>, Stop> {
    args.queues.iter().try_for_each(|queue| engine.setup().check_queue(queue))?;
    let mut queues = engine.setup().queues.clone();
    queues.retain(|queue| args.queues.is_empty() || args.queues.contains(queue));
    let slots = args.concurrency as usize;
    let options = WorkerOptions {
        queues,
        slots,
        lease: args.lease,
        grace: args.grace,
        ..WorkerOptions::default()
    };
    Ok(Worker::enlist(engine, options).await?)
}

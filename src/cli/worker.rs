//! `promptmill worker`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::allocator;
use super::exit::{Exit, Stop};
use super::listen::listen;
use super::signals::on_interrupt;
use crate::config::Settings;
use crate::engine::{Worker, WorkerOptions};
use crate::http::{Options, metrics_router, serve};
use crate::service::Services;

#[derive(Args)]
pub struct WorkerArgs {
    /// The queues to serve [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    pub queues: Vec<String>,
    /// Calls at once [default: 256, and up to 1024 for a job whose quota needs more]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub concurrency: Option<u32>,
    /// If this worker stops responding, others take over its work after this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = lease)]
    pub lease: Duration,
    /// How long calls in flight may continue after Ctrl-C or SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "25", value_parser = seconds)]
    pub grace: Duration,
}

pub async fn work(
    settings: &Settings,
    args: &WorkerArgs,
    metrics: Option<SocketAddr>,
) -> Result<Exit, Stop> {
    let interrupted = on_interrupt()?;
    let services = settings.open().await?;
    if let Some(address) = metrics {
        serve_metrics(&services, address)?;
    }
    let worker = register(&services, args).await?;
    tracing::info!(backend = settings.location(), slots = args.concurrency, "worker started");
    worker.run(&interrupted).await;
    tracing::info!("worker stopped");
    Ok(Exit::Success)
}

fn serve_metrics(services: &Arc<Services>, address: SocketAddr) -> Result<(), Stop> {
    let (listener, address) = listen(address, "--metrics-listen")?;
    let options = Options { is_loopback: address.ip().is_loopback(), ..Options::default() };
    let router = metrics_router(services.clone(), options);
    tokio::spawn(serve(listener, router, Default::default()));
    tracing::info!(url = format!("http://{address}"), "serving /metrics");
    Ok(())
}

pub async fn register(services: &Arc<Services>, args: &WorkerArgs) -> Result<Arc<Worker>, Stop> {
    args.queues.iter().try_for_each(|queue| services.setup().check_queue(queue))?;
    let mut queues = services.setup().queues.clone();
    queues.retain(|queue| args.queues.is_empty() || args.queues.contains(queue));

    let slots = args.concurrency.map(|calls| calls as usize);
    let options = WorkerOptions {
        queues,
        slots,
        lease: args.lease,
        grace: args.grace,
        ..WorkerOptions::default()
    };
    let worker = Worker::register(&services.engine, options).await?;
    allocator::expect_calls_in_flight(worker.calls_max());
    Ok(worker)
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=43_200.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "give a number of seconds, up to 43200".into())
}

fn lease(text: &str) -> Result<Duration, String> {
    Some(seconds(text)?)
        .filter(|lease| lease.as_secs() > 0)
        .ok_or_else(|| "give at least 1 second".into())
}

//! `promptmill serve`.

use std::net::SocketAddr;

use axum::serve::ListenerExt;
use clap::Args;

use super::exit::{Exit, Stop};
use super::listen::{address, listen};
use super::signals::on_interrupt;
use super::worker::{WorkerArgs, register};
use crate::config::{Settings, Storage};
use crate::http::{self, Options, Origins};

#[derive(Args)]
pub struct ServeArgs {
    /// The address to serve on; unless it is loopback, create an API key first
    #[arg(
        long,
        value_name = "HOST:PORT",
        env = "PROMPTMILL_LISTEN",
        default_value = "127.0.0.1:8700",
        value_parser = address
    )]
    listen: SocketAddr,
    /// Leave the work to `promptmill worker`
    #[arg(long)]
    no_worker: bool,
    #[command(flatten)]
    worker: WorkerArgs,
}

pub async fn serve(settings: &Settings, args: &ServeArgs) -> Result<Exit, Stop> {
    let stopping = on_interrupt()?;
    let cors_origins =
        Origins::parse(&settings.cors_origins).map_err(|error| Stop::usage(error.to_string()))?;
    let Storage { ports, presigner } = settings.storage().await?;
    let (services, is_loopback) = (settings.services_on(&ports), args.listen.ip().is_loopback());
    if !is_loopback && !services.auth.has_keys().await? {
        return Err(Stop::usage(format!(
            "without API keys, anyone who can reach {} could spend your money; make one with `promptmill keys create --tenant NAME`, or listen on 127.0.0.1",
            args.listen
        )));
    }
    let (listener, address) = listen(args.listen, "--listen")?;
    http::refuse_itself_as_provider(services.setup(), address).map_err(Stop::usage)?;
    let worker = if args.no_worker { None } else { Some(register(&services, &args.worker).await?) };
    services.engine.job_cache.expect_readers();

    let options = Options {
        is_loopback,
        cors_origins,
        presigner,
        stopping: stopping.clone(),
        ..Options::default()
    };
    // With Nagle's algorithm, an event can wait 40 ms for the one before it to be acknowledged.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let server = http::serve(listener, http::router(services.clone(), options), stopping.clone());
    tracing::info!(url = format!("http://{address}"), backend = settings.location(), "listening");

    let answer = async {
        tokio::select! {
            () = server => {}
            () = async { stopping.cancelled().await; tokio::time::sleep(args.worker.grace).await } => {}
        }
    };
    let work = async {
        if let Some(worker) = worker {
            worker.run(&stopping).await;
        }
    };
    tokio::join!(answer, work);
    services.engine.flush().await;
    tracing::info!("server stopped");
    Ok(Exit::Success)
}

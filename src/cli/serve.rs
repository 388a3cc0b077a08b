//! `promptmill serve`.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use axum::serve::ListenerExt;
use clap::Args;
use tokio::net::{TcpListener, TcpSocket};

use super::args::WorkerArgs;
use super::exit::{Exit, Stop};
use super::signals::on_interrupt;
use super::worker::enlist;
use crate::config::{Settings, Storage};
use crate::http::{self, Options, Origins};

/// The usual 128 drops connections when many clients come back at once, as after a restart.
const BACKLOG: u32 = 4096;

#[derive(Args)]
pub struct ServeArgs {
    /// Any address but loopback needs an API key to have been made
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
    let (engine, is_loopback) = (settings.engine_on(&ports), args.listen.ip().is_loopback());
    if !is_loopback && !engine.has_keys().await? {
        return Err(Stop::usage(format!(
            "without API keys, anyone who can reach {} could spend your money; make one with `promptmill keys create --tenant NAME`, or listen on 127.0.0.1",
            args.listen
        )));
    }
    let (listener, address) = listen(args.listen).map_err(|error| {
        Stop::usage(format!(
            "cannot listen on {}: {error}; choose another with --listen",
            args.listen
        ))
    })?;
    http::refuse_itself_as_provider(engine.setup(), address).map_err(Stop::usage)?;
    let worker = if args.no_worker { None } else { Some(enlist(&engine, &args.worker).await?) };
    engine.expect_readers();

    let options = Options {
        is_loopback,
        cors_origins,
        presigner,
        stopping: stopping.clone(),
        ..Options::default()
    };
    // Otherwise an event can wait 40 ms for the one before it to be acknowledged.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let server = axum::serve(listener, http::router(engine.clone(), options))
        .with_graceful_shutdown(stopping.clone().cancelled_owned());
    tracing::info!(url = format!("http://{address}"), backend = settings.location(), "listening");

    let answer = async {
        tokio::select! {
            _ = server => {}
            () = async { stopping.cancelled().await; tokio::time::sleep(args.worker.grace).await } => {}
        }
    };
    let work = async {
        if let Some(worker) = worker {
            worker.run(&stopping).await;
        }
    };
    tokio::join!(answer, work);
    engine.flush().await;
    tracing::info!("server stopped");
    Ok(Exit::Success)
}

pub fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // A restart need not wait for old connections. On Windows it would let others take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "give a host and a port, such as 127.0.0.1:8700".into())
}

//! The command line: parse, call, render. Results go to standard output, all else to standard error.

mod allocator;
mod api;
mod args;
mod batches;
mod bridge;
mod connect;
mod dead_letters;
mod doctor;
mod dry_run;
mod exit;
mod flag_names;
mod flow_file;
mod foreground;
mod init;
mod job_args;
mod jobs;
mod keys;
mod listen;
mod local;
mod output;
mod progress;
mod reader;
mod remote;
mod results;
mod run;
mod serve;
mod signals;
mod tenants;
mod terminal;
mod transcript;
mod worker;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::api::Action;
use self::args::{Cli, Command, RunArgs};
use self::connect::{connect, target};
use self::exit::{Exit, Stop};
use self::terminal::{Reporter, note};
use crate::config::{Settings, logging};
use crate::engine::RetryRequest;

/// Four times tokio's default. Chunks then reach each write in larger groups, and share its cost.
const TASKS_BETWEEN_IO_POLLS: u32 = 255;

pub fn main() -> ExitCode {
    allocator::set_defaults();
    let cli = Cli::parse();
    logging::start(matches!(cli.command, Command::Worker { .. } | Command::Serve(_)));
    // Each call in flight is a socket, and the usual soft limit is 1,024 or less.
    rlimit::increase_nofile_limit(u64::MAX).ok();

    let exit = run_to_end(cli).unwrap_or_else(|stop| {
        if !stop.message.is_empty() {
            note(format_args!("error: {}", stop.message));
        }
        stop.exit
    });
    ExitCode::from(exit as u8)
}

fn run_to_end(cli: Cli) -> Result<Exit, Stop> {
    let runtime = match cli.command {
        // One job's calls need far less than a core, and SQLite has a thread of its own.
        Command::Run(_) | Command::Bridge => tokio::runtime::Builder::new_current_thread()
            .event_interval(TASKS_BETWEEN_IO_POLLS)
            .enable_all()
            .build(),
        _ => tokio::runtime::Runtime::new(),
    };
    let runtime = runtime.map_err(|error| Stop::usage(format!("cannot start: {error}")))?;
    let exit = runtime.block_on(dispatch(cli));
    // With a timeout, since a thread may be stuck on a pipe that nobody reads or writes.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    exit
}

async fn dispatch(Cli { config, json, command }: Cli) -> Result<Exit, Stop> {
    let settings = Settings::load(config.as_deref())?;
    let reporter = Reporter { json, backend: target(&command, &settings)? };
    let api = async || connect(&settings).await;
    let steer = async |id, action| jobs::steer(&*api().await?, id, action, &reporter).await;
    match command {
        Command::Run(RunArgs { job, .. }) | Command::Submit(job) if job.dry_run => {
            dry_run::show(&*api().await?, job, &reporter).await
        }
        Command::Run(args) => run::run(&*api().await?, args).await,
        Command::Submit(args) => jobs::submit(&*api().await?, args, &reporter).await,
        Command::Serve(args) => serve::serve(&settings, &args).await,
        Command::Worker { worker, metrics_listen } => {
            worker::work(&settings, &worker, metrics_listen).await
        }
        Command::Jobs(args) => jobs::list(&*api().await?, args, &reporter).await,
        Command::Status { id } => jobs::status(&*api().await?, id, &reporter).await,
        Command::Results(args) => results::print(&*api().await?, args, json).await,
        Command::Transcript { id, index } => {
            transcript::show(&*api().await?, id, index, &reporter).await
        }
        Command::Cancel { id } => steer(id, Action::Cancel).await,
        Command::Pause { id } => steer(id, Action::Pause).await,
        Command::Delete { id } => steer(id, Action::Delete).await,
        Command::Retry { id, model, max_tokens, provider } => {
            steer(id, Action::Retry(RetryRequest { model, max_tokens, provider })).await
        }
        Command::Resume(args) => jobs::resume(&*api().await?, args, &reporter).await,
        Command::Dlq(command) => dead_letters::run(&*api().await?, command, &reporter).await,
        Command::Keys(command) => keys::run(&settings, command, &reporter).await,
        Command::Init => init::run(&settings, &reporter).await,
        Command::Tenants(command) => tenants::run(&settings, command, &reporter).await,
        Command::Doctor => doctor::examine(&settings, &reporter).await,
        Command::Bridge => bridge::serve(&settings).await,
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<Exit, Stop> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "promptmill", &mut script);
    terminal::say(String::from_utf8_lossy(&script)).map(|()| Exit::Success)
}

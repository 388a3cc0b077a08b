//! The commands and their flags.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use super::dead_letters::DlqCommand;
use super::job_args::JobArgs;
use super::keys::KeysCommand;
use super::output::OutputArgs;
use super::serve::ServeArgs;
use super::tenants::TenantsCommand;
use super::worker::WorkerArgs;
use crate::domain::JobId;
use crate::engine::JobState;

const EXAMPLES: &str = "\
Examples:
  promptmill run report.md --model gpt-4o-mini
  promptmill run reports/ --reduce 'Merge these summaries: {{text}}'
  promptmill run reviews.csv --prompt 'Classify: {{comment}}' --choices good,bad -o labelled.csv

Exit status: 0 all succeeded, 1 some row failed, 2 bad usage or input, 3 paused, 130 interrupted.";

/// A durable job queue for LLM work.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Cli {
    /// Settings file [default: promptmill.toml, if there is one]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "PROMPTMILL_CONFIG",
        help_heading = "Global options"
    )]
    pub config: Option<PathBuf>,
    /// Report as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Submit a job, work on it and print its results; repeat the command to resume it
    #[command(after_help = EXAMPLES)]
    Run(RunArgs),
    /// Store a job for workers, and print its id
    #[command(
        after_help = "Example:\n  promptmill submit reviews.csv --prompt 'Summarise: {{comment}}' --queue low"
    )]
    Submit(JobArgs),
    /// Take jobs over HTTP, and work on them
    Serve(ServeArgs),
    /// Work on submitted jobs until stopped
    #[command(
        after_help = "Example:\n  promptmill worker --queues high,default --metrics-listen 127.0.0.1:9700"
    )]
    Worker {
        #[command(flatten)]
        worker: WorkerArgs,
        /// Serve Prometheus metrics at this address
        #[arg(long, value_name = "HOST:PORT", value_parser = super::listen::address)]
        metrics_listen: Option<SocketAddr>,
    },
    /// List jobs, newest first
    Jobs(JobsArgs),
    /// Show a job's progress, cost and what it waits for
    Status { id: JobId },
    /// Print a job's results
    #[command(after_help = "Example:\n  promptmill results ID --follow -o answers.csv")]
    Results(ResultsArgs),
    /// Show the calls that one row has made: prompts, answers and tool results
    #[command(after_help = "Example:\n  promptmill transcript ID 0")]
    Transcript {
        id: JobId,
        /// The row's position, from 0
        index: u32,
    },
    /// End a job for good, and keep its answers
    Cancel { id: JobId },
    /// Pause a job; calls in flight finish
    Pause { id: JobId },
    /// Continue a paused job; a worker must be running
    #[command(
        after_help = "Examples:\n  promptmill resume ID --budget 20\n  promptmill resume --all --reason insufficient_quota"
    )]
    Resume(ResumeArgs),
    /// Run a job's failed rows again; a worker must be running
    Retry {
        id: JobId,
        /// Use this model from now on; in a flow, in place of the one that has failed
        #[arg(long)]
        model: Option<String>,
        /// Move the rest of the job to this provider
        #[arg(long)]
        provider: Option<String>,
        /// Use this limit on an answer's tokens from now on
        #[arg(long, value_name = "N")]
        max_tokens: Option<u32>,
    },
    /// Remove a job with its input and its answers
    Delete { id: JobId },
    /// List, rerun or drop dead letters: the rows that failed for good
    #[command(
        subcommand,
        after_help = "Example:\n  promptmill dlq redrive --code timeout --since 2h --dry-run"
    )]
    Dlq(DlqCommand),
    /// Create, list and revoke the API keys of the HTTP service
    #[command(subcommand)]
    Keys(KeysCommand),
    /// Limit what a tenant may do
    #[command(subcommand)]
    Tenants(TenantsCommand),
    /// Create the AWS table, queues and bucket, for use without Lambda
    Init,
    /// Check the storage, the providers and the tools
    Doctor,
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(promptmill completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// For the Python package, which talks to it over its pipes
    #[command(hide = true)]
    Bridge,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct JobsArgs {
    /// queued, running, paused, succeeded, failed or canceled
    #[arg(long)]
    pub state: Option<JobState>,
    /// Only this user's jobs
    #[arg(long, value_name = "ID")]
    pub user_id: Option<String>,
    /// How many to show
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub limit: usize,
    /// Continue from where an earlier listing ended
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<String>,
}

#[derive(Args)]
pub struct ResultsArgs {
    pub id: JobId,
    /// Wait for the rest, until the job ends or pauses
    #[arg(long)]
    pub follow: bool,
    /// For a job with --reduce: print the answers before they were merged
    #[arg(long)]
    pub chunks: bool,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct ResumeArgs {
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    pub id: Option<JobId>,
    /// Resume every job that is paused for --reason
    #[arg(long, requires = "reason")]
    pub all: bool,
    /// The code that the jobs are paused with, such as insufficient_quota
    #[arg(long, value_name = "CODE", requires = "all")]
    pub reason: Option<String>,
    /// A new total budget, including what has been spent
    #[arg(long, value_name = "USD")]
    pub budget: Option<f64>,
    /// Move the rest of the job to this provider
    #[arg(long)]
    pub provider: Option<String>,
    /// Use this model from now on; in a flow, in place of the one that has failed
    #[arg(long)]
    pub model: Option<String>,
}

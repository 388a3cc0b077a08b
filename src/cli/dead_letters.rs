//! `promptmill dlq`.

use clap::{Args, Subcommand};

use super::api::Api;
use super::exit::{Exit, Stop};
use super::terminal::{Reporter, table_with_header};
use crate::domain::JobId;
use crate::service::{DeadLetterAction, DeadLetterFilter, DeadLetterGroup, DeadLetterReport};

#[derive(Subcommand)]
pub enum DlqCommand {
    /// Count dead letters by cause, tenant and age
    List(FilterArgs),
    /// Run the dead letters' rows again
    Redrive(FilterArgs),
    /// Drop dead letters; their rows stay failed, and `retry` can still run them
    Purge {
        #[command(flatten)]
        filter: FilterArgs,
        /// Confirm the purge
        #[arg(long, required_unless_present = "dry_run")]
        yes: bool,
    },
}

#[derive(Args)]
pub struct FilterArgs {
    /// Only this job's
    #[arg(long, value_name = "ID")]
    job: Option<JobId>,
    /// Only those with this error code
    #[arg(long)]
    code: Option<String>,
    /// Only this tenant's
    #[arg(long)]
    tenant: Option<String>,
    /// Only those newer than a time or an age, such as 2030-01-31T22:00:00Z or 2h
    #[arg(long, value_name = "TIME", value_parser = since)]
    since: Option<jiff::Timestamp>,
    /// At most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Show what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(api: &dyn Api, command: DlqCommand, reporter: &Reporter) -> Result<Exit, Stop> {
    let (filter, action, done) = match command {
        DlqCommand::List(filter) => (filter, DeadLetterAction::List, "found"),
        DlqCommand::Redrive(filter) => (filter, DeadLetterAction::Redrive, "redriven"),
        DlqCommand::Purge { filter, .. } => (filter, DeadLetterAction::Purge, "purged"),
    };
    let FilterArgs { job, code, tenant, since, limit, dry_run } = filter;
    let filter = DeadLetterFilter { job, code, tenant, since, until: None, limit, dry_run };
    let report = api.dead_letters(&filter, action).await?;
    reporter.report(&report, || {
        describe(&report, &if dry_run { format!("would be {done}") } else { done.into() })
    })?;
    Ok(Exit::Success)
}

fn describe(report: &DeadLetterReport, done: &str) -> String {
    let more = if report.complete { "" } else { "; there may be more" };
    let total = format!("{} dead letters {done}{more}", report.count);
    if report.groups.is_empty() {
        return total;
    }
    let header = ["COUNT", "CODE", "TENANT", "AGE", "EXAMPLE"];
    let rows = report.groups.iter().cloned().map(
        |DeadLetterGroup { code, tenant, age, count, example, .. }| {
            [count.to_string(), code, tenant.unwrap_or_default(), age, example]
        },
    );
    format!("{}\n{total}", table_with_header(header, rows))
}

fn since(text: &str) -> Result<jiff::Timestamp, String> {
    let ago = || jiff::Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    text.parse()
        .ok()
        .or_else(ago)
        .ok_or_else(|| "give a time such as 2030-01-31T22:00:00Z, or an age such as 2h".into())
}

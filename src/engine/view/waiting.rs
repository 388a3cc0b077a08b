//! Says what an unfinished job is waiting for.

use std::time::Duration;

use crate::domain::{Failure, Job, JobAdmission, State, Timestamp, code};
use crate::ports::Stall;

/// If no worker has begun a job after this long, its status says so.
const UNTAKEN_AFTER: Duration = Duration::from_secs(5);

/// Any worker would have swept a job that has been due for this long. On Lambda that takes a minute.
const UNSWEPT_AFTER: Duration = Duration::from_secs(90);

pub(super) fn waiting_on(job: &Job, now: Timestamp) -> Option<Failure> {
    let start = job.options.run_at.unwrap_or_default();
    match &job.state {
        State::Paused(reason) => Some(reason.clone()),
        State::Active if now < start => {
            Some(Failure::new(code::SCHEDULED, format!("it starts at {start}")))
        }
        State::Active if job.admission == JobAdmission::Awaited => {
            Some(Failure::new(code::USER_JOBS, "the user's earlier jobs have to finish first"))
        }
        State::Active => job
            .current_wait(now)
            .map(|wait| wait.reason.clone())
            .or_else(|| no_worker(job, now))
            .or_else(|| waiting_on_batches(job))
            .or_else(|| job.is_slowed_by_budget().then(slowed_by_budget)),
        State::Succeeded | State::Failed(_) | State::Halted(_) => None,
    }
}

fn waiting_on_batches(job: &Job) -> Option<Failure> {
    let requests: u64 = job.batching.outstanding().map(|batch| u64::from(batch.requests)).sum();
    let message = match (requests, job.batching.waits_for_queue()) {
        (0, false) => return None,
        (0, true) => "the provider did not run the last batch, as when its queue is full; the next is sent after a wait".to_owned(),
        _ if job.recalls_batches() => "the deadline is near, so the provider is canceling the job's batches; what they have not answered will then be sent live".to_owned(),
        (_, false) => format!("{requests} requests are in the provider's batches, which can take up to a day"),
        (_, true) => format!("{requests} requests are in the provider's batches, and the rest wait for room in its queue"),
    };
    Some(Failure::new(code::PROVIDER_BATCH, message))
}

fn slowed_by_budget() -> Failure {
    let message = "the budget has room for fewer calls at once than the concurrency allows; raise it, or lower the option `max_tokens`";
    Failure::new(code::BUDGET, message)
}

fn no_worker(job: &Job, now: Timestamp) -> Option<Failure> {
    let start = job.options.run_at.unwrap_or_default().max(job.origin.created_at);
    let (is_overdue, what) = match job.started_at {
        None => (now.since(start) > UNTAKEN_AFTER, "has taken it"),
        Some(_) => (job.due.is_some_and(|due| now.since(due) > UNSWEPT_AFTER), "is running"),
    };
    let queue = &job.options.queue;
    let message = || format!("no worker of the queue `{queue}` {what}; start `promptmill worker`");
    is_overdue.then(|| Failure::new(code::WORKER, message()))
}

/// Tenants read this, so it names no file.
pub fn stalled(stall: Stall) -> Failure {
    match stall {
        Stall::DiskFull => Failure::new(
            code::DISK_FULL,
            "the disk that holds promptmill's data is full; free some space, or delete jobs",
        ),
        Stall::Locked => Failure::new(
            code::STORAGE_LOCKED,
            "another process keeps promptmill's data locked; if it is suspended, resume or end it",
        ),
    }
}

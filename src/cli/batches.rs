//! What the commands say about a job's batches at the provider.

use indicatif::HumanCount;

use super::terminal::{note, table_with_header};
use crate::domain::Money;
use crate::engine::{JobRequest, JobView, RemoteBatchView};

pub fn note_start(request: &JobRequest, job: &JobView) {
    match request.deadline {
        _ if !request.batch || job.ended_at.is_some() => {}
        None => note(
            "after one live call, the rest go into the provider's batches, which can take up to a day, and keep running if this process ends",
        ),
        Some(_) if !job.batch => note(
            "the deadline is too near for batches, whose cancel alone can take 10 minutes; the calls are made live, at the full price",
        ),
        Some(deadline) => note(format_args!(
            "what the provider's batches have not answered in time for {deadline:.0} will be sent live, at the full price; this run or a worker must be running then"
        )),
    }
}

pub fn note_end(job: &JobView) {
    let running = job.batches.iter().filter(|batch| !batch.state.is_over());
    let requests: u64 = running.map(|batch| u64::from(batch.requests)).sum();
    if requests > 0 {
        note(format_args!(
            "{} requests are still running at the provider; the same command collects them, and `promptmill cancel {}` stops them",
            HumanCount(requests),
            job.job_id
        ));
    }
    match saved(job) {
        Some(saved) => {
            note(format_args!("the provider's batches saved {saved} against live calls"))
        }
        None if requests == 0 && job.price.is_none() && !job.batches.is_empty() => note(
            "the calls in the provider's batches cost half; give --price to see how much that saved",
        ),
        None => {}
    }
}

pub fn saved(job: &JobView) -> Option<Money> {
    job.saved_usd.and_then(Money::from_usd)
}

pub fn describe(batches: &[RemoteBatchView]) -> String {
    let header = ["BATCH", "STATE", "REQUESTS", "PROVIDER", "MODEL", "CREATED"];
    let row = |batch: &RemoteBatchView| {
        [
            batch.id.clone().unwrap_or_else(|| "-".into()),
            batch.state.to_string(),
            HumanCount(batch.requests.into()).to_string(),
            batch.provider.clone(),
            batch.model.clone(),
            format!("{:.0}", batch.created_at),
        ]
    };
    table_with_header(header, batches.iter().map(row))
}

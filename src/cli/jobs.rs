//! The commands that submit, show and steer jobs.

use indicatif::HumanCount;

use super::api::{Action, Api};
use super::args::{JobsArgs, ResumeArgs};
use super::batches;
use super::exit::{Exit, Stop};
use super::job_args::JobArgs;
use super::progress::{commonest_error, counts, steps, usage};
use super::terminal::{Reporter, fields, note, say, table_with_header};
use crate::domain::{JobId, Money};
use crate::engine::{JobFilter, JobList, JobState, JobView, Repeat, ResumeRequest};

pub async fn submit(api: &dyn Api, args: JobArgs, reporter: &Reporter) -> Result<Exit, Stop> {
    let job = api.submit(args.request(), &args.inputs, Repeat::WhileUnfinished).await?.job;
    note_implied_bound(&args, &job);
    batches::note_start(&args.request(), &job);
    if reporter.json { reporter.report(&job, String::new) } else { say(job.job_id) }?;
    Ok(Exit::Success)
}

pub fn note_implied_bound(args: &JobArgs, job: &JobView) {
    if let Some(tokens) =
        job.max_tokens.filter(|_| args.lacks_max_tokens() && job.ended_at.is_none())
    {
        note(format_args!(
            "with a budget, answers are cut off at {tokens} tokens; set --max-tokens to change that"
        ));
    }
}

pub async fn status(api: &dyn Api, id: JobId, reporter: &Reporter) -> Result<Exit, Stop> {
    let job = api.job(id).await?;
    reporter.report(&job, || describe(&job))?;
    Ok(Exit::Success)
}

pub async fn steer(
    api: &dyn Api,
    id: JobId,
    action: Action,
    reporter: &Reporter,
) -> Result<Exit, Stop> {
    let is_deletion = matches!(action, Action::Delete);
    let job = api.steer(id, action).await?;
    reporter.report(&job, || if is_deletion { format!("deleted {id}") } else { describe(&job) })?;
    Ok(Exit::Success)
}

pub async fn resume(api: &dyn Api, args: ResumeArgs, reporter: &Reporter) -> Result<Exit, Stop> {
    let action = Action::Resume(ResumeRequest {
        budget_usd: args.budget,
        provider: args.provider,
        model: args.model,
    });
    if let Some(id) = args.id {
        return steer(api, id, action, reporter).await;
    }
    let mut filter = JobFilter { state: Some(JobState::Paused), ..JobFilter::default() };
    let mut resumed = JobList { jobs: Vec::new(), next: None };
    loop {
        let page = api.jobs(&filter).await?;
        for job in page.jobs {
            if job.waiting_on.map(|reason| reason.code) == args.reason {
                resumed.jobs.push(api.steer(job.job_id, action.clone()).await?);
            }
        }
        filter.after = page.next;
        if filter.after.is_none() {
            break;
        }
    }
    reporter.report(&resumed, || format!("resumed {} jobs", resumed.jobs.len()))?;
    Ok(Exit::Success)
}

pub async fn list(api: &dyn Api, args: JobsArgs, reporter: &Reporter) -> Result<Exit, Stop> {
    let JobsArgs { state, user_id, limit, after } = args;
    let filter = JobFilter { state, user_id, after, limit: Some(limit), ..JobFilter::default() };
    let list = api.jobs(&filter).await?;
    let header = ["JOB", "STATE", "DONE", "FAILED", "MODEL", "CREATED", "WAITING ON", "NAME"];
    let row = |job: &JobView| {
        [
            job.job_id.to_string(),
            job.state.to_string(),
            format!(
                "{}/{}",
                HumanCount(job.progress.succeeded.into()),
                HumanCount(job.progress.chunks.into())
            ),
            job.progress.failed.to_string(),
            job.model.clone(),
            format!("{:.0}", job.created_at),
            job.waiting_on.as_ref().map(|reason| reason.code.clone()).unwrap_or_default(),
            job.name.clone().unwrap_or_default(),
        ]
    };
    reporter.report(&list, || table_with_header(header, list.jobs.iter().map(row)))?;
    if let Some(next) = list.next.filter(|_| !reporter.json) {
        note(format_args!("there may be more: add --after {next}"));
    }
    Ok(Exit::Success)
}

fn describe(job: &JobView) -> String {
    let facts = [
        ("job", Some(job.job_id.to_string())),
        ("name", job.name.clone()),
        ("state", Some(format!("{} ({}, {}%)", job.state, job.progress.step, job.progress.pct))),
        ("waiting on", job.waiting_on.as_ref().map(ToString::to_string)),
        ("error", job.error.as_ref().filter(|_| job.waiting_on.is_none()).map(ToString::to_string)),
        ("results", Some(counts(job.progress))),
        ("commonest error", commonest_error(job).filter(|_| job.state != JobState::Failed)),
        ("usage", Some(usage(job.usage))),
        ("saved by batches", batches::saved(job).map(|saved| saved.to_string())),
        ("price", job.price.map(|price| price.to_string())),
        ("budget", job.budget_usd.and_then(Money::from_usd).map(|budget| budget.to_string())),
        ("model", Some(job.model.clone())),
        ("queue", Some(job.queue.clone())),
        ("tenant", Some(job.tenant.clone())),
        ("user", job.user_id.clone()),
        ("created", Some(format!("{:.0}", job.created_at))),
        ("ended", job.ended_at.map(|ended_at| format!("{ended_at:.0}"))),
    ];
    let warnings = job.warnings.iter().flatten().map(|warning| ("warning", Some(warning.clone())));
    let sections = [
        Some(fields(facts.into_iter().chain(warnings))),
        (!job.steps.is_empty()).then(|| steps(&job.steps)),
        (!job.batches.is_empty()).then(|| batches::describe(&job.batches)),
    ];
    Vec::from_iter(sections.into_iter().flatten()).join("\n\n")
}

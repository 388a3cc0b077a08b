//! `promptmill run`: submit, work and print, in one process.

use std::time::{Duration, Instant};

use super::api::Api;
use super::args::RunArgs;
use super::batches;
use super::exit::{Exit, Stop};
use super::foreground::{resumable, work_and_read};
use super::jobs::note_implied_bound;
use super::output::Output;
use super::progress::{self, commonest_error, counts, usage};
use super::reader::Reader;
use super::results::Printer;
use super::signals::on_interrupt;
use super::terminal::note;
use crate::domain::code;
use crate::engine::{JobState, JobUsage, JobView, Progress, Repeat, Submitted};

pub async fn run(api: &dyn Api, args: RunArgs) -> Result<Exit, Stop> {
    let (began, bar) = (Instant::now(), progress::bar());
    let output = Output::open(&args.output, Some(&args.job), &bar)?;
    if let Some(services) = api.services().filter(|_| args.output.stream) {
        services.engine.job_cache.expect_readers();
    }
    let repeat = if args.job.fresh { Repeat::Afresh } else { Repeat::Rerun };
    let Submitted { job: at_start, is_new, on_other_provider } =
        api.submit(args.job.request(), &args.job.inputs, repeat).await?;
    note_implied_bound(&args.job, &at_start);
    batches::note_start(&args.job.request(), &at_start);
    if let Some(JobView { job_id, state, progress, .. }) = on_other_provider {
        let command = if state == JobState::Failed { "retry" } else { "resume" };
        let provider = args.job.request().provider.unwrap_or_else(|| "PROVIDER".into());
        note(format_args!(
            "{job_id} has {} of these answers from another provider, and this run pays for them again. To keep them, interrupt it, and use `promptmill {command} {job_id} --provider {provider}` and start `promptmill worker`",
            progress.succeeded
        ));
    }
    if !is_new && !at_start.state.is_at_rest() {
        let Progress { succeeded, chunks, .. } = at_start.progress;
        note(format_args!(
            "resuming {}: {succeeded} of {chunks} answers are stored",
            at_start.job_id
        ));
    }

    let interrupted = on_interrupt()?;
    let mut reader = Reader::new(api, &at_start, args.output.order).with_deltas(args.output.stream);
    let mut printer = Printer::new(output, bar, &at_start);
    let job = work_and_read(api, &at_start, &mut reader, &mut printer, &interrupted).await;
    let job = job.map_err(resumable)?;
    printer.finish(&reader, &job).await.map_err(resumable)?;

    let is_interrupted = interrupted.is_cancelled() && job.ended_at.is_none();
    summarise(&at_start, &job, began.elapsed());
    batches::note_end(&job);
    advise(&job, is_interrupted, args.job.fresh);
    Ok(if is_interrupted { Exit::Interrupted } else { Exit::of(&job) })
}

fn summarise(at_start: &JobView, job: &JobView, took: Duration) {
    let reused = at_start.progress.succeeded + job.progress.reused - at_start.progress.reused;
    let counts = counts(Progress { reused, ..job.progress });
    let (before, after) = (at_start.usage, job.usage);
    let this_run = JobUsage {
        input_tokens: after.input_tokens.saturating_sub(before.input_tokens),
        output_tokens: after.output_tokens.saturating_sub(before.output_tokens),
        cost_usd: after.cost_usd.map(|cost| (cost - before.cost_usd.unwrap_or(0.0)).max(0.0)),
    };
    let spent = match (before.input_tokens + before.output_tokens, reused) {
        (0, 0) => usage(this_run),
        (0, _) => format!("this run used {}", usage(this_run)),
        _ => format!("this run used {}; earlier runs used {}", usage(this_run), usage(before)),
    };
    note(format_args!("{}: {counts} in {:.1} s; {spent}", job.job_id, took.as_secs_f64()));
    if let Some(error) = commonest_error(job) {
        note(format_args!("commonest error: {error}"));
    }
}

fn advise(job: &JobView, is_interrupted: bool, is_fresh: bool) {
    let commonest = job.commonest_error.as_ref().map(|error| error.code.as_str());
    match (job.state, job.waiting_on.as_ref().or(job.error.as_ref())) {
        _ if is_interrupted => note("interrupted; repeating the command resumes the job"),
        (JobState::Paused, Some(reason)) => {
            let change = if reason.code == code::BUDGET { " with a larger --budget" } else { "" };
            note(format_args!("paused: {reason}\nrepeating the command{change} resumes the job"));
        }
        (JobState::Failed, _) if commonest == Some(code::TRUNCATED) => note(format_args!(
            "a run with another --max-tokens pays for every row again; to pay only for the failed rows, use `promptmill retry {} --max-tokens N` and start `promptmill worker`",
            job.job_id
        )),
        (JobState::Failed, _) if commonest == Some(code::TOOL_OUTCOME_UNKNOWN) => {
            note(format_args!(
                "repeating the command will not call that tool again; if you know that it did not act, use `promptmill retry {}` and start `promptmill worker`",
                job.job_id
            ))
        }
        (JobState::Failed, _) if commonest.is_some() => {
            let change = if is_fresh { " without --fresh" } else { "" };
            note(format_args!("repeating the command{change} retries the failed rows"));
        }
        (JobState::Failed, Some(error)) => note(format_args!("failed: {error}")),
        (JobState::Canceled, _) => note("the job was canceled"),
        _ => {}
    }
}

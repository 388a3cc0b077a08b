//! A job's progress: a bar on the terminal, and a summary at the end.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

use super::flag_names::with_flags;
use super::terminal::{table_with_header, without_controls};
use crate::domain::Money;
use crate::engine::{JobUsage, JobView, Progress, Step, StepView};

const BAR: &str = "{bar:24.cyan/blue} {human_pos}/{human_len}  {rate}/s  {eta} left  {wide_msg}";

/// Draws only if standard error is a terminal.
pub fn bar() -> ProgressBar {
    let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        write!(out, "{:.1}", state.per_sec()).ok();
    };
    let style =
        ProgressStyle::with_template(BAR).expect("the template is fixed").with_key("rate", rate);
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

pub fn show(bar: &ProgressBar, job: &JobView) {
    let Progress { chunks, succeeded, failed, step, .. } = job.progress;
    let is_first = bar.length().is_none();
    bar.set_length(chunks.into());
    bar.set_position((succeeded + failed).into());
    if is_first && !bar.is_hidden() {
        // What an earlier run has done says nothing about the speed.
        bar.reset_eta();
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    let parts = [
        (failed > 0).then(|| format!("{failed} failed")),
        job.usage.cost_usd.and_then(Money::from_usd).map(|cost| cost.to_string()),
        (!job.steps.is_empty())
            .then(|| job.steps.iter().map(describe_step).collect::<Vec<_>>().join(", ")),
        (step == Step::Postprocess).then(|| "reducing".into()),
        job.waiting_on.as_ref().map(|reason| {
            format!("waiting: {}", without_controls(&reason.message).replace('\n', " "))
        }),
    ];
    let message = parts.into_iter().flatten().collect::<Vec<_>>().join("  ");
    bar.set_message(with_flags(&message).into_owned());
}

fn describe_step(step: &StepView) -> String {
    let failed = if step.failed > 0 { format!(" ({} failed)", step.failed) } else { String::new() };
    let cost = step.usage.cost_usd.and_then(Money::from_usd).map(|cost| format!(" {cost}"));
    format!(
        "{} {}{failed}{}",
        step.name,
        HumanCount(step.succeeded.into()),
        cost.unwrap_or_default()
    )
}

/// A table of a flow's steps.
pub fn steps(steps: &[StepView]) -> String {
    let header = ["STEP", "DONE", "SKIPPED", "FAILED", "USAGE"];
    let count = |number: u32| HumanCount(number.into()).to_string();
    let row = |step: &StepView| {
        [
            step.name.clone(),
            count(step.succeeded),
            count(step.skipped),
            count(step.failed),
            usage(step.usage),
        ]
    };
    table_with_header(header, steps.iter().map(row))
}

pub fn counts(Progress { chunks, succeeded, failed, reused, .. }: Progress) -> String {
    let count = |number: u32| HumanCount(number.into());
    let mut text = format!("{} of {} succeeded", count(succeeded), count(chunks));
    if reused > 0 {
        text += &format!(" ({} reused)", count(reused));
    }
    if failed > 0 {
        text += &format!(", {} failed", count(failed));
    }
    text
}

pub fn usage(usage: JobUsage) -> String {
    let cost = usage
        .cost_usd
        .and_then(Money::from_usd)
        .map(|cost| format!(", {cost}"))
        .unwrap_or_default();
    format!(
        "{} tokens in, {} out{cost}",
        HumanCount(usage.input_tokens),
        HumanCount(usage.output_tokens)
    )
}

pub fn commonest_error(job: &JobView) -> Option<String> {
    job.commonest_error.as_ref().map(|error| {
        let step = error.step.as_ref().map(|step| format!(" in step `{step}`")).unwrap_or_default();
        format!("{} × {}{step}: {}", error.count, error.code, error.message)
    })
}

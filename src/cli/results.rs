//! Printing a job's results, for `results` and for `run`.

use indicatif::ProgressBar;

use super::api::Api;
use super::args::ResultsArgs;
use super::exit::{Exit, Stop};
use super::output::{Format, Output};
use super::progress;
use super::reader::{Reader, Sink, Until};
use super::terminal::note;
use crate::engine::{Delta, JobView, ResultView};

pub async fn print(api: &dyn Api, mut args: ResultsArgs, json: bool) -> Result<Exit, Stop> {
    let mut job = api.job(args.id).await?;
    job.reduces &= !args.chunks;
    args.output.format = args.output.format.or(json.then_some(Format::Jsonl));
    let bar = if args.follow { progress::bar() } else { ProgressBar::hidden() };
    let output = Output::open(&args.output, None, &bar)?;

    let mut reader = Reader::new(api, &job, args.output.order).with_deltas(args.output.stream);
    let mut printer = Printer::new(output, bar, &job);
    let until = if args.follow { Until::EndedOrPaused } else { Until::CaughtUp };
    let job = reader.read(&mut printer, until).await?;
    printer.finish(&reader, &job).await?;
    if let Some(reason) = &job.waiting_on {
        note(format_args!("the job is {}: {reason}", job.state));
    } else if !job.state.is_at_rest() {
        note(format_args!("the job is {}; --follow waits for the rest", job.state));
    }
    Ok(Exit::of(&job))
}

/// Writes results to the output, and shows progress on the bar.
pub struct Printer {
    output: Output,
    bar: ProgressBar,
}

impl Printer {
    pub fn new(output: Output, bar: ProgressBar, job: &JobView) -> Self {
        progress::show(&bar, job);
        Self { output, bar }
    }

    /// Prints any summaries, and closes the output. A file is put in place only if the job has
    /// ended.
    pub async fn finish(mut self, reader: &Reader<'_>, job: &JobView) -> Result<(), Stop> {
        self.bar.finish_and_clear();
        reader.read_summaries(&mut self, job).await?;
        self.output.close(job).await
    }
}

impl Sink for Printer {
    async fn results(&mut self, results: Vec<ResultView>) -> Result<(), Stop> {
        self.output.write(results).await
    }

    async fn progress(&mut self, job: &JobView) {
        progress::show(&self.bar, job);
    }

    async fn delta(&mut self, delta: Delta) -> Result<(), Stop> {
        self.output.preview(delta).await
    }

    async fn failure(&mut self) -> Stop {
        self.output.failure().await
    }
}

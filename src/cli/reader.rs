//! Reads a job's results into a [`Sink`], for the commands and for the Python package.

use futures::StreamExt;

use super::api::Api;
use super::exit::Stop;
use crate::domain::JobId;
use crate::engine::{Cursor, Delta, JobState, JobView, Order, ResultView, Update};

/// Where a job's results and progress go.
pub trait Sink {
    async fn results(&mut self, results: Vec<ResultView>) -> Result<(), Stop>;

    async fn progress(&mut self, job: &JobView);

    /// Takes more text of the next result. Only a reader [`Reader::with_deltas`] calls it.
    async fn delta(&mut self, _delta: Delta) -> Result<(), Stop> {
        Ok(())
    }

    /// Completes if the sink fails while the reader is waiting for the job.
    async fn failure(&mut self) -> Stop {
        std::future::pending().await
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// All the results that exist now have been read.
    CaughtUp,
    /// The job has ended or paused.
    EndedOrPaused,
}

pub struct Reader<'a> {
    api: &'a dyn Api,
    id: JobId,
    /// Whether the job has a reduce. If so, the sink gets each file's summary at the end, and not
    /// the answers that were merged into it.
    reduces: bool,
    cursor: Cursor,
    deltas: bool,
}

impl<'a> Reader<'a> {
    pub fn new(api: &'a dyn Api, job: &JobView, order: Order) -> Self {
        let cursor = Cursor::start(order);
        Self { api, id: job.job_id, reduces: job.reduces, cursor, deltas: false }
    }

    pub fn with_deltas(self, deltas: bool) -> Self {
        Self { deltas: deltas && !self.reduces, ..self }
    }

    /// Returns the job as it then is. A second call continues from where the first stopped.
    pub async fn read(&mut self, sink: &mut impl Sink, until: Until) -> Result<JobView, Stop> {
        let mut updates = self.api.follow(self.id, self.cursor, self.deltas).await?;
        loop {
            let update = tokio::select! {
                update = updates.next() => update,
                stop = sink.failure() => return Err(stop),
            };
            match update.ok_or_else(|| Stop::usage("the results ended early; try again"))?? {
                Update::Results(batch) => {
                    let (cursors, results): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
                    if !self.reduces {
                        sink.results(results).await?;
                    }
                    self.cursor = cursors.last().copied().unwrap_or(self.cursor);
                }
                Update::Delta(delta) => sink.delta(delta).await?,
                Update::Progress(job)
                    if until == Until::CaughtUp || job.state == JobState::Paused =>
                {
                    return Ok(*job);
                }
                Update::Progress(job) => sink.progress(&job).await,
                Update::End(job) => return Ok(*job),
            }
        }
    }

    /// Does nothing unless the job has a reduce and has ended.
    pub async fn read_summaries(&self, sink: &mut impl Sink, job: &JobView) -> Result<(), Stop> {
        if !self.reduces || job.ended_at.is_none() {
            return Ok(());
        }
        let mut after = None;
        loop {
            let page = self.api.summaries(self.id, after.as_deref()).await?;
            sink.results(page.results).await?;
            after = page.next;
            if after.is_none() {
                return Ok(());
            }
        }
    }
}

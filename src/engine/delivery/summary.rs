//! A job's overall result: its summary, or one summary for each file.

use super::{ResultPage, Results};
use crate::domain::{Job, JobId, State};
use crate::engine::error::{Error, Result};
use crate::engine::job_cache::Scope;
use crate::engine::job_data::read_ranges;
use crate::engine::passthrough::output_and_response;
use crate::engine::view::{JobResult, JobView, ResultView, stalled};
use crate::records::SourceSpan;

const SUMMARY_BYTES_MAX: u64 = 1024 * 1024;
const SUMMARIES_PER_PAGE: usize = 100;

impl Results {
    /// The view, without the parts that take further reads.
    pub fn view(&self, job: &Job) -> JobView {
        let mut view = JobView::of(job, self.clock.now());
        if let Some(stall) = self.records.stall().filter(|_| job.is_active()) {
            view.waiting_on = Some(stalled(stall));
        }
        view
    }

    /// The job's view, including the parts that are not in the job record.
    pub async fn describe(&self, job: &Job) -> Result<JobView> {
        let mut view = self.view(job);
        view.metadata = Some(self.data.spec(job).await?.spec.metadata.clone());
        if job.size.is_some() {
            view.warnings = Some(self.data.manifest(job).await?.warnings.clone());
        }
        if job.state == State::Succeeded {
            let load = async || {
                let summary = self.summarise(job).await?;
                let bytes = summary.as_ref().map_or(0, String::len);
                Result::<_>::Ok((summary, bytes))
            };
            let summary =
                Option::clone(&*self.summaries.get((job.nonce, job.revision), load).await?);
            view.result = Some(JobResult {
                job_id: job.id,
                user_id: view.user_id.clone(),
                summary,
                chunks: job.positions(),
            });
        }
        Ok(view)
    }

    async fn summarise(&self, job: &Job) -> Result<Option<String>> {
        if !job.origin.reduces
            && job.counters.answer_bytes + u64::from(job.positions()) > SUMMARY_BYTES_MAX
        {
            return Ok(None);
        }
        let (manifest, mut answers, mut bytes) = (self.data.manifest(job).await?, Vec::new(), 0);
        for source in &manifest.sources {
            for range in read_ranges(source.frontier.clone()) {
                let mut chunks = self.data.answers(job, range).await?;
                while let Some((_, chunk)) = chunks.next().await? {
                    let text = self.data.text_of(Some(&chunk.ok_or(Error::NotFound)?)).await?;
                    // A row whose last step was skipped has no text.
                    let (Some(answer), _) = output_and_response(job, text) else { continue };
                    bytes += answer.len() as u64;
                    if bytes > SUMMARY_BYTES_MAX {
                        return Ok(None);
                    }
                    answers.push(answer);
                }
            }
        }
        Ok(Some(answers.join("\n")))
    }

    /// One result for each file of a job that reduces and has ended. `index` counts the files.
    pub async fn summaries(
        &self,
        scope: Scope<'_>,
        id: JobId,
        after: Option<&str>,
    ) -> Result<ResultPage> {
        let job = self.jobs.read(scope, id).await?.value;
        if !job.origin.reduces || !job.has_ended() {
            return Err(Error::Conflict(
                "only a job with a reduce step has summaries, once it has ended".into(),
            ));
        }
        let first: usize = after.map_or(Ok(0), str::parse).map_err(|_| Error::bad_page_cursor())?;
        let (manifest, mut results) = (self.data.manifest(&job).await?, Vec::new());
        for (index, source) in
            manifest.sources.iter().enumerate().skip(first).take(SUMMARIES_PER_PAGE)
        {
            results.push(self.summary_of(&job, index as u32, source).await?);
        }
        let next = first.saturating_add(SUMMARIES_PER_PAGE);
        Ok(ResultPage { results, next: (next < manifest.sources.len()).then(|| next.to_string()) })
    }

    /// The file's final answer or, if it has none, the first chunk that has no answer.
    async fn summary_of(&self, job: &Job, index: u32, source: &SourceSpan) -> Result<ResultView> {
        let frontier = source.frontier.clone();
        let chunk = if frontier.len() == 1 {
            self.data.chunks(job, frontier).await?.next()
        } else {
            self.data.first_unanswered(job, frontier).await?
        };
        self.result_of(job, index, source.name.clone(), chunk.and_then(|(_, chunk)| chunk)).await
    }
}

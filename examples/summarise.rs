//! Summarises the files and folders that it is given, and prints each part as its turn comes.

use futures::TryStreamExt;
use promptmill::{Input, JobId, JobQueue, JobRequest, JobState, ResumeRequest, Settings};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    promptmill::isolate_pdf_reading();
    let queue = JobQueue::open(&Settings::load(None)?).await?;

    let request = JobRequest {
        prompt: Some("Summarise in one sentence: {{text}}".into()),
        ..JobRequest::default()
    };
    let paths = std::env::args_os().skip(1).map(Into::into).collect();
    let job = queue.submit(request, Input::Paths(paths)).await?;
    // An earlier run has met a fault, such as a bad key.
    if job.state == JobState::Paused {
        queue.resume(job.job_id, &ResumeRequest::default()).await?;
    }

    Ok(queue.work_until(print_results(&queue, job.job_id)).await??)
}

async fn print_results(queue: &JobQueue, id: JobId) -> promptmill::Result<()> {
    let mut results = queue.results(id).await?;
    while let Some(result) = results.try_next().await? {
        match result.error {
            None => println!("{}: {}", result.source, result.output.unwrap_or_default()),
            Some(error) => eprintln!("{}, part {}: {error}", result.source, result.index + 1),
        }
    }
    Ok(())
}

//! Runs a job in the foreground, for `run` and for the Python package: works on it, or watches the
//! server that does, while its results are read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::allocator;
use super::api::{Action, Api};
use super::exit::{Exit, Stop};
use super::reader::{Reader, Sink, Until};
use crate::domain::{Failure, JobId, Outage, code};
use crate::engine::{Error, JobState, JobView, Scope, Worker};
use crate::service::Services;

const OUTAGE_POLL: Duration = Duration::from_secs(2);
/// After an interrupt, how long the sink has to take the last results.
const LAST_RESULTS_WAIT: Duration = Duration::from_secs(2);

/// Returns the job once it has ended or paused. An interrupt pauses it.
pub async fn work_and_read(
    api: &dyn Api,
    job: &JobView,
    reader: &mut Reader<'_>,
    sink: &mut impl Sink,
    interrupted: &CancellationToken,
) -> Result<JobView, Stop> {
    let (stop_work, work_stopped) = (interrupted.child_token(), CancellationToken::new());
    let work = async {
        let outage = work_or_watch(api, job, &stop_work).await;
        work_stopped.cancel();
        outage
    };
    let read_all = async {
        let job = reader.read(sink, Until::EndedOrPaused).await?;
        if job.state != JobState::Paused {
            return Ok(job);
        }
        // The calls that are still in flight may add results.
        stop_work.cancel();
        work_stopped.cancelled().await;
        reader.read(sink, Until::CaughtUp).await
    };
    let sink_is_stuck = async {
        interrupted.cancelled().await;
        work_stopped.cancelled().await;
        tokio::time::sleep(LAST_RESULTS_WAIT).await;
    };
    let read = async {
        let read = tokio::select! {
            read = read_all => read,
            () = sink_is_stuck => Err(Stop { exit: Exit::Interrupted, message: String::new() }),
        };
        stop_work.cancel();
        // Even if the sink has failed, let the calls in flight finish: they are paid for.
        Ok(read)
    };
    let (outage, read) = tokio::try_join!(work, read)?;
    read.map(|job| JobView { waiting_on: outage.or(job.waiting_on), ..job })
}

/// Gives an error the exit status of a paused job. Use it once the job is stored, since the status
/// for bad usage would promise that no call was made.
pub fn resumable(stop: Stop) -> Stop {
    match stop.exit {
        Exit::Usage => Stop {
            exit: Exit::Paused,
            message: format!("{}. Repeating the command resumes the job", stop.message),
        },
        _ => stop,
    }
}

/// Runs until `stop`, and then pauses the job if it is unfinished. If it paused a server's job
/// because of an outage, it returns that outage.
async fn work_or_watch(
    api: &dyn Api,
    job: &JobView,
    stop: &CancellationToken,
) -> Result<Option<Failure>, Stop> {
    match api.services() {
        _ if job.state.is_at_rest() => Ok(None),
        Some(services) => work_here(services, job.job_id, stop).await.map(|()| None),
        None => watch_server(api, job.job_id, stop).await,
    }
}

async fn work_here(
    services: &Arc<Services>,
    id: JobId,
    stop: &CancellationToken,
) -> Result<(), Stop> {
    let engine = &services.engine;
    let worker = Worker::register_for(engine, id).await?;
    allocator::expect_calls_in_flight(worker.calls_max());
    tokio::select! {
        () = worker.run(stop) => engine.jobs.interrupt(id).await?,
        fault = worker.lasting_fault() => return Err(fault.into()),
    }
    // There may be no other worker to send the job's webhook.
    if engine.job_cache.read(Scope::Everyone, id).await.is_ok_and(|job| job.value.origin.notifies) {
        engine.sweeper.sweep().await?;
        engine.flush().await;
    }
    Ok(())
}

async fn watch_server(
    api: &dyn Api,
    id: JobId,
    stop: &CancellationToken,
) -> Result<Option<Failure>, Stop> {
    let outage = stop.run_until_cancelled(lasting_outage(api, id)).await;
    match api.steer(id, Action::Pause).await {
        Ok(_) => Ok(outage),
        Err(Error::Conflict(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Completes when an outage has lasted too long for `run`. The server's workers would wait for
/// ever.
async fn lasting_outage(api: &dyn Api, id: JobId) -> Failure {
    let mut stall = None;
    loop {
        tokio::time::sleep(OUTAGE_POLL).await;
        // Errors from the server are reported by the task that reads the results.
        let Ok(job) = api.job(id).await else { continue };
        // Any call that was answered ends a stall, a reduce's too.
        let done = (job.progress, job.usage.output_tokens);
        stall.take_if(|(done_then, _)| *done_then != done);
        if let Some(reason) = job.waiting_on.filter(|reason| reason.code == code::OUTAGE) {
            let (_, since) = stall.get_or_insert((done, Instant::now()));
            if since.elapsed() >= Outage::patience(!job.provider_never_answered) {
                return reason;
            }
        }
    }
}

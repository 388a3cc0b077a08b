//! What `run` does while it prints results: it works on the job or, if a server does that, watches
//! for an outage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::api::{Action, Api};
use super::exit::Stop;
use crate::domain::{Failure, JobId, Outage, code};
use crate::engine::{Error, JobView, Scope, Worker};
use crate::service::Services;

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Runs until `wind_down`, and then pauses the job if it is unfinished. If it paused a server's job
/// because of an outage, it returns that outage.
pub async fn attend(
    api: &dyn Api,
    job: &JobView,
    wind_down: &CancellationToken,
) -> Result<Option<Failure>, Stop> {
    match api.services() {
        _ if job.state.is_at_rest() => Ok(None),
        Some(services) => work_here(services, job.job_id, wind_down).await.map(|()| None),
        None => keep_watch(api, job.job_id, wind_down).await,
    }
}

async fn work_here(
    services: &Arc<Services>,
    id: JobId,
    wind_down: &CancellationToken,
) -> Result<(), Stop> {
    let engine = &services.engine;
    let worker = Worker::register_for(engine, id).await?;
    tokio::select! {
        () = worker.run(wind_down) => engine.jobs.interrupt(id).await?,
        fault = worker.lasting_fault() => return Err(fault.into()),
    }
    // There may be no other worker to send the job's webhook.
    if engine.job_cache.read(Scope::Everyone, id).await.is_ok_and(|job| job.value.origin.notifies) {
        engine.sweeper.sweep().await?;
        engine.flush().await;
    }
    Ok(())
}

async fn keep_watch(
    api: &dyn Api,
    id: JobId,
    wind_down: &CancellationToken,
) -> Result<Option<Failure>, Stop> {
    let outage = wind_down.run_until_cancelled(hopeless_outage(api, id)).await;
    match api.steer(id, Action::Pause).await {
        Ok(_) => Ok(outage),
        Err(Error::Conflict(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Completes when an outage has lasted too long for `run`. The server's workers would wait for
/// ever.
async fn hopeless_outage(api: &dyn Api, id: JobId) -> Failure {
    let mut stall = None;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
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

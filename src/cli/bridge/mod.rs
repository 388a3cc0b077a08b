//! `promptmill bridge`: does one thing that the Python package asks for, over standard input and
//! output. [`protocol`] describes the messages.

mod channel;
mod forwarder;
mod functions;
mod input;
mod protocol;

use std::sync::Arc;

use serde_json::Value;

use self::channel::Channel;
use self::forwarder::Forwarder;
use self::input::ClientInput;
use self::protocol::{Command, Message, Request, to_value};
use super::api::Api;
use super::connect::connect;
use super::exit::{Exit, Stop};
use super::foreground::{resumable, work_and_read};
use super::reader::{Reader, Until};
use super::signals::on_interrupt;
use crate::config::{Backend, Settings};
use crate::domain::JobId;
use crate::engine::{Error, JobView, Order, Repeat};

pub async fn serve(settings: &Settings) -> Result<Exit, Stop> {
    let (request, input) = input::read(std::io::stdin().lock())
        .map_err(|error| Stop::usage(format!("cannot take the input: {error}")))?;
    let channel = Channel::open(on_interrupt()?);
    let api = connect(settings).await?;
    let bridge = Bridge { api: &*api, channel, request, input };
    bridge.register_functions(settings)?;

    let report = match bridge.request.command {
        Command::Run => bridge.run().await,
        Command::Submit => bridge.submit().await.map(|job| to_value(&job)),
        Command::Estimate => bridge.estimate().await,
        Command::Results(id) => bridge.unless_stopped(bridge.results(id)).await,
    };
    let ended = report.map(|report| bridge.channel.send(&Message::End(report)));
    bridge.channel.flush().await;
    ended.map(|()| Exit::Success)
}

struct Bridge<'a> {
    api: &'a dyn Api,
    channel: Arc<Channel>,
    request: Request,
    input: ClientInput,
}

impl Bridge<'_> {
    /// Registers the client's functions as tools, if only this process will work on the job. Other
    /// workers cannot call them, and use the tool of the same name in their own settings.
    fn register_functions(&self, settings: &Settings) -> Result<(), Stop> {
        let is_alone = settings.backend == Backend::Embedded
            && !matches!(self.request.command, Command::Submit);
        let Some(services) = self.api.services().filter(|_| is_alone) else { return Ok(()) };
        let mut functions = self.request.functions.iter().cloned();
        functions.try_for_each(|it| functions::add(&services.setup().tools, it, &self.channel))
    }

    async fn submit(&self) -> Result<JobView, Stop> {
        let (request, is_fresh) = self.request.job()?;
        let repeat = match self.request.command {
            Command::Run if is_fresh => Repeat::Afresh,
            Command::Run => Repeat::Rerun,
            _ => Repeat::WhileUnfinished,
        };
        let submit = self.api.submit(request, &self.input, repeat);
        Ok(self.unless_stopped(async { submit.await.map_err(refusal) }).await?.job)
    }

    async fn run(&self) -> Result<Value, Stop> {
        let at_start = self.submit().await?;
        let (mut reader, mut forwarder) = (self.start_reading(&at_start), self.forwarder());
        let stop = &self.channel.stop;
        let job = work_and_read(self.api, &at_start, &mut reader, &mut forwarder, stop).await;
        self.finish(&reader, &job.map_err(resumable)?).await.map_err(resumable)
    }

    async fn results(&self, id: JobId) -> Result<Value, Stop> {
        let mut reader = self.start_reading(&self.api.job(id).await.map_err(refusal)?);
        let job =
            reader.read(&mut self.forwarder(), Until::EndedOrPaused).await.map_err(failure)?;
        self.finish(&reader, &job).await.map_err(failure)
    }

    fn start_reading(&self, job: &JobView) -> Reader<'_> {
        self.channel.send(&Message::Started(job));
        // In completion order, a job that pauses delivers every finished row, even past a gap.
        let order = if self.request.is_stream { Order::Input } else { Order::Completion };
        Reader::new(self.api, job, order)
    }

    fn forwarder(&self) -> Forwarder<'_> {
        Forwarder { channel: &self.channel, request: &self.request }
    }

    async fn finish(&self, reader: &Reader<'_>, job: &JobView) -> Result<Value, Stop> {
        reader.read_summaries(&mut self.forwarder(), job).await?;
        if self.channel.stop.is_cancelled() && job.ended_at.is_some() {
            // Some of its results were not passed on.
            return Err(stopped());
        }
        Ok(to_value(job))
    }

    async fn estimate(&self) -> Result<Value, Stop> {
        let forecast = self.api.forecast(self.request.job()?.0, &self.input);
        self.unless_stopped(async { forecast.await.map(|it| to_value(&it)).map_err(refusal) }).await
    }

    async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        self.channel.stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(stopped()))
    }
}

/// The client raises `InputError` for [`Exit::Usage`], so a storage error gets another status.
fn refusal(error: Error) -> Stop {
    match error {
        Error::Storage(_) => failure(error.into()),
        _ => error.into(),
    }
}

fn failure(stop: Stop) -> Stop {
    Stop { exit: Exit::Failed, ..stop }
}

fn stopped() -> Stop {
    Stop {
        exit: Exit::Interrupted,
        message: "stopped; repeating the command resumes the job".into(),
    }
}

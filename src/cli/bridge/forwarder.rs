//! Passing a job's results and progress on to the client.

use super::channel::Channel;
use super::protocol::{Message, Request};
use crate::cli::exit::Stop;
use crate::cli::reader::Sink;
use crate::engine::{JobView, ResultView};

pub struct Forwarder<'a> {
    pub channel: &'a Channel,
    pub request: &'a Request,
}

impl Forwarder<'_> {
    /// A client that is stopping takes no more results.
    async fn send(&self, message: Message<'_>) {
        if self.request.is_stream {
            self.channel.wait_for_room().await;
        }
        if !self.channel.stop.is_cancelled() {
            self.channel.send(&message);
        }
    }
}

impl Sink for Forwarder<'_> {
    async fn results(&mut self, results: Vec<ResultView>) -> Result<(), Stop> {
        self.send(Message::Results(&results)).await;
        Ok(())
    }

    async fn progress(&mut self, job: &JobView) {
        if self.request.wants_progress {
            self.send(Message::Progress(job)).await;
        }
    }
}

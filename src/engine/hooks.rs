//! All that the engine knows of the services around it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use super::error::Result;
use crate::domain::{FileId, Job, Outcome, Price, Timestamp};
use crate::ports::Write;
use crate::records::keys::Due;

pub struct Hooks {
    pub observer: Arc<dyn Observer>,
    pub notifier: Arc<dyn Notifier>,
    pub uploads: Arc<dyn UploadStore>,
    pub due_handlers: Vec<Arc<dyn DueHandler>>,
}

/// Is told what this process does, so that it can record metrics.
pub trait Observer: Send + Sync {
    /// `took` is `None` for a call that went through a batch.
    fn called(
        &self,
        provider: &str,
        outcome: &Outcome,
        took: Option<Duration>,
        price: Option<Price>,
    );
    /// A call has waited this long for its limits and a slot.
    fn admitted(&self, provider: &str, waited: Duration);
    /// A chunk's first message has waited this long in its queue.
    fn received(&self, queue: &str, age: Duration);
    fn dead_letter(&self, code: &str);
}

/// Tells a job's owner when the job pauses or ends.
pub trait Notifier: Send + Sync {
    /// Refuses, at submit, a URL that could not be notified.
    fn check_url(&self, url: &str) -> Result<()>;
    /// The write that schedules a notification of the change from `before` to `job`, if one is due.
    /// It is committed together with the job.
    fn notification(&self, before: Option<&Job>, job: &Job) -> Option<Write>;
}

/// Files that were sent ahead of the jobs that read them.
#[async_trait]
pub trait UploadStore: Send + Sync {
    /// Makes sure that a job which starts at `start` will still find the file. Returns its name.
    async fn keep_for(&self, tenant: &str, id: FileId, start: Timestamp) -> Result<String>;
    async fn open(&self, tenant: &str, id: FileId) -> Result<UploadedFile>;
}

pub struct UploadedFile {
    pub name: String,
    pub content: BoxStream<'static, Result<Bytes>>,
}

/// Owns a kind of record that falls due, such as a token that expires.
#[async_trait]
pub trait DueHandler: Send + Sync {
    /// Does nothing for a record of another kind.
    async fn handle(self: Arc<Self>, due: Due) -> Result<()>;
}

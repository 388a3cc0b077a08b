//! The trait through which the engine uses a provider's Batch API.

use async_trait::async_trait;
use futures::stream::BoxStream;

use super::batch_file::{BatchFile, BatchLimits};
use super::reply::{PassthroughReply, RawResponse, Route};
use super::request::Request;
use super::workarounds::Form;
use crate::domain::{BatchTag, Failure, LineId, Outcome, Timestamp};

#[async_trait]
pub trait BatchApi: Send + Sync {
    /// Checks, at no cost, that the server has the routes.
    async fn probe(&self) -> Result<(), BatchError>;

    /// The form in which the server last accepted such a request live.
    fn form_of(&self, request: &Request<'_>) -> Form;

    /// The path that requests of this form go to.
    fn endpoint(&self, form: Form) -> &'static str;

    fn limits(&self) -> BatchLimits;

    /// One line of a batch, as JSON.
    fn line(&self, id: LineId, request: &Request<'_>, form: Form) -> Vec<u8>;

    /// The same for a request in OpenAI's own format. `None` if this API takes none.
    fn passthrough_line(&self, _id: LineId, _route: Route, _body: &[u8]) -> Option<Vec<u8>> {
        None
    }

    /// Sends the file ahead of the create, if this API wants that. It costs nothing.
    async fn upload(&self, _tag: BatchTag, _file: &mut BatchFile) -> Result<(), BatchError> {
        Ok(())
    }

    /// Returns the batch's id. Each call may make a batch, which is billed.
    async fn create(
        &self,
        tag: BatchTag,
        endpoint: &str,
        file: BatchFile,
    ) -> Result<String, BatchError>;

    /// Looks for the batch of a create whose reply was lost.
    async fn find(&self, intent: &Intent<'_>) -> Result<Found, BatchError>;

    async fn status(&self, id: &str) -> Result<BatchStatus, BatchError>;

    async fn cancel(&self, id: &str) -> Result<(), BatchError>;

    /// Of a batch that has ended, in any order.
    async fn results<'a>(&'a self, id: &str) -> Result<Lines<'a>, BatchError>;

    /// Classifies the reply to one line, just as a live reply is classified.
    fn outcome(&self, request: &Request<'_>, endpoint: &str, reply: &RawResponse) -> Outcome;

    /// The same for a [`Self::passthrough_line`].
    fn passthrough_outcome(&self, reply: RawResponse) -> PassthroughReply;

    /// Removes all that the provider keeps of a batch that has ended, or was never created.
    async fn remove(&self, tag: BatchTag, id: Option<&str>) -> Result<(), BatchError>;
}

/// What is known of a create that may or may not have made a batch.
pub struct Intent<'a> {
    pub tag: BatchTag,
    pub requests: u32,
    pub at: Timestamp,
    /// The ids of batches that are known to be others.
    pub others: Vec<&'a str>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Found {
    Batch(String),
    /// A batch that could be it is still running, and only its results can tell.
    Undecided,
    Nothing,
}

#[derive(Debug)]
pub enum BatchStatus {
    Validating,
    Running,
    Canceling,
    /// `billed` of its requests were answered.
    Ended {
        billed: u32,
        was_canceled: bool,
    },
    /// It failed before any request ran.
    Refused(BatchError),
}

#[derive(Debug)]
pub enum BatchError {
    /// The provider has no such route, batch or file.
    NotFound(Failure),
    /// Its queue has no room for the batch. It may have named its limit in tokens.
    QueueFull { limit: Option<u64>, failure: Failure },
    /// It has certainly not acted, and may well do so later.
    Unavailable(Failure),
    /// No clear reply came, so it may have acted.
    Unknown(Failure),
    /// It will refuse until a person acts.
    Blocked(Failure),
}

impl BatchError {
    pub fn into_failure(self) -> Failure {
        match self {
            Self::NotFound(failure)
            | Self::QueueFull { failure, .. }
            | Self::Unavailable(failure)
            | Self::Unknown(failure)
            | Self::Blocked(failure) => failure,
        }
    }
}

pub type Lines<'a> = BoxStream<'a, Result<ResultLine, BatchError>>;

pub struct ResultLine {
    pub id: LineId,
    pub result: LineResult,
}

pub enum LineResult {
    /// An answer or an error.
    Reply(RawResponse),
    /// It expired or was canceled, at no cost.
    NotRun,
}

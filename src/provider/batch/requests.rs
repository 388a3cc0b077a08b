//! The HTTP requests to a Batch API, with their timeouts and their errors.

use std::io;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use crate::domain::{Failure, Outcome, code, root_cause};
use crate::provider::api_error::ApiError;
use crate::provider::batch_api::{BatchError, Lines, ResultLine};
use crate::provider::error::CallError;
use crate::provider::http::REPLY_BYTES_MAX;
use crate::provider::passthrough;
use crate::provider::reply::{PassthroughReply, RawResponse};
use crate::provider::transport::Transport;
use crate::provider::url::join;

const TIMEOUT: Duration = Duration::from_secs(60);

/// For a request that carries a whole batch: 200 MB at 350 KB a second.
pub const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// How far the provider's clock may be from ours.
pub const CLOCK_SKEW_MAX: Duration = Duration::from_secs(600);

/// OpenAI's words for a full queue, which go on with "Limit: 90,000 enqueued tokens".
const QUEUE_FULL: &[&str] = &["token_limit_exceeded", "enqueued token limit"];

pub struct Requests {
    transport: Transport,
    base: Url,
}

impl Requests {
    pub fn new(transport: &Transport, base: &Url) -> Self {
        Self { transport: transport.clone(), base: base.clone() }
    }

    pub fn build(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.transport.request(method, join(&self.base, path)).timeout(TIMEOUT)
    }

    pub fn get(&self, path: &[&str]) -> RequestBuilder {
        self.build(Method::GET, path)
    }

    pub async fn json<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, BatchError> {
        let body = self.send(request).await?.bytes().await.map_err(|it| self.error(it.into()))?;
        serde_json::from_slice(&body).map_err(|it| self.error(CallError::unreadable(&it, &body)))
    }

    /// Something that is already gone is no error.
    pub async fn delete(&self, path: &[&str]) -> Result<(), BatchError> {
        match self.send(self.build(Method::DELETE, path)).await {
            Ok(_) | Err(BatchError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response, BatchError> {
        let response = request.send().await.map_err(|error| self.error(error.into()))?;
        let (status, headers) = (response.status(), response.headers().clone());
        if status.is_success() {
            return Ok(response);
        }
        let body = response.bytes().await.unwrap_or_default();
        Err(self.refusal(ApiError::from_reply(status, &headers, &body)))
    }

    /// Downloads a file of results. A line that `parse` does not know is left out.
    pub async fn lines(
        &self,
        path: &[&str],
        parse: fn(&str) -> Option<ResultLine>,
    ) -> Result<Lines<'static>, BatchError> {
        // A large file may take any time, so only a silence is limited.
        let request = self.transport.request(Method::GET, join(&self.base, path));
        let response = tokio::time::timeout(TIMEOUT, self.send(request)).await;
        let body = response.map_err(|error| cut_off(&error))??.bytes_stream();
        let body = StreamReader::new(body.map_err(|error| io::Error::other(root_cause(&error))));
        let lines = FramedRead::new(body, LinesCodec::new_with_max_length(REPLY_BYTES_MAX));
        let lines = futures::stream::try_unfold(lines, |mut lines| async {
            let line = tokio::time::timeout(TIMEOUT, lines.try_next()).await;
            let line = line.map_err(|it| cut_off(&it))?.map_err(|it| cut_off(&it))?;
            Ok(line.map(|line| (line, lines)))
        });
        Ok(lines.try_filter_map(move |line| std::future::ready(Ok(parse(&line)))).boxed())
    }

    pub fn refusal(&self, error: ApiError) -> BatchError {
        let (status, is_queue_full) = (error.status(), error.mentions(QUEUE_FULL));
        let limit = error.number_after("limit: ").filter(|_| is_queue_full);
        match (status, self.error(error.into())) {
            (_, error) if is_queue_full => {
                BatchError::QueueFull { limit, failure: error.into_failure() }
            }
            (413, error) | (429, error @ BatchError::Unavailable(_)) => {
                BatchError::QueueFull { limit: None, failure: error.into_failure() }
            }
            (404 | 405 | 410 | 501, error) => BatchError::NotFound(error.into_failure()),
            // A gateway may answer so after it has passed the request on.
            (500.., error) => BatchError::Unknown(error.into_failure()),
            (_, error) => error,
        }
    }

    fn error(&self, error: CallError) -> BatchError {
        match self.transport.outcome(error, None) {
            Outcome::Throttled { failure, .. }
            | Outcome::Transient { failure, maybe_billed: false, .. } => {
                BatchError::Unavailable(failure)
            }
            Outcome::Transient { failure, .. } => BatchError::Unknown(failure),
            Outcome::Blocked(failure) | Outcome::Permanent { failure, .. } => {
                BatchError::Blocked(failure)
            }
            Outcome::Answer { .. } | Outcome::ToolCalls { .. } => {
                unreachable!("an error is never classified as an answer")
            }
        }
    }

    /// Classifies the reply to one line. `read` is for one with a successful status.
    pub fn outcome(&self, reply: &RawResponse, read: impl FnOnce(&[u8]) -> Outcome) -> Outcome {
        let status = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::BAD_GATEWAY);
        if status.is_success() {
            return read(reply.body.as_bytes());
        }
        let error = ApiError::from_reply(status, &HeaderMap::new(), reply.body.as_bytes());
        match self.transport.outcome(error.into(), None) {
            // A batch bills only the lines that it answers.
            Outcome::Transient { failure, .. } => {
                Outcome::Transient { failure, retry_after: None, maybe_billed: false, usage: None }
            }
            outcome => outcome,
        }
    }

    pub fn passthrough_outcome(&self, mut reply: RawResponse) -> PassthroughReply {
        let outcome = self.outcome(&reply, |body| {
            passthrough::read_reply(body).unwrap_or_else(|it| self.transport.outcome(it, None))
        });
        if !matches!(outcome, Outcome::Answer { .. }) {
            reply.body = self.transport.hide(reply.body, None);
        }
        PassthroughReply { reply: outcome.into(), response: Some(reply) }
    }
}

fn cut_off(error: &dyn std::error::Error) -> BatchError {
    let message = format!("the download of a batch's results broke off: {}", root_cause(error));
    BatchError::Unknown(Failure::new(code::CONNECTION, message))
}

impl From<io::Error> for BatchError {
    fn from(error: io::Error) -> Self {
        let message = format!(
            "a batch cannot be kept in the folder for temporary files ({error}); free some space there, or set TMPDIR"
        );
        Self::Blocked(Failure::new(code::DISK_FULL, message))
    }
}

//! Anthropic's Message Batches API. The requests travel in the create itself.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Method, Url};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::requests::{CLOCK_SKEW_MAX, Requests, UPLOAD_TIMEOUT};
use crate::domain::{BatchTag, LineId, Outcome, Timestamp};
use crate::provider::api_error::ApiError;
use crate::provider::batch_api::{
    BatchApi, BatchError, BatchStatus, Found, Intent, LineResult, Lines, ResultLine,
};
use crate::provider::batch_file::{BatchFile, BatchLimits};
use crate::provider::client::Client;
use crate::provider::protocol::Anthropic;
use crate::provider::reply::{PassthroughReply, RawResponse};
use crate::provider::request::Request;
use crate::provider::transport::Transport;
use crate::provider::url::join;
use crate::provider::workarounds::Form;

const BODY_START: &[u8] = br#"{"requests":["#;
const BODY_END: &[u8] = b"]}";

pub struct AnthropicBatches {
    requests: Requests,
    client: Arc<Client<Anthropic>>,
}

#[derive(Deserialize)]
struct Page {
    data: Vec<Batch>,
    #[serde(default)]
    has_more: bool,
}

#[derive(Deserialize)]
struct Batch {
    id: String,
    processing_status: String,
    created_at: jiff::Timestamp,
    request_counts: Counts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    processing: u32,
    succeeded: u32,
    errored: u32,
    canceled: u32,
    expired: u32,
}

impl Batch {
    fn could_be(&self, intent: &Intent) -> bool {
        let Counts { processing, succeeded, errored, canceled, expired } = self.request_counts;
        let total: u64 =
            [processing, succeeded, errored, canceled, expired].map(u64::from).iter().sum();
        total == u64::from(intent.requests)
            && !self.is_older_than(intent)
            && Timestamp::from(self.created_at) <= intent.at + UPLOAD_TIMEOUT + CLOCK_SKEW_MAX
            && !intent.others.contains(&self.id.as_str())
    }

    fn is_older_than(&self, intent: &Intent) -> bool {
        Timestamp::from(self.created_at) + CLOCK_SKEW_MAX < intent.at
    }
}

impl AnthropicBatches {
    pub fn new(transport: &Transport, root: &Url, client: Arc<Client<Anthropic>>) -> Self {
        let base = join(root, &["v1", "messages", "batches"]);
        Self { requests: Requests::new(transport, &base), client }
    }

    /// The batches after the one with this id, newest first.
    async fn list(&self, after: Option<&str>, limit: u32) -> Result<Page, BatchError> {
        let request = self.requests.get(&[]).query(&[("limit", limit)]);
        self.requests.json(request.query(&[("after_id", after)])).await
    }

    /// A batch has no metadata, and its requests cannot be read back. Only its results show its tag.
    async fn has_tag(&self, batch: &Batch, tag: BatchTag) -> Result<bool, BatchError> {
        match self.results(&batch.id).await {
            Ok(mut lines) => Ok(lines.try_next().await?.is_some_and(|line| line.id.tag == tag)),
            Err(BatchError::NotFound(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

#[async_trait]
impl BatchApi for AnthropicBatches {
    async fn probe(&self) -> Result<(), BatchError> {
        self.list(None, 1).await.map(drop)
    }

    fn form_of(&self, request: &Request<'_>) -> Form {
        Form { uses_responses_api: false, workarounds: self.client.workarounds_for(request) }
    }

    fn endpoint(&self, _form: Form) -> &'static str {
        "/v1/messages"
    }

    fn limits(&self) -> BatchLimits {
        BatchLimits {
            requests: 100_000,
            bytes: 256_000_000 - (BODY_START.len() + BODY_END.len()) as u64,
        }
    }

    fn line(&self, id: LineId, request: &Request<'_>, form: Form) -> Vec<u8> {
        let params = self.client.body(request, form.workarounds);
        json!({"custom_id": id.to_string(), "params": params}).to_string().into_bytes()
    }

    async fn create(
        &self,
        _tag: BatchTag,
        _endpoint: &str,
        mut file: BatchFile,
    ) -> Result<String, BatchError> {
        let comma_for_line_break = |byte: &u8| if *byte == b'\n' { b',' } else { *byte };
        let lines =
            file.stream()?.map_ok(move |part| part.iter().map(comma_for_line_break).collect());
        let fixed = |bytes| stream::iter([Ok(Bytes::from_static(bytes))]);
        let request = self
            .requests
            .build(Method::POST, &[])
            .timeout(UPLOAD_TIMEOUT)
            .header(CONTENT_LENGTH, file.bytes() + (BODY_START.len() + BODY_END.len()) as u64)
            .body(Body::wrap_stream(fixed(BODY_START).chain(lines).chain(fixed(BODY_END))));
        Ok(self.requests.json::<Batch>(request).await?.id)
    }

    async fn find(&self, intent: &Intent<'_>) -> Result<Found, BatchError> {
        let (mut found, mut after) = (Found::Nothing, None);
        loop {
            let page = self.list(after.as_deref(), 1000).await?;
            for batch in page.data.iter().filter(|batch| batch.could_be(intent)) {
                if batch.processing_status != "ended" {
                    found = Found::Undecided;
                } else if self.has_tag(batch, intent.tag).await? {
                    return Ok(Found::Batch(batch.id.clone()));
                }
            }
            match page.data.last() {
                Some(last) if page.has_more && !last.is_older_than(intent) => {
                    after = Some(last.id.clone())
                }
                _ => return Ok(found),
            }
        }
    }

    async fn status(&self, id: &str) -> Result<BatchStatus, BatchError> {
        let batch: Batch = self.requests.json(self.requests.get(&[id])).await?;
        Ok(match batch.processing_status.as_str() {
            "ended" => BatchStatus::Ended {
                billed: batch.request_counts.succeeded,
                was_canceled: batch.request_counts.canceled > 0,
            },
            "canceling" => BatchStatus::Canceling,
            _ => BatchStatus::Running,
        })
    }

    async fn cancel(&self, id: &str) -> Result<(), BatchError> {
        let request = self.requests.build(Method::POST, &[id, "cancel"]);
        self.requests.send(request.json(&json!({}))).await.map(drop)
    }

    /// The batch's `results_url` is not followed, so that the key goes only to the configured host.
    async fn results<'a>(&'a self, id: &str) -> Result<Lines<'a>, BatchError> {
        self.requests.lines(&[id, "results"], parse_result).await
    }

    fn outcome(&self, request: &Request<'_>, _endpoint: &str, reply: &RawResponse) -> Outcome {
        self.requests.outcome(reply, |body| self.client.read(request, body))
    }

    fn passthrough_outcome(&self, reply: RawResponse) -> PassthroughReply {
        self.requests.passthrough_outcome(reply)
    }

    async fn remove(&self, _tag: BatchTag, id: Option<&str>) -> Result<(), BatchError> {
        match id {
            Some(id) => self.requests.delete(&[id]).await,
            None => Ok(()),
        }
    }
}

fn parse_result(line: &str) -> Option<ResultLine> {
    #[derive(Deserialize)]
    struct Line<'a> {
        custom_id: String,
        #[serde(borrow)]
        result: Ending<'a>,
    }

    #[derive(Deserialize)]
    struct Ending<'a> {
        #[serde(borrow)]
        message: Option<&'a RawValue>,
        error: Option<Value>,
    }

    let Line { custom_id, result } = serde_json::from_str(line).ok()?;
    let result = match (result.message, result.error) {
        (Some(message), _) => {
            let body = message.get().to_owned();
            LineResult::Reply(RawResponse { status: 200, request_id: None, body })
        }
        (None, Some(error)) => {
            LineResult::Reply(ApiError::as_response(error.get("error").unwrap_or(&error)))
        }
        (None, None) => LineResult::NotRun,
    };
    Some(ResultLine { id: custom_id.parse().ok()?, result })
}

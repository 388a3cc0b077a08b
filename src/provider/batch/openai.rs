//! OpenAI's Batch API: upload a file, create a batch on it, and download two files of results.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::multipart::{self, Part};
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
use crate::provider::openai_apis::OpenAiApis;
use crate::provider::reply::{PassthroughReply, RawResponse, Route};
use crate::provider::request::Request;
use crate::provider::transport::Transport;
use crate::provider::workarounds::Form;

/// The key in a batch's `metadata` that holds its tag.
const TAG_KEY: &str = "promptmill";

pub struct OpenAiBatches {
    requests: Requests,
    apis: Arc<OpenAiApis>,
}

#[derive(Deserialize)]
struct Page<T> {
    data: Vec<T>,
    #[serde(default)]
    has_more: bool,
}

#[derive(Deserialize)]
struct File {
    id: String,
    filename: Option<String>,
}

#[derive(Deserialize)]
struct Batch {
    id: String,
    status: String,
    #[serde(default)]
    created_at: u64,
    input_file_id: Option<String>,
    output_file_id: Option<String>,
    error_file_id: Option<String>,
    metadata: Option<BTreeMap<String, Value>>,
    request_counts: Option<Counts>,
    #[serde(default)]
    errors: Value,
}

#[derive(Deserialize)]
struct Counts {
    completed: u32,
}

impl OpenAiBatches {
    pub fn new(transport: &Transport, base: &Url, apis: Arc<OpenAiApis>) -> Self {
        Self { requests: Requests::new(transport, base), apis }
    }

    async fn batch(&self, id: &str) -> Result<Batch, BatchError> {
        self.requests.json(self.requests.get(&["batches", id])).await
    }

    /// The batches after the one with this id, newest first.
    async fn list(&self, after: Option<&str>, limit: u32) -> Result<Page<Batch>, BatchError> {
        let request = self.requests.get(&["batches"]).query(&[("limit", limit)]);
        self.requests.json(request.query(&[("after", after)])).await
    }

    async fn uploads_of(&self, tag: BatchTag) -> Result<Vec<String>, BatchError> {
        let request = self.requests.get(&["files"]).query(&[("purpose", "batch")]);
        let files: Page<File> = self.requests.json(request).await?;
        let own = files.data.into_iter().filter(|file| file.filename == Some(file_name(tag)));
        Ok(own.map(|file| file.id).collect())
    }
}

#[async_trait]
impl BatchApi for OpenAiBatches {
    async fn probe(&self) -> Result<(), BatchError> {
        self.list(None, 1).await.map(drop)
    }

    fn form_of(&self, request: &Request<'_>) -> Form {
        self.apis.form_of(request)
    }

    fn endpoint(&self, form: Form) -> &'static str {
        if form.uses_responses_api { Route::Responses } else { Route::ChatCompletions }.path()
    }

    fn limits(&self) -> BatchLimits {
        BatchLimits { requests: 50_000, bytes: 200_000_000 }
    }

    fn line(&self, id: LineId, request: &Request<'_>, form: Form) -> Vec<u8> {
        line(id, self.endpoint(form), self.apis.body(request, form).to_string().as_bytes())
    }

    fn passthrough_line(&self, id: LineId, route: Route, body: &[u8]) -> Option<Vec<u8>> {
        let mut line = line(id, route.path(), body);
        // In JSON, a line break can only be white space.
        line.retain(|byte| !matches!(byte, b'\n' | b'\r'));
        Some(line)
    }

    async fn upload(&self, tag: BatchTag, file: &mut BatchFile) -> Result<(), BatchError> {
        let content = Part::stream_with_length(Body::wrap_stream(file.stream()?), file.bytes());
        let form = multipart::Form::new()
            .text("purpose", "batch")
            .part("file", content.file_name(file_name(tag)));
        let request = self.requests.build(Method::POST, &["files"]).timeout(UPLOAD_TIMEOUT);
        file.id = Some(self.requests.json::<File>(request.multipart(form)).await?.id);
        Ok(())
    }

    async fn create(
        &self,
        tag: BatchTag,
        endpoint: &str,
        file: BatchFile,
    ) -> Result<String, BatchError> {
        let body = json!({
            "input_file_id": file.id,
            "endpoint": endpoint,
            "completion_window": "24h",
            "metadata": {TAG_KEY: tag},
        });
        let request = self.requests.build(Method::POST, &["batches"]).json(&body);
        Ok(self.requests.json::<Batch>(request).await?.id)
    }

    async fn find(&self, intent: &Intent<'_>) -> Result<Found, BatchError> {
        let (tag, mut after) = (json!(intent.tag), None);
        loop {
            let page = self.list(after.as_deref(), 100).await?;
            let is_it = |batch: &&Batch| {
                batch.metadata.as_ref().and_then(|metadata| metadata.get(TAG_KEY)) == Some(&tag)
            };
            if let Some(batch) = page.data.iter().find(is_it) {
                return Ok(Found::Batch(batch.id.clone()));
            }
            // The order is not documented, so stop early only on a page that shows it.
            let created =
                || page.data.iter().map(|it| Timestamp(it.created_at.saturating_mul(1000)));
            let is_past_it = created().rev().is_sorted()
                && created().next() != created().next_back()
                && created().any(|at| at + CLOCK_SKEW_MAX < intent.at);
            match page.data.last() {
                Some(last) if page.has_more && !is_past_it => after = Some(last.id.clone()),
                _ => return Ok(Found::Nothing),
            }
        }
    }

    async fn status(&self, id: &str) -> Result<BatchStatus, BatchError> {
        let batch = self.batch(id).await?;
        let billed = batch.request_counts.map_or(0, |counts| counts.completed);
        Ok(match batch.status.as_str() {
            "validating" => BatchStatus::Validating,
            "cancelling" => BatchStatus::Canceling,
            "failed" if billed == 0 => {
                let error = ApiError::new(400, None, &batch.errors["data"][0]);
                BatchStatus::Refused(self.requests.refusal(error))
            }
            "completed" | "expired" | "failed" => {
                BatchStatus::Ended { billed, was_canceled: false }
            }
            "cancelled" => BatchStatus::Ended { billed, was_canceled: true },
            _ => BatchStatus::Running,
        })
    }

    async fn cancel(&self, id: &str) -> Result<(), BatchError> {
        let request = self.requests.build(Method::POST, &["batches", id, "cancel"]);
        self.requests.send(request.json(&json!({}))).await.map(drop)
    }

    async fn results<'a>(&'a self, id: &str) -> Result<Lines<'a>, BatchError> {
        let batch = self.batch(id).await?;
        let files = stream::iter(batch.output_file_id.into_iter().chain(batch.error_file_id));
        let download = move |file: String| async move {
            self.requests.lines(&["files", &file, "content"], parse_result).await
        };
        Ok(files.then(download).try_flatten().boxed())
    }

    fn outcome(&self, request: &Request<'_>, endpoint: &str, reply: &RawResponse) -> Outcome {
        let uses_responses_api = endpoint == Route::Responses.path();
        self.requests.outcome(reply, |body| self.apis.read(request, uses_responses_api, body))
    }

    fn passthrough_outcome(&self, reply: RawResponse) -> PassthroughReply {
        self.requests.passthrough_outcome(reply)
    }

    /// A batch itself cannot be deleted, but its files hold all the text.
    async fn remove(&self, tag: BatchTag, id: Option<&str>) -> Result<(), BatchError> {
        let files = match id {
            Some(id) => {
                let batch = self.batch(id).await?;
                let files = [batch.input_file_id, batch.output_file_id, batch.error_file_id];
                files.into_iter().flatten().collect()
            }
            None => self.uploads_of(tag).await?,
        };
        for file in files {
            self.requests.delete(&["files", &file]).await?;
        }
        Ok(())
    }
}

fn file_name(tag: BatchTag) -> String {
    format!("promptmill-{tag}.jsonl")
}

fn line(id: LineId, endpoint: &str, body: &[u8]) -> Vec<u8> {
    let start = format!(r#"{{"custom_id":"{id}","method":"POST","url":"{endpoint}","body":"#);
    [start.as_bytes(), body, b"}"].concat()
}

fn parse_result(line: &str) -> Option<ResultLine> {
    #[derive(Deserialize)]
    struct Line<'a> {
        custom_id: String,
        #[serde(borrow)]
        response: Option<Response<'a>>,
        #[serde(default)]
        error: Value,
    }

    #[derive(Deserialize)]
    struct Response<'a> {
        status_code: u16,
        request_id: Option<String>,
        #[serde(borrow)]
        body: &'a RawValue,
    }

    let Line { custom_id, response, error } = serde_json::from_str(line).ok()?;
    let result = match response {
        _ if matches!(error["code"].as_str(), Some("batch_expired" | "batch_cancelled")) => {
            LineResult::NotRun
        }
        Some(Response { status_code: status, request_id, body }) => {
            LineResult::Reply(RawResponse { status, request_id, body: body.get().to_owned() })
        }
        None => LineResult::Reply(ApiError::as_response(&error)),
    };
    Some(ResultLine { id: custom_id.parse().ok()?, result })
}

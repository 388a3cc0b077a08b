//! A request and its reply, in a form that the proxy can read and rewrite.

use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use bytes::Bytes;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    DynamoDb,
    Sqs,
    S3,
    Ssm,
}

pub struct Call {
    pub service: Service,
    /// As the API reference names it: `PutItem`, `SendMessageBatch`, `GetObject`.
    pub action: String,
    pub method: Method,
    pub path_and_query: String,
    pub headers: HeaderMap,
    /// The body of a call to DynamoDB or SQS.
    pub json: Value,
    /// The body of a call to S3.
    pub bytes: Bytes,
}

impl Call {
    pub fn new(parts: Parts, bytes: Bytes) -> Self {
        let target = parts.headers.get("x-amz-target").and_then(|target| target.to_str().ok());
        let (service, action) = match target.and_then(|target| target.split_once('.')) {
            Some(("AmazonSQS", action)) => (Service::Sqs, action),
            Some(("AmazonSSM", action)) => (Service::Ssm, action),
            Some((_, action)) => (Service::DynamoDb, action),
            None => (Service::S3, s3_action(&parts)),
        };
        Self {
            service,
            action: action.to_owned(),
            path_and_query: parts.uri.to_string(),
            json: if service == Service::S3 { Value::Null } else { parse(&bytes) },
            method: parts.method,
            headers: parts.headers,
            bytes,
        }
    }

    pub fn body(&self) -> Bytes {
        if self.service == Service::S3 { self.bytes.clone() } else { self.json.to_string().into() }
    }

    /// Where the entries of a batch lie in `json`, as a JSON pointer.
    pub fn entries_pointer(&self) -> String {
        match self.action.as_str() {
            "BatchGetItem" => format!("/RequestItems/{}/Keys", self.table()),
            "BatchWriteItem" => format!("/RequestItems/{}", self.table()),
            "TransactWriteItems" => "/TransactItems".to_owned(),
            _ => "/Entries".to_owned(),
        }
    }

    pub fn entries(&self) -> &[Value] {
        list(self.json.pointer(&self.entries_pointer()).unwrap_or(&Value::Null))
    }

    /// The one table of a DynamoDB batch.
    pub fn table(&self) -> &str {
        self.json["RequestItems"].as_object().and_then(|all| all.keys().next()).map_or("", |t| t)
    }

    /// An error as this call's service would send it.
    pub fn error(&self, status: u16, code: &str, message: &str) -> Reply {
        let body = match self.service {
            Service::S3 => {
                format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>")
            }
            _ => json!({ "__type": code, "message": message }).to_string(),
        };
        Reply::new(status, body)
    }
}

fn s3_action(parts: &Parts) -> &'static str {
    let query = parts.uri.query().unwrap_or_default();
    let has = |name| query.split('&').any(|pair| pair.split('=').next() == Some(name));
    let names_an_object = parts.uri.path().trim_matches('/').contains('/');
    match (parts.method.as_str(), names_an_object) {
        ("GET", true) => "GetObject",
        ("HEAD", true) => "HeadObject",
        ("PUT", true) => "PutObject",
        ("GET", false) if has("list-type") => "ListObjectsV2",
        ("POST", false) if has("delete") => "DeleteObjects",
        ("PUT", false) if has("publicAccessBlock") => "PutPublicAccessBlock",
        ("GET", false) if has("cors") => "GetBucketCors",
        ("PUT", false) if has("cors") => "PutBucketCors",
        ("PUT", false) if query.is_empty() => "CreateBucket",
        _ => "UnknownS3Action",
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        let status = StatusCode::from_u16(status).unwrap();
        Self { status, headers: HeaderMap::new(), body: body.into() }
    }

    pub fn json(&self) -> Value {
        parse(&self.body)
    }
}

/// Removes the headers that describe one hop's framing of a body, which may have been rewritten.
pub fn unframed(mut headers: HeaderMap) -> HeaderMap {
    for name in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION] {
        headers.remove(name);
    }
    headers
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn parse(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_default()
}

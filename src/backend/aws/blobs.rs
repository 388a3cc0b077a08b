//! The blobs port on one S3 bucket.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::Builder;
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::presigning::PresigningConfig;
use aws_sdk_s3::types::{Delete, ObjectIdentifier};
use bytes::Bytes;
use tokio::sync::OnceCell;

use super::batch::Backoff;
use super::client::timeouts;
use super::error::{Resource, is_transient};
use super::queue::Queues;
use crate::ports::{Blobs, DEAD_LETTER_QUEUE, PortError, PortResult};

/// The slowest link on which an upload still beats its timeout.
const UPLOAD_BYTES_PER_SECOND: u64 = 50_000;

/// Past the end of any object. A server ignores a range that it cannot parse, and sends everything.
const OFFSET_MAX: u64 = 1 << 53;

pub struct Bucket {
    pub client: Client,
    pub region: String,
    name: OnceCell<String>,
    queues: Arc<Queues>,
}

impl Bucket {
    pub fn new(client: Client, region: String, name: Option<String>, queues: Arc<Queues>) -> Self {
        Self { client, region, name: OnceCell::new_with(name), queues }
    }

    /// The account comes from a queue's ARN, which needs no further service or permission.
    pub async fn name(&self) -> PortResult<&str> {
        let derive = || async {
            let arn = self.queues.arn(DEAD_LETTER_QUEUE).await?;
            let account = arn.rsplit(':').nth(1).unwrap_or_default();
            Ok(self.queues.names.bucket(account, &self.region))
        };
        self.name.get_or_try_init(derive).await.map(String::as_str)
    }

    pub async fn presign_put(
        &self,
        name: &str,
        bytes: Option<u64>,
        valid_for: Duration,
    ) -> PortResult<String> {
        let bucket = self.name().await?;
        let lifetime = PresigningConfig::expires_in(valid_for).map_err(|_| {
            PortError::Unusable("an upload URL lasts a week at most; ask for less".to_owned())
        })?;
        let mut request = self.client.put_object().bucket(bucket).key(name);
        if let Some(bytes) = bytes {
            request = request.content_length(bytes as i64).if_none_match("*");
        }
        let request = request.presigned(lifetime).await;
        Ok(request.map_err(|error| Resource::Bucket(bucket).failed(error))?.uri().to_owned())
    }

    async fn delete_all(&self, bucket: &str, mut names: Vec<String>) -> PortResult<()> {
        let resource = Resource::Bucket(bucket);
        let mut backoff = Backoff::new(resource);
        while !names.is_empty() {
            let objects = names.iter().map(|name| ObjectIdentifier::builder().key(name).build());
            let delete = objects
                .collect::<Result<_, _>>()
                .and_then(|objects| {
                    Delete::builder().set_objects(Some(objects)).quiet(true).build()
                })
                .map_err(|error| resource.unaddressable(error))?;
            let answer = self.client.delete_objects().bucket(bucket).delete(delete).send().await;
            let failures = answer.map_err(|error| resource.failed(error))?.errors;

            names.clear();
            for failure in failures.unwrap_or_default() {
                let code = failure.code().unwrap_or_default();
                if !is_transient(code) {
                    return Err(resource.refused(code, failure.message()));
                }
                names.extend(failure.key);
            }
            if !names.is_empty() {
                backoff.pause(names.len(), "it left objects undeleted").await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Blobs for Bucket {
    async fn put(&self, name: &str, body: Bytes) -> PortResult<()> {
        let bucket = self.name().await?;
        let upload = Duration::from_secs(body.len() as u64 / UPLOAD_BYTES_PER_SECOND);
        let patient = Builder::new().timeout_config(timeouts(upload));
        let request = self.client.put_object().bucket(bucket).key(name).body(body.into());
        let answer = request.customize().config_override(patient).send().await;
        answer.map(drop).map_err(|error| Resource::Bucket(bucket).failed(error))
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> PortResult<Option<Bytes>> {
        let bucket = self.name().await?;
        let resource = Resource::Bucket(bucket);
        let request = self.client.get_object().bucket(bucket).key(name);
        match request.set_range(range.as_ref().map(range_header)).send().await {
            Ok(_) if range.is_some_and(|range| range.is_empty()) => Ok(Some(Bytes::new())),
            // The timeouts end with the headers. The SDK fails a body that stalls after them.
            Ok(object) => match object.body.collect().await {
                Ok(body) => Ok(Some(body.into_bytes())),
                Err(error) => Err(resource.unavailable(error)),
            },
            Err(error) => match error.code() {
                Some("NoSuchKey") => Ok(None),
                Some("InvalidRange") => Ok(Some(Bytes::new())),
                _ => Err(resource.failed(error)),
            },
        }
    }

    async fn etag(&self, name: &str) -> PortResult<Option<String>> {
        let bucket = self.name().await?;
        match self.client.head_object().bucket(bucket).key(name).send().await {
            Ok(object) => Ok(object.e_tag),
            Err(error) if error.as_service_error().is_some_and(|it| it.is_not_found()) => Ok(None),
            Err(error) => Err(Resource::Bucket(bucket).failed(error)),
        }
    }

    async fn delete_prefix(&self, prefix: &str) -> PortResult<()> {
        let bucket = self.name().await?;
        // A page holds 1,000 names at most, and so does a delete.
        let listing = self.client.list_objects_v2().bucket(bucket).prefix(prefix);
        let mut pages = listing.into_paginator().send();
        while let Some(page) = pages.next().await {
            let objects = page.map_err(|error| Resource::Bucket(bucket).failed(error))?.contents;
            let names = objects.into_iter().flatten().filter_map(|object| object.key);
            self.delete_all(bucket, names.collect()).await?;
        }
        Ok(())
    }
}

/// HTTP has no empty range. Asking for one byte instead still tells whether the object exists.
fn range_header(range: &Range<u64>) -> String {
    let first = range.start.min(OFFSET_MAX);
    let last = range.end.saturating_sub(1).clamp(first, OFFSET_MAX);
    format!("bytes={first}-{last}")
}

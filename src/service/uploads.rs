//! Files that tenants send ahead of the jobs that read them.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{FileId, Nonce, Timestamp, in_order_of_age};
use crate::engine::{
    Cleanups, DueHandler, Error, FairLimit, Result, Shared, UploadStore, UploadedFile,
};
use crate::ports::{Clock, Durability, Expect, Random};
use crate::records::keys::{self, Due};
use crate::records::{PART_BYTES, Parts, Records, Storable, Upload, Versioned};

pub const UPLOAD_BYTES_MAX: u64 = 1 << 30;
const NAME_BYTES_MAX: usize = 512;

/// Each holds a few megabytes of memory. Further ones wait in their sockets.
const TRANSFERS_AT_ONCE: u32 = 48;
const TRANSFERS_AT_ONCE_PER_TENANT: u32 = 16;

/// How long an upload is kept: after it is made, and after the start of each job that reads it.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// A PUT that starts just before its URL expires is given this long to end.
const TRANSFER_TIME_MAX: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UploadView {
    #[schema(value_type = String)]
    pub file_id: FileId,
    pub name: String,
    /// Null unless the content has come through this server.
    pub bytes: Option<u64>,
    pub created_at: jiff::Timestamp,
    pub expires_at: jiff::Timestamp,
}

fn view(file_id: FileId, upload: Upload) -> UploadView {
    UploadView {
        file_id,
        name: upload.name,
        bytes: upload.parts.map(|parts| parts.bytes),
        created_at: upload.created_at.into(),
        expires_at: upload.expires_at.into(),
    }
}

pub fn check_upload_size(bytes: u64) -> Result<()> {
    if bytes > UPLOAD_BYTES_MAX { Err(too_large()) } else { Ok(()) }
}

fn too_large() -> Error {
    Error::TooLarge("the file is over 1 GB; split it into several jobs".into())
}

/// Stores, reads and expires uploaded files.
pub struct Uploads {
    records: Records,
    clock: Clock,
    random: Random,
    cleanups: Arc<Cleanups>,
    transfers: FairLimit,
}

impl Uploads {
    pub fn new(shared: &Shared) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            random: shared.random.clone(),
            cleanups: shared.cleanups.clone(),
            transfers: FairLimit::new(TRANSFERS_AT_ONCE, TRANSFERS_AT_ONCE_PER_TENANT),
        }
    }

    /// The extension of `name` picks the format.
    pub async fn begin(&self, tenant: &str, name: String) -> Result<UploadView> {
        self.create(tenant, name, None).await
    }

    /// For content that goes straight to the blobs, by a URL that lasts for `url_lasts`.
    pub(crate) async fn begin_direct(
        &self,
        tenant: &str,
        name: String,
        url_lasts: Duration,
    ) -> Result<UploadView> {
        self.create(tenant, name, Some(self.clock.now() + url_lasts + TRANSFER_TIME_MAX)).await
    }

    async fn create(
        &self,
        tenant: &str,
        name: String,
        writable_until: Option<Timestamp>,
    ) -> Result<UploadView> {
        if !(1..=NAME_BYTES_MAX).contains(&name.len()) {
            return Err(Error::Invalid(format!("give a `name` of 1 to {NAME_BYTES_MAX} bytes")));
        }
        let created_at = self.clock.now();
        let id = FileId::from_bits(in_order_of_age(created_at, self.random.bits()));
        let (tenant, expires_at) = (tenant.to_owned(), created_at + KEPT_FOR);
        let upload = Upload {
            tenant,
            name,
            created_at,
            expires_at,
            parts: None,
            writable_until,
            etag: None,
        };
        self.records.put(keys::upload(id), &upload, Expect::Absent).await?;
        Ok(view(id, upload))
    }

    /// Holds one part in memory at a time. A transfer that breaks off may be tried again.
    pub async fn fill(
        &self,
        tenant: &str,
        id: FileId,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<UploadView> {
        let is_filled =
            || Error::Conflict("this upload already has its content; make a new upload".into());
        let Versioned { value: upload, version } = self.find(tenant, id).await?;
        if upload.parts.is_some() {
            return Err(is_filled());
        }
        let _turn = self.transfers.acquire(tenant, 1).await;
        let transfer = Nonce::from_bits(self.random.bits());
        let refusal = match self.store_parts(id, transfer, content).await {
            Ok(bytes) => {
                let upload = Upload { parts: Some(Parts { transfer, bytes }), ..upload };
                let prepared =
                    self.records.prepare(keys::upload(id), &upload, Expect::Version(version));
                if self.records.commit(&[prepared.write], Durability::PowerCut).await? {
                    return Ok(view(id, upload));
                }
                is_filled()
            }
            Err(error) => error,
        };
        self.records.discard_parts(id, Some(transfer)).await?;
        Err(refusal)
    }

    async fn store_parts(
        &self,
        id: FileId,
        transfer: Nonce,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<u64> {
        let (mut content, mut buffer, mut bytes, mut part) = (pin!(content), BytesMut::new(), 0, 0);
        while let Some(piece) = content.try_next().await? {
            bytes += piece.len() as u64;
            check_upload_size(bytes)?;
            buffer.extend_from_slice(&piece);
            while buffer.len() >= PART_BYTES {
                let full = buffer.split_to(PART_BYTES).freeze();
                self.records.put_part(id, transfer, part, full).await?;
                part += 1;
            }
        }
        if !buffer.is_empty() {
            self.records.put_part(id, transfer, part, buffer.freeze()).await?;
        }
        Ok(bytes)
    }

    /// It expires at once, and its content is removed in the background. Jobs that have split it keep
    /// their own copy.
    pub(crate) async fn delete(&self, tenant: &str, id: FileId) -> Result<UploadView> {
        loop {
            let Versioned { value: upload, version } = self.find(tenant, id).await?;
            let expired = Upload { expires_at: Timestamp(0), ..upload.clone() };
            if self.records.put(keys::upload(id), &expired, Expect::Version(version)).await? {
                self.discard(id, &upload, Cleanups::REQUEST_WAIT).await?;
                return Ok(view(id, upload));
            }
        }
    }

    /// The record leads the sweeper to the blobs, so it goes last, and only when no more can arrive.
    async fn discard(&self, id: FileId, upload: &Upload, timeout: Duration) -> Result<()> {
        let (records, listing) = (self.records.clone(), keys::files(&upload.tenant).at(id));
        let is_writable = upload.writable_until.is_some_and(|until| self.clock.now() < until);
        let discard = async move {
            records.apply(&listing.delete(Expect::Anything)).await?;
            records.discard_parts(id, None).await?;
            if !is_writable {
                records.apply_each(vec![keys::upload(id).delete(Expect::Anything)]).await?;
            }
            Ok(())
        };
        self.cleanups.start(format!("the upload {id}"), timeout, discard).await.map(drop)
    }

    /// S3 takes up to 5 GB through a URL that was signed without a length.
    async fn is_too_large(&self, id: FileId, upload: &Upload) -> Result<bool> {
        let part_past_limit = UPLOAD_BYTES_MAX / PART_BYTES as u64;
        let excess = self.records.read_part(id, upload.parts, part_past_limit, 1).await?;
        Ok(excess.is_some_and(|excess| !excess.is_empty()))
    }

    pub(super) async fn find(&self, tenant: &str, id: FileId) -> Result<Versioned<Upload>> {
        let is_visible = |upload: &Versioned<Upload>| {
            upload.value.tenant == tenant && self.clock.now() < upload.value.expires_at
        };
        self.records.get(&keys::upload(id)).await?.filter(is_visible).ok_or(Error::NoSuchUpload)
    }
}

#[async_trait]
impl UploadStore for Uploads {
    async fn keep_for(&self, tenant: &str, id: FileId, start: Timestamp) -> Result<String> {
        loop {
            let Versioned { value: upload, version } = self.find(tenant, id).await?;
            read_part(&self.records, id, upload.parts, 0, 1).await?;
            if self.is_too_large(id, &upload).await? {
                return Err(too_large());
            }
            let etag = unchanged_etag(&self.records, id, &upload).await?;
            if upload.expires_at >= start + KEPT_FOR && etag == upload.etag {
                return Ok(upload.name);
            }
            // With room to spare, so that a burst of jobs writes the record once.
            let expires_at = upload.expires_at.max(start + KEPT_FOR + KEPT_FOR / 100);
            let upload = Upload { expires_at, etag, ..upload };
            if self.records.put(keys::upload(id), &upload, Expect::Version(version)).await? {
                return Ok(upload.name);
            }
        }
    }

    async fn open(&self, tenant: &str, id: FileId) -> Result<UploadedFile> {
        let upload = self.find(tenant, id).await?.value;
        let (name, records) = (upload.name.clone(), self.records.clone());
        let content = stream::try_unfold(Some(0), move |next: Option<u64>| {
            let (records, upload) = (records.clone(), upload.clone());
            async move {
                let Some(part) = next else { return Ok(None) };
                let bytes = read_part(&records, id, upload.parts, part, PART_BYTES).await?;
                check_upload_size(part * PART_BYTES as u64 + bytes.len() as u64)?;
                if upload.etag.is_some() {
                    unchanged_etag(&records, id, &upload).await?;
                }
                let next = (bytes.len() == PART_BYTES).then_some(part + 1);
                Ok(Some((bytes, next)))
            }
        });
        Ok(UploadedFile { name, content: content.boxed() })
    }
}

#[async_trait]
impl DueHandler for Uploads {
    async fn handle(self: Arc<Self>, due: Due) -> Result<()> {
        let Due::Upload(id) = due else { return Ok(()) };
        let (found, now) = (self.records.get(&keys::upload(id)).await?, self.clock.now());
        let is_due = |found: &Versioned<Upload>| found.value.due().is_some_and(|due| due <= now);
        let Some(Versioned { value: upload, version }) = found.filter(is_due) else {
            return Ok(());
        };
        if upload.expires_at <= now || self.is_too_large(id, &upload).await? {
            return self.discard(id, &upload, Cleanups::SWEEP_WAIT).await;
        }
        let upload = Upload { writable_until: None, ..upload };
        self.records.put(keys::upload(id), &upload, Expect::Version(version)).await?;
        Ok(())
    }
}

/// A URL that takes a plain PUT also takes a second one, so a replacement can only be noticed.
async fn unchanged_etag(records: &Records, id: FileId, upload: &Upload) -> Result<Option<String>> {
    if upload.parts.is_some() {
        return Ok(None);
    }
    let etag = records.upload_etag(id).await?;
    if upload.etag.is_some() && etag != upload.etag {
        return Err(Error::Invalid(
            "the upload was overwritten after a job had named it; make a new upload".into(),
        ));
    }
    Ok(etag)
}

async fn read_part(
    records: &Records,
    id: FileId,
    parts: Option<Parts>,
    part: u64,
    len: usize,
) -> Result<Bytes> {
    records.read_part(id, parts, part, len).await?.ok_or_else(|| {
        Error::Invalid("the upload has no content; PUT the file to its `upload_url`".into())
    })
}

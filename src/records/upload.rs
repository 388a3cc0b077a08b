//! An uploaded file: one record, and its bytes in blobs.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Records, Storable, retrying};
use crate::domain::{FileId, Nonce, Price, Timestamp, WorkerId};
use crate::ports::PortResult;
use crate::provider::Route;

/// Every part but the last has this size.
pub const PART_BYTES: usize = 2 * 1024 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload {
    pub tenant: String,
    pub name: String,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    /// `None` if nothing has come yet, or if the client has written [`whole_blob`] itself.
    pub parts: Option<Parts>,
    /// Until when a client may be writing [`whole_blob`]. The record stays that long even if the
    /// upload is deleted, or nothing would remove what arrives afterwards.
    #[serde(default)]
    pub writable_until: Option<Timestamp>,
    /// The ETag of [`whole_blob`] when a job first named it. No other content is ever read.
    #[serde(default)]
    pub etag: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Parts {
    /// Keeps the parts of concurrent or abandoned transfers of one file apart.
    pub transfer: Nonce,
    pub bytes: u64,
}

/// What a worker needs to split a job's upload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SplitSettings {
    pub file: FileId,
    pub encoding: Option<String>,
    pub limit: Option<u32>,
    pub endpoint: Option<Route>,
    pub skip_unreadable: bool,
    pub shaping_setting: Option<String>,
    pub price: Option<Price>,
    #[serde(default)]
    pub claim: Option<SplitClaim>,
}

/// Which worker is splitting a job's upload.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SplitClaim {
    /// The revision in which the job asked for the split.
    pub asked_in: u64,
    /// `None` once it has been released.
    pub owner: Option<WorkerId>,
    pub until: Timestamp,
    /// How many earlier workers have died or hung on it.
    pub failures: u32,
}

/// Says that an upload is one of a tenant's files in OpenAI's Files API.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileListing;

/// The state of a batch's output file or error file, whose lines are generated from the job's
/// results.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ResultFile {
    /// Its size when the job's journal had this length. A retry lengthens the journal, so the file
    /// is then measured again.
    Measured {
        bytes: u64,
        journal_len: u64,
    },
    Deleted,
}

impl Storable for FileListing {}
impl Storable for ResultFile {}

impl Storable for Upload {
    fn due(&self) -> Option<Timestamp> {
        Some(self.writable_until.unwrap_or(self.expires_at))
    }
}

impl Storable for SplitSettings {}

fn prefix(file: FileId, transfer: Option<Nonce>) -> String {
    format!("uploads/{file}/{}", transfer.map(|name| format!("{name}/")).unwrap_or_default())
}

fn part_blob(file: FileId, transfer: Nonce, part: u64) -> String {
    format!("{}{part}", prefix(file, Some(transfer)))
}

pub fn whole_blob(file: FileId) -> String {
    prefix(file, None) + "whole"
}

impl Records {
    pub async fn put_part(
        &self,
        file: FileId,
        transfer: Nonce,
        part: u64,
        bytes: Bytes,
    ) -> PortResult<()> {
        let name = part_blob(file, transfer, part);
        retrying(|| self.blobs.put(&name, bytes.clone())).await
    }

    /// Up to `len` bytes from the start of a part: fewer at the file's end, and `None` if it is gone.
    pub async fn read_part(
        &self,
        file: FileId,
        parts: Option<Parts>,
        part: u64,
        len: usize,
    ) -> PortResult<Option<Bytes>> {
        let offset = part * PART_BYTES as u64;
        let (name, start) = match parts {
            Some(parts) if offset >= parts.bytes => return Ok(Some(Bytes::new())),
            Some(parts) => (part_blob(file, parts.transfer, part), 0),
            None => (whole_blob(file), offset),
        };
        retrying(|| self.blobs.get(&name, Some(start..start + len as u64))).await
    }

    /// The ETag of the blob that a client has written itself.
    pub async fn upload_etag(&self, file: FileId) -> PortResult<Option<String>> {
        let name = whole_blob(file);
        retrying(|| self.blobs.etag(&name)).await
    }

    /// Deletes the parts of one transfer or, with `None`, all the file's blobs.
    pub async fn discard_parts(&self, file: FileId, transfer: Option<Nonce>) -> PortResult<()> {
        let prefix = prefix(file, transfer);
        retrying(|| self.blobs.delete_prefix(&prefix)).await
    }
}

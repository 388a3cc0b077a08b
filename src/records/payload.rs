//! Keeps records small: whatever is large goes to a blob under its job's nonce.

use std::marker::PhantomData;

use bytes::Bytes;
use futures::future::try_join_all;
use serde::de::DeserializeOwned;

use super::keys::{self, Address};
use super::{LargeRecord, Manifest, Records, Tombstone, decode, encode, retrying};
use crate::domain::{Chunk, Entry, ManifestId, Nonce, Payload, Timestamp};
use crate::ports::{Expect, PortResult, Write};

pub const INLINE_BYTES_MAX: usize = 8 * 1024;

fn blob_prefix(nonce: Nonce) -> String {
    format!("jobs/{nonce}/")
}

impl Records {
    pub async fn store_payload(&self, nonce: Nonce, bytes: Bytes) -> PortResult<Payload> {
        if bytes.len() <= INLINE_BYTES_MAX {
            return Ok(Payload::Inline(bytes));
        }
        self.store_blob(nonce, bytes).await
    }

    /// Stores a segment of a row's history.
    pub async fn store_history(&self, nonce: Nonce, entries: &[Entry]) -> PortResult<Payload> {
        self.store_blob(nonce, encode(&entries)).await
    }

    /// Oldest first. `None` if its job has been deleted.
    pub async fn read_history(&self, chunk: &Chunk) -> PortResult<Option<Vec<Entry>>> {
        const READ_AT_ONCE: usize = 16;
        let history = chunk.history.clone().restored(chunk.text());
        let mut entries = Vec::new();
        for segments in history.segments.chunks(READ_AT_ONCE) {
            for segment in try_join_all(segments.iter().map(|segment| self.fetch(segment))).await? {
                let Some(segment) = segment else { return Ok(None) };
                entries.extend(decode::<Vec<Entry>>(&segment)?);
            }
        }
        entries.extend(history.recent);
        Ok(Some(entries))
    }

    async fn store_blob(&self, nonce: Nonce, bytes: Bytes) -> PortResult<Payload> {
        let name = format!("{}{:016x}", blob_prefix(nonce), self.random.bits());
        retrying(|| self.blobs.put(&name, bytes.clone())).await?;
        Ok(Payload::Blob { name, len: bytes.len() as u64 })
    }

    /// `None` if its job has been deleted.
    pub async fn fetch(&self, payload: &Payload) -> PortResult<Option<Bytes>> {
        match payload {
            Payload::Inline(bytes) => Ok(Some(bytes.clone())),
            Payload::Blob { name, .. } => retrying(|| self.blobs.get(name, None)).await,
        }
    }

    pub async fn fetch_text(&self, payload: &Payload) -> PortResult<Option<String>> {
        Ok(self.fetch(payload).await?.and_then(|bytes| String::from_utf8(bytes.into()).ok()))
    }

    /// `encoded` is a `T`.
    pub async fn store_large<T>(&self, nonce: Nonce, encoded: Bytes) -> PortResult<LargeRecord<T>> {
        Ok(LargeRecord { payload: self.store_payload(nonce, encoded).await?, kind: PhantomData })
    }

    /// The value with its encoded size, or `None` if its job has been deleted.
    pub async fn read_large<T: DeserializeOwned>(
        &self,
        address: &Address<LargeRecord<T>>,
    ) -> PortResult<Option<(T, usize)>> {
        let Some(record) = self.value(address).await? else { return Ok(None) };
        self.fetch(&record.payload)
            .await?
            .map(|bytes| Ok((decode(&bytes)?, bytes.len())))
            .transpose()
    }

    pub async fn prepare_manifest(
        &self,
        nonce: Nonce,
        manifest: &Manifest,
    ) -> PortResult<(ManifestId, Write)> {
        let id = ManifestId::from_bits(self.random.bits());
        let record = self.store_large(nonce, encode(manifest)).await?;
        Ok((id, self.prepare(keys::manifest(nonce, id), &record, Expect::Anything).write))
    }

    /// Schedules the deletion of everything under `nonce` for `purge_at`.
    pub async fn put_tombstone(
        &self,
        nonce: Nonce,
        purge_at: Timestamp,
        expect: Expect,
    ) -> PortResult<()> {
        let tombstone = Tombstone { purge_at, ..Tombstone::default() };
        self.put(keys::tombstone(nonce), &tombstone, expect).await.map(drop)
    }

    pub async fn discard_blobs(&self, nonce: Nonce) -> PortResult<()> {
        let prefix = blob_prefix(nonce);
        retrying(|| self.blobs.delete_prefix(&prefix)).await
    }
}
